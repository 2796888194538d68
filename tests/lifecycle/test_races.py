"""Which racer wins, and what a comparison says of them."""

import asyncio

import pytest
from support import readings
from support.shop import PRICE, TASK, command, refused, until

from sol_kernel.judge.rivals import same_edit

OWNS = [PRICE, "tests"]
OLD = "def total(lines):\n    return 0\n"
NEW = "def total(lines):\n    return lines['all']\n"


@pytest.fixture(scope="module")
def changes(tmp_path_factory):
    yield from readings.changes(tmp_path_factory)


def adding(name, assertion):
    return f"printf 'from shop.price import *\\ndef test_it():\\n    assert {assertion}\\n' > tests/test_{name}.py"


@pytest.mark.parametrize(
    ("edits", "is_same"),
    [
        ({"a.py": NEW.replace("'", '"') + "\n# why\n", "tests/test_a.py": "x = 1\n", "NEWS.md": "more"}, True),
        ({"a.py": NEW.replace("all", "any")}, False),
        ({"a.py": NEW, "b.py": "x = 1\n"}, False),
        ({"a.py": NEW, "rates.csv": "2\n"}, False),
        ({"tests/test_a.py": "x = 1\n"}, False),
    ],
)
def test_the_same_edit(changes, edits, is_same):
    files = {"a.py": OLD, "rates.csv": "1\n"}
    assert same_edit(changes(files, {"a.py": NEW}).candidate, changes(files, edits).candidate, ()) is is_same


@pytest.mark.slow
async def test_a_higher_grade_is_worth_waiting_for(shop):
    shop.sh("fix")
    gate = shop.gate()
    edit = f"swap EUR USD {PRICE}"
    shop.models(
        {"m/quick": command(edit), "m/tests": command(f"{gate.wait}; {edit}; {adding('a', 'CURRENCY[0] == chr(85)')}")}
    )
    solving = asyncio.ensure_future(shop.sol.solve("Use dollars.", owns=OWNS, race=2))
    await asyncio.to_thread(until, lambda: shop.events("judged"))
    gate.open()
    winner = await solving
    assert winner.packet.grade == "model-tested"
    assert [episode.outcome for episode in winner.line] == ["abandon", None]


@pytest.mark.slow
async def test_picking(shop):
    skips_refunds = f"swap 'sum(price for' 'sum(price * abs(qty) for' {PRICE}"
    models = {
        "m/narrow": command(skips_refunds),
        "m/plain": command(f"fix; echo '# done' >> {PRICE}"),
        "m/tests": command(f"fix; {adding('refund', 'total([(5, -1)]) == -5')}"),
    }
    shop.models(models)
    best = await shop.sol.solve(TASK, owns=OWNS, race=3, pick=True)
    racers = {episode.model: episode for episode in best.line}
    assert {episode.packet.grade for episode in best.line} == {"confirmed"}
    assert not any(episode.outcome for episode in best.line)
    assert best.model != "m/narrow"

    comparison = shop.sol.compare(best)
    assert comparison.rivalries[racers["m/plain"].id].same_edit == (racers["m/tests"].id,)
    assert not comparison.rivalries[racers["m/narrow"].id].same_edit
    for shown in (repr(comparison), comparison._repr_mimebundle_()["text/html"]):
        assert f"0 of 1 pass from {racers['m/tests'].id}" in shown
        assert f"1 of 1 pass from {racers['m/tests'].id}" in shown

    await racers["m/narrow"].close("ship")
    assert sorted(episode.record.closed.reason for episode in best.line) == ["race", "race", "verdict"]
    await shop.sol.forget(racers["m/tests"])
    assert not shop.sol.compare(best).rivalries[racers["m/plain"].id].same_edit
    assert shop.sol.services.ledger.verify() == []


async def test_picking_needs_a_race(quick):
    with refused("bad-input", "race"):
        await quick.sol.solve(TASK, owns=PRICE, pick=True)
