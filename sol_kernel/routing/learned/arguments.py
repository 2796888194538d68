"""Reads the router's arguments. Each function raises a ValueError that names the one at fault."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence

from sol_kernel.base.codes import REQUIRABLE_GRADES, Grade
from sol_kernel.routing.learned.beliefs import Feature


def check_flag(argument: str, flag: object) -> None:
    if flag not in (True, False):
        raise ValueError(f"{argument} must be True or False; got {flag!r}")


def check_verdict(verdict: object) -> None:
    if verdict not in (True, False, None):
        raise ValueError(f"verdict must be True, False or None; got {verdict!r}")


def grade_of_a_pass(grade: str) -> Grade:
    if grade not in REQUIRABLE_GRADES:
        raise ValueError(f"grade must be one of {', '.join(REQUIRABLE_GRADES)}, or None; got {grade!r}")
    return Grade(grade)


def features_of(domain: str | None, difficulty: str | None) -> list[Feature]:
    features = []
    for name, label in ("domain", domain), ("difficulty", difficulty):
        if isinstance(label, str):
            features.append((name, label))
        elif label is not None:
            raise ValueError(f"{name} must be a string or None; got {label!r}")
    return features


def check_names(argument: str, names: object) -> None:
    if isinstance(names, Collection) and not isinstance(names, str) and all(isinstance(name, str) for name in names):
        return
    raise ValueError(f"{argument} must be a list of model names; got {names!r}")


def check_dollars(argument: str, amount: object) -> None:
    if amount is not None and not is_dollars(amount):
        raise ValueError(f"{argument} must be zero or more dollars, or None; got {amount!r}")


def check_spent(spent: object, failed: Sequence[str]) -> None:
    if isinstance(spent, Sequence) and len(spent) <= len(failed):
        known = [cost for cost in spent if cost is not None]
        if all(map(is_dollars, known)):
            return
    raise ValueError(f"spent must be a list of dollars or None, one for each model in failed; got {spent!r}")


def padded(spent: Sequence[float | None], length: int) -> tuple[float | None, ...]:
    unknown = [None] * (length - len(spent))
    return (*spent, *unknown)


def is_dollars(amount: object) -> bool:
    return isinstance(amount, (int, float)) and not isinstance(amount, bool) and 0 <= amount < math.inf
