"""Build output in a delegation: it comes along, is never work, and must not stand in for a changed source."""

import asyncio
import shutil

import pytest
from support.marks import slow
from support.shop import PRICE, until

from sol_kernel.domain.trees import Output, OutputKind
from sol_kernel.judge.build_sources import BuildSources

FILES = {
    "pyproject.toml": "",
    "pkg/a.c": '#include "a.h"\n',
    "pkg/a.h": '#include "deep/shared.h"\n',
    "pkg/b.pyx": "",
    "pkg/b.py": "",
    "pkg/helper.c": "",
    "pkg/cli.c": "int main(void) {}\n",
    "deep/shared.h": "",
    "examples/use.c": "",
    "other/pyproject.toml": "",
    "other/c.c": "",
    "lib/package.json": "",
    "lib/src/index.ts": "",
}
B = "pkg/b.cpython-312-darwin.so"
STRIPPED = [Output(path=path, kind=OutputKind.BINARY) for path in ("pkg/liba.so", B)]
WITH_SYMBOLS = [
    Output(path="pkg/liba.so", kind=OutputKind.BINARY, made_from=("a.c", "crtstuff.c")),
    Output(path=B, kind=OutputKind.BINARY, made_from=("b.c", "helper.c")),
]
OTHERS = [
    Output(path="lib/dist", kind=OutputKind.PACKAGE),
    Output(path="pkg/order_pb2.py", kind=OutputKind.GENERATED),
    Output(path="pkg/rates.py", kind=OutputKind.GENERATED, made_from=("rates.csv",)),
    Output(path="de/shop.mo", kind=OutputKind.GENERATED),
    Output(path="pkg.egg-info", kind=OutputKind.GENERATED),
]


@pytest.mark.parametrize(
    ("outputs", "changed", "expected"),
    [
        (STRIPPED, "pkg/a.c", ["pkg/liba.so"]),
        (STRIPPED, "pkg/b.py", [B]),
        (STRIPPED, "pkg/helper.c", ["pkg/liba.so", B]),
        (STRIPPED, "pkg/a.h", ["pkg/liba.so", B]),
        (STRIPPED, "rust/src/lib.rs", ["pkg/liba.so", B]),
        (STRIPPED, "pkg/cli.c", []),
        (STRIPPED, "examples/use.c", []),
        (STRIPPED, "other/c.c", []),
        (STRIPPED, "pkg/liba.py", []),
        (WITH_SYMBOLS, "pkg/helper.c", [B]),
        (WITH_SYMBOLS, "pkg/b.pyx", [B]),
        (WITH_SYMBOLS, "deep/shared.h", ["pkg/liba.so"]),
        (WITH_SYMBOLS, "pkg/new.c", ["pkg/liba.so", B]),
        (WITH_SYMBOLS[:1], "pkg/helper.c", []),
        (OTHERS, "lib/src/index.ts", ["lib/dist"]),
        (OTHERS, "lib/src/index.test.ts", []),
        (OTHERS, "app/index.ts", []),
        (OTHERS, "protos/order.proto", ["pkg/order_pb2.py"]),
        (OTHERS, "protos/user.proto", []),
        (OTHERS, "data/rates.csv", ["pkg/rates.py"]),
        (OTHERS, "de/shop.po", ["de/shop.mo"]),
        (OTHERS, "fr/shop.po", []),
    ],
)
def test_what_a_file_goes_into(outputs, changed, expected):
    sources = BuildSources(outputs, FILES, lambda path: FILES.get(path, ""))
    assert [output.path for output in sources.made_from(changed)] == expected


async def test_output_reaches_each_run_afresh_and_is_never_work(quick, backend):
    version = "src/shop/_version.py"
    quick.write({".gitignore": "_version.py\n*.egg-info\n", version: "one", "shop.egg-info/PKG-INFO": ""})
    quick.check(["sh", "-ec", f"cat {version}; echo check > {version}"])
    episode, packet = await quick.run(f"cat {version}; echo worker > {version}; fix", owns="src")
    assert episode.record.worked.reply.text == "one"
    assert episode.record.worked.capture.ignored == (version,)
    assert packet.output == "one"
    assert packet.judgement.files == (PRICE,)
    assert quick.read(version) == "one"
    quick.write({version: "two"})
    assert (await episode.amend()).output == "two"


@pytest.mark.slow
async def test_output_that_moves_with_its_folder_is_no_work(quick, backend):
    quick.write({".gitignore": "/old/_version.py\n", "old/_version.py": "", "old/__init__.py": ""})
    _, packet = await quick.run("test -e old/_version.py && mv old new", owns=".")
    assert "new/__init__.py" in packet.judgement.files
    assert "_version" not in packet.diff


