"""Resident rules: the user's own functions, which refuse a task, choose its model or block its work.

These decorators are for the module that config.toml names. Anywhere else they act as those of `attach()` do.
"""

from __future__ import annotations

from pathlib import Path

from sol_kernel.base.places import Places, find_checkout
from sol_kernel.domain.rules import RuleKind
from sol_kernel.rules.arguments import Change, Task
from sol_kernel.rules.book import Decorator, Rules, rules_of

__all__ = ["Change", "Task", "on_preflight", "on_route", "on_verdict"]


def _here() -> Rules:
    return rules_of(find_checkout(Path.cwd()), Places.current())


on_preflight = Decorator(RuleKind.PREFLIGHT, _here)
on_route = Decorator(RuleKind.ROUTE, _here)
on_verdict = Decorator(RuleKind.VERDICT, _here)
