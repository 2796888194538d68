"""The long-lived object for one checkout."""

from __future__ import annotations

import atexit
import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Unpack

from sol_kernel.api import arguments, fixing, rewriting
from sol_kernel.api.answer import Answer
from sol_kernel.api.batch import Batch, from_template, matching, tasks_from
from sol_kernel.api.commands.shared import DEFAULT_CONCURRENCY, DEFAULT_TOLERANCE
from sol_kernel.api.draft import Draft
from sol_kernel.api.episode import Episode
from sol_kernel.api.options import DRAFT_OPTIONS, JUDGE_OPTIONS
from sol_kernel.api.packages import Packages
from sol_kernel.api.records import Records
from sol_kernel.api.starting import Manner, Task, manner_of, start
from sol_kernel.base import runtime
from sol_kernel.base.codes import RefusalCode
from sol_kernel.base.places import Places, find_checkout
from sol_kernel.base.refusal import Refusal, bad_input
from sol_kernel.domain.origin import Origin
from sol_kernel.domain.rules import RuleKind
from sol_kernel.domain.spec import EVERYTHING, NO_CHECK, NO_TASK
from sol_kernel.lifecycle import adopt, move, recover, registry
from sol_kernel.lifecycle.batch import BatchOptions
from sol_kernel.lifecycle.delegation import rehearse
from sol_kernel.lifecycle.judge_given import judge_given
from sol_kernel.lifecycle.preflight import PreflightReport, preflight
from sol_kernel.lifecycle.request import Request
from sol_kernel.lifecycle.route import Plan
from sol_kernel.live.cases import Call
from sol_kernel.rules.book import Decorator, Rules, rules_of

_attached: dict[tuple[Path, Places], Sol] = {}


def attach(path: str | os.PathLike[str] = ".") -> Sol:
    """The one object for the checkout that holds `path`. It also picks up after a kernel that died."""
    start = Path(path).expanduser().resolve()
    if not start.exists():
        raise Refusal(RefusalCode.CHECKOUT_UNAVAILABLE, f"{start} does not exist.", "Attach a project's folder.")
    sol = _sol_for(find_checkout(start if start.is_dir() else start.parent), Places.current())
    try:
        services = sol.services
        move.follow_rename(services)
        recover.recover_write_if_cut_short(services.journal, services.ledger)
    except OSError as error:
        raise runtime.storage_refusal(error) from error
    if services.ledger.open_ids("running", sol.checkout):
        runtime.note_caller()
        runtime.submit(adopt.pick_up(services))
    return sol


def _sol_for(checkout: Path, places: Places) -> Sol:
    return _attached.setdefault((checkout, places), Sol(checkout, places))


@atexit.register
def _warn_of_unfinished_work() -> None:
    running = [episode for services in registry.living_services() for episode in list(services.running)]
    if running:
        message = f"sol-kernel: exiting with {', '.join(running)} unfinished; the next attach keeps the work so far."
        print(message, file=sys.stderr)


