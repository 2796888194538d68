"""The router, on simulated models whose chances and costs are known."""

from __future__ import annotations

import math
import random
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

import pytest

from sol_kernel.routing.learned.router import Choice, Router

# A model's chance and median cost. Tasks are mostly easy or hard for all models alike.
Models = dict[str, tuple[float, float | None]]
LADDER: Models = {"cheap": (0.6, 0.05), "poor": (0.3, 0.6), "strong": (0.85, 1.0)}


@dataclass
class Run:
    tasks: int = 0
    solved: int = 0
    spent: float = 0.0
    log: list[tuple[Choice, bool, float | None]] = field(default_factory=list)

    def uses(self, *, first: bool = False) -> Counter[str]:
        return Counter(choice.model for choice, _, _ in self.log if not (first and choice.failed))


def work(router: Router, models: Models, tasks: int, *, domain: str | None = None, seed: int = 0) -> Run:
    rng = random.Random(seed)
    run = Run(tasks)
    for _ in range(tasks):
        hardness = rng.random()
        failed = ()
        while choice := router.choose(domain=domain, failed=failed):
            assert choice.model not in failed
            chance, median = models[choice.model]
            accepted = (hardness if rng.random() < 0.8 else rng.random()) < chance
            cost = None if median is None else median * rng.lognormvariate(0, 0.5)
            if cost is not None and choice.cost_limit is not None and cost > choice.cost_limit:
                accepted = False
                cost = choice.cost_limit
            router.observe(choice, accepted=accepted, cost=cost)
            run.log.append((choice, accepted, cost))
            run.spent += cost or 0
            if accepted:
                run.solved += 1
                break
            failed += (choice.model,)
    return run


def trained(models: Models = LADDER, tasks: int = 200, value: float | None = None) -> Router:
    router = Router(list(models), value=value)
    work(router, models, tasks, seed=99)
    return router


def test_it_matches_the_best_model_for_much_less() -> None:
    run = work(Router(list(LADDER)), LADDER, 1000)
    assert run.solved / run.tasks > 0.82
    assert run.spent / run.tasks < 0.6
    assert run.uses()["poor"] < 50


def test_it_starts_with_the_cheapest_model_and_knows_no_cost() -> None:
    choice = Router(["a", "b", "c"]).choose()
    assert choice
    assert choice.model == "a"
    assert choice.cost_limit is None
    assert [(e.model, e.cost) for e in choice.estimates] == [("a", None), ("b", None), ("c", None)]


def test_it_stops_paying_for_a_dear_model_that_is_no_better() -> None:
    models: Models = {"cheap": (0.8, 0.05), "dear": (0.5, 2.0)}
    assert work(trained(models), models, 200).uses()["dear"] < 10


def test_it_learns_that_a_model_suits_one_domain_and_not_another() -> None:
    domains: dict[str, Models] = {
        "a": {"cheap": (0.85, 0.25), "strong": (0.9, 1.0)},
        "b": {"cheap": (0.02, 0.25), "strong": (0.9, 1.0)},
    }
    router = Router(["cheap", "strong"])
    for seed in range(40):
        for domain, models in domains.items():
            work(router, models, 5, domain=domain, seed=seed)
    assert work(router, domains["a"], 30, domain="a").uses(first=True)["cheap"] == 30
    assert work(router, domains["b"], 30, domain="b").uses(first=True)["strong"] >= 22  # it keeps checking


def test_difficulty_moves_the_estimates() -> None:
    router = Router(["a"])
    for _ in range(30):
        router.observe(Choice("a", difficulty="easy"), accepted=True, cost=0.1)
        router.observe(Choice("a", difficulty="hard"), accepted=False, cost=0.4)
    (easy,) = router.estimates(difficulty="easy")
    (hard,) = router.estimates(difficulty="hard")
    assert easy.chance > 0.8
    assert hard.chance < 0.2
    assert easy.cost
    assert hard.cost
    assert hard.cost > 2 * easy.cost


def test_each_failure_lowers_the_chance_of_the_rest() -> None:
    router = trained()
    chances = [router.estimates(failed=failed)[-1].chance for failed in ([], ["cheap"], ["cheap", "poor"])]
    assert chances[0] > chances[1] > chances[2]
    assert router.choose(failed=list(LADDER)) is None


def test_a_dear_failure_points_to_a_hard_and_dear_task() -> None:
    router = trained()
    low, unknown, high = (router.estimates(failed=["cheap"], spent=[cost])[-1] for cost in (0.02, None, 0.2))
    assert low.chance > unknown.chance > high.chance
    assert low.cost
    assert unknown.cost
    assert high.cost
    assert low.cost < unknown.cost < high.cost
    for spent in [], [0.0]:
        assert router.estimates(failed=["cheap"], spent=spent)[-1] == unknown


