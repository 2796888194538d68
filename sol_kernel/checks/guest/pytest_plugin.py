"""Has the check's own pytest run only some of its tests, or the acceptance tests in place of them all.

It also tells subtests apart, which pytest's report does not.
"""

from __future__ import annotations

import inspect
import os
from typing import Any, Iterator

import pytest

from . import acceptance, in_tree, nesting, observers, read_plan
from .subtests import Subtest, report_subtests

# The options by which a check picks its tests or spreads them over processes, and the values that turn them off.
_SELECTION = {"keyword": "", "markexpr": "", "deselect": None, "lf": False, "pyargs": False, "maxfail": 0}
_SIGNS_OF_A_QUERY = (".objects.", ".save(")
_PROCESSES = {"numprocesses": 0, "dist": "no", "tx": []}
_NO_TESTS = 5  # an exit status
_PASSED = ("sol-kernel", "passed")  # a property of the test in pytest's report


@pytest.hookimpl(hookwrapper=True)
def pytest_cmdline_main(config: Any) -> Iterator[None]:
    if not nesting.is_inside_a_test():
        plan = read_plan()
        config.pluginmanager.register(_Subtests())
        for observer in observers:
            config.pluginmanager.register(observer)
        if plan["accept"]:
            config.pluginmanager.register(_Acceptance(config, plan))
        elif plan["only"]:
            config.pluginmanager.register(_Selection(plan))
    yield


class _Subtests:
    """Hears of pytest 9's own subtests, and of those of pytest-subtests."""

    def __init__(self) -> None:
        self._item: Any = None  # stays None in a process that only hears of others' tests
        self._subtests: list[Subtest] = []
        self._outcomes: set[str] = set()  # of the test's set-up, call and teardown

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: Any) -> None:
        self._item = item

    @pytest.hookimpl(tryfirst=True)  # before pytest writes its report, and before xdist sends it on
    def pytest_runtest_logreport(self, report: Any) -> None:
        if self._item is None:
            return
        if report.when == "setup":
            self._subtests = []
            self._outcomes = set()
        context: Any = getattr(report, "context", None)
        if hasattr(context, "kwargs"):
            self._subtests.append(Subtest(f"{context.msg} {context.kwargs}", self._status(report)))
        else:
            self._outcomes.add(report.outcome)
        if report.when == "teardown" and self._subtests:
            self._conclude(report)

    def _file(self) -> str:
        return in_tree(str(getattr(self._item, "path", None) or self._item.fspath))

    def _status(self, report: Any) -> str:
        if not report.skipped:
            return str(report.outcome)
        is_own = hasattr(report, "wasxfail") or in_tree(str(report.longrepr[0])) == self._file()
        return "skipped" if is_own else "diverted"

    def _conclude(self, teardown: Any) -> None:
        if self._outcomes == {"passed"}:
            teardown.user_properties.append(_PASSED)
        test = f"{self._file()}::{self._item.nodeid.partition('::')[2]}"
        report_subtests(test, self._subtests, has_failed="failed" in self._outcomes)


class _Selection:
    """Narrows the run. It never adds a test that the check leaves out."""

    def __init__(self, plan: dict[str, Any]) -> None:
        self._root = os.path.realpath(plan["root"])
        self._wanted = {name: place for place, name in enumerate(plan["only"])}
        self._keeps_order = plan["keeps_order"]
        self._files = {name.partition("::")[0] for name in self._wanted}
        self._names = set(map(os.path.basename, self._files))

    def _in_tree(self, path: object) -> str:
        folder, name = os.path.split(str(path))
        return os.path.relpath(os.path.join(os.path.realpath(folder), name), self._root)

    def _ignores(self, path: object) -> bool | None:
        """Data files go too, since a plugin may make tests of them. Folders stay, for their conftest.py."""
        name = os.path.basename(str(path))
        if name == "__init__.py" or os.path.isdir(str(path)):
            return None
        return True if name not in self._names or self._in_tree(path) not in self._files else None

    if hasattr(pytest, "version_tuple"):  # from pytest 7, which renamed the argument

        def pytest_ignore_collect(self, collection_path: object) -> bool | None:
            return self._ignores(collection_path)

    else:

        def pytest_ignore_collect(self, path: object) -> bool | None:  # type: ignore[misc]
            return self._ignores(path)

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[Any]) -> None:
        items[:] = [item for item in items if self._places_of(item)]
        if self._keeps_order:
            items.sort(key=lambda item: min(self._places_of(item)))

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: Any) -> None:
        if session.exitstatus == _NO_TESTS:
            session.exitstatus = 0  # a wrapper's next step may have the tests

    def _places_of(self, item: Any) -> list[int]:
        """Where the selection names a test or its file."""
        file = self._in_tree(getattr(item, "path", None) or item.fspath)
        name = item.nodeid.partition("::")[2].partition("[")[0]
        return [self._wanted[wanted] for wanted in (file, f"{file}::{name}") if wanted in self._wanted]


