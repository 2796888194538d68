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
from functools import partial
from pathlib import Path
from statistics import fmean, median
from typing import NamedTuple

from sol_kernel.routing.learned.router import Router

TOLERANCE = 1.0  # points of resolve rate below the best model that still count as a match
FALSE_PASS = 0.1
PRICE_SPREAD = 5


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

    @property
    def result(self) -> Result:
        return average(list(self.attempts.values()))


Allowlist = Sequence[Column]
Policy = Callable[[Allowlist, int], Result]


def average(outcomes: Sequence[tuple[float, float]]) -> Result:
    return Result(fmean(rate for rate, _ in outcomes), fmean(cost for _, cost in outcomes))


def read_table(path: Path) -> dict[str, Column]:
    table: dict[str, Column] = {}
    with path.open(newline="", encoding="utf-8") as file:
        for row in csv.DictReader(file):
            column = table.setdefault(row["model"], Column({}))
            column.attempts[row["task_id"]] = Attempt(bool(int(row["resolved"])), float(row["cost_usd"]))
    if len({frozenset(column.attempts) for column in table.values()}) != 1:
        raise ValueError(f"{path.name} needs one row for every pair of task and model")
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


def always_best(models: Allowlist, seed: int = 0) -> Result:
    return min((column.result for column in models), key=lambda result: (-result.rate, result.cost))


def always_cheapest(models: Allowlist, seed: int) -> Result:
    return min((column.result for column in models), key=lambda result: result.cost)


def cheapest_first(models: Allowlist, seed: int) -> Result:
    outcomes = []
    for task in models[0].attempts:
        attempts = [column.attempts[task] for column in models]
        used = next((n for n, attempt in enumerate(attempts, 1) if attempt.resolved), len(attempts))
        outcomes.append((attempts[used - 1].resolved, sum(attempt.cost for attempt in attempts[:used])))
    return average(outcomes)


def routed(models: Allowlist, seed: int, *, false_pass: float = 0.0, learn_verdict: bool = False) -> Result:
    """A new router's true resolve rate and cost. A task ends at its first passing check, right or wrong."""
    columns = {str(rank): column for rank, column in enumerate(models)}
    router = Router(list(columns), seed=seed)
    rng = random.Random(seed)
    tasks = sorted(models[0].attempts)
    rng.shuffle(tasks)
    outcomes = []
    for task in tasks:
        failed: list[str] = []
        resolved = False
        passed = False
        total = 0.0
        while not passed and (choice := router.choose(domain=task.split("__")[0], failed=failed)):
            resolved, cost = columns[choice.model].attempts[task]
            passed = resolved or rng.random() < false_pass
            if choice.cost_limit is not None and cost > choice.cost_limit:
                resolved = False
                passed = False
                cost = choice.cost_limit
            router.observe(choice, accepted=resolved if learn_verdict else passed, cost=cost)
            total += cost
            failed.append(choice.model)
        outcomes.append((resolved, total))
    return average(outcomes)


POLICIES: dict[str, Policy] = {
    "Always the best model": always_best,
    "Always the cheapest": always_cheapest,
    "Cheapest first, never stopping": cheapest_first,
    "Router": routed,
    "Router, 10% false passes, learning from the check": partial(routed, false_pass=FALSE_PASS),
    "Router, 10% false passes, learning from the verdict": partial(routed, false_pass=FALSE_PASS, learn_verdict=True),
}


def report(title: str, lists: Sequence[Allowlist], orders: int) -> None:
    print(f"\n{title}\n\n| Policy | Matched | Median points | Median spend | Mean spend |\n|---|---|---|---|---|")
    for name, policy in POLICIES.items():
        points = []
        spends = []
        for models in lists:
            best = always_best(models)
            result = average([policy(models, seed) for seed in range(orders)])
            points.append(100 * (result.rate - best.rate))
            spends.append(result.cost / best.cost)
        matched = f"{sum(round(gap, 9) >= -TOLERANCE for gap in points)} of {len(lists)}"
        print(
            f"| {name} | {matched} | {median(points):+z.1f} | {median(spends):.1%} | {fmean(spends):.1%} |", flush=True
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of CSV files")
    parser.add_argument("--lists", type=int, default=30, help="how many random allowlists (default 30)")
    parser.add_argument("--orders", type=int, default=10, help="task orders to average per list (default 10)")
    parser.add_argument("--seed", type=int, default=0, help="seed for drawing the lists (default 0)")
    parser.add_argument(
        "--named", action="append", default=[], metavar="TABLE:MODEL,...", help="also measure this list; repeatable"
    )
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
            report(title, lists, args.orders)


if __name__ == "__main__":
    main()
