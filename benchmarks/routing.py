"""Measure the router on recorded outcomes, beside plain baselines.

The data folder holds CSV files with the columns task_id, model, resolved (0 or 1) and cost_usd, one row for every pair
of task and model. The part of a task_id before "__" is its domain. docs/router.md describes the method.
"""

from __future__ import annotations

import argparse
import csv
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from statistics import fmean, median
from typing import NamedTuple

from sol_kernel.routing.learned.router import Router

EASY = 0.8  # a task is easy if this share of its table's models solved it
PRICE_SPREAD = 5


@dataclass(frozen=True, kw_only=True)
class Setting:
    tested: bool
    false_pass: float  # the share of wrong attempts that pass the check
    reviewed: float = 0.5  # the share of passes whose true result the router hears
    only_easy: bool = False
    tolerance: float = 1.0  # points of resolve rate below the best model that still count as a match


SETTINGS = {
    "With a test": Setting(tested=True, false_pass=0.1),
    "No test": Setting(tested=False, false_pass=0.8),
    "No test, easy work": Setting(tested=False, false_pass=0.8, only_easy=True, tolerance=2.0),
    "A perfect check": Setting(tested=True, false_pass=0.0, reviewed=0.0),
}


class Attempt(NamedTuple):
    resolved: bool
    cost: float


class Result(NamedTuple):
    """Averages per task."""

    rate: float
    cost: float


@dataclass(frozen=True)
class Column:
    """One model's recorded attempts, by task."""

    attempts: dict[str, Attempt]
    easy: set[str]  # the easy tasks, which all the columns of a table share

    def on_easy_tasks(self) -> Column:
        return Column({task: self.attempts[task] for task in sorted(self.easy)}, self.easy)

    @property
    def result(self) -> Result:
        return average(list(self.attempts.values()))


Allowlist = Sequence[Column]
Policy = Callable[[Allowlist, Setting, int], Result]


def average(outcomes: Sequence[tuple[float, float]]) -> Result:
    return Result(fmean(rate for rate, _ in outcomes), fmean(cost for _, cost in outcomes))


def read_table(path: Path) -> dict[str, Column]:
    table: dict[str, Column] = {}
    easy: set[str] = set()
    with path.open(newline="", encoding="utf-8") as file:
        for row in csv.DictReader(file):
            column = table.setdefault(row["model"], Column({}, easy))
            column.attempts[row["task_id"]] = Attempt(bool(int(row["resolved"])), float(row["cost_usd"]))
    if len({frozenset(column.attempts) for column in table.values()}) != 1:
        raise ValueError(f"{path.name} needs one row for every pair of task and model")
    for task in next(iter(table.values())).attempts:
        if fmean(column.attempts[task].resolved for column in table.values()) >= EASY:
            easy.add(task)
    return table


def draw_lists(tables: Sequence[dict[str, Column]], count: int, seed: int) -> list[Allowlist]:
    """Allowlists of 3 to 5 models from one table, cheapest first, whose prices are far enough apart to matter."""
    rng = random.Random(seed)
    priced = [[(column.result.cost, column) for column in table.values()] for table in tables]
    lists: list[Allowlist] = []
    for _ in range(1000 * count):
        models = rng.choice(priced)
        drawn = sorted(rng.sample(models, min(rng.randint(3, 5), len(models))), key=lambda pair: pair[0])
        if len(drawn) >= 3 and drawn[-1][0] >= PRICE_SPREAD * drawn[0][0]:
            lists.append([column for _, column in drawn])
        if len(lists) == count:
            return lists
    raise ValueError(f"the data has too few lists of 3 or more models with prices {PRICE_SPREAD} times apart")


def best_of(models: Allowlist) -> Result:
    return min((column.result for column in models), key=lambda result: (-result.rate, result.cost))


def always_dearest(models: Allowlist, setting: Setting, seed: int) -> Result:
    return models[-1].result


def cheapest_first(models: Allowlist, setting: Setting, seed: int) -> Result:
    rng = random.Random(seed)
    outcomes = []
    for task in models[0].attempts:
        total = 0.0
        for column in models:
            resolved, cost = column.attempts[task]
            total += cost
            if resolved or rng.random() < setting.false_pass:
                break
        outcomes.append((resolved, total))
    return average(outcomes)