class _Acceptance:
    def __init__(self, config: Any, plan: dict[str, Any]) -> None:
        acceptance.take_over()
        file = os.path.join(_folder_of_the_tests(config, plan), acceptance.FILE_NAME)
        with open(file, "w", encoding="utf-8") as module:
            module.write(plan["accept"])
        self._file = file
        self._source = plan["accept"]
        config.args[:] = [file]
        for name, value in {**_SELECTION, **_PROCESSES}.items():
            if hasattr(config.option, name):
                setattr(config.option, name, value)
        config.addinivalue_line("python_functions", "test")
        config.addinivalue_line("python_classes", "Test")

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_modifyitems(self, config: Any, items: list[Any]) -> None:
        """pytest-django opens its test database only to tests that ask for it, which a bare assert cannot do."""
        if config.pluginmanager.hasplugin("django") and any(sign in self._source for sign in _SIGNS_OF_A_QUERY):
            for item in items:
                if not item.get_closest_marker("django_db"):
                    item.add_marker(pytest.mark.django_db)

    def pytest_pyfunc_call(self, pyfuncitem: Any) -> bool | None:
        """Run an async test that no plugin took."""
        test = pyfuncitem.obj
        if not inspect.iscoroutinefunction(test):
            return None
        wanted = inspect.signature(test).parameters
        acceptance.finish(test(**{name: value for name, value in pyfuncitem.funcargs.items() if name in wanted}))
        return True

    def pytest_collection_finish(self, session: Any) -> None:
        for item in session.items:
            acceptance.announce(item.nodeid.partition("::")[2])

    def pytest_exception_interact(self, node: Any, call: Any) -> None:
        error = call.excinfo.value
        if call.when == "collect":
            acceptance.failed(acceptance.LOADING, error.__cause__ or error)
        else:
            acceptance.failed(node.nodeid.partition("::")[2], error)

    def pytest_runtest_logreport(self, report: Any) -> None:
        name = report.nodeid.partition("::")[2]
        if report.skipped:
            acceptance.conclude(name, "skipped")
        elif report.failed:  # as well as the hook above, which hears only of exceptions
            acceptance.conclude(name, "failed")
        elif report.when == "call":
            acceptance.conclude(name, "passed")

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: Any) -> None:
        os.remove(self._file)
        session.exitstatus = 0  # a wrapper may go on to the part of the project that the tests are meant for


def _folder_of_the_tests(config: Any, plan: dict[str, Any]) -> str:
    """Beside the check's own tests, a file has their fixtures and their import paths."""
    root = os.path.realpath(plan["root"])
    named = [os.path.realpath(argument.partition("::")[0]) for argument in config.args]
    places = [path for path in named if os.path.exists(path) and f"{path}/".startswith(f"{root}/")]
    place = places[0] if places else os.getcwd()
    if os.path.isfile(place):
        return os.path.dirname(place)
    tests = [os.path.join(root, path) for path in plan["tests"]]
    folders = [os.path.dirname(path) for path in tests if path.startswith(f"{place}/")]
    with_fixtures = [folder for folder in set(folders) if os.path.exists(os.path.join(folder, "conftest.py"))]
    return min(sorted(with_fixtures or folders), key=lambda folder: folder.count("/"), default=place)
