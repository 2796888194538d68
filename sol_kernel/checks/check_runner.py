"""Runs one check on any tree. It is all that judging knows of sandboxes, executors and the ledger."""

from __future__ import annotations

import functools
import math
import posixpath
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from sol_kernel.base import runtime
from sol_kernel.base.codes import Degradation
from sol_kernel.base.masking import text_of
from sol_kernel.checks import failures
from sol_kernel.checks.admission import Admission, Executor, Reuse, Seats
from sol_kernel.checks.commands import trace_in
from sol_kernel.checks.runners.runner import Trace
from sol_kernel.checks.shards import obstacles
from sol_kernel.checks.shards.balance import shard_of
from sol_kernel.checks.shards.merging import merged
from sol_kernel.checks.shards.splits import Splits, count_of
from sol_kernel.domain.config import Check
from sol_kernel.domain.filekinds import is_test_module
from sol_kernel.domain.jobs import Errand, Job, Result, Shard, Status
from sol_kernel.domain.testids import file_of, named_by, plain
from sol_kernel.workspace.store import Store

_MOST_STEPS = 4  # reruns of a wrapper script, each without the tolerated failures found so far
_LINTING = re.compile(r"(?i)(?:\w+[-_])?(?:\w*lint(?:er)?|style|format|fmt|types|typing|type[-_]?check)")
# Stands in where a task has no check. It is never run as one, and only names a Python for the acceptance tests.
BARE_PYTHON = Check(argv=("python3",))


