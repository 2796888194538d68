import errno
import os
from pathlib import Path

import pytest
from support.shop import PRICE, QUANTITIES, refused

FIVE = "fix; for n in 1 2 3; do echo $n > src/new$n; done; rm src/shop/tax.py"


async def test_a_moved_checkout_is_merged_and_checked_again(shop):
    episode, _ = await shop.run()
    shop.sh(f"swap EUR euros {PRICE}; echo mine > notes")
    assert "checked again" in repr(await episode.close("ship"))
    assert shop.fixed and "euros" in shop.read()
    await episode.undo()
    assert not shop.fixed and "euros" in shop.read()


async def test_a_merge_that_fails_its_check_writes_nothing(shop):
    episode, _ = await shop.run(must_pass=QUANTITIES)
    shop.write(
        {"tests/test_new.py": "from shop.price import total\ndef test_old_way():\n    assert total([(1, 5)]) == 1\n"}
    )
    before = shop.digest()
    with refused("merged-check-failed", "tests-broken", "test_old_way") as caught:
        await episode.close("ship")
    assert "test_old_way" not in caught.value.problem + caught.value.remedy
    assert (shop.digest(), episode.outcome) == (before, None)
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
    assert (quick.digest(), episode.outcome, list(quick.outside.iterdir())) == (before, None, [])


async def test_a_left_out_file_is_never_overwritten(quick):
    quick.write({"src/prod.env": "mine"})
    episode, _ = await quick.run("fix; echo theirs > src/prod.env", owns="src")
    with refused("conflict", "src/prod.env"):
        await episode.close("ship")
    assert quick.read("src/prod.env") == "mine"


async def test_permissions_survive_ship_and_undo(quick):
    quick.sh(f"chmod 640 {PRICE}; chmod 600 src/shop/tax.py")
    before = quick.digest()
    episode, _ = await quick.run(f"{FIVE}; chmod +x {PRICE}", owns="src")
    await episode.close("ship")
    assert (quick.root / PRICE).stat().st_mode & 0o777 == 0o750
    await episode.undo()
    await episode.undo()
    assert (quick.digest(), episode.outcome) == (before, "ship")


async def test_undo_refuses_to_overwrite_newer_edits(quick):
    episode, _ = await quick.run(FIVE, owns="src")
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
    episode, _ = await quick.run(FIVE, owns="src")
    before, rename = quick.digest(), Path.rename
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
        assert (quick.digest(), episode.outcome) == (before, None)
    await episode.close("ship")
    assert quick.fixed