@pytest.mark.slow
async def test_a_lost_copy_is_taken_again(quick):
    quick.write({".gitignore": "*.so\n", "fast.so": "built"})
    quick.check(["cat", "fast.so"])
    gate = quick.gate()
    episode = await quick.start(f"{gate.wait}; fix")
    await asyncio.to_thread(until, lambda: quick.events("checked") and list(quick.home.rglob("ep-*/placed.json")))
    shutil.rmtree(quick.home / "cache/dependencies")
    gate.open()
    assert (await episode.wait()).output == "built"


@pytest.mark.slow
async def test_a_worker_gets_no_output_that_was_made_from_a_holdout(shop):
    quoted = shop.read("tests/test_price.py").splitlines()[-1]
    built = {"gen/bundle.py": quoted, "gen/rules.py": "", "gen/price.py": ""}
    shop.write({".gitignore": "gen/\n", "tests/rules.py": "", **built})
    episode, _ = await shop.run("ls gen; fix", holdout=["tests/test_price.py", "tests/rules.py"])
    assert episode.record.worked.reply.text == "price.py\n"


@pytest.fixture
def native(shop):
    """The shop with a library that is built, and a test that loads it."""
    if not (shutil.which("cc") and shutil.which("make")):
        pytest.skip("cc or make is not installed")
    files = {
        ".gitignore": "*.so\n",
        "Makefile": "fee.so: fee.c\n\tcc -shared -fPIC fee.c -o fee.so\n",
        "fee.c": "int fee(void) { return 3; }\n",
        "tests/test_fee.py": "import ctypes\ndef test_fee():\n    assert ctypes.CDLL('./fee.so').fee() == 3\n",
    }
    shop.write(files)
    shop.sh("fix; make")
    return shop


@pytest.mark.sampled
@pytest.mark.slow
@pytest.mark.parametrize("let_in", [[], ["*.so"]])
async def test_native_source_that_is_not_rebuilt_blocks_until_it_is(native, backend, let_in):
    native.configure(sandbox={"include_ignored": let_in})
    before = (native.root / "fee.so").stat()
    first, packet = await native.run("swap 3 '1 + 2' fee.c; make", owns="fee.c")
    assert packet.blockers == ["stale-build"]
    native.check(["sh", "-c", f"make && {native.python} -m pytest -q"])
    assert (await native.run("swap 3 4 fee.c", owns="fee.c"))[1].blockers == ["tests-broken"]
    later, packet = await native.run("true", owns="fee.c", start_from=first)
    assert packet.blockers == []
    assert "so build again" in repr(await later.close("ship"))
    assert (native.root / "fee.so").stat().st_ctime_ns == before.st_ctime_ns


@pytest.mark.slow
async def test_a_source_that_is_vouched_for_is_still_named(native):
    episode, _ = await native.run("echo '// in cents' >> fee.c", owns="fee.c")
    packet = await episode.amend(allow=["fee.c"])
    assert packet.blockers == []
    assert "did not rebuild 1 output" in packet.render()


@pytest.mark.slow
async def test_acceptance_tests_alone_do_not_vouch_for_an_old_build(native):
    worker = "swap 3 three fee.c; echo 'FEE = 3' >> src/shop/tax.py"
    accept = "assert 'FEE' in open('src/shop/tax.py').read()"
    _, packet = await native.run(worker, owns=["fee.c", "src"], check="none", accept=accept)
    assert packet.blockers == ["stale-build"]


@pytest.mark.slow
async def test_a_link_to_a_library_and_its_twin_for_another_python_need_no_rebuilding(shop):
    ours = "fee.cpython-312-darwin.so"
    shop.write({".gitignore": "*.so\n", "fee.c": "", ours: "", "fee.cpython-311-darwin.so": ""})
    shop.sh(f"ln -s {ours} libfee.so")
    shop.check(["cp", "fee.c", ours])
    assert (await shop.run("echo 'int a;' > fee.c", owns="fee.c"))[1].blockers == []


@pytest.mark.slow
async def test_working_files_that_the_user_has_built_are_not_stale(native):
    native.sh("save; swap 3 '1 + 2' fee.c; touch -d '2020-01-01' fee.so")
    assert (await (await native.sol.judge()).wait()).blockers == ["stale-build"]
    native.sh("make")
    assert (await (await native.sol.judge()).wait()).blockers == []


@pytest.mark.parametrize(("loads", "blockers"), [("dist", ["stale-build"]), slow("src", [])])
async def test_a_packages_old_build_blocks_only_if_the_check_needs_it(shop, loads, blockers):
    files = {"lib/package.json": '{"main": "dist/a.js"}', "lib/src/a.js": "one", "lib/dist/a.js": "one"}
    shop.write({".gitignore": "dist/\n", **files})
    shop.check(["cat", f"lib/{loads}/a.js"])
    _, packet = await shop.run("echo two > lib/src/a.js", owns="lib")
    assert packet.blockers == blockers
