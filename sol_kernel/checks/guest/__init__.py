"""Code that runs inside a check's own Python, to report unittest's results or to do a job's errand.

The kernel copies it there, and never imports it. That Python may be as old as 3.8, and has nothing of ours installed.
So these files use only the standard library, and import each other relatively: in the sandbox, the package is named
`sol_guest`.
"""

from __future__ import annotations

import functools
import importlib
import json
import os
from typing import Any

HOME = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
observers: list[Any] = []  # the modules that were started


@functools.lru_cache(maxsize=None)
def read_plan() -> dict[str, Any]:
    """The errand's fields, and those that `errands.install` adds."""
    with open(os.path.join(HOME, "plan.json"), encoding="utf-8") as file:
        plan: dict[str, Any] = json.load(file)
    return plan


@functools.lru_cache(maxsize=None)
def in_tree(filename: str) -> str:
    """A file's path from the workspace's root."""
    return os.path.relpath(os.path.realpath(filename), os.path.realpath(read_plan()["root"])) if filename else ""


def report(topic: str, item: str) -> None:
    """Send the kernel one item. It is written at once, since a process may end without notice."""
    log = os.open(os.path.join(HOME, "observed.jsonl"), os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    try:
        os.write(log, f"{json.dumps([topic, item])}\n".encode())
    finally:
        os.close(log)


def start() -> None:
    """Called as each Python process of the check starts, if there is an errand.

    An observer is a module of this package with `start(settings, root)`. If it has pytest hooks, they are registered.
    """
    plan = read_plan()
    for name, settings in plan["observers"].items():
        observer = importlib.import_module(f"{__name__}.{name}")
        observer.start(settings, plan["root"])
        observers.append(observer)
    if plan["accept"]:
        importlib.import_module(f"{__name__}.acceptance").wait_for_the_tests(plan)