def test_it_gives_up_sooner_after_a_dear_failure() -> None:
    router = trained(value=3)
    assert router.choose(failed=["cheap"], spent=[0.02])
    assert router.choose(failed=["cheap"], spent=[0.5]) is None


def test_a_dear_attempt_on_a_dear_task_says_less_about_the_price() -> None:
    told = trained()
    untold = trained()
    for router, spent in (told, (0.2,)), (untold, ()):
        for _ in range(5):
            router.observe(Choice("strong", failed=("cheap",), spent=spent), accepted=True, cost=2.0)
    assert (told.estimates()[-1].cost or math.inf) < (untold.estimates()[-1].cost or 0)


def test_the_costs_of_failures_carry_over_only_within_one_task() -> None:
    def spent(**task: Any) -> tuple[float | None, ...]:
        choice = router.choose(**{"domain": "d", "failed": ["a", "b"], **task})
        assert choice
        return choice.spent

    router = Router(["a", "b", "c"], value=1000)
    router.observe(Choice("b", domain="d", failed=("a",), spent=(0.1,)), accepted=False, cost=0.2)
    assert spent() == spent() == (0.1, 0.2)
    assert spent(spent=[0.3]) == (0.3, None)
    assert spent(spent=[]) == spent(domain="e") == spent(difficulty="hard") == spent(failed=["b", "a"]) == (None, None)
    router.observe(Choice("b", domain="d", failed=("a",)), accepted=False, cost=0.2)
    assert spent() == (None, 0.2)
    router.observe(Choice("a"), accepted=True, cost=0.1)
    assert spent() == (None, None)


def test_it_notices_a_model_getting_worse() -> None:
    models: Models = {"cheap": (0.8, 0.3), "strong": (0.9, 1.0)}
    router = trained(models, 600)
    models["cheap"] = (0.0, 0.3)
    work(router, models, 80)
    assert work(router, models, 30).uses(first=True)["strong"] >= 27


def test_it_notices_a_skipped_model_getting_better() -> None:
    models: Models = {"cheap": (0.0, 0.3), "strong": (0.9, 1.0)}
    router = trained(models)
    assert work(router, models, 30).uses(first=True)["strong"] >= 27
    models["cheap"] = (0.9, 0.3)
    work(router, models, 2000)
    assert work(router, models, 30).uses(first=True)["cheap"] == 30


def test_it_follows_a_change_of_price() -> None:
    router = Router(["a"])
    for cost in [1.0] * 500 + [0.1] * 800:
        router.observe(Choice("a"), accepted=True, cost=cost)
    assert 0.08 < (router.estimates()[0].cost or 0) < 0.2


def test_a_stated_value_decides_whether_to_escalate() -> None:
    assert trained(value=0.3).choose(failed=["cheap"]) is None
    choice = trained(value=50).choose(failed=["cheap"])
    assert choice
    assert choice.model == "strong"


def test_a_first_attempt_is_made_even_when_it_does_not_pay() -> None:
    assert trained(value=1e-6).choose() is not None


def test_it_limits_an_attempt_only_when_the_tail_does_not_pay() -> None:
    def choice_at(value: float) -> Choice | None:
        rng = random.Random(0)
        router = Router(["a"], value=value)
        for accepted in [True, False] * 100:
            router.observe(Choice("a"), accepted=accepted, cost=rng.lognormvariate(0 if accepted else 1.5, 0.7))
        return router.choose()

    thrifty = choice_at(8)
    lavish = choice_at(10_000)
    assert thrifty
    assert thrifty.cost_limit
    assert thrifty.cost_limit > 1
    assert lavish
    assert lavish.cost_limit is None


def test_being_cut_off_counts_for_less_than_failing() -> None:
    cut = trained()
    failed = trained()
    for _ in range(10):
        cut.observe(Choice("strong", cost_limit=1.5), accepted=False, cost=1.5)
        failed.observe(Choice("strong"), accepted=False, cost=1.5)
    assert cut.estimates()[-1].chance > failed.estimates()[-1].chance + 0.03


def test_unknown_cost_is_not_free() -> None:
    models: Models = {"local": (0.5, 0.0), "priced": (0.7, 0.1), "unpriced": (0.7, None)}
    router = trained(models)
    assert [e.cost for e in router.estimates()][::2] == [0, None]
    assert work(router, models, 50).uses(first=True) == {"local": 50}
    choice = router.choose(failed=["local"])
    assert choice
    assert choice.model == "priced"


