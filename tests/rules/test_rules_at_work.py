"""Rules refuse, route and block on every path, and none is shed in silence."""

import json

import pytest
from support.shop import PRICE, TASK, command, refused, until

from sol_kernel.routing.learned.lessons import lesson_of

TWO = {"local/cheap": command("fix; echo '# TODO' >> src/shop/price.py"), "local/strong": command("fix")}


def no_todo(change):
    return "Leave no TODO." if "TODO" in change.diff else None


def no_tax(spec):
    return "Tax is off limits." if any("tax" in path for path in spec.owns) else None


async def test_a_rule_refuses_routes_and_blocks(quick):
    sol = quick.sol
    quick.models(dict(reversed(TWO.items())))
    sol.on_preflight(no_tax)
    sol.on_verdict(no_todo)
    sol.on_route(lambda spec, models: models.pop(), name="last")
    with refused("rule", "no_tax") as caught:
        await quick.start(owns="src/shop/tax.py")
    assert "off limits" in caught.value.fenced
    assert not quick.events("opened")

    episode, packet = await quick.run()
    assert episode.model == "local/cheap"
    assert "the rule last" in packet.facts["routing"]["reason"]
    assert packet.blockers == ["rule"]
    assert "Leave no TODO" in packet.render().partition(packet.fence)[2]
    assert "Leave no TODO" not in json.dumps(packet.facts)
    assert [rule["name"] for rule in packet.facts["rules"]] == ["no_tax", "no_todo", "last"]
    assert lesson_of(sol.services.ledger.summary(episode.id)) is None
    with refused("blocked"):
        await episode.close("ship")
    with refused("rule", "no_tax"):
        await episode.amend(owns=[PRICE, "src/shop/tax.py"])
    assert (await episode.amend(waive="rule")).facts["waived"] == ["rule"]
    await episode.close("ship")
    await sol.forget(episode.id)
    assert "Leave no TODO" not in repr(quick.events("judged"))


@pytest.mark.slow
async def test_a_rule_changes_nothing_by_its_arguments(quick):
    @quick.sol.on_verdict
    def meddles(change):
        change.facts["blockers"].clear()
        change.files.clear()

    quick.sol.on_verdict(lambda change: None if change.files and change.facts["blockers"] else "altered")
    _, packet = await quick.run("echo >> src/shop/price.py")
    assert packet.blockers == ["check-failed"]


@pytest.mark.slow
async def test_a_route_outside_the_models_is_refused_and_an_explicit_model_wins(quick):
    quick.models(TWO)
    quick.sol.on_route(lambda spec, models: "other/model")
    for call in (quick.start, lambda: quick.sol.ask("Where?"), quick.sol.plan):
        with refused("rule", "local/strong"):
            await call()
    assert (await quick.sol.plan(model="local/strong")).reason == "asked for"
    assert not quick.events("opened")


@pytest.mark.slow
async def test_a_missing_rule_stops_every_new_judgement_until_it_is_waived(quick):
    sol = quick.sol
    quick.models(TWO)
    sol.on_verdict(no_todo)
    episode, _ = await quick.run()
    sol.rules.clear()
    calls = (
        episode.amend,
        lambda: episode.correct("Again."),
        lambda: episode.edit(PRICE, 3, "# a"),
        lambda: episode.amend(drop=PRICE),
        lambda: quick.start(start_from=episode),
    )
    for call in calls:
        with refused("rule-missing", "no_todo"):
            await call()
    assert episode.packet.blockers == ["rule"]
    with refused("bad-input", "no_todo"):
        await episode.amend(waive="rule:no_tod")
    assert not (await episode.amend(waive="Rule: NO_TODO")).blockers
    successor = await episode.correct("Again.")
    assert (await successor.wait()).facts["waived"] == ["rule"]

    sol.on_verdict(lambda change: "Still no.", name="no_todo")
    packet = await successor.amend()
    assert packet.blockers == ["rule"]
    assert "no_todo redefined" in str(packet.facts["sections"])
    sol.rules.clear()
    with refused("rule-missing"):
        await successor.amend()
    await successor.close("abandon")
    assert (await quick.run(start_from=successor))[1].blockers == ["rule"]


@pytest.mark.slow
async def test_merged_work_is_held_to_the_rules(quick):
    sol = quick.sol
    sol.on_verdict(no_todo)
    episode, _ = await quick.run()
    quick.write({"README.md": "newer\n"})
    sol.rules.clear()
    with refused("rule-missing"):
        await episode.close("ship")
    sol.on_verdict(no_todo)
    sol.on_verdict(lambda change: f"Frozen: {change.files}", name="freeze")
    with refused("merged-check-failed", f"Frozen: ['{PRICE}']"):
        await episode.close("ship")
    assert not quick.fixed
    await episode.amend(waive="rule:freeze")
    await episode.close("ship")
    assert quick.fixed


@pytest.mark.slow
async def test_solve_tells_the_worker_and_then_escalates(quick):
    sol = quick.sol
    quick.models(TWO)
    asked = []
    sol.on_preflight(lambda spec: asked.append(spec.task))
    sol.on_verdict(no_todo)
    episode = await sol.solve(TASK, owns=PRICE)
    assert episode.model == "local/strong"
    assert not episode.packet.blockers
    assert "Leave no TODO" in repr(quick.events("began"))
    assert episode.record.opened.decision.failed == ()
    assert asked == [TASK]


