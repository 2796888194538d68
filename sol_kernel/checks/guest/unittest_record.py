"""Listens to one run of a unittest suite, and sends its results to the kernel as JUnit XML."""

from __future__ import annotations

import contextlib
import fcntl
import functools
import os
import re
from typing import Any, Callable, Iterator, Sequence

from . import HOME, announce_failure, in_tree, read_plan
from . import unittest_names as names
from .subtests import Subtest, report_subtests

__unittest = True  # unittest leaves this module's frames out of tracebacks
raised_in: dict[str, list[str]] = {}  # by a skip's reason: the files on the stack, innermost first

_BEST_TO_WORST = ("", "passed", "skipped", "xfailed", "diverted", "file-skipped", "xpassed", "failed", "unloadable")
_FAILING = ("xpassed", "failed", "unloadable")
_EVENTS = (
    "startTest", "addSuccess", "addError", "addFailure", "addSkip", "addExpectedFailure", "addUnexpectedSuccess",
    "addSubTest",
)  # fmt: skip
_FIXTURE = re.compile(r"(setUp|tearDown)(?:Class|Module) \((.*)\)")
_NOT_PLAIN = re.compile(r"[^ !#-%'-;=?-~]")
_LONGEST_DETAIL = 2000
_times = os.times  # a clock that tests seldom replace
_DOCUMENT = '<?xml version="1.0"?><testsuites><testsuite name="sol-unittest">{cases}</testsuite></testsuites>'


class _Entry:
    """What is known of one test. It does not hold the test, which the suite frees once it has run."""

    def __init__(self, test: Any, ids: Sequence[str]) -> None:
        group = type(test)
        self.ids = ids
        self.groups = (group.__module__, f"{group.__module__}.{group.__qualname__}")
        self.is_stand_in = names.is_stand_in(test)
        self.is_doctest = names.is_doctest(test)
        self.status = ""  # until it has one, it is not reported
        self.detail = ""
        self.subtests: list[Subtest] = []
        self.seconds = 0.0

    def add(self, status: str, detail: str = "") -> None:
        if self.is_stand_in and status != "passed":
            status = "unloadable" if status in _FAILING else "file-skipped"
        if _BEST_TO_WORST.index(status) > _BEST_TO_WORST.index(self.status):
            self.status = status
            self.detail = detail[-_LONGEST_DETAIL:]


