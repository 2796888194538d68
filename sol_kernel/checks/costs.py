"""Estimates what each file of tests costs a run, and whether a run leaves a core idle. These are hints."""

from __future__ import annotations

import os
import re
from collections import Counter

from sol_kernel.domain.jobs import Result
from sol_kernel.domain.testids import file_of

_MILLISECONDS_AROUND_A_TEST = 0.4  # pytest's own work, which its report leaves out
_COLLECTING = "milliseconds to collect"  # a topic of the guest code
_COLLECTED = re.compile(r"([0-9]{1,9}) (.+)")


def to_run(result: Result) -> dict[str, int]:
    """By file, in the order of the run: the milliseconds from its first test's start to its last one's end."""
    counts = Counter(map(file_of, result.tests or ()))
    return {file: time + round(counts[file] * _MILLISECONDS_AROUND_A_TEST) for file, time in result.timings.items()}


def to_its_shard(result: Result) -> dict[str, int]:
    """By file: the milliseconds that only its own shard spends, on making its tests and on running them."""
    costs = to_run(result)
    rows = filter(None, map(_COLLECTED.fullmatch, result.observed.get(_COLLECTING, ())))
    for file, time in {row[2]: int(row[1]) for row in rows}.items():
        costs[file] = costs.get(file, 0) + time
    return costs


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def shards_fill_the_cores(result: Result) -> bool:
    """If so, the time of any run beside such a one is added to it."""
    return result.shards > 1 and result.shards >= cores()