class Sol(Records):
    def __init__(self, checkout: Path, places: Places) -> None:
        super().__init__(checkout, places)
        self.packages = Packages(places)
        self.on_preflight = Decorator(RuleKind.PREFLIGHT, lambda: self.rules)
        self.on_route = Decorator(RuleKind.ROUTE, lambda: self.rules)
        self.on_verdict = Decorator(RuleKind.VERDICT, lambda: self.rules)

    @property
    def rules(self) -> Rules:
        """The resident rules, which `on_preflight`, `on_route` and `on_verdict` define. It has `remove` and `clear`."""
        return rules_of(self.checkout, self.places)

    def __reduce__(self) -> tuple[Any, ...]:
        return _sol_for, (self.checkout, self.places)

    def __repr__(self) -> str:
        return f"<sol-kernel at {self.checkout}>"

    def close(self) -> None:
        """Let go of this checkout's processes and open files. The next call, or `attach`, opens them again.

        Raises a Refusal while this kernel is running work there.
        """
        services = self.services
        running = [*services.running, *(batch.id for batch in self._batches.values() if not batch.done)]
        if running:
            problem = f"Work is still running: {', '.join(running)}."
            raise Refusal(RefusalCode.BUSY, problem, "Wait for it, or cancel it.")
        services.tries.end_all()
        services.leave_the_cluster()
        registry.let_go(services)

    @runtime.on_loop
    async def preflight(self, check: str | Iterable[str] | None = None) -> PreflightReport:
        """Whether a delegation can work here. Spends nothing, and raises a Refusal that names the fix."""
        services = self.services
        await adopt.pick_up(services)
        names = arguments.checks(check) if check else ()
        return await preflight(self.places, services.scanner, services.workbench, names, every_check=True)

    @runtime.on_loop
    async def plan(self, task: str = "(a plan)", **options: Unpack[arguments.Options]) -> Plan:
        """The model that `delegate` would use, why, and at what expected cost. It takes the same options.

        Spends nothing.
        """
        spec = arguments.make_spec(self.checkout, task, {"owns": EVERYTHING, **options})
        return await rehearse(self.services, Request(spec=spec))

    @runtime.on_loop
    @arguments.with_options_in_help
    async def delegate(self, task: str, *, replay: bool = False, **options: Unpack[arguments.Options]) -> Episode:
        """Open an episode, and return while the work goes on. Raises a Refusal before anything is spent.

        With `replay`, it returns the recorded episode of the same task, if there is one, and pays nothing.
        """
        spec = arguments.make_spec(self.checkout, task, options)
        return await start(self.services, Task.of(Request(spec=spec)), Manner(replay=replay))

    @runtime.on_loop
    async def solve(
        self,
        task: str,
        *,
        race: int = 1,
        pick: bool = False,
        replay: bool = False,
        on_open: Callable[[Episode], None] = lambda _: None,
        **options: Unpack[arguments.Options],
    ) -> Episode:
        """Correct and escalate until a packet has no blocker, or going on does not pay. Returns the last episode.

        It takes the options of `delegate`. With `pick`, every racer finishes and stays open, and the best is returned.
        """
        spec = arguments.make_spec(self.checkout, task, options)
        manner = Manner(replay=replay, race=arguments.count("race", race), pick=pick, on_open=on_open)
        return await start(self.services, Task.of(Request(spec=spec)), manner)

    @runtime.on_loop
    async def judge(
        self,
        ref: str | None = None,
        *,
        patch: str | os.PathLike[str] | None = None,
        base: str | None = None,
        task: str | None = None,
        **options: Unpack[arguments.Options],
    ) -> Episode:
        """Open an episode on a ref, on a patch file or, with neither, on the working files. No model is needed.

        A ref is compared with where it left `base` or HEAD, a patch with `base` or the working files, and the working
        files with where HEAD left `base`. The check and the gates are the base's. It returns while the check goes on.

        Of the options of `delegate` it takes owns, allow, must_pass, accept, require, check, holdout, interfaces,
        constraints and domain. `owns` defaults to everything. Raises a Refusal that names the cause.
        """
        arguments.only_among(JUDGE_OPTIONS, options)
        wanted = arguments.wanted_change(self.checkout, ref=ref, patch=patch, base=base)
        owns = options.get("owns") or EVERYTHING
        spec = arguments.make_spec(self.checkout, task or NO_TASK, {**options, "owns": owns})
        adopt.adopt_crashed(self.services)
        return self._handle(await judge_given(self.services, spec, wanted))

    @runtime.on_loop
    async def draft_tests(
        self,
        task: str,
        *,
        replay: bool = False,
        on_open: Callable[[Episode], None] = lambda _: None,
        **options: Unpack[arguments.Options],
    ) -> Draft:
        """Have a model write a few tests for a task, run them on the checkout as it is, and return them for approval.

        Of the options of `delegate` it takes check, holdout, interfaces, constraints, domain, difficulty, model,
        timeout, budget and owns, which here only says where to look. Raises a Refusal before anything is spent.
        """
        arguments.only_among(DRAFT_OPTIONS, options)
        spec = arguments.make_spec(self.checkout, task, {**options, "owns": options.get("owns") or EVERYTHING})
        drafting = Task.of(Request(spec=spec, origin=Origin.DRAFT), Origin.DRAFT)
        episode = await start(self.services, drafting, Manner(replay=replay))
        on_open(episode)
        await episode.wait()
        assert episode.draft
        return episode.draft

    @runtime.on_loop
    async def ask(
        self,
        question: str,
        *,
        replay: bool = False,
        on_open: Callable[[Episode], None] = lambda _: None,
        **options: Unpack[arguments.Options],
    ) -> Answer[Episode]:
        """Have the cheapest model that can read the files answer a question, read-only, and check what it cites.

        Of the options of `delegate` it takes model, timeout and budget. Raises a Refusal before anything is spent.
        """
        spec = arguments.make_question(self.checkout, question, options)
        asking = Task.of(Request(spec=spec, origin=Origin.QUESTION), Origin.QUESTION)
        episode = await start(self.services, asking, Manner(replay=replay))
        on_open(episode)
        await episode.wait()
        assert episode.answer
        return episode.answer

    @runtime.on_loop
    async def rewrite(
        self,
        code: Callable[..., Any],
        task: str,
        *,
        same_on: Sequence[tuple[Any, ...] | Call] = (),
        faster: float | None = None,
        to: str | os.PathLike[str] | None = None,
        share: bool = False,
        tolerance: float = DEFAULT_TOLERANCE,
        escalate: bool = False,
        race: int | None = None,
        pick: bool = False,
        replay: bool = False,
        on_open: Callable[[Episode], None] = lambda _: None,
        **options: Unpack[arguments.Options],
    ) -> Episode:
        """Have a function or a class of this kernel rewritten, and compared with the old one on each of `same_on`.

        `faster` is the least speed-up, `to` a file to move it into, and `tolerance` that of floats. Only with `share`
        does a worker see any value. It returns as `delegate` does or, with `escalate` or `race`, as `solve` does.

        Of the options of `delegate` it takes check, interfaces, constraints, domain, difficulty, model, timeout and
        budget. It runs the old code first, and raises a Refusal before anything is spent.
        """
        wanted = rewriting.wanted(
            self.checkout, code, same_on=same_on, faster=faster, to=to, share=share, tolerance=tolerance
        )
        manner = manner_of(escalate=escalate, race=race, pick=pick, replay=replay, on_open=on_open)
        return await rewriting.rewrite(self.services, wanted, task, options, manner)

    @runtime.on_loop
    async def fix(
        self,
        error: BaseException,
        advice: str = "",
        *,
        cell: str,
        namespace: Mapping[str, object] | None = None,
        share: bool = False,
        escalate: bool = False,
        race: int | None = None,
        pick: bool = False,
        replay: bool = False,
        on_open: Callable[[Episode], None] = lambda _: None,
        **options: Unpack[arguments.Options],
    ) -> Episode:
        """Have the `error` fixed that the source `cell` raised in `namespace`, which by default is the notebook's.

        It takes the options of `rewrite`, and `owns` for project files beside those in the traceback. It runs the cell
        first, and raises a Refusal before anything is spent if that does not fail in the same way.
        """
        failed = fixing.failed(
            self.checkout, error, advice, cell=cell, namespace=namespace, owns=options.get("owns"), share=share
        )
        manner = manner_of(escalate=escalate, race=race, pick=pick, replay=replay, on_open=on_open)
        return await fixing.fix(self.services, failed, options, manner)

    @runtime.on_loop
    async def batch(
        self,
        tasks: str | Iterable[Mapping[str, Any]],
        *,
        each: arguments.Paths | None = None,
        concurrency: int = DEFAULT_CONCURRENCY,
        batch_budget: float | None = None,
        escalate: bool = False,
        again: bool = False,
        **options: Unpack[arguments.Options],
    ) -> Batch:
        """Start many tasks: a list of dicts, or one template for `each` matching file.

        The same call resumes the same batch, unless `again` is set. Options of `delegate` apply to every task.
        """
        how = BatchOptions(
            concurrency=arguments.count("concurrency", concurrency),
            budget=None if batch_budget is None else arguments.positive("batch_budget", batch_budget),
            escalate=escalate,
        )
        if isinstance(tasks, str) != (each is not None):
            raise bad_input("A template and `each` go together.", "Give both, or a list of tasks alone.")
        if isinstance(tasks, str):
            tasks = from_template(tasks, await self._files_matching(each), options)
        batch = Batch(self.checkout, self.places, tasks_from(self.checkout, tasks, options), again)
        adopt.adopt_crashed(self.services)
        await batch.rehearse(how)
        if batch.id not in self._batches or self._batches[batch.id].done:
            self._batches[batch.id] = batch
            batch.start(how)
        return self._batches[batch.id]

    async def _files_matching(self, each: object) -> list[str]:
        patterns = arguments.paths(self.checkout, "each", each)
        report = await self.preflight(NO_CHECK)
        files = await runtime.offload(self.services.store.paths, report.snapshot.tree)
        return await runtime.offload(matching, files, patterns)
