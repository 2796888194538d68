"""Runs the acceptance tests where the check's runner is not pytest, and reports each result where it is."""

from __future__ import annotations

import contextlib
import importlib.util
import inspect
import linecache
import os
import re
import sys
import traceback
import types
import unittest
from typing import Any, Callable, Iterator

from . import read_plan, report

FILE_NAME = "test_sol_acceptance.py"
LOADING = "(loading)"  # stands for the statements outside any test
_COLOUR = r"\x1b\[[0-9;]*m"  # with --color=yes, pytest puts it into the message of a failed assertion
_LONGEST_ERROR = 20_000  # the kernel cuts it shorter, once secrets are masked
_state: dict[str, Any] = {"taken_over": False, "reported": False}


def take_over() -> None:
    """Say that the acceptance tests are being run, so that nothing starts them again."""
    _state["taken_over"] = True


def announce(name: str) -> None:
    """Name a test before it runs, so that one which never ends is missed."""
    conclude(name, "announced")


def conclude(name: str, outcome: str, error: str = "") -> None:
    _state["reported"] = True
    report("acceptance", "\t".join([str(os.getpid()), outcome, name, error]))


def failed(name: str, error: BaseException) -> None:
    by_assertion = isinstance(error, AssertionError) or type(error).__name__ == "Failed"  # as `pytest.raises` raises
    words = re.sub(_COLOUR, "", f"{type(error).__name__}: {error}")
    conclude(name, "assertion" if by_assertion else "error", words[:_LONGEST_ERROR])


def wait_for_the_tests(plan: dict[str, Any]) -> None:
    """When a runner loads its first test file, its import paths are ready. Run the acceptance tests then, and exit."""
    root = os.path.realpath(plan["root"])
    tests = {os.path.join(root, path) for path in plan["tests"]}

    def hear(event: str, arguments: tuple[Any, ...]) -> None:
        if event != "exec" or _state["taken_over"]:
            return
        code = arguments[0]
        if os.path.realpath(getattr(code, "co_filename", "")) in tests and not _runner_is_starting():
            take_over()
            with contextlib.suppress(BaseException):  # a test file may extend the import path by itself
                exec(code, {"__name__": "first_test_file", "__file__": code.co_filename})
            if "django.test.runner" in sys.modules:
                _run_under_django(plan["accept"])
            else:
                _run(plan["accept"])
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(0)

    sys.addaudithook(hear)


def _runner_is_starting() -> bool:
    """Whether a file that is named like a test is being loaded for another purpose, before the runner is ready.

    pytest's conftest files may import test files, and our plugin is called next. Django loads its settings, its apps
    and its runner, which have names like `test_settings.py`.
    """
    frames = [frame for frame, _ in traceback.walk_stack(None)]
    if any(frame.f_code.co_name == "_prepareconfig" for frame in frames):
        return True
    callers = {str(frame.f_globals.get("__name__")) for frame in frames}
    return any(name.startswith("django.") for name in callers) and "unittest.loader" not in callers


def _run(source: str) -> None:
    if importlib.util.find_spec("pytest"):  # the tests may use its fixtures
        with contextlib.suppress(Exception):
            importlib.import_module("pytest").main(["-q", "-p", f"{__package__}.pytest_plugin"])
    if not _state["reported"]:
        _run_without_pytest(source)


def _run_under_django(source: str) -> None:
    """Its runner makes the test databases only after loading. Without them, tests would write to the real ones."""
    django = importlib.import_module("django.test.utils")
    try:
        databases = django.setup_databases(verbosity=0, interactive=False)
    except BaseException:
        traceback.print_exc()
        conclude(LOADING, "skipped")
        return
    try:
        _run_without_pytest(source)
    finally:
        django.teardown_databases(databases, verbosity=0)


def _run_without_pytest(source: str) -> None:
    module = types.ModuleType(FILE_NAME[: -len(".py")])
    module.__file__ = os.path.abspath(FILE_NAME)
    sys.modules[module.__name__] = module
    linecache.cache[FILE_NAME] = (len(source), None, source.splitlines(keepends=True), FILE_NAME)
    try:
        exec(compile(source, FILE_NAME, "exec", dont_inherit=True), vars(module))
    except BaseException as error:
        traceback.print_exc()
        failed(LOADING, error)
        return
    tests = dict(_tests_of(module))
    for name in tests:
        announce(name)
    for name, test in tests.items():
        try:
            finish(test())
        except unittest.SkipTest:
            conclude(name, "skipped")
        except BaseException as error:
            traceback.print_exc()
            failed(name, error)
        else:
            conclude(name, "passed")


def finish(result: object) -> None:
    """An async test, or one that yields, has done nothing yet when it returns."""
    if inspect.iscoroutine(result):
        importlib.import_module("asyncio").run(result)
    elif inspect.isgenerator(result):
        raise TypeError("a test may not yield")


def _tests_of(module: types.ModuleType) -> Iterator[tuple[str, Callable[[], object]]]:
    for name, value in list(vars(module).items()):
        if inspect.isfunction(value) and name.startswith("test"):
            yield name, value
        elif inspect.isclass(value) and (name.startswith("Test") or issubclass(value, unittest.TestCase)):
            for method in filter(lambda method: method.startswith("test"), dir(value)):
                yield f"{name}::{method}", _caller_of(value, method)


def _caller_of(group: type, method: str) -> Callable[[], object]:
    if issubclass(group, unittest.TestCase):
        return lambda: _run_case(group(method))
    return lambda: getattr(group(), method)()


def _run_case(case: unittest.TestCase) -> None:
    """Run it as unittest does, with its class's set-up, and raise what went wrong."""
    result = unittest.TestResult()
    unittest.TestSuite([case]).run(result)
    for _, details in result.failures:
        raise AssertionError(details.strip().rpartition("AssertionError: ")[2])
    for _, details in result.errors:
        print(details, file=sys.stderr)
        raise RuntimeError(details.strip().splitlines()[-1])
    if result.skipped or result.expectedFailures or result.unexpectedSuccesses:
        raise unittest.SkipTest("it was skipped, or is marked as an expected failure")


def main() -> None:
    """For a check that runs no Python tests. The project is imported from its root, or from `src`."""
    take_over()
    root = os.getcwd()
    sys.path[:0] = [root, os.path.join(root, "src")]
    _run(read_plan()["accept"])
