"""Code that runs inside a check's own Python, to report unittest's results or to do a job's errand.

The kernel copies it there, and never imports it. That Python may be as old as 3.8, and has nothing of ours installed.
So these files use only the standard library, and import each other relatively: in the sandbox, the package is named
`sol_guest`.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
import json
import os
from typing import Any

HOME = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
_LONGEST_ANNOUNCEMENT = 512  # a pipe takes this many bytes whole on any system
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


def place_in_tree(path: str) -> str:
    """As `in_tree`, but a link keeps its own name."""
    folder, name = os.path.split(path)
    return os.path.normpath(os.path.join(in_tree(folder), name))


def announce_failure(test: str) -> None:
    """Tell the kernel at once, if it is listening."""
    message = test.encode(errors="replace").replace(b"\0", b"") + b"\0"
    if len(message) > _LONGEST_ANNOUNCEMENT:
        return
    with contextlib.suppress(Exception):  # a hint must not change how the run goes
        pipe = os.open(read_plan()["failures"], os.O_WRONLY | os.O_NONBLOCK)
        try:
            os.write(pipe, message)
        finally:
            os.close(pipe)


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
