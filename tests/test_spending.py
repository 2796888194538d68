"""Live routing, solve, budgets, batches and the corpus."""

import asyncio
import json
from pathlib import Path

import pytest
from support.kernel import Kernel
from support.model_server import Fail, Shell
from support.shop import FIX, PRICE, TASK, command, refused, until

from sol_kernel.corpus import Corpus
from sol_kernel.ledger.summary import Summary
from sol_kernel.routing.live import accepted

WRONG = f"echo '# no' >> {PRICE}"
NAMED = 'name=$(head -1 "$SOL_PROMPT_FILE"); '


async def test_routing_changes_with_the_evidence_and_keeps_it_after_a_restart(quick):
    quick.models({"m/weak": command(WRONG, 0.03), "m/good": command("fix", 0.04)})
    assert ((await quick.sol.plan()).model, quick.sol.episodes()) == ("m/weak", [])
    for _ in range(12):
        await quick.sol.solve(TASK, owns=PRICE)
    plan = await quick.sol.plan()
    assert (plan.model, plan.reason, plan.expected_cost) == ("m/good", "learned", pytest.approx(0.04, rel=0.3))
    with Kernel(quick.root) as other:
        assert "would use m/good (learned" in other.run(
            f"%load_ext sol_kernel\n%delegate Fix it. --owns {PRICE} --dry-run"
        )
    routing = (await quick.run())[1].facts["routing"]
    assert (routing["candidates"], len(routing["estimates"]), 0 < routing["probability"] <= 1) == (
        ["m/weak", "m/good"],
        2,
        True,
    )
    quick.configure(routing_prior={"rules": [{"domain": "docs", "model": "m/weak"}]})
    assert [(await quick.sol.plan(**o)).model for o in ({"domain": "docs"}, {"model": "m/weak"})] == ["m/weak"] * 2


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
    assert accepted(Summary("e", "m/a", **{"ending": "finished", "blockers": (), **fields})) is expected


async def test_an_undo_reaches_the_router(quick):
    episode, _ = await quick.run()
    await episode.close("ship")
    (before,) = (await quick.sol.plan()).decision.estimates
    await episode.undo()
    (after,) = (await quick.sol.plan()).decision.estimates
    assert (after.chance < before.chance, after.cost) == (True, None)


async def test_solve_corrects_then_escalates_and_decides_nothing(quick):
    quick.models(
        {"m/weak": command(WRONG), "m/good": command(f"grep -q 'check failed' $SOL_PROMPT_FILE && fix; {WRONG}")}
    )
    last = await quick.sol.solve(TASK, owns=PRICE)
    steps = [(e.model, e.record.opened.lineage.link, e.outcome) for e in last.line]
    assert steps == [
        ("m/weak", None, "fix-first"),
        ("m/weak", "correction", "fix-first"),
        ("m/good", "escalation", "fix-first"),
        ("m/good", "correction", None),
    ]
    assert (last.packet.blockers, last.packet.diff.count("# no"), quick.fixed) == ([], 2, False)
    assert await quick.sol.solve(TASK, owns=PRICE, replay=True) == last
    assert all(episode.id in repr(quick.sol.compare(last)) for episode in last.line)


async def test_solve_stops_and_says_why(quick):
    quick.models({"m/weak": command(WRONG, 0.4)})
    assert (await quick.sol.solve(TASK, owns=PRICE)).packet.facts["stopped"] == "every model was tried"
    last = await quick.sol.solve(TASK, owns=PRICE, budget=0.4)
    assert ("budget of $0.4" in last.packet.facts["stopped"], last.outcome, len(last.line)) == (True, None, 1)


async def test_a_rate_limit_waits_then_moves_on_and_is_no_failure(quick, server):
    quick.models({"m/busy": server.entry(), "m/good": command("fix")})
    server.steps = [Fail(429)]
    last = await quick.sol.solve(TASK, owns=PRICE)
    assert (last.model, last.record.opened.decision.failed, len(server.requests)) == ("m/good", (), 3)