class Record:
    def __init__(self, planned: Sequence[tuple[Any, Sequence[str]]]) -> None:
        """`planned` has each test of the suite, with its ids."""
        self._entries = {(id(test), names.own_id_of(test)): _Entry(test, ids) for test, ids in planned}
        self._by_own_id = {own_id: entry for (_, own_id), entry in self._entries.items()}
        self._process = os.getpid()
        self._last_heard = _times().elapsed

    def list_all(self) -> None:
        for entry in self._entries.values():
            entry.add("failed" if entry.is_stand_in else "passed")

    @contextlib.contextmanager
    def listening_to(self, result: Any) -> Iterator[None]:
        """Hear all that the result is told during the block. The report is sent when the block ends."""
        heard = [event for event in _EVENTS if hasattr(result, event)]
        earlier = {event: vars(result)[event] for event in heard if event in vars(result)}
        for event in heard:
            setattr(result, event, functools.partial(self._hear, event, getattr(result, event)))
        try:
            yield
        finally:
            for event in heard:
                vars(result).pop(event, None)
            vars(result).update(earlier)
            if os.getpid() == self._process:  # not a fork that a test let run on
                self.send()

    def _hear(self, event: str, proceed: Callable[..., Any], test: Any, *more: Any, **named: Any) -> Any:
        given = [*more, *named.values(), None]  # some runners leave the last argument out
        if event == "startTest":
            raised_in.clear()
        elif event == "addSubTest":
            self._add_subtest(given[0], "failed" if given[1] else "passed", _words_of(given[1]))
        elif event == "addSkip":
            self._add(test, self._kind_of_skip(test, str(given[0])), str(given[0]))
        elif event == "addSuccess":
            self._add(test, "passed")
        elif event == "addExpectedFailure":
            self._add(test, "xfailed")
        elif event == "addUnexpectedSuccess":
            self._add(test, "xpassed")
        else:
            self._add(test, "failed", _words_of(given[0]))
        return proceed(test, *more, **named)

    def _add(self, test: Any, status: str, detail: str = "") -> None:
        if type(test).__name__ == "_SubTest":
            self._add_subtest(test, status, detail)
            return
        for entry in self._of_a_fixture(test) or [self._entry(test)]:
            entry.add(status, detail)
            self._follow(entry)

    def _follow(self, entry: _Entry) -> None:
        """Give a test the time since the last one, which includes its fixtures', and tell if it has failed."""
        now = _times().elapsed
        entry.seconds += now - self._last_heard
        self._last_heard = now
        if entry.status in _FAILING:
            announce_failure(entry.ids[0])

    def _add_subtest(self, subtest: Any, status: str, detail: str) -> None:
        entry = self._entry(subtest.test_case)
        # Describing one runs the project's `__repr__`, which can query a database. So only plain values are shown.
        values = [subtest._message, *subtest.params.values()]
        label = " ".join(repr(value) if type(value) in (str, int, float, bool) else "?" for value in values)
        entry.subtests.append(Subtest(label, status))
        if status != "passed":  # unittest then says no more of the test, unless the rest of it goes wrong
            entry.add("failed" if status == "failed" else "passed", detail)
            self._follow(entry)

    def _entry(self, test: Any) -> _Entry:
        """A runner may report a copy of a test, or one that the suite made as it went."""
        own_id = names.own_id_of(test)
        entry = self._entries.get((id(test), own_id)) or self._by_own_id.get(own_id)
        if not entry:
            entry = _Entry(test, names.ids_of(test))
            self._entries[id(test), own_id] = entry
        return entry

    def _of_a_fixture(self, test: Any) -> list[_Entry]:
        """As under pytest, a set-up stands for the tests that it kept from running, and a teardown for the last one."""
        fixture = _FIXTURE.fullmatch(test.id()) if type(test).__name__ == "_ErrorHolder" else None
        if not fixture:
            return []
        members = [entry for entry in self._entries.values() if fixture[2] in entry.groups]
        if fixture[1] == "setUp":
            return [entry for entry in members if not entry.status] or members
        return [entry for entry in members if entry.status][-1:]

    def _kind_of_skip(self, test: Any, reason: str) -> str:
        """Returns "skipped" if the tests asked for it, and "diverted" if the code under test did."""
        if reason not in raised_in:
            method = getattr(test, getattr(test, "_testMethodName", ""), None)
            is_marked = any(getattr(marked, "__unittest_skip__", False) for marked in (test, method))
            return "skipped" if is_marked else "diverted"
        raiser = next(filter(names.is_project_code, raised_in[reason]), None)
        return "skipped" if raiser is None or in_tree(raiser) in self._test_files else "diverted"

    @functools.cached_property
    def _test_files(self) -> set[str]:
        with_cases = {entry.ids[0].partition("::")[0] for entry in self._entries.values() if not entry.is_doctest}
        return {*read_plan()["test_code"], *with_cases}

    def send(self) -> None:
        cases = []
        for entry in self._entries.values():
            if entry.status:
                cases += [_as_xml(test, entry) for test in entry.ids]
                report_subtests(entry.ids[0], entry.subtests, has_failed=entry.status in _FAILING)
        document = _DOCUMENT.format(cases="".join(cases))
        with open(os.path.join(HOME, "plan.json"), "rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)  # parallel workers share the pipe
            with open(read_plan()["report"], "ab") as pipe:
                pipe.write(document.encode("ascii"))


def _words_of(error: Any) -> str:
    """`error` is as `sys.exc_info` returns it, or None."""
    try:
        return f"{error[0].__name__}: {error[1]}"
    except Exception:
        return ""


def _as_xml(test: str, entry: _Entry) -> str:
    tag = "error" if entry.status in _FAILING else "skipped"
    outcome = "" if entry.status == "passed" else f'<{tag} message="{_escaped(entry.detail)}"/>'
    return (
        f'<testcase name="{_escaped(test)}" sol-status="{entry.status}" time="{entry.seconds:.2f}">{outcome}</testcase>'
    )


def _escaped(text: str) -> str:
    def escape(match: re.Match[str]) -> str:
        character = match[0]
        if character.isprintable() or character == "\n":
            return f"&#{ord(character)};"
        return ascii(character)[1:-1]  # XML cannot hold them all

    return _NOT_PLAIN.sub(escape, text)
