"""What the server tells a model to do, the model can do through the server."""

import pytest
from support.shop import FIX, PRICE, TASK

from sol_kernel.base.advice import Voice
from sol_kernel.display.batches import BatchRow, batch_table
from sol_kernel.mcp.handlers import desk_for
from sol_kernel.mcp.values import checked


@pytest.mark.slow
async def test_no_reply_suggests_a_flag_or_the_waiver_of_a_rule(quick, monkeypatch):
    monkeypatch.chdir(quick.root)
    quick.worker(FIX)
    quick.sol.on_verdict(lambda change: "Too large.", name="small")
    desk = desk_for(quick.root)
    task = {"task": TASK, "owns": [PRICE]}
    blocked = await desk.serve("delegate", task)
    episode = {"id": blocked.facts["episode"]}
    replayed = await desk.serve("delegate", task)
    not_shipped = await desk.serve("verdict", {**episode, "outcome": "ship"})
    half_an_edit = await desk.serve("amend", {**episode, "edit": [PRICE]})
    quick.sol.rules.clear()
    lacking = await desk.serve("amend", episode)

    for reply in (blocked, not_shipped, lacking):
        assert "ask the user for a waiver" in reply.text
        assert "waive=" not in reply.text
    assert "ask the user for a waiver" in blocked.facts["blockers"][0]["remedy"]
    assert "again=true" in replayed.text
    assert "amend(edit=[" in half_an_edit.text


def test_an_id_may_come_under_the_names_that_models_give_it():
    assert checked("wait", {"episode_id": "ep-1a2b"}) == {"id": "ep-1a2b"}


@pytest.mark.parametrize(("voice", "step"), [(Voice.TOOLS, "episodes()"), (Voice.COMMAND, "`sol-kernel episodes`")])
def test_a_long_batch_counts_what_never_ran_and_says_where_the_rest_is(voice, step):
    rows = [BatchRow(task=TASK, evidence=None, skipped="it was cancelled", owns=(PRICE,), advice=None)] * 500
    lines = batch_table("batch-1", rows, None, shippable=0, voice=voice)["text/plain"].splitlines()
    assert "500 not run" in lines[0]
    assert step in lines[-1]
