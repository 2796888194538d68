import errno
import os
import shutil
import struct
import subprocess
import sys
from pathlib import Path

import pytest
from support.shop import PRICE, QUANTITIES, TASK, refused

import sol_kernel

FIVE = "fix; for n in 1 2 3; do echo $n > src/new$n; done; rm src/shop/tax.py"
WITHOUT_TAX = f"{TASK} Remove tax.py."


@pytest.fixture
def quick(quick):
    """Nothing imports tax.py, so that a task may remove it."""
    quick.write({"tests/test_tax.py": "def test_vat():\n    pass\n"})
    return quick


async def test_a_moved_checkout_is_merged_and_checked_again(shop):
    episode, _ = await shop.run()
    shop.sh(f"swap EUR euros {PRICE}; echo mine > notes")
    assert "checked again" in repr(await episode.close("ship"))
    assert shop.fixed
    assert "euros" in shop.read()
    await episode.undo()
    assert not shop.fixed
    assert "euros" in shop.read()


@pytest.mark.slow
async def test_a_merge_that_fails_its_check_writes_nothing(shop):
    episode, _ = await shop.run(must_pass=QUANTITIES)
    shop.write(
        {"tests/test_new.py": "from shop.price import total\ndef test_old_way():\n    assert total([(1, 5)]) == 1\n"}
    )
    before = shop.digest()
    with refused("merged-check-failed", "tests-broken", "test_old_way") as caught:
        await episode.close("ship")
    assert "test_old_way" not in caught.value.problem + caught.value.remedy
    assert shop.digest() == before
    assert episode.outcome is None
    (shop.root / "tests/test_new.py").unlink()
    await episode.close("ship")
    assert shop.fixed


@pytest.mark.parametrize(
    "meanwhile",
    [
        f"swap 'return sum.*' 'return 0' {PRICE}",
        f"rm {PRICE}",
        "mkdir src/new; echo mine > src/new/file",
        "echo mine > src/new",
        "echo src/new >> .git/info/exclude; mkdir src/new; echo mine > src/new/file",
        "echo src/new >> .git/info/exclude; ln -s ../../outside src/new",
    ],
)
async def test_a_conflict_writes_nothing(quick, meanwhile):
    episode, _ = await quick.run("fix; mkdir src/new; echo theirs > src/new/file", owns="src")
    quick.sh(meanwhile)
    before = quick.digest()
    with refused("conflict"):
        await episode.close("ship")
    assert quick.digest() == before
    assert episode.outcome is None
    assert list(quick.outside.iterdir()) == []


async def test_a_left_out_file_is_never_overwritten(quick):
    quick.write({"src/prod.env": "mine"})
    episode, _ = await quick.run("fix; echo theirs > src/prod.env", owns="src")
    with refused("conflict", "src/prod.env"):
        await episode.close("ship")
    assert quick.read("src/prod.env") == "mine"


async def test_permissions_survive_ship_and_undo(quick):
    quick.sh(f"chmod 640 {PRICE}; chmod 600 src/shop/tax.py")
    before = quick.digest()
    episode, _ = await quick.run(f"{FIVE}; chmod +x {PRICE}", WITHOUT_TAX, owns="src")
    await episode.close("ship")
    assert (quick.root / PRICE).stat().st_mode & 0o777 == 0o750
    await episode.undo()
    await episode.undo()
    assert quick.digest() == before
    assert episode.outcome == "ship"


async def test_undo_refuses_to_overwrite_newer_edits(quick):
    episode, _ = await quick.run(FIVE, WITHOUT_TAX, owns="src")
    with refused("not-shipped"):
        await episode.undo()
    await episode.close("ship")
    quick.write({"src/new2": "an hour of work"})
    before = quick.digest()
    with refused("conflict", "src/new2"):
        await episode.undo()
    assert quick.digest() == before


@pytest.mark.parametrize("problem", [errno.EACCES, errno.ENOSPC])
async def test_a_write_that_fails_at_any_point_is_taken_back(quick, monkeypatch, problem):
    episode, _ = await quick.run(FIVE, WITHOUT_TAX, owns="src")
    before = quick.digest()
    rename = Path.rename
    for failing in range(1, 7):
        calls = []

        def breaks(source, target, failing=failing, calls=calls):
            if source.is_relative_to(quick.root):
                calls.append(source)
                if len(calls) == failing:
                    raise OSError(problem, os.strerror(problem), str(target))
            return rename(source, target)

        with monkeypatch.context() as patch, refused("storage", os.strerror(problem)):
            patch.setattr(Path, "rename", breaks)
            await episode.close("ship")
        assert quick.digest() == before
        assert episode.outcome is None
    await episode.close("ship")
    assert quick.fixed


