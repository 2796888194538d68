"""Keeps pytest to one shard's files, and tells of each failure as it comes. PYTEST_DONT_REWRITE

It loads as one of pytest's own plugins, so no header lists it, and no option of the check turns it off.
"""

from __future__ import annotations

import contextlib
import functools
import math
import os
from collections import Counter
from time import monotonic
from typing import Any, Generator, Iterator

import pytest

from . import HOME, announce_failure, nesting, place_in_tree, read_plan, report, sharding

_NO_TESTS = 5  # an exit status
_LEAST_TOLD_MILLISECONDS = 20


@pytest.hookimpl(hookwrapper=True)
def pytest_cmdline_main(config: Any) -> Iterator[None]:
    if not nesting.is_inside_a_test():
        config.pluginmanager.register(_Failures(config))
        if read_plan()["is_plain_pytest"]:
            config.pluginmanager.register(_Withdrawal())
        if read_plan()["shard"]:
            config.pluginmanager.register(_Shard(config))
    yield


class _Withdrawal:
    """Leaves the tests, and the programs that they start, the PYTHONPATH that they would have without us."""

    def pytest_collectstart(self) -> None:
        """By now, xdist has started its workers."""
        folders = os.environ.get("PYTHONPATH", "").split(os.pathsep)
        if folders == [HOME]:
            del os.environ["PYTHONPATH"]
        elif HOME in folders:
            os.environ["PYTHONPATH"] = os.pathsep.join(folder for folder in folders if folder != HOME)


class _Failures:
    def __init__(self, config: Any) -> None:
        self._root = str(getattr(config, "rootpath", None) or config.rootdir)

    def pytest_runtest_logreport(self, report: Any) -> None:
        if report.failed:
            file, separator, name = report.nodeid.partition("::")
            with contextlib.suppress(Exception):  # the test's patches of `os` may still be in place
                announce_failure(place_in_tree(os.path.join(self._root, file)) + separator + name)

    pytest_collectreport = pytest_runtest_logreport


class _Shard:
    def __init__(self, config: Any) -> None:
        self._place = functools.lru_cache(maxsize=None)(place_in_tree)
        self._met: set[str] = set()
        self._config = config
        self._collecting: Counter[str] = Counter()  # by file: the milliseconds that other shards are spared
        asked = [os.getcwd(), *map(str, config.args), config.option.keyword, config.option.markexpr]
        self._command = str(sharding.checksum(word.replace(read_plan()["root"], "") for word in asked))
        _share_the_processes(config)

    def _file_of(self, node: Any) -> str:
        """That of its collector, so that a test belongs to the shard that is sure to make it."""
        node = node.getparent(pytest.File) or node
        return self._place(str(getattr(node, "path", None) or node.fspath))

    def _is_ours(self, node: Any) -> bool:
        file = self._file_of(node)
        self._met.add(file)
        return sharding.is_ours(file)

    def _needs_every_test(self) -> bool:
        """A hook may choose among all the tests, as by their number. A test that the command names must be found."""
        hooks = self._config.hook.pytest_collection_modifyitems.get_hookimpls()
        owners = {str(getattr(hook.function, "__module__", "")).partition(".")[0] for hook in hooks}
        names_a_test = any("::" in str(argument) for argument in self._config.args)
        return read_plan()["may_choose_tests"] or names_a_test or not owners <= {"_pytest", __package__}

    def _spare(self, collector: Any) -> None:
        """Only import another shard's module, since making its tests can take longer than running them."""
        is_module = type(collector) is pytest.Module
        if not (is_module or isinstance(collector, pytest.Class)) or self._needs_every_test():
            return
        collect = collector.collect

        def collect_if_ours() -> list[Any]:
            __tracebackhide__ = True
            collector.obj  # noqa: B018  # this imports it
            if is_module and not self._is_ours(collector):
                return []
            began = monotonic()
            nodes = list(collect())
            self._collecting[self._file_of(collector)] += round((monotonic() - began) * 1000)
            return nodes

        collector.collect = collect_if_ours

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_make_collect_report(self, collector: Any) -> Generator[None, Any, None]:
        """Every shard loads every file, as xdist's workers do, since tests may lean on what another file imports.

        Only a file's own shard says that it did not load.
        """
        self._spare(collector)
        outcome = yield
        is_file = isinstance(collector, pytest.File) and not isinstance(collector, pytest.Package)
        if is_file and not self._is_ours(collector) and not outcome.excinfo and not outcome.get_result().passed:
            collected = outcome.get_result()
            collected.outcome = "passed"
            collected.longrepr = None
            vars(collected).pop("call", None)

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[Any]) -> None:
        """Some tests come from no file's collector. Each shard may have its own of those, so they are not counted."""
        sharding.report_split(self._met)
        items[:] = filter(self._is_ours, items)
        for file, milliseconds in self._collecting.items():
            if milliseconds >= _LEAST_TOLD_MILLISECONDS:
                report("milliseconds to collect", f"{milliseconds} {file}")

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtestloop(self, session: Any) -> Iterator[None]:
        if not session.items:  # as where xdist's workers run them
            yield
            return
        with nesting.marked():  # a pytest that a test starts runs whole
            yield

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: Any) -> None:
        if session.exitstatus == _NO_TESTS:
            report("commands without tests", self._command)  # that is a failure only if every shard says it
            session.exitstatus = 0


def _share_the_processes(config: Any) -> None:
    """Together, the shards start about as many of xdist's workers as the whole run would."""
    wanted = getattr(config.option, "numprocesses", None)
    if wanted in ("auto", "logical") and hasattr(config.hook, "pytest_xdist_auto_num_workers"):
        wanted = config.hook.pytest_xdist_auto_num_workers(config=config)
    if not isinstance(wanted, int) or wanted < 1 or config.option.dist == "each":
        return
    wanted = min(wanted, getattr(config.option, "maxprocesses", None) or wanted)
    share = math.ceil(wanted / read_plan()["shard"]["count"])
    if share > 1:
        config.option.numprocesses = share
    else:
        config.option.numprocesses = 0
        config.option.dist = "no"
        config.option.tx = []