async def test_a_race_cancels_the_rest_at_the_first_clean_packet(quick):
    quick.models(
        {"m/slow": command("sleep 600", 0.1), "m/wrong": command(WRONG, 0.2), "m/good": command("sleep 0.5; fix", 0.3)}
    )
    last = await quick.sol.solve(TASK, owns=PRICE, race=3)
    assert [(e.model, e.outcome) for e in last.line] == [
        ("m/slow", "abandon"),
        ("m/wrong", "abandon"),
        ("m/good", None),
    ]
    assert sum(row.cost for row in quick.sol.corpus().rows) == pytest.approx(0.6)


async def test_a_task_budget_stops_with_the_work_kept(quick, server):
    quick.models({"m/loop": server.entry()})
    server.decide = lambda _: Shell(FIX)
    episode, packet = await quick.run(budget=0.01)
    assert (packet.facts["worker"]["ending"], len(server.requests), bool(packet.diff)) == ("over-budget", 8, True)
    assert packet.facts["cost"] == pytest.approx(8 * 0.0014)
    with refused("over-budget"):
        await episode.correct("Go on.")


async def test_sixteen_workers_share_one_budget(quick, server):
    quick.models({"m/loop": server.entry()})
    server.decide = lambda _: Shell("true")
    tasks = [{"task": f"Task {n}.", "owns": f"f{n}"} for n in range(16)]
    batch = await (await quick.sol.batch(tasks, concurrency=16, batch_budget=0.1)).wait()
    spent = sum(row.cost or 0 for row in quick.sol.corpus().rows)
    assert spent == pytest.approx(len(server.requests) * 0.0014)
    assert 0.1 <= spent <= 0.1 + 16 * 0.0014
    assert {episode.packet.facts["worker"]["ending"] for episode in batch.episodes} == {"over-budget"}


async def test_a_days_budget_holds_across_kernels(quick):
    quick.models({"m/a": command("fix", 0.5)})
    quick.configure(budget={"day": 1})
    await quick.run()
    with Kernel(quick.root) as other:
        other.run(f"%load_ext sol_kernel\n%delegate Fix it. --owns {PRICE}")
    with refused("over-budget", "day's budget of $1"):
        await quick.start()


async def test_a_batch_of_fifty_ships_after_one_check_of_the_combination(quick):
    quick.check(["true"])
    quick.write({f"many/{n}.txt": "" for n in range(50)})
    quick.worker('read -r name rest < "$SOL_PROMPT_FILE"; echo "$rest" > "$name"')
    batch = await (await quick.sol.batch("{path} is {stem} {not a field}", each="many/*.txt", concurrency=8)).wait()
    checks = len(quick.events("admitted"))
    assert "Shipped 50 of 50" in repr(await batch.ship())
    assert [quick.read(f"many/{n}.txt") for n in range(50)] == [f"is {n} {{not a field}}\n" for n in range(50)]
    assert (len(quick.events("admitted")) - checks, "50 of 50 finished" in repr(batch)) == (1, True)
    await batch.episodes[7].undo()
    assert sum(not path.read_text() for path in quick.root.glob("many/*")) == 1


async def test_overlapping_and_dependent_tasks_run_in_order(quick):
    quick.check(["test", "!", "-e", "bad"])
    quick.worker('eval "$(head -1 "$SOL_PROMPT_FILE")"')
    tasks = [
        {"task": "echo 1 > a", "owns": "a"},
        {"task": "swap 1 2 a", "owns": "a*"},
        {"task": "echo b > b", "owns": "b"},
        {"task": "cat a b > c", "owns": "c", "after": [1, 2]},
        {"task": "touch bad", "owns": "bad"},
        {"task": "touch d", "owns": "d", "after": 4},
    ]
    batch = await quick.sol.batch(tasks)
    assert "Shipped 4 of 6" in repr(await batch.ship())
    assert (quick.read("c"), batch.tasks[5].skipped) == ("2\nb\n", "task 4 is not clean")


