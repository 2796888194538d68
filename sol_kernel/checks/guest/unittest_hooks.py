"""Has unittest report each test, and run only those that the job asks for.

It hooks the suite and not the runner, since projects and Django bring runners of their own, and pytest uses no suite.
"""

from __future__ import annotations

import collections
import functools
import sys
import unittest
from types import FrameType
from typing import Any, Callable, Iterator

from . import nesting, read_plan, report, sharding
from . import unittest_names as names
from .unittest_record import Record, raised_in

__unittest = True  # unittest leaves this module's frames out of tracebacks
_RUNNER_MODULES = ("unittest.suite", "unittest.loader")


def install() -> None:
    if read_plan()["accept"]:  # those tests report by themselves
        return
    _wrap(unittest.BaseTestSuite, "__call__", _run)  # also reaches a subclass that has its own `run`
    _wrap(unittest.BaseTestSuite, "run", _run)
    _wrap(unittest.TestSuite, "run", _run)
    _wrap(unittest.TestLoader, "discover", _discover)
    _wrap(unittest.TestLoader, "loadTestsFromName", _load_name)
    _wrap(unittest.TestLoader, "loadTestsFromModule", _load_module)
    _wrap(unittest.SkipTest, "__init__", _note_skip)


def _wrap(owner: type, name: str, hook: Callable[..., Any]) -> None:
    original = getattr(owner, name)

    @functools.wraps(original)
    def hooked(self: object, /, *arguments: Any, **named: Any) -> Any:
        return hook(functools.partial(original, self, *arguments, **named), self, [*arguments, *named.values()], named)

    setattr(owner, name, hooked)


def _callers() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe(1)
    while frame:
        yield frame
        frame = frame.f_back


def _is_outer() -> bool:
    if nesting.is_inside_a_test():
        return False
    return not any(frame.f_globals.get("__name__") == "_pytest.main" for frame in _callers())


def _discover(proceed: Callable[[], Any], _loader: object, arguments: list[Any], named: dict[str, Any]) -> Any:
    in_order = arguments[: len(arguments) - len(named)]
    pattern = in_order[1] if len(in_order) > 1 else named.get("pattern")
    return _load(proceed, pattern=pattern or names.DEFAULT_PATTERN)


def _load_name(proceed: Callable[[], Any], _loader: object, arguments: list[Any], _named: object) -> Any:
    return _load(proceed, asked_for=str(arguments[0]))


def _load(proceed: Callable[[], Any], **hints: str) -> Any:
    if _is_outer():
        with nesting.outer_step():
            loaded = proceed()
    else:
        loaded = proceed()
    names.locate_stand_ins(loaded, **hints)
    return loaded


def _load_module(proceed: Callable[[], Any], _loader: object, arguments: list[Any], _named: object) -> Any:
    """A module may only gather the tests of other files, such as doctests. No id then shows that it loaded."""
    loaded = proceed()
    if not all(map(names.is_stand_in, names.tests_in(loaded))):
        report("files with tests", names.file_of_module(arguments[0]))
    return loaded


def _note_skip(proceed: Callable[[], Any], skip: Exception, _arguments: object, _named: object) -> None:
    """Before Python 3.11, a result hears of a skip only when the exception is gone."""
    proceed()
    files = []
    for frame in _callers():
        if frame.f_globals.get("__name__") in _RUNNER_MODULES:
            break
        files.append(frame.f_code.co_filename)
    raised_in[str(skip)] = files


def _run(proceed: Callable[[], Any], suite: Any, arguments: list[Any], _named: object) -> Any:
    if not arguments or not hasattr(arguments[0], "__dict__") or not _is_outer():
        return proceed()
    result = arguments[0]
    plan = read_plan()
    for holder in (suite, result):
        if getattr(holder, "failfast", False):
            holder.failfast = False  # every test must have a result
    ids = _number(suite)
    if plan["shard"]:
        sharding.report_split(())  # Django's workers each meet other files, so there are none to compare
    left_out = _narrow(suite, lambda test: _is_wanted(ids[id(test)]))
    record = Record([(test, ids[id(test)]) for test in names.tests_in(suite)])
    if plan["list_only"]:
        record.list_all()
        record.send()
        left_out += _narrow(suite, lambda _: False)
    if left_out and not any(True for _ in names.tests_in(suite)) and getattr(result, "testsRun", None) == 0:
        result.testsRun = left_out  # from Python 3.12, a run of no tests fails, and a wrapper would stop at it
    if hasattr(suite, "subsuites") and hasattr(suite, "run_subsuite"):
        return proceed()  # Django's workers each run a suite, and report it. They pass on too little to do it here
    with nesting.outer_step():
        if plan["list_only"]:
            return proceed()
        with record.listening_to(result):
            return proceed()


def _number(suite: Any) -> dict[int, list[str]]:
    """The ids of each test object. Namesakes are numbered before any is left out, so each keeps its number."""
    seen: collections.Counter[str] = collections.Counter()
    ids = {}
    for test in names.tests_in(suite):
        ids[id(test)] = names.ids_of(test)
        first = ids[id(test)][0]
        seen[first] += 1
        if seen[first] > 1 and "::" in first:
            ids[id(test)] = [f"{first}[{seen[first]}]"]
    return ids


def _is_wanted(ids: list[str]) -> bool:
    if not sharding.is_ours(ids[0].partition("::")[0]):
        return False
    left_out, only, files_of_only = _selection()
    for test in ids:
        file = test.partition("::")[0]
        is_asked_for = file in only or test.partition("[")[0] in only or test in files_of_only
        if test not in left_out and (is_asked_for or not only):
            return True
    return False


@functools.lru_cache(maxsize=None)
def _selection() -> tuple[set[str], set[str], set[str]]:
    plan = read_plan()
    left_out = {test.partition(" #")[0] for test in plan["leave_out"]}  # the kernel numbers those of later runs
    return left_out, set(plan["only"]), {test.partition("::")[0] for test in plan["only"]}


def _narrow(suite: Any, is_wanted: Callable[[Any], bool]) -> int:
    """Remove the other tests from a suite, which keeps its shape. Returns how many there were."""
    removed = 0
    kept = []
    members = names.members_of(suite)
    for member in members:
        if isinstance(member, unittest.BaseTestSuite):
            removed += _narrow(member, is_wanted)
        elif member is not None and not is_wanted(member):
            removed += 1
            continue
        kept.append(member)
    members[:] = kept
    return removed