def mode_of(path):
    return path.stat().st_mode & 0o777


def access_list(user):
    """In the kernel's own form: the owner and one more user may write, and nobody else may read."""
    rows = [(1, 6, -1), (2, 6, user), (4, 0, -1), (16, 6, -1), (32, 0, -1)]
    return struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *row) for row in rows)


def extended(path):
    return {name: os.getxattr(path, name) for name in os.listxattr(path)}


@pytest.mark.skipif(sys.platform != "linux", reason="Python has extended attributes only on Linux")
async def test_access_lists_and_extended_attributes_survive_ship_and_undo(quick):
    edited, deleted, plain = (quick.root / name for name in (PRICE, "src/shop/tax.py", "src/shop/__init__.py"))
    for path in (edited, deleted):
        os.setxattr(path, "user.tag", b"\xff")
        os.setxattr(path, "system.posix_acl_access", access_list(1234))
    os.setxattr(edited.parent, "system.posix_acl_default", access_list(5678))
    before = extended(edited)
    episode, _ = await quick.run("fix; rm src/shop/tax.py; echo >> src/shop/__init__.py", WITHOUT_TAX, owns="src")
    await episode.close("ship")
    assert extended(edited) == before
    assert extended(plain) == {}
    await episode.undo()
    assert extended(edited) == before
    assert extended(deleted) == before


async def test_no_mode_widens_and_the_users_folders_stay(quick):
    quick.write({"private/only": "one\n", "db.conf": "two\n" * 9, "tool": "three\n", "gone/file": "four\n"})
    quick.sh("chmod 700 private gone; chmod 600 db.conf; chmod 744 tool; mkdir -m 750 uploads")
    before = quick.digest()
    script = "fix; mv private hidden; mv db.conf app.conf; echo >> app.conf; chmod -x tool; rm -r gone"
    episode, _ = await quick.run(f"{script}; mkdir -p uploads/new; echo x > uploads/new/x", owns=".")
    await episode.close("ship")
    assert mode_of(quick.root / "hidden") == 0o700
    assert mode_of(quick.root / "app.conf") == 0o600
    await episode.undo()
    assert quick.digest() == before


KILLED_SHIP = """
import asyncio, os, sys, sol_kernel
renames = []
def count(event, args):
    if event == "os.rename" and ".sol-" in str(args):
        renames.append(args)
        if len(renames) == int(sys.argv[2]):
            os.kill(os.getpid(), 9)
sys.addaudithook(count)
asyncio.run(sol_kernel.attach().episode(sys.argv[1]).close("ship"))
"""


@pytest.mark.parametrize("fatal", [2, 4, 6])
@pytest.mark.slow
async def test_a_ship_cut_short_is_taken_back_after_git_clean(quick, fatal):
    quick.sh(f"save; echo '# uncommitted' | tee -a {PRICE} src/shop/tax.py; chmod 600 src/shop/tax.py")
    episode, _ = await quick.run(FIVE, WITHOUT_TAX, owns="src")
    before = quick.digest(".git")
    assert subprocess.run([sys.executable, "-c", KILLED_SHIP, episode.id, str(fatal)], cwd=quick.root).returncode == -9
    quick.sh("git clean -fdq")
    await quick.sol.preflight()
    assert quick.digest(".git") == before
    await episode.close("ship")
    assert quick.fixed


async def test_work_follows_a_renamed_project(quick):
    shipped, _ = await quick.run("fix; echo x > src/new", owns="src")
    await shipped.close("ship")
    waiting, _ = await quick.run(f"swap EUR USD {PRICE}", "Use dollars.", replay=True)
    quick.root = quick.root.rename(quick.root.with_name("renamed"))
    assert quick.sol.episodes() == [shipped, waiting]
    assert await quick.start(task="Use dollars.", replay=True) == waiting
    await waiting.close("ship")
    assert "USD" in quick.read()
    await waiting.undo()
    await shipped.undo()
    assert not quick.fixed
    assert quick.sol.services.ledger.verify() == []


async def test_an_episode_that_is_named_follows_a_copied_project_and_no_other(quick):
    episode, _ = await quick.run()
    stranger = quick.outside / "stranger"
    stranger.mkdir()
    (stranger / "sol.toml").write_text("")
    old = quick.root
    quick.root = shutil.copytree(quick.root, quick.outside / "on-another-disk")
    assert quick.sol.episodes() == []
    shutil.rmtree(old)
    with refused("checkout-unavailable"):
        await sol_kernel.attach(stranger).episode(episode.id).close("ship")
    await quick.sol.episode(episode.id).close("ship")
    assert quick.fixed