async def test_the_episode_that_breaks_the_combination_is_named(quick):
    quick.check(["test", "!", "-e", "f1", "-o", "!", "-e", "f3"])
    quick.worker(NAMED + 'touch "$name"')
    batch = await (await quick.sol.batch([{"task": f"f{n}", "owns": f"f{n}"} for n in range(5)])).wait()
    with refused("merged-check-failed", f"{batch.episodes[3].id} fails"):
        await batch.ship()
    assert not list(quick.root.glob("f?"))
    await batch.episodes[3].close("rethink")
    await batch.ship()
    assert sorted(path.name for path in quick.root.glob("f?")) == ["f0", "f1", "f2", "f4"]


def test_an_interrupted_batch_pays_only_for_what_is_left(quick):
    quick.check(["true"])
    quick.worker(NAMED + 'touch "$name"; [ "$name" != f2 ] || grep -q interrupted "$SOL_PROMPT_FILE" || sleep 600')
    tasks = [{"task": f"f{n}", "owns": f"f{n}"} for n in range(4)]
    with Kernel(quick.root) as first:
        first.run(f"import sol_kernel\nbatch = await sol_kernel.attach().batch({tasks}, concurrency=1)")
        until(lambda: list(quick.home.glob("cache/checkouts/*/runs/*/slot/files/f2")))

    async def again():
        return await (await quick.sol.batch(tasks)).ship()

    assert "Shipped 4 of 4" in repr(asyncio.run(again()))
    assert sorted(row.task for row in quick.sol.corpus().rows) == ["f0", "f1", "f2", "f2", "f3"]


async def test_a_bad_batch_spends_nothing(quick):
    good = {"task": TASK, "owns": PRICE}
    for tasks in ([], [good, "text"], [good, {**good, "after": 5}], [good, {**good, "check": "typo"}]):
        with refused("bad-input"):
            await quick.sol.batch(tasks)
    assert quick.sol.episodes() == []


async def test_the_corpus(quick, tmp_path):
    quick.models({"m/cheap": command("fix", 0.1), "m/best": command("fix", 1), "m/unpriced": command("fix")})
    for model, outcome in [
        ("best", "ship"),
        ("best", "ship"),
        ("cheap", "ship"),
        ("cheap", "rethink"),
        ("unpriced", "ship"),
    ]:
        episode, _ = await quick.run(model=f"m/{model}", domain="python" if model == "cheap" else None)
        await episode.close(outcome)
        quick.sh(f"git checkout -q {PRICE}")
    corpus = quick.sol.corpus(since="1d")
    assert [(g.name, g.ship_rate, g.first_try_rate, g.cost_per_ship) for g in corpus.summary()] == [
        ("m/best", 1, 1, 1),
        ("m/cheap", 0.5, 0.5, 0.2),
        ("m/unpriced", 1, 1, None),
    ]
    assert corpus.summary()[1].interval == pytest.approx((0.0945, 0.9055), abs=1e-4)
    assert "Estimate: $1.80 less than always using m/best" in repr(corpus)
    assert [len(quick.sol.corpus(**o)) for o in ({"domain": "Python"}, {"until": "2001-01-01"}, {"limit": 3})] == [
        2,
        0,
        3,
    ]
    rows = [json.loads(line) for line in corpus.to_jsonl(tmp_path / "out.jsonl").read_text().splitlines()]
    assert [(row["schema"], row["cost"]) for row in rows[-2:]] == [(1, 0.1), (1, None)]
    assert list(corpus.to_dataframe()["model"]) == [row["model"] for row in rows]
    documented = (Path(__file__).parent.parent / "docs/formats.md").read_text()
    assert [name for name in rows[0] if f"`{name}`" not in documented] == []


