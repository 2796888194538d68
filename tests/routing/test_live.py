"""Routing from the ledger."""

import pytest
from support.kernel import Kernel
from support.shop import PRICE, TASK, command

from sol_kernel.display.cards import live_card
from sol_kernel.domain.summary import Summary, accepted
from sol_kernel.routing.learned.experience import ENOUGH
from sol_kernel.routing.learned.lessons import lesson_of

WRONG = f"echo '# no' >> {PRICE}"


@pytest.mark.slow
async def test_routing_changes_with_the_evidence_and_keeps_it_after_a_restart(quick):
    quick.models({"m/weak": command(WRONG, 0.03), "m/good": command("fix", 0.04)})
    quick.configure(routing_prior={})
    assert (await quick.sol.plan(require="confirmed")).model == "m/weak"
    assert quick.sol.episodes() == []
    for _ in range(12):
        await quick.sol.solve(TASK, owns=PRICE, require="confirmed")
    plan = await quick.sol.plan()
    assert plan.model == "m/good"
    assert plan.reason == "learned"
    assert plan.expected_cost == pytest.approx(0.04, rel=0.3)
    with Kernel(quick.root) as other:
        assert "would use m/good (learned" in other.run(
            f"%load_ext sol_kernel\n%delegate Fix it. --owns {PRICE} --dry-run"
        )
    _, packet = await quick.run()
    routing = packet.facts["routing"]
    assert routing["candidates"] == ["m/weak", "m/good"]
    assert len(routing["estimates"]) == 2
    assert 0 < routing["probability"] <= 1
    quick.configure(routing_prior={"rules": [{"domain": "docs", "model": "m/weak"}]})
    assert (await quick.sol.plan(domain="docs")).model == "m/weak"
    assert (await quick.sol.plan(model="m/weak")).model == "m/weak"


@pytest.mark.slow
async def test_the_default_stands_until_there_is_evidence_and_a_rule_stands_after(quick):
    quick.models({"m/weak": command(WRONG, 0.03), "m/good": command("fix", 0.04)})
    quick.configure(routing_prior={"default": "m/weak", "rules": [{"domain": "docs", "model": "m/weak"}]})
    for _ in range(ENOUGH):
        assert (await quick.sol.plan()).reason == "the default"
        await quick.run()
    assert (await quick.sol.plan()).reason == "learned: the default failed 5 of 5 tasks"
    assert (await quick.sol.plan(domain="docs")).reason == "rule 1"
    assert (await quick.sol.plan(model="m/weak")).reason == "asked for"


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"proven": True}, True),
        ({}, None),
        ({"outcome": "ship"}, True),
        ({"outcome": "ship", "undone": True, "proven": True}, False),
        ({"outcome": "rethink", "proven": True}, False),
        ({"blockers": ("tests-broken",)}, False),
        ({"blockers": ("environment-drift",)}, None),
        ({"blockers": ("worker-unfinished",), "ending": "provider-error", "outcome": "abandon"}, None),
        ({"blockers": ("worker-unfinished",), "ending": "cancelled", "outcome": "abandon"}, None),
        ({"blockers": ("check-stopped",), "outcome": "abandon", "reason": "cancelled"}, None),
        ({"blockers": ("worker-unfinished",), "ending": "timeout", "outcome": "abandon"}, False),
    ],
)
def test_what_an_episode_says_of_its_model(fields, expected):
    assert accepted(Summary(id="e", model="m/a", **{"ending": "finished", "blockers": (), **fields})) is expected


async def test_an_undo_reaches_the_router(quick):
    episode, _ = await quick.run()
    await episode.close("ship")
    (before,) = (await quick.sol.plan()).decision.estimates
    await episode.undo()
    (after,) = (await quick.sol.plan()).decision.estimates
    assert after.chance < before.chance
    assert after.cost is None


@pytest.mark.parametrize(
    ("fields", "heard"),
    [
        ({}, (True, None)),
        ({"outcome": "ship"}, (True, True)),
        ({"outcome": "ship", "undone": True}, (True, False)),
        ({"outcome": "rethink", "reason": "verdict"}, (True, False)),
        ({"outcome": "ship", "corrected_grade": "nothing-broke"}, (True, False)),
        ({"outcome": "abandon", "reason": "race"}, (True, None)),
        ({"blockers": ("tests-broken",)}, (False, None)),
        ({"blockers": ("check-stopped",), "outcome": "abandon", "reason": "race"}, None),
        ({"blockers": ("sandbox-lacks",), "ending": "sandbox-lacks"}, None),
        ({"origin": "judged", "outcome": "ship"}, None),
    ],
)
def test_the_check_and_the_verdict_are_heard_apart(fields, heard):
    lesson = lesson_of(Summary(id="e", model="m/a", **{"ending": "finished", "blockers": (), **fields}))
    assert (lesson and (lesson.accepted, lesson.verdict)) == heard


@pytest.mark.slow
async def test_a_recorded_failure_is_a_test_and_without_one_the_plan_says_what_it_would_save(quick):
    quick.models({"m/cheap": command("fix", 0.05), "m/dear": command("fix", 1)})
    quick.configure(routing_prior={})
    await quick.run(model="m/dear")
    plan = await quick.sol.plan()
    assert plan.tested
    assert plan.model == "m/cheap"
    episode, _ = await quick.run()
    await episode.close("ship")
    plan = await quick.sol.plan()
    assert not plan.tested
    assert plan.cost_with_test < plan.expected_cost
    assert "with an acceptance test, about $" in repr(plan)
    episode, _ = await quick.run()
    assert plan.decision.saving in live_card(episode.progress())["text/html"]


async def test_a_test_that_was_just_written_is_found_before_routing(quick):
    quick.configure(allowlist=["m/cheap", "m/dear"], models={"m/cheap": command("fix"), "m/dear": command("fix")})
    quick.check(["test", "!", "-e", "wish"])
    assert (await quick.sol.plan()).model == "m/dear"
    quick.write({"wish": ""})
    assert (await quick.sol.plan()).model == "m/cheap"
