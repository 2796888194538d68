"""Runs one check on any tree. It is all that judging knows of sandboxes, executors and the ledger."""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from sol_kernel.checks.admission import Admission, Executor, Reuse, Seats
from sol_kernel.checks.commands import trace_in
from sol_kernel.checks.runners.runner import Trace
from sol_kernel.domain.config import Check
from sol_kernel.domain.jobs import Errand, Job, Result
from sol_kernel.domain.testids import plain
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
    shares_every_tree: bool = False  # else only a run of the base may come from another episode
    apart: str | None = None  # a file of the trees that is not the project's, and that the check must not meet
    base_is_the_users: bool = False  # it holds the checkout's files, and no work that is still to be judged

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
        return await self.admission.run(
            job, self.executor, episode=self.episode, reuse=self.reuse, shared=shared, cluster=self.cluster
        )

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
        return self.admission.last_result(self._job_on(self.base))

    async def only(self, tree: str, tests: Iterable[str], *, attempt: int = 1, timeout: float = math.inf) -> Result:
        """A run of at least these tests and test files, with all their cases. Given none, it runs the whole check.

        The runner may be unable to select, and its exit status may reflect the tests left out. So read the report.
        """
        names = tuple(sorted(set(map(plain, tests))))
        errand = Errand(only=names) if names and self.trace.can_select_tests else None
        return await self(tree, attempt=attempt, errand=errand, timeout=timeout)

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
