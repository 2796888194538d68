"""Judges real models' patches for SWE-bench tasks, whose hidden tests say which are right."""

from __future__ import annotations

import hashlib
import lzma
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import msgspec

from benchmarks.real_work.judging import Change, judge
from benchmarks.real_work.records import Judged, Results, Survey
from benchmarks.real_work.scratch import Scratch, SetUpError, git
from benchmarks.real_work.tools import TOOLS, Tool

RIGHT = "right"
WRONG = "wrong"

_START_OF_A_FILE = re.compile(r"(?m)^(?=diff --git )")


class Task(msgspec.Struct, kw_only=True):
    id: str
    base_commit: str
    problem: str
    test_patch: str
    fail_to_pass: list[str]  # the names of the hidden tests that a fix must turn

    def must_turn(self, test: str) -> bool:
        """Django's are written `name (module.Class)`."""
        return any(name.partition(" (")[0] == test.rpartition("::")[2] for name in self.fail_to_pass)


class Patch(msgspec.Struct, kw_only=True):
    task: str = msgspec.field(name="id")
    run: str
    model: str
    resolved: bool
    patch: str

    @property
    def id(self) -> str:
        return f"{self.task}.{self.run}"


@dataclass(frozen=True, kw_only=True)
class TaskPatches:
    """The patches of one task. They are judged one after another, so that they share the run on the base."""

    task: Task
    patches: list[Patch]
    python: Path
    runner: str  # a key of TOOLS
    with_holdout: bool
    most_cpu_seconds: float

    @property
    def id(self) -> str:
        return self.task.id

    @property
    def tool(self) -> Tool:
        return TOOLS[self.runner]

    def survey(self, scratch: Scratch) -> Survey:
        """Run the check on the base. No patch and no label has a part in it."""
        files = self._check_out(scratch, with_hidden_tests=self.with_holdout)
        if not self.tool.labels(files):
            return Survey(id=self.id, left_out="its test files are all new")
        argv = self._argv(files)
        scratch.compile_imports(argv, self.tool)
        base = scratch.run_tests(argv, self.tool, most_cpu_seconds=self.most_cpu_seconds + 1)
        if base.cpu_seconds > self.most_cpu_seconds:
            reason = f"its tests take over {self.most_cpu_seconds:g} s"
            return Survey(id=self.id, left_out=reason, cpu_seconds=base.cpu_seconds)
        if not base.passed and not (self.with_holdout and base.failed):
            return Survey(id=self.id, left_out="no test passes on the base in this environment")
        if not self.with_holdout:
            return Survey(id=self.id, cpu_seconds=base.cpu_seconds, known_failures=sorted(base.failed))

        to_be_fixed = {test for test in base.failed if self.task.must_turn(test)}
        if not to_be_fixed and not base.unloadable:
            return Survey(id=self.id, left_out="its hidden tests do not fail on the base in this environment")
        failing = set(base.failed - base.unloadable)
        if base.unloadable:  # it imports what the fix adds, so only the old version shows which of its tests fail here
            files = self._check_out(scratch, with_hidden_tests=False)
            if self.tool.labels(files):
                failing |= scratch.run_tests(self._argv(files), self.tool).failed
        # Whoever holds tests out knows which of them the task must turn. The other failures are this environment's.
        known = [test for test in failing if "::" in test and not self.task.must_turn(test)]
        return Survey(id=self.id, cpu_seconds=base.cpu_seconds, known_failures=sorted(known))

    def judge(self, scratch: Scratch, survey: Survey, results: Results) -> None:
        files = self._check_out(scratch, with_hidden_tests=self.with_holdout)
        argv = self._argv(files)
        scratch.compile_imports(argv, self.tool)
        scratch.make_base(argv, survey.known_failures, self.tool)
        holdout = files if self.with_holdout else []
        for patch in self.patches:
            text, dropped = _without_edits_to(holdout, patch.patch)
            label = RIGHT if patch.resolved else WRONG
            row = Judged(id=patch.id, group=self.id, label=label, author=patch.model, dropped_files=dropped)
            judge(scratch, Change(task=self.task.problem, patch=text.encode(), holdout=holdout), row, results)

    def _check_out(self, scratch: Scratch, *, with_hidden_tests: bool) -> list[str]:
        """Check out the base. Returns those of its files that the hidden tests touch."""
        scratch.switch_to(self.task.base_commit)
        if with_hidden_tests:
            scratch.apply(self.task.test_patch)
        return [path for path in scratch.paths_in(self.task.test_patch) if (scratch.checkout / path).is_file()]

    def _argv(self, files: Sequence[str]) -> list[str]:
        return [str(self.python), *self.tool.arguments, *self.tool.labels(files)]


def _without_edits_to(files: Sequence[str], patch: str) -> tuple[str, list[str]]:
    """Return the rest of a patch, and the files that were dropped. SWE-bench also overwrites them with its own."""
    parts = _START_OF_A_FILE.split(patch)
    dropped = []
    for path in files:
        others = [part for part in parts if not part.startswith(f"diff --git a/{path} ")]
        if others != parts:
            dropped.append(path)
        parts = others
    return "".join(parts), dropped


Line = TypeVar("Line", Task, Patch)


def read(path: Path, kind: type[Line]) -> Iterator[Line]:
    """The rows of a `.jsonl.xz` file. Raises a SetUpError if it is not one."""
    try:
        with lzma.open(path) as lines:
            yield from (msgspec.json.decode(line, type=kind) for line in lines if line.strip())
    except (OSError, EOFError, lzma.LZMAError, msgspec.MsgspecError) as error:
        raise SetUpError(f"{path} cannot be read: {error}") from error


def tasks_of(clone: Path, tasks: Sequence[Task]) -> list[Task]:
    """The tasks whose base is in the clone, oldest first, so that one base's bytecode mostly serves the next."""
    bases = "".join(f"{task.base_commit}\n" for task in tasks).encode()
    dates = git(clone, "log", "--no-walk", "--ignore-missing", "--format=%H %ct", "--stdin", stdin=bases)
    date_of = dict(line.split() for line in dates.decode().splitlines())
    found = [task for task in tasks if task.base_commit in date_of]
    if not found:
        raise SetUpError(f"{clone} holds the base commit of no task.")
    return sorted(found, key=lambda task: int(date_of[task.base_commit]))


def sample(patches: Sequence[Patch], *, seed: int, tasks: int | None, most_wrong: int | None) -> list[Patch]:
    """The patches of some random tasks, with the wrong ones thinned at random. Raising `tasks` keeps earlier tasks."""

    def lot(name: str) -> bytes:
        return hashlib.sha256(f"{seed} {name}".encode()).digest()

    drawn = sorted({patch.task for patch in patches}, key=lot)[:tasks]
    of_drawn = sorted((patch for patch in patches if patch.task in drawn), key=lambda patch: lot(patch.id))
    right = [patch for patch in of_drawn if patch.resolved]
    wrong = [patch for patch in of_drawn if not patch.resolved]
    return right + wrong[:most_wrong]
