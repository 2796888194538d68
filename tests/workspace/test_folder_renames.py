"""A worker can rename the folders that its task owns."""

import pytest
from support.marks import slow

from sol_kernel.display.diffs import diff_html
from sol_kernel.workspace import owned_folders

FILES = {"docs/a.md": "alpha\n", "docs/deep/b c.md": "beta\n" * 9, "docs/deep/gone.md": "gamma\n"}
RENAME = "{python} -c 'import os, sys; os.rename(*sys.argv[1:])'"


@pytest.mark.parametrize("how", [RENAME, slow("git mv"), slow("mv")])
async def test_it_is_captured_shown_shipped_and_undone(quick, backend, how):
    quick.write(FILES)
    before = quick.digest()
    move = how.format(python=quick.python)
    script = f"set -e; fix; {move} docs/deep docs/inner; {move} docs manual; "
    script += "rm manual/inner/gone.md; echo more >> 'manual/inner/b c.md'"
    episode, packet = await quick.run(script, owns=["src/shop/price.py", "docs", "manual"])
    assert packet.blockers == [], packet
    assert "rename from docs/a.md\nrename to manual/a.md" in packet.diff
    assert "4 files, 2 renamed; source +2 -2" in packet.render()
    assert "docs/deep/b c.md → manual/inner/b c.md" in diff_html(packet.diff)
    await episode.close("ship")
    assert not (quick.root / "docs").exists()
    assert quick.read("manual/inner/b c.md").endswith("beta\nmore\n")
    await episode.undo()
    assert quick.digest() == before


async def test_tracked_files_that_the_rules_ignore_go_along(quick):
    quick.write({"docs/a.md": "a\n", "docs/.env": "example\n", "docs/build/page": "page\n"})
    quick.sh("git add -f docs")
    _, packet = await quick.run("fix; mv docs manual; echo new > manual/build/other", owns=".")
    new_paths = [path for path in packet.judgement.files if path.startswith("manual/")]
    assert new_paths == ["manual/.env", "manual/a.md", "manual/build/page"]


@pytest.mark.slow
@pytest.mark.parametrize("most_files", [1, 100])
async def test_a_later_round_renames_it_again(quick, monkeypatch, most_files):
    monkeypatch.setattr(owned_folders, "MOST_FILES", most_files)
    quick.write(FILES)
    episode, _ = await quick.run("git mv docs manual; rm manual/a.md", owns=".")
    move = RENAME.format(python=quick.python)
    quick.worker(f"set -e; test ! -e docs; test $(ls -A manual) = deep; fix; mkdir docs; {move} manual/deep docs/deep")
    packet = await (await episode.correct("Put it back.")).wait()
    assert packet.judgement.files == ("docs/a.md", "src/shop/price.py"), packet


@pytest.mark.parametrize(
    ("owns", "expected"),
    [
        (["src/shop/price.py"], []),
        (["."], ["docs", "src", "tests"]),
        (["docs/deep", "new"], ["docs/deep"]),
        (["**/*.md"], ["docs"]),
        (["docs/*.md"], []),
        (["tests/test_price.py", "tests/test_tax.py"], ["tests"]),
    ],
)
def test_only_folders_that_are_owned_whole_are_copied(shop, owns, expected):
    shop.write(FILES)
    services = shop.sol.services
    assert owned_folders.owned_folders(services.store, services.scanner.snapshot(1).tree, owns) == expected
