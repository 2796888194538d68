"""Dropping files from a candidate, and editing it by hand."""

import json

import pytest
from support.shop import PRICE, refused

from sol_kernel.routing.learned.lessons import lesson_of

TAX = "src/shop/tax.py"
RIGHT = "    return sum(price * qty for price, qty in lines)"
WRONG = "swap 'sum(price for' 'sum(price + qty for' src/shop/price.py"
OVERREACH = f"fix; echo '# stray' >> {TAX}"


def row_of(shop, episode):
    return shop.sol.services.ledger.summary(episode.id)


async def test_a_dropped_file_is_judged_again_and_does_not_ship(shop):
    episode, packet = await shop.run(OVERREACH, check=False)
    assert packet.blockers
    version = episode.record.version
    with refused("bad-input", f"Did you mean {TAX!r}"):
        await episode.amend(drop=["src/shop/tex.py"])
    packet = await episode.amend(drop=[TAX])
    assert not packet.blockers
    assert episode.record.version != version
    assert packet.facts["dropped_files"] == 1
    assert "by hand: 1 file dropped, after round 1" in packet.render()
    assert "1 file dropped" in packet._repr_mimebundle_()["text/html"]
    assert "1 file dropped" in repr(episode.history())
    with refused("bad-input", "already dropped"):
        await episode.amend(drop=TAX)
    await episode.amend(drop=TAX, replay=True)
    await episode.close("ship")
    await episode.amend(drop=TAX, replay=True)
    assert len(shop.events("revised")) == 1
    assert shop.fixed
    assert "stray" not in shop.read(TAX)
    with refused("closed"):
        await episode.amend(drop=PRICE, replay=True)


@pytest.mark.slow
async def test_an_edit_is_checked_and_earns_the_model_nothing(shop):
    episode, packet = await shop.run(WRONG)
    assert packet.blockers
    assert episode.line_of(PRICE, 2) == RIGHT.replace("*", "+")
    assert (await episode.edit(PRICE, 2, "    return 0")).blockers
    with refused("blocked"):
        await episode.close("ship")
    packet = await episode.edit(PRICE, 2, RIGHT)
    assert packet.grade == "confirmed"
    assert packet.facts["edited_lines"] == 2
    await episode.close("ship")
    await episode.edit(PRICE, 2, RIGHT, replay=True)
    assert shop.fixed
    lesson = lesson_of(row_of(shop, episode))
    assert not lesson.accepted
    exported = json.loads(shop.sol.corpus().to_jsonl(shop.outside / "all.jsonl").read_text())
    assert exported["edited_lines"] == 2

    await shop.sol.forget(episode)
    assert lesson_of(row_of(shop, episode)) == lesson
    assert not any("price" in data for _, _, data in shop.events("revised"))
