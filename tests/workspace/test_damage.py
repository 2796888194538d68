"""A damaged cache changes no result, and a damaged store is mended from the checkout."""

import os
import shutil
import subprocess

import pytest
from support.marks import slow
from support.shop import PRICE, until

from sol_kernel.base import disk
from sol_kernel.domain.trees import EMPTY
from sol_kernel.workspace import upkeep
from sol_kernel.workspace.objects import FILE, Entry
from sol_kernel.workspace.store import Store
from sol_kernel.workspace.views import Views

EVERY_FILE = "**/*"
SOURCE_FILES = "**/*.[pm][yd]"
DAMAGE = {
    "emptied": lambda path: path.write_bytes(b""),
    "deleted": lambda path: path.unlink(),
    "garbled": lambda path: path.write_bytes(b"#" * path.stat().st_size),
}


def damage(folder, how, pattern):
    files = [path for path in folder.glob(pattern) if path.is_file() and not path.is_symlink()]
    for path in files:
        path.chmod(0o600)
        DAMAGE[how](path)
    return files


async def assert_work_is_judged_rightly(quick):
    quick.check(["sh", "-c", "git diff HEAD > /dev/null && grep -q 20 src/shop/tax.py && grep -q shop README.md"])
    episode, packet = await quick.run("git show HEAD > /dev/null && echo more >> README.md", owns="README.md")
    assert packet.blockers == [], packet
    await episode.close("ship")
    assert quick.read("README.md") == "# shop\nmore\n"


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("how", "pattern"),
    [
        ("emptied", EVERY_FILE),
        slow("deleted", EVERY_FILE),
        slow("garbled", EVERY_FILE),
        slow("emptied", SOURCE_FILES),
        slow("deleted", SOURCE_FILES),
        ("garbled", SOURCE_FILES),
    ],
)
async def test_a_damaged_cache_changes_no_result(quick, backend, how, pattern):
    quick.write({"node_modules/a/index.py": "a"})
    await quick.run()
    assert damage(quick.home / "cache", how, pattern)
    await assert_work_is_judged_rightly(quick)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("how", "pattern"),
    [
        slow("emptied", EVERY_FILE),
        slow("deleted", EVERY_FILE),
        ("garbled", EVERY_FILE),
        ("emptied", "*/store/objects/??/*"),
        ("emptied", "*/scan/index-*"),
    ],
)
async def test_a_damaged_store_stops_no_later_delegation(quick, how, pattern):
    await quick.run()
    assert damage(quick.home / "data/checkouts", how, pattern)
    await assert_work_is_judged_rightly(quick)


def test_a_pack_is_kept_when_only_its_index_is_lost(quick):
    quick.write({f"many/{n}": str(n) for n in range(300)})
    services = quick.sol.services
    tree = services.scanner.snapshot(10).tree
    shutil.rmtree(quick.root / "many")
    assert damage(services.store.path, "emptied", "objects/pack/*.idx")
    upkeep.drop_damaged(services.store)
    assert services.store.contents(tree, "many/299") == b"299"


@pytest.mark.parametrize("backend", ["bubblewrap"], indirect=True)
async def test_damage_under_a_running_worker_is_not_taken_for_its_work(quick, backend):
    gate = quick.gate()
    if not (await quick.sol.preflight()).proven_sandbox.overlays:
        pytest.skip("overlays do not work here")
    episode = await quick.start(f"touch started; {gate.wait}; echo more >> README.md", owns=".")
    until(lambda: "started" in episode.progress().files)
    assert damage(quick.home / "cache", "emptied", "checkouts/*/bases/*/layout/files/README.md")
    gate.open()
    packet = await episode.wait()
    assert packet.facts["worker"]["ending"] == "interrupted"
    assert packet.diff == ""


async def test_a_deleted_cache_comes_back_private(quick):
    await quick.run()
    disk.remove(quick.home / "cache")
    with disk.Lock(quick.home / "cache/checkouts/any/locks/one"):
        assert (quick.home / "cache").stat().st_mode & 0o777 == 0o700


async def test_what_the_checkout_no_longer_shows_is_not_in_a_workers_git(quick, backend):
    quick.write({"customers.csv": "ONYX row\n", "ONYX/name": "", "README.md": "ONYX line\n"})
    await quick.run()
    quick.write({".gitignore": "customers.csv\n?NYX/\n", "README.md": "# shop\n"})
    episode, packet = await quick.run("git cat-file --batch-all-objects --batch | grep -a ON''YX; git fsck; fix")
    assert packet.blockers == []
    assert episode.record.worked.reply.text == ""


def objects_listed_by(folder, *command):
    listing = subprocess.check_output(["git", *command], cwd=folder, text=True)
    return {line.split()[0] for line in listing.splitlines()}


def test_a_repository_of_many_shards_holds_exactly_its_own_objects(tmp_path):
    store = Store(tmp_path / "store")
    store.create()
    views = Views(store, tmp_path / "views")
    base = store.edit(EMPTY, {f"d{n % 9}/{n}": Entry(FILE, store.put(b"%d" % (n % 1100))) for n in range(1200)})
    edited = store.edit(base, {"d1/1": None, "d2/200": Entry(FILE, store.put(b"new")), "d3": None})
    for head in (base, edited, base):
        with views.open(head, head, overlay=False) as view:
            present = objects_listed_by(view.folder, "cat-file", "--batch-all-objects", "--batch-check")
            reachable = objects_listed_by(view.folder, "rev-list", "--objects", "HEAD")
            assert present == reachable
            for pack in view.repository.glob("objects/pack/*.pack"):
                os.utime(pack)  # as the git of an unconfined worker does
            assert views.was_sound(view)
    store.close()


@pytest.mark.slow
async def test_state_that_git_tracks_stays_out_of_the_workspace(shop, backend, monkeypatch):
    shop.worker('test -r "$SOL_PROMPT_FILE" -a -w "$HOME" && mkdir -p state/data && echo > state/data/x && fix')
    shutil.copytree(shop.home, shop.root / "state")
    monkeypatch.setenv("SOL_HOME", str(shop.root / "state"))
    await shop.sol.preflight()
    shop.sh("git add -f state/config.toml state/data/ledger.sqlite")
    episode, packet = await shop.run(None, owns=".")
    assert [path for path in shop.sol.services.store.paths(episode.record.tree) if path.startswith("state")] == []
    assert packet.judgement.files == (PRICE,)
    await episode.close("ship")
    assert shop.fixed
