"""`solve`: corrections, escalation and races."""

import asyncio

import pytest
from support.model_server import Fail
from support.shop import PRICE, TASK, command, until

WRONG = f"echo '# no' >> {PRICE}"


async def test_solve_corrects_then_escalates_and_decides_nothing(quick):
    quick.models(
        {"m/weak": command(WRONG), "m/good": command(f"grep -q 'check failed' $SOL_PROMPT_FILE && fix; {WRONG}")}
    )
    last = await quick.sol.solve(TASK, owns=PRICE, require="confirmed")
    steps = [(e.model, e.record.opened.lineage.link, e.outcome) for e in last.line]
    assert steps == [
        ("m/weak", None, "fix-first"),
        ("m/weak", "correction", "fix-first"),
        ("m/good", "escalation", "fix-first"),
        ("m/good", "correction", None),
    ]
    assert last.packet.blockers == []
    assert last.packet.diff.count("# no") == 2
    assert quick.fixed is False
    assert await quick.sol.solve(TASK, owns=PRICE, require="confirmed", replay=True) == last
    assert all(episode.id in repr(quick.sol.compare(last)) for episode in last.line)


async def test_solve_stops_and_says_why(quick):
    quick.models({"m/weak": command(WRONG, 0.4)})
    assert (await quick.sol.solve(TASK, owns=PRICE)).packet.facts["stopped"] == "every model was tried"
    last = await quick.sol.solve(TASK, owns=PRICE, budget=0.4)
    assert "budget of $0.4" in last.packet.facts["stopped"]
    assert last.outcome is None
    assert len(last.line) == 1


@pytest.mark.slow
async def test_a_rate_limit_waits_then_moves_on_and_is_no_failure(quick, server):
    quick.models({"m/busy": server.entry(), "m/good": command("fix")})
    server.steps = [Fail(429)]
    last = await quick.sol.solve(TASK, owns=PRICE, require="confirmed")
    assert last.model == "m/good"
    assert last.record.opened.decision.failed == ()
    assert len(server.requests) == 7


async def test_a_race_cancels_the_rest_at_the_first_clean_packet(quick):
    gate = quick.gate()
    good = command(f"{gate.wait}; fix", 0.3)
    quick.models({"m/slow": command("sleep 600", 0.1), "m/wrong": command(WRONG, 0.2), "m/good": good})
    solving = asyncio.ensure_future(quick.sol.solve(TASK, owns=PRICE, require="confirmed", race=3))
    in_flight = "SELECT * FROM calls WHERE flying_since IS NOT NULL"
    await asyncio.to_thread(until, lambda: quick.events("spent"))  # the wrong one has finished
    await asyncio.to_thread(until, lambda: len(quick.sol.services.ledger.query(in_flight)) == 2)
    gate.open()
    last = await solving
    assert [(e.model, e.outcome) for e in last.line] == [
        ("m/slow", "abandon"),
        ("m/wrong", "abandon"),
        ("m/good", None),
    ]
    assert sum(row.cost for row in quick.sol.corpus().rows) == pytest.approx(0.6)


async def test_cancelling_a_race_stops_every_racer_and_the_escalation(quick):
    quick.models({"m/wrong": command(WRONG), **{f"m/slow{n}": command("sleep 600") for n in range(3)}})
    solving = asyncio.ensure_future(quick.sol.solve(TASK, owns=PRICE, require="confirmed", race=3))
    await asyncio.to_thread(until, lambda: len(quick.sol.episodes()) == 3)
    first = quick.sol.episodes()[0]
    await first.wait()  # the one that the card shows has already failed
    await first.cancel()
    last = await solving
    assert [episode.outcome for episode in last.line[1:]] == ["abandon", "abandon"]
    assert last.packet.facts["stopped"] == "it was cancelled"


async def test_a_card_shows_what_the_whole_task_cost(quick):
    quick.models({"m/dear": command(WRONG, 0.55), "m/good": command("fix", 0.01)})
    packet = (await quick.sol.solve(TASK, owns=PRICE, race=2)).packet
    assert packet.facts["task_cost"] == pytest.approx(0.56)
    assert "cost $0.56" in packet._repr_mimebundle_()["text/html"]
    assert "cost: $0.5600 for the task, of which $0.0100 in this episode" in packet.render()
