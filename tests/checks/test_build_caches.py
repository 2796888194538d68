"""What Cargo compiled for the user's own files is used again, and never stands in for a change."""

import json

import pytest
from support.programs import need

pytestmark = pytest.mark.slow

DEPENDENCY = "vendor/times/src/lib.rs"
VENDORED = '[source.crates-io]\nreplace-with = "here"\n[source.here]\ndirectory = "vendor"\n'
FIX = "swap '2, 1' '2, 3' src/lib.rs"


@pytest.fixture
def crate(shop):
    need("cargo")
    shop.sh("rm -r src tests pyproject.toml; echo target > .gitignore")
    shop.write(
        {
            ".cargo/config.toml": VENDORED,
            "Cargo.toml": '[package]\nname = "shop"\nversion = "1.0.0"\n[dependencies]\ntimes = "1"\n',
            "src/lib.rs": "pub fn six() -> i32 { times::of(2, 1) }\n",
            "tests/six.rs": "#[test]\nfn six() { assert_eq!(shop::six(), 6) }\n",
            "vendor/times/Cargo.toml": '[package]\nname = "times"\nversion = "1.0.0"\n',
            "vendor/times/.cargo-checksum.json": json.dumps({"files": {}, "package": None}),
            DEPENDENCY: "pub fn of(a: i32, b: i32) -> i32 { a * b }\n",
        }
    )
    shop.sh("cargo generate-lockfile --offline")
    shop.check(["cargo", "test", "--offline", "--test", "six"])
    return shop


def kept_files(shop):
    return {path: path.read_bytes() for path in shop.home.glob("cache/**/kept/builds/*/files/**/*") if path.is_file()}


async def test_only_the_projects_own_crate_is_compiled_again(crate):
    episode, packet = await crate.run(FIX, owns=["."])
    assert packet.grade == "confirmed", packet
    assert "Compiling shop" in packet.output
    assert "Compiling times" not in packet.output

    await episode.close("ship")
    await episode.undo()
    assert not kept_files(crate)


async def test_a_change_to_a_vendored_crate_is_compiled_and_no_work_is_kept(crate):
    await crate.run(FIX, owns=["."])
    before = kept_files(crate)
    crate.worker(f"swap 'a . b' 'a * b + 4' {DEPENDENCY}; echo 'pub fn of_the_work() {{}}' >> src/lib.rs")
    _, packet = await crate.run(None, "Again.", owns=["."])
    assert packet.grade == "confirmed", packet
    assert before
    assert not any(b"of_the_work" in content for content in kept_files(crate).values())


async def test_a_damaged_cache_is_not_used(crate):
    episode, _ = await crate.run(FIX, owns=["."])
    libraries = [path for path in kept_files(crate) if path.name.startswith("libtimes")]
    for library in libraries:
        library.write_text("damaged")
    crate.worker("echo '// tidy' >> src/lib.rs")
    packet = await (await episode.correct("Tidy it.")).wait(120)
    assert libraries
    assert packet.grade == "confirmed", packet