@pytest.mark.slow
async def test_solve_stops_at_a_broken_rule(quick):
    quick.models(TWO)
    quick.sol.on_verdict(lambda change: 1 / 0)
    episode = await quick.sol.solve(TASK, owns=PRICE)
    assert len(quick.events("began")) == 1
    assert "ZeroDivisionError" in episode.packet.render()


@pytest.mark.slow
async def test_a_reason_shows_no_secret_and_tells_the_worker_no_hidden_test(shop, monkeypatch):
    secret = "zq81HHs0aLw93kdPq7Xv"
    monkeypatch.setenv("SHOP_API_KEY", secret)
    accept = "from shop.price import total\nassert total([(41, 2)]) == 82"
    shop.sol.on_verdict(lambda change: f"{secret} {accept!r} {'long ' * 100_000}")
    episode, packet = await shop.run(accept=accept)
    assert secret not in repr(shop.events("judged"))
    assert sum(map(len, packet.judgement.findings[0].subjects)) < 3000
    await (await episode.correct("Again.")).wait()
    assert "(41, 2)" not in repr(shop.events("began"))


@pytest.mark.slow
async def test_a_batch_and_a_judged_change_are_held_to_a_module(quick):
    (quick.home / "rules.py").write_text(
        "def on_preflight(spec):\n    return 'No tax.' if 'tax' in spec.task else None\n\n"
        "def on_verdict(change):\n    return f'Origin {change.facts[\"origin\"]}.'\n"
    )
    quick.configure(rules="rules.py")
    with refused("rule", "No tax."):
        await quick.sol.batch([{"task": "Fix tax.", "owns": "src/shop/tax.py"}, {"task": TASK, "owns": PRICE}])
    quick.sh("fix")
    with refused("rule", "No tax."):
        await quick.sol.judge(task="Fix tax.")
    assert not quick.events("opened")
    assert "Origin judged." in (await (await quick.sol.judge()).wait()).render()


@pytest.mark.slow
async def test_a_rule_may_call_the_api(quick):
    @quick.sol.on_preflight
    async def dear(spec):
        return f"It would use {(await quick.sol.plan(spec.task)).model}."

    with refused("rule", "It would use local/script."):
        await quick.start()


@pytest.mark.slow
def test_a_rewrite_is_held_to_the_rules(quick, kernel):
    quick.worker("swap 'n + n' '2 * n  # TODO' cell.py")
    kernel.run(DEFINE)
    kernel.run("def double(n):\n    return n + n")
    kernel.run("episode = await sol.rewrite(double, 'Multiply.', same_on=[(2,)])")
    assert kernel.run("(await episode.wait()).blockers, seen") == "(['rule'], [['cell.py']])"


DEFINE = """
import sol_kernel
sol = sol_kernel.attach()

@sol.on_verdict
async def no_todo(change):
    seen.append(change.files)
    print("chatter")
    if "TODO" in change.diff:
        return "Leave no TODO."
seen = []
"""


@pytest.mark.slow
def test_rules_hold_over_turns_and_are_missed_after_a_restart(quick, kernel):
    quick.models(dict(reversed(TWO.items())))
    kernel.run("%load_ext sol_kernel")
    kernel.run(DEFINE)
    kernel.run("@sol.on_preflight\ndef no_tax(spec):\n    return 'Not tax.' if 'tax' in spec.task else None")
    kernel.run("@sol.on_route\ndef thrifty(spec, models):\n    return models[1] if spec.domain == 'docs' else None")
    assert "rule thrifty" in kernel.run("%preflight")
    assert "Not tax." in kernel.attempt(f"%%delegate --owns {PRICE}\nFix tax.").text
    blocked = kernel.run(f"%%delegate --owns {PRICE} --domain docs\n{TASK}")
    assert "Leave no TODO." in blocked
    assert "chatter" not in blocked
    assert "Leave no TODO." not in kernel.run(f"%%delegate --owns {PRICE}\n{TASK}")
    assert kernel.run("len(seen)") == "2"
    first, second = (episode for episode, _, _ in quick.events("opened"))

    kernel.restart()
    kernel.run("%load_ext sol_kernel")
    assert "Leave no TODO." in kernel.run(f"%evidence {first}")
    assert f"%amend {first} --waive rule:no_todo" in kernel.attempt(f"%amend {first}").text
    kernel.run(DEFINE)
    again = kernel.run(f"%amend {first}")
    assert "Leave no TODO." in again
    assert "redefined" not in again
    kernel.run(f"sol.rules.clear()\n%verdict ship {second}")
    assert quick.fixed


@pytest.mark.slow
def test_a_round_adopted_without_its_rule_is_blocked_until_that_is_defined(quick, kernel):
    gate = quick.gate()
    quick.check(["sh", "-c", f"grep -q 'price . qty' {PRICE} && {gate.wait}"])
    kernel.run(DEFINE)
    kernel.run(f"await sol.delegate({TASK!r}, owns={PRICE!r})")
    ((episode, _, _),) = until(lambda: quick.events("worked"))
    kernel.restart()
    gate.open()
    kernel.run(f"import sol_kernel\nepisode = sol_kernel.attach().episode({episode!r})")
    assert kernel.run("(await episode.wait()).blockers") == "['rule']"
    kernel.run(DEFINE)
    assert kernel.run("(await episode.amend()).blockers") == "[]"