@pytest.mark.parametrize("cost", [0.0, None])
def test_it_escalates_when_no_model_has_a_price(cost: float | None) -> None:
    models: Models = {"weak": (0.4, cost), "strong": (0.9, cost)}
    run = work(Router(list(models)), models, 300)
    assert run.solved / run.tasks > 0.85
    assert all(choice.cost_limit is None for choice, _, _ in run.log)


def test_among_restricts_the_choice() -> None:
    router = trained()
    choice = router.choose(among={"poor", "elsewhere"})
    assert choice
    assert choice.model == "poor"
    assert [e.model for e in choice.estimates] == ["poor"]
    assert router.choose(among=[]) is None


def test_the_observations_alone_rebuild_it_and_choosing_changes_nothing() -> None:
    live = Router(list(LADDER), seed=3)
    rebuilt = Router(list(LADDER), seed=3)
    for choice, accepted, cost in work(live, LADDER, 150, domain="a").log:
        rebuilt.observe(Choice("retired"), accepted=True, cost=9.0)
        by_hand = Choice(choice.model, choice.cost_limit, choice.domain, None, ("retired", *choice.failed))
        by_hand = replace(by_hand, spent=(9.0, *choice.spent))
        rebuilt.observe(by_hand, accepted=accepted, cost=cost)
    for domain in "a", "unseen", None, "a":
        for failed in [], ["cheap"]:
            task = {"domain": domain, "failed": failed, "spent": [0.1] * len(failed)}
            assert live.choose(**task) == rebuilt.choose(**task)


def test_probability_is_the_share_of_seeds_that_pick_the_model() -> None:
    log = work(Router(list(LADDER)), LADDER, 200).log
    index, unsure = next((i, choice) for i, (choice, _, _) in enumerate(log) if choice.probability < 1)
    router = Router(list(LADDER))
    for choice, accepted, cost in log[:index]:
        router.observe(choice, accepted=accepted, cost=cost)
    picks = 0
    for seed in range(300):
        router.seed = seed
        again = router.choose(failed=unsure.failed)
        if again and again.model == unsure.model:
            picks += 1
    assert picks / 300 == pytest.approx(unsure.probability, abs=0.1)


def test_an_erratic_history_over_twenty_models_keeps_every_number_sound() -> None:
    rng = random.Random(0)
    models = [f"m{i}" for i in range(20)]
    router = Router(models)
    for step in range(3000):
        failed = tuple(rng.sample(models, rng.choice([0, 0, 1, 2, 19])))
        choice = Choice(rng.choice(models), rng.choice([None, 0.0, 1e-6, 5.0]), rng.choice("ab"), None, failed)
        choice = replace(choice, spent=tuple(rng.choice([None, 0, 1e-9, 1e6]) for _ in failed))
        router.observe(choice, accepted=rng.random() < 0.3, cost=rng.choice([None, 0, 1e-9, 0.3, 1e6]))
        if step % 100 == 0:
            chosen = router.choose(domain="a")
            assert chosen
            assert chosen.cost_limit is None or 0 < chosen.cost_limit < math.inf
            assert all(0 <= e.chance <= 1 and 0 <= (e.cost or 0) < math.inf for e in chosen.estimates)


@pytest.mark.parametrize("allowlist", [[], "model", ["a", "a"], [1], None])
def test_a_bad_allowlist_is_refused(allowlist: list[str]) -> None:
    with pytest.raises(ValueError, match="allowlist must"):
        Router(allowlist)


@pytest.mark.parametrize("dollars", [-1, math.nan, math.inf, "1"])
def test_bad_amounts_are_refused(dollars: float) -> None:
    with pytest.raises(ValueError, match="value must"):
        Router(["a"], value=dollars)
    with pytest.raises(ValueError, match="cost must"):
        Router(["a"]).observe(Choice("a"), accepted=True, cost=dollars)


@pytest.mark.parametrize("spent", [0.1, "1", [-1], [math.nan], [0.1, 0.2]])
def test_bad_costs_of_failures_are_refused(spent: Any) -> None:
    with pytest.raises(ValueError, match="spent must"):
        Router(["a", "b"]).choose(failed=["a"], spent=spent)
    with pytest.raises(ValueError, match="spent must"):
        Router(["a", "b"]).observe(Choice("b", failed=("a",), spent=spent), accepted=True, cost=0.1)


@pytest.mark.parametrize("argument", ["failed", "among"])
def test_a_bare_name_is_not_taken_for_a_list(argument: str) -> None:
    with pytest.raises(ValueError, match=f"{argument} must be a list"):
        Router(["a"]).choose(**{argument: "a"})
