"""Budgets hold across workers and kernels."""

import pytest
from support.kernel import Kernel
from support.model_server import Shell
from support.shop import FIX, PRICE, command, refused

WRONG = f"echo '# no' >> {PRICE}"


@pytest.mark.slow
async def test_a_task_budget_stops_with_the_work_kept(quick, server):
    quick.models({"m/loop": server.entry()})
    server.decide = lambda _: Shell(FIX)
    episode, packet = await quick.run(budget=0.01)
    assert packet.facts["worker"]["ending"] == "over-budget"
    assert len(server.requests) == 8
    assert packet.diff
    assert packet.facts["cost"] == pytest.approx(8 * 0.0014)
    with refused("over-budget"):
        await episode.correct("Go on.")


@pytest.mark.slow
async def test_sixteen_workers_share_one_budget(quick, server):
    quick.models({"m/loop": server.entry()})
    server.decide = lambda _: Shell("true")
    tasks = [{"task": f"Task {n}.", "owns": f"f{n}"} for n in range(16)]
    batch = await quick.sol.batch(tasks, concurrency=16, batch_budget=0.1)
    await batch.wait()
    spent = sum(row.cost or 0 for row in quick.sol.corpus().rows)
    assert spent == pytest.approx(len(server.requests) * 0.0014)
    assert 0.1 <= spent <= 0.1 + 16 * 0.0014
    assert {episode.packet.facts["worker"]["ending"] for episode in batch.episodes} == {"over-budget"}


@pytest.mark.slow
async def test_a_days_budget_holds_across_kernels(quick):
    quick.models({"m/a": command("fix", 0.5)})
    quick.configure(budget={"day": 1})
    await quick.run()
    with Kernel(quick.root) as other:
        other.run(f"%load_ext sol_kernel\n%delegate Fix it. --owns {PRICE}")
    with refused("over-budget", "day's budget of $1"):
        await quick.start()


async def test_a_round_whose_price_is_over_the_budget_never_starts(quick, server):
    quick.models({"m/dear": command(WRONG, 5), "m/fits": command(WRONG, 0.6)})
    with refused("over-budget", "$5.00", "$1.00"):
        await quick.start(model="m/dear", budget=1)
    episode, _ = await quick.run(budget=1)
    assert episode.model == "m/fits"
    with refused("over-budget", "$0.60", "$0.40"):
        await episode.correct("Again.")
    quick.models({"m/tokens": server.entry(price={"input": 1000, "output": 1000})})
    _, packet = await quick.run(task="word " * 10_000, budget=1)
    assert packet.facts["worker"]["ending"] == "over-budget"
    assert server.requests == []


async def test_rounds_that_start_together_stay_within_a_budget(quick):
    quick.models({"m/a": command("fix", 0.4)})
    tasks = [{"task": f"Task {n}.", "owns": f"f{n}"} for n in range(4)]
    batch = await quick.sol.batch(tasks, batch_budget=1)
    await batch.wait()
    assert sum(row.cost or 0 for row in quick.sol.corpus().rows) == pytest.approx(0.8)