@dataclass(frozen=True, kw_only=True)
class CheckRunner:
    name: str  # of the check
    check: Check
    base: str  # the user's snapshot
    store: Store
    admission: Admission
    executor: Executor
    cluster: Seats | None = None
    episode: str  # under which the runs are recorded
    reuse: Reuse
    kept: Path  # a cache
    shares_every_tree: bool = False  # else only a run of the base may come from another episode
    apart: str | None = None  # a file of the trees that is not the project's, and that the check must not meet
    base_is_the_users: bool = False  # it holds the checkout's files, and no work that is still to be judged
    watch: Callable[[CheckRunner, str, Job], AbstractAsyncContextManager[None]] | None = None  # around each run

    @functools.cached_property
    def trace(self) -> Trace:
        """What the check's command loads, going by the base's files."""
        return trace_in(self.store, self.base, self.check.argv, self.check.cwd)

    @property
    def only_lints(self) -> bool:
        """By the tools that it starts or, where those are not known, by the name that the user gave it."""
        return self.trace.only_lints or (bool(_LINTING.fullmatch(self.name)) and not self.trace.starts_a_test_tool)

    async def __call__(
        self,
        tree: str,
        *,
        attempt: int = 1,
        leave_out: tuple[str, ...] = (),
        list_only: bool = False,
        errand: Errand | None = None,
        without_output: tuple[str, ...] = (),
        argv: Sequence[str] = (),
        timeout: float = math.inf,
    ) -> Result:
        """The check's result on a tree, or that of `argv` in the same sandbox.

        Asking again gives the recorded result, unless `attempt` differs.
        """
        job = replace(
            self._job_on(tree),
            argv=tuple(argv) or self.check.argv,
            timeout=min(timeout, self.check.timeout),
            attempt=attempt,
            leave_out=leave_out,
            list_only=list_only,
            errand=errand,
            without_output=without_output,
        )
        shared = not errand and (self.shares_every_tree or tree == self.base)
        async with self.watch(self, tree, job) if self.watch else nullcontext():
            if errand or argv or list_only:
                return await self._admit(job, shared=shared)
            return await self._whole(tree, job, shared=shared)

    async def _admit(self, job: Job, *, shared: bool) -> Result:
        result = await self.admission.run(
            job, self.executor, episode=self.episode, reuse=self.reuse, shared=shared, cluster=self.cluster
        )
        failures.tell(result.failing)
        return result

    async def _whole(self, tree: str, job: Job, *, shared: bool) -> Result:
        """A run of all the tests, in shards if the check has them. It is made again if its split changes."""
        splits = self._splits
        if not splits:
            return await self._admit(job, shared=shared)
        while True:
            split = splits.of(tree)
            result = self._as_one(await runtime.each(self._admit(part, shared=shared) for part in _parts(job, split)))
            if job == self._job_on(self.base):
                splits.learn(result)
            elif job == self._job_on(tree) and split != splits.of(self.base) and await self._is_to_blame(split, result):
                splits.fall_back()
            if splits.of(tree) == split:
                return result

    async def _is_to_blame(self, split: Shard, work: Result) -> bool:
        """Whether all that the work seems to break fails on the base too, once that is split in the same way."""
        before = (self.last_on_the_base() or Result()).tests or {}
        broken = {test for test in work.failing if before.get(test) is Status.PASSED}
        jobs = _parts(self._job_on(self.base), split)
        concerned = {shard_of(file_of(test), split) for test in broken}
        parts = await runtime.each(self._admit(jobs[index], shared=True) for index in concerned)
        return bool(broken) and broken <= {test for part in parts for test in part.failing}

    async def gives_up_shards(self, base: Result, work: Result | None = None) -> bool:
        """Whether a test that fails in these runs passes on the base in one run. If so, the check now runs whole.

        Such a failure would block honest work or, if tolerated, hide that the work breaks that test.
        """
        splits = self._splits
        if not splits or base.shards == 1:
            return False
        is_known = named_by(self.check.known_failures)
        in_both = set(base.failing).intersection((work or base).failing)
        doubtful = {test for test in in_both - splits.real_failures if not is_known(test)}
        if not doubtful:
            return False
        whole = await self._admit(self._job_on(self.base), shared=True)
        passing = {test for test, status in (whole.tests or {}).items() if status is Status.PASSED}
        if doubtful & passing:
            splits.give_up()
            return True
        splits.note_real(set(base.failing) - passing)
        return False

    @functools.cached_property
    def _why_not_split(self) -> str | None:
        def text_in_base(path: str) -> str:
            return text_of(self.store.contents(self.base, path) or b"")

        return obstacles.why_not_split(self.check, self.trace, self.executor.setting.sandbox, text_in_base)

    @functools.cached_property
    def _splits(self) -> Splits | None:
        """None if the check runs whole."""
        if self.check.shards == 1 or self._why_not_split:
            return None
        folder = "" if self.check.cwd == "." else f"{self.check.cwd}/"
        modules = (path for path in self.store.paths(self.base) if path.startswith(folder))
        is_python = self.trace.can_select_tests
        test_files = [path for path in modules if is_test_module(path) and path.endswith(".py") == is_python]
        count = count_of(self.check, test_files, cluster_threads=self.cluster.threads if self.cluster else 0)
        if count == 1:
            return None
        return Splits(
            folder=self.kept / "splits",
            check=self.check,
            base=self.base,
            episode=self.episode,
            count=count,
            test_files=test_files,
        )

    def _as_one(self, parts: Sequence[Result]) -> Result:
        return parts[0] if len(parts) == 1 else merged(parts, is_direct=self.trace.direct)

    def sharding_of(self, result: Result) -> dict[Degradation, str]:
        """What a packet says of how this whole run was split, or why it was not."""
        if result.shards > 1:
            why = f"the tests ran in {result.shards} shards, so one that pollutes a test in another file may go unseen"
            return {Degradation.SHARDED: why}
        if self.check.shards == 1 or not (self._why_not_split or self._splits):
            return {}
        found_by_running = obstacles.NOT_REACHED
        if self._splits and self._splits.was_given_up:
            found_by_running = obstacles.NEED_EACH_OTHER
        return {Degradation.NOT_SHARDED: f"the check ran whole: {self._why_not_split or found_by_running}"}

    def _job_on(self, tree: str) -> Job:
        return Job(
            tree=self._of_the_project(tree),
            head=self._of_the_project(self.base),  # what git calls HEAD inside the sandbox
            argv=self.check.argv,
            timeout=self.check.timeout,
            report=self.check.report,
            setting=self.executor.setting.digest,
            cwd=self.check.cwd,
            env=self.check.env,
            is_of_the_user=self.base_is_the_users and tree == self.base,
        )

    def _of_the_project(self, tree: str) -> str:
        return self.store.edit(tree, {self.apart: None}) if self.apart else tree

    def last_on_the_base(self) -> Result | None:
        """The latest recorded result, of any age, so it is a hint and no evidence. Nothing is run."""
        return self.last_on(self.base)

    def last_on(self, tree: str) -> Result | None:
        job = self._job_on(tree)
        jobs = _parts(job, self._splits.of(tree)) if self._splits else [job]
        parts = list(filter(None, map(self.admission.last_result, jobs)))
        return self._as_one(parts) if len(parts) == len(jobs) else None

    async def only(self, tree: str, tests: Iterable[str], *, attempt: int = 1, timeout: float = math.inf) -> Result:
        """A run of at least these tests and test files, with all their cases. Given none, it runs the whole check.

        The runner may be unable to select, and its exit status may reflect the tests left out. So read the report.
        """
        return await self(tree, attempt=attempt, errand=self.selection(tests), timeout=timeout)

    def selection(self, tests: Iterable[str]) -> Errand | None:
        """The errand of a run of at least these tests and test files. None if that takes the whole check."""
        names = set(map(plain, tests))
        if not self.trace.can_select_tests:
            names = self._parts_holding(set(map(file_of, names)))
        return Errand(only=tuple(sorted(names))) if names else None

    def is_selected(self, file: str, selection: Errand) -> bool:
        return not self._parts_holding({file}).isdisjoint(selection.only)

    def _parts_holding(self, files: set[str]) -> set[str]:
        """For a tool that selects only whole files or folders. Empty if it cannot."""
        if self.check.report:  # its ids may name no file
            return set()
        if self.trace.can_select_files:
            return files
        tools = (runner.reporting for runner in self.trace.runners if runner.reporting)
        selects_folders = self.trace.direct and any(tool.selects_folders(self.check.argv) for tool in tools)
        if selects_folders and all(map(is_test_module, files)):
            return {posixpath.dirname(file) or "." for file in files}
        return set()

    async def every_step(
        self, tree: str, excused: Callable[[str], bool] = lambda _: True
    ) -> tuple[Result, Result | None]:
        """A wrapper stops at its first failing step, so run it again without the failures that are excused.

        Returns the first run with the tests of all of them, and the last run if there was more than one.
        """
        whole = await self(tree)
        if not self.trace.can_select_tests or self.trace.direct:
            return whole, None
        last = whole
        left_out: tuple[str, ...] = ()
        for _ in range(_MOST_STEPS):
            nothing_new = set(last.failing) <= set(left_out)
            if nothing_new or not all(map(excused, last.failing)):
                break
            left_out = (*left_out, *last.failing)
            last = await self(tree, leave_out=left_out)
            whole = whole.continued_by(last)
        return whole, last if left_out else None


def _parts(job: Job, split: Shard) -> list[Job]:
    if split.count == 1:
        return [job]
    return [replace(job, shard=replace(split, index=index)) for index in range(split.count)]
