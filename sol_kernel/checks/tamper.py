"""Knows which files decide a check's result."""

from __future__ import annotations

import posixpath
from collections.abc import Iterable
from fnmatch import fnmatchcase

from sol_kernel.checks.runners import RUNNERS, django, python, shared_files, unittest
from sol_kernel.checks.runners.runner import Runner, Trace
from sol_kernel.domain.filekinds import is_test_module


def decides_the_check(path: str, old: bytes | None, new: bytes | None, found: Trace) -> bool:
    """Whether this edit changes how the check runs, and not only what it tests. None stands for no file."""
    if path.casefold() == "sol.toml":
        return True
    runs_as_a_test = is_test_module(path) and not path.endswith(".sh")
    if path in found.scripts and not runs_as_a_test:
        return True
    runners = _runners_in_play(found)
    if any(_ends_with(path, pattern) for runner in runners for pattern in runner.files):
        return True
    if python.RUNNER in runners:
        if python.is_one_of(path, found.plugins):
            return True
        if old is None and python.would_shadow(path, RUNNERS):
            return True
    if path.endswith(".py") and _changes_a_python_runner(path, old, new, runners):
        return True
    return _changes_a_section(path, old, new, runners=runners, found=found)


def _changes_a_python_runner(path: str, old: bytes | None, new: bytes | None, runners: set[Runner]) -> bool:
    if is_test_module(path) and "settings" not in path:  # a test may try out a runner
        return False
    if django.RUNNER in runners and django.changes_the_runner(old, new):
        return True
    return unittest.RUNNER in runners and unittest.defines_a_runner(old or b"")


def _runners_in_play(found: Trace) -> set[Runner]:
    runners = set(found.runners)
    found_only_wrappers = all(runner.is_wrapper for runner in runners)
    if found_only_wrappers or any(runner.command.is_opaque for runner in runners):
        runners.update(runner for runner in RUNNERS if runner.assumed)  # any of them may be the test tool
    if any(runner.python for runner in runners):
        runners.add(python.RUNNER)
    return runners


def _ends_with(path: str, pattern: str) -> bool:
    depth = pattern.count("/") + 1
    tail = "/".join(path.split("/")[-depth:])
    return fnmatchcase(tail.casefold(), pattern.casefold())


def _changes_a_section(
    path: str, old: bytes | None, new: bytes | None, *, runners: Iterable[Runner], found: Trace
) -> bool:
    """Whether the runners' parts of a shared file differ. A file that cannot be read counts as changed."""
    sections = {section for runner in runners for section in runner.sections}
    name = posixpath.basename(path).casefold()
    try:
        before = shared_files.read_sections(name, old, sections, found)
        after = shared_files.read_sections(name, new, sections, found)
        return before != after
    except shared_files.UNREADABLE:
        return True