def routed(models: Allowlist, setting: Setting, seed: int) -> Result:
    """A new router's true resolve rate and cost. A task ends at its first passing check, right or wrong."""
    columns = {str(rank): column for rank, column in enumerate(models)}
    router = Router(list(columns), seed=seed)
    rng = random.Random(seed)
    tasks = sorted(models[0].attempts)
    rng.shuffle(tasks)
    outcomes = []
    for task in tasks:
        domain = task.split("__")[0]
        failed: list[str] = []
        resolved = False
        passed = False
        total = 0.0
        while not passed and (choice := router.choose(domain=domain, failed=failed, tested=setting.tested)):
            resolved, cost = columns[choice.model].attempts[task]
            passed = resolved or rng.random() < setting.false_pass
            if choice.cost_limit is not None and cost > choice.cost_limit:
                resolved = False
                passed = False
                cost = choice.cost_limit
            is_reviewed = passed and rng.random() < setting.reviewed
            router.observe(choice, accepted=passed, cost=cost, verdict=resolved if is_reviewed else None)
            total += cost
            failed.append(choice.model)
        outcomes.append((resolved, total))
    return average(outcomes)


POLICIES: dict[str, Policy] = {
    "Always the dearest": always_dearest,
    "Cheapest first, never stopping": cheapest_first,
    "Router": routed,
}


class Score(NamedTuple):
    """A policy beside the list's best model."""

    points: float
    spend: float


def score(policy: Policy, models: Allowlist, setting: Setting, orders: int) -> Score:
    if setting.only_easy:
        models = [column.on_easy_tasks() for column in models]
    best = best_of(models)
    result = average([policy(models, setting, seed) for seed in range(orders)])
    return Score(points=100 * (result.rate - best.rate), spend=result.cost / best.cost)


def row(label: str, scores: Sequence[Score], setting: Setting) -> str:
    matched = [each for each in scores if round(each.points, 9) >= -setting.tolerance]
    points = median(each.points for each in scores)
    spends = [each.spend for each in scores]
    return (
        f"| {label} | {len(matched)} of {len(scores)} | {points:+z.1f} | {median(spends):.0%} | {fmean(spends):.0%} |"
    )


def report(title: str, lists: Sequence[Allowlist], settings: Sequence[str], orders: int) -> None:
    dearest_is_best = [models[-1].result.rate >= best_of(models).rate for models in lists]
    for name in settings:
        setting = SETTINGS[name]
        print(f"\n{title}: {name}\n")
        print("| Policy | Matched | Median points | Median spend | Mean spend |\n|---|---|---|---|---|")
        for label, policy in POLICIES.items():
            scores = [score(policy, models, setting, orders) for models in lists]
            print(row(label, scores, setting), flush=True)
            if policy is routed and any(dearest_is_best) and not all(dearest_is_best):
                print(row(f"{label}, where the dearest is the best", list(compress(scores, dearest_is_best)), setting))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of CSV files")
    parser.add_argument("--lists", type=int, default=30, help="how many random allowlists (default 30)")
    parser.add_argument("--orders", type=int, default=10, help="task orders to average per list (default 10)")
    parser.add_argument("--seed", type=int, default=0, help="seed for drawing the lists (default 0)")
    parser.add_argument(
        "--named", action="append", default=[], metavar="TABLE:MODEL,...", help="also measure this list; repeatable"
    )
    parser.add_argument("--setting", action="append", choices=SETTINGS, help="measure only this setting; repeatable")
    args = parser.parse_args()
    if args.lists < 0 or args.orders < 1:
        parser.error("--lists must be 0 or more, and --orders 1 or more")
    try:
        tables = {path.stem: read_table(path) for path in sorted(args.data.glob("*.csv"))}
        if not tables:
            raise ValueError(f"no CSV files in {args.data}")
        named = [
            [tables[table][model] for model in models.split(",")]
            for table, _, models in (spec.partition(":") for spec in args.named)
        ]
        drawn = draw_lists(list(tables.values()), args.lists, args.seed) if args.lists else []
    except KeyError as error:
        parser.error(f"the data has no table, model or column named {error}")
    except ValueError as error:
        parser.error(str(error))
    for title, lists in ("Named lists", named), ("Random lists", drawn):
        if lists:
            report(title, lists, args.setting or list(SETTINGS), args.orders)


if __name__ == "__main__":
    main()
