"""Code that runs inside a check's own Python, to do a job's errand. The kernel copies it there, and never imports it.

That Python may be as old as 3.8, and has nothing of ours installed. So these files use only the standard library, and
import each other relatively: in the sandbox, the package is named `sol_guest`.
"""

from __future__ import annotations

import importlib
import json
import os
from typing import Any

HOME = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
observers: list[Any] = []  # the modules that were started


def read_plan() -> dict[str, Any]:
    """The errand's fields, with `root`, which is the workspace, and `tests`, which are its Python test files."""
    with open(os.path.join(HOME, "plan.json"), encoding="utf-8") as file:
        plan: dict[str, Any] = json.load(file)
    return plan


def report(topic: str, item: str) -> None:
    """Send the kernel one item. It is written at once, since a process may end without notice."""
    log = os.open(os.path.join(HOME, "observed.jsonl"), os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    try:
        os.write(log, f"{json.dumps([topic, item])}\n".encode())
    finally:
        os.close(log)


def start() -> None:
    """Called as each Python process of the check starts.

    An observer is a module of this package with `start(settings, root)`. If it has pytest hooks, they are registered.
    """
    plan = read_plan()
    for name, settings in plan["observers"].items():
        observer = importlib.import_module(f"{__name__}.{name}")
        observer.start(settings, plan["root"])
        observers.append(observer)
    if plan["accept"]:
        importlib.import_module(f"{__name__}.acceptance").wait_for_the_tests(plan)