async def test_cancelling_a_race_stops_every_racer_and_the_escalation(quick):
    quick.models({"m/wrong": command(WRONG), **{f"m/slow{n}": command("sleep 600") for n in range(3)}})
    solving = asyncio.ensure_future(quick.sol.solve(TASK, owns=PRICE, race=3))
    first = await asyncio.to_thread(until, lambda: len(found := quick.sol.episodes()) == 3 and found[0])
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
    assert "cost: $0.56 for the task, of which $0.0100 in this episode" in packet.render()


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
    await (await quick.sol.batch(tasks, batch_budget=1)).wait()
    assert sum(row.cost or 0 for row in quick.sol.corpus().rows) == pytest.approx(0.8)


async def test_two_kernels_pay_once_for_one_batch(quick):
    quick.check(["true"])
    quick.worker(NAMED + 'touch "$name"')
    tasks = [{"task": f"f{n}", "owns": f"f{n}"} for n in range(6)]
    with Kernel(quick.root) as one, Kernel(quick.root) as two:
        for kernel in (one, two):
            kernel.run("import sol_kernel; sol = sol_kernel.attach(); await sol.preflight()")
        cell = f"print(await (await sol.batch({tasks}, concurrency=2)).wait())"
        sent = [(kernel, kernel.client.execute(cell)) for kernel in (one, two)]
        for kernel, request in sent:
            assert "6 of 6 finished" in kernel.collect(request).text
    assert len(quick.sol.episodes()) == 6
    assert "This is a replay" in repr(await quick.sol.batch(tasks))


async def test_two_calls_at_once_pay_once_for_one_task(quick):
    first, second = await asyncio.gather(quick.start(replay=True), quick.start(replay=True))
    assert first == second


def row(name, line, outcome, reason="verdict", model="m/a", cost=0.05, **more):
    fields = {"ending": "finished", "blockers": () if outcome == "ship" else ("check-failed",), **more}
    return Summary(name, model, line=line, outcome=outcome, reason=outcome and reason, cost=cost, **fields)


def corrected_and_shipped(line):
    first = row(line, line, "fix-first", "superseded")
    return [first, row(f"{line}+", line, "ship", parent=line, link="correction", corrections=1)]


def test_rates_count_tasks_and_not_episodes():
    rows = [row(line, line, "ship") for line in "abc"]
    rows += [episode for line in "def" for episode in corrected_and_shipped(line)]
    rows += [row("g", "g", None), row("h", "h", "abandon", "cancelled", ending="cancelled")]
    (group,) = Corpus(rows).summary()
    assert group.ship_rate == 1
    assert group.first_try_rate == 0.5
    assert group.cost_per_ship == pytest.approx(0.075)
    assert group.cost == pytest.approx(0.55)
    assert Corpus(rows).estimated_savings() == ("m/a", 0)


def test_an_escalation_counts_against_the_model_and_not_against_the_task():
    rows = [
        row("a", "a", "fix-first", "superseded"),
        row("a+", "a", "ship", model="m/b", cost=1, parent="a", link="escalation"),
        row("b", "b", "ship"),
        row("b+", "b", "abandon", "race", model="m/b", cost=0.2, ending="cancelled", parent="b", link="race"),
    ]
    assert [group.ship_rate for group in Corpus(rows).summary("model")] == [0.5, 1]
    assert [group.ship_rate for group in Corpus(rows).summary("domain")] == [1]
    assert Corpus(rows).estimated_savings() == ("m/b", pytest.approx(2 - 1.3))


@pytest.mark.parametrize("text", ["def vat(): ...\n", "", '{"id": 1, "schema": 1}\n'])
def test_an_export_replaces_only_an_earlier_export(tmp_path, text):
    corpus = Corpus([row("a", "a", "ship")])
    (tmp_path / "tax.py").write_text(text)
    with refused("bad-input", "not an earlier export"):
        corpus.to_jsonl(tmp_path / "tax.py")
    assert (tmp_path / "tax.py").read_text() == text
    for _ in range(2):
        assert len(corpus.to_jsonl(tmp_path / "out.jsonl").read_text().splitlines()) == 1
