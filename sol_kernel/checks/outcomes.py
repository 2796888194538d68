"""What the reader of a report is given, and what it returns."""

from __future__ import annotations

import functools
import posixpath
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from sol_kernel.domain.jobs import Status, Tests
from sol_kernel.workspace.store import Store

CUT_SHORT = "the run was cut short"
MAX_TESTS = 500_000
TOO_MANY = f"the report has over {MAX_TESTS:,} tests"
_BEST_TO_WORST = list(Status)
# A UUID, a digest or an address, which differs from run to run.
_RANDOM = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|\b[0-9a-f]{32}\b|(?<= at )0x[0-9a-f]+")


@dataclass(frozen=True, kw_only=True)
class Sources:
    """The tree that a check runs on. Nothing of it is read until it is asked for."""

    root: Path = Path()  # the workspace, as the check sees it
    cwd: str = "."  # where the check runs, below the root
    list_paths: Callable[[], Iterable[str]] = tuple
    read: Callable[[str], bytes | None] = lambda path: None

    @staticmethod
    def of_tree(store: Store, tree: str, *, root: Path, cwd: str) -> Sources:
        return Sources(
            root=root,
            cwd=cwd,
            list_paths=functools.partial(store.paths, tree),
            read=functools.partial(store.contents, tree),
        )

    @functools.cached_property
    def paths(self) -> Collection[str]:
        return frozenset(self.list_paths())

    @functools.cached_property
    def _by_name(self) -> dict[str, list[str]]:
        by_name: dict[str, list[str]] = {}
        for path in sorted(self.paths):
            by_name.setdefault(posixpath.basename(path), []).append(path)
        return by_name

    def named(self, name: str) -> list[str]:
        """The files of this name, in any folder."""
        return self._by_name.get(name, [])

    def text(self, path: str) -> str:
        """A file's text; empty if there is none."""
        return (self.read(path) or b"").decode("utf-8-sig", "replace")

    def find(self, printed: str) -> str | None:
        """The file that a tool means by a path, which may count from a folder that a wrapper went to."""
        path = posixpath.normpath(printed.removeprefix(f"{self.root}/"))
        for meant in (posixpath.normpath(posixpath.join(self.cwd, path)), path):
            if meant in self.paths:
                return meant
        fitting = [file for file in self.named(posixpath.basename(path)) if file.endswith(f"/{path}")]
        return fitting[0] if len(fitting) == 1 else None


@dataclass(frozen=True, kw_only=True)
class Outcome:
    test: str  # `PATH::TITLE`; only one of the two for a whole file, or where no file is known
    status: Status
    reason: str = ""  # why a file did not load. Model text
    seconds: float = 0


@dataclass(kw_only=True)
class Reading:
    """What one tool reported, over all its runs in a check."""

    outcomes: list[Outcome] = field(default_factory=list)
    problem: str | None = None  # why those are not all of the tests. It quotes nothing
    seconds: dict[str, float] = field(default_factory=dict)  # by file, where the tool tells

    def add(self, file: str | None, title: str, status: Status) -> None:
        # Without a file, the title's own `::` would pass for the end of one.
        test = f"{file}::{title}" if file else title.replace("::", ":")
        self.outcomes.append(Outcome(test=test, status=status))

    def add_file(self, file: str, status: Status, reason: str = "") -> None:
        self.outcomes.append(Outcome(test=file, status=status, reason=reason))


class Register:
    """Lists tests under ids that differ, so that none hides another."""

    def __init__(self, tests: Tests | None = None) -> None:
        self.tests = dict(tests or {})
        self._namesakes: Counter[str] = Counter()

    def add(self, test: str, status: Status) -> str:
        """Returns the id that the test got: a namesake of an earlier one is numbered."""
        name = _RANDOM.sub("*", test)
        listed = name
        while listed in self.tests:
            self._namesakes[name] += 1
            listed = f"{name} #{self._namesakes[name] + 1}"
        self.tests[listed] = status
        return listed

    def add_file(self, file: str, status: Status) -> None:
        """A file stands once, however many runs reported it."""
        self.tests[file] = worst(status, self.tests.get(file, status))


def worst(*statuses: Status) -> Status:
    return max(statuses, key=_BEST_TO_WORST.index)
