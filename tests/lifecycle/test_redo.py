"""Applying undone work again."""

import asyncio

import pytest
from support import crashes
from support.shop import PRICE, refused

from sol_kernel.routing.learned.lessons import lesson_of


async def test_work_can_be_undone_and_applied_again_and_again(shop):
    episode, _ = await shop.run(check=False)
    with refused("not-shipped"):
        await episode.redo()
    await episode.close("ship")
    for again in (episode.redo, lambda: episode.close("ship")):
        await episode.undo()
        assert not shop.fixed
        assert lesson_of(shop.sol.corpus().rows[0]).verdict is False
        assert "again: 1 file written" in repr(await again())
        assert shop.fixed
        assert lesson_of(shop.sol.corpus().rows[0]).verdict is True
    assert "nothing was done" in repr(await episode.redo())
    assert len(shop.events("closed")) == 1

    await episode.undo()
    await shop.sol.forget(episode)
    assert episode.record.undone
    with refused("forgotten"):
        await episode.redo()
    assert not shop.fixed


@pytest.mark.slow
async def test_running_a_notebook_again_does_not_bring_undone_work_back(quick):
    for _ in range(3):
        episode, _ = await quick.run(replay=True)
        await episode.close("ship")
        await episode.undo()
    assert not quick.events("redone")

    await quick.run(replay=True)
    assert "repeat this ship" in repr(await episode.close("ship"))
    assert not quick.fixed
    await episode.close("ship")
    assert quick.fixed
    await episode.undo()
    await quick.run(replay=True)
    await episode.redo()
    assert quick.fixed


@pytest.mark.slow
async def test_a_redo_merges_and_checks_as_a_ship_does(shop):
    episode, _ = await shop.run(accept="from shop.price import total\nassert total([(2, 4)]) == 8")
    await episode.close("ship", save_accept="tests/test_accept.py")
    await episode.undo()
    original = shop.read()

    shop.write({PRICE: original.replace("sum(", "max(")})
    with refused("conflict"):
        await episode.redo()
    shop.write({PRICE: original + "assert total([(1, 2)]) == 1\n"})
    before = shop.digest()
    with refused("merged-check-failed", "stays undone"):
        await episode.redo()
    assert shop.digest() == before
    assert episode.record.undone

    shop.write({PRICE: original.replace("EUR", "CHF")})
    assert "checked again" in repr(await episode.redo())
    assert shop.fixed
    assert "CHF" in shop.read()
    assert "== 8" in shop.read("tests/test_accept.py")
    await episode.undo()
    assert shop.read() == original.replace("EUR", "CHF")
    assert not (shop.root / "tests/test_accept.py").exists()


@pytest.mark.slow
@pytest.mark.parametrize(("fatal", "lands"), [(1, False), (2, False), (3, False), (4, True)])
def test_a_kill_at_each_step_of_a_redo(quick, fatal, lands):
    async def ship_and_undo():
        episode, _ = await quick.run()
        await episode.close("ship")
        await episode.undo()
        return episode

    episode = asyncio.run(ship_and_undo())
    crashes.kill_during(quick, f"await sol.episode({episode.id!r}).redo()", fatal)
    asyncio.run(quick.sol.preflight())
    assert episode.record.landed is lands
    assert quick.fixed is lands
    assert not list(quick.root.rglob(".sol-*"))
    asyncio.run(episode.redo())
    assert quick.fixed
    assert quick.sol.services.ledger.verify() == []
