"""One method for each magic. Its flags and its `?` help come from the table in `sol_kernel.api.commands`."""

from __future__ import annotations

import argparse
import dataclasses
import functools
import sys
from collections.abc import Callable, Coroutine, Iterable
from typing import TYPE_CHECKING, Any, TypeVar

from IPython.core.error import UsageError
from IPython.core.magic import Magics, line_cell_magic, line_magic, magics_class, no_var_expand
from traitlets import Bool, Float, Unicode

import sol_kernel
from sol_kernel.api.commands import AMEND_OPTIONS, DRAFT_OPTIONS, JUDGE_OPTIONS, TASK_OPTIONS, Kind, Option
from sol_kernel.api.parsers import misuse_of_packages
from sol_kernel_magics import variables
from sol_kernel_magics.flags import PARSERS, split_correction, split_task
from sol_kernel_magics.focus import Focus

if TYPE_CHECKING:
    from sol_kernel import Draft, Episode, Sol
    from sol_kernel.api.batch import Batch
    from sol_kernel_magics.screen import Screen

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])


def _magic(method: F) -> F:
    """Give a magic its help, keep `$x` and `{x}` as typed, and show a refusal without a traceback."""

    @functools.wraps(method)
    def run(*args: Any, **kwargs: Any) -> Any:
        try:
            return method(*args, **kwargs)
        except sol_kernel.Refusal as refusal:
            raise UsageError(str(refusal)) from None

    run.__doc__ = PARSERS[method.__name__].full_help()
    return no_var_expand(run)  # type: ignore[return-value]


def _moves_the_focus(method: F) -> F:
    """For a magic that is about one piece of work. If it fails, the next must not fall back on the work before."""

    @functools.wraps(method)
    def run(magics: SolMagics, *args: Any, **kwargs: Any) -> Any:
        try:
            return method(magics, *args, **kwargs)
        except Exception:
            magics.focus.clear(f"The last %{method.__name__} was refused, so there is nothing to act on.")
            raise

    return run  # type: ignore[return-value]


def _call(work: Coroutine[Any, Any, T]) -> T:
    from sol_kernel.base import runtime

    return runtime.block(work)


@magics_class
class SolMagics(Magics):
    checkout = Unicode(".", help="A folder of the project.").tag(config=True)
    wait = Bool(True, help="Wait in the cell for the packet. False is like --bg.").tag(config=True)
    widgets = Bool(True, help="Show buttons, where anywidget is installed.").tag(config=True)
    refresh = Float(0.5, min=0.05, help="Seconds between updates of a live card.").tag(config=True)
    check = Unicode(None, allow_none=True, help="The default for --check.").tag(config=True)
    domain = Unicode(None, allow_none=True, help="The default for --domain.").tag(config=True)
    timeout = Float(None, allow_none=True, help="The default for --timeout.").tag(config=True)
    budget = Float(None, allow_none=True, help="The default for --budget.").tag(config=True)

    last_batch: Batch | None = None  # which can be named by its id

    @functools.cached_property
    def focus(self) -> Focus:
        return Focus()

    @property
    def sol(self) -> Sol:
        return sol_kernel.attach(self.checkout)

    @functools.cached_property
    def screen(self) -> Screen:
        from sol_kernel_magics.screen import Screen

        return Screen(self.shell, self.focus, settings=self)

    @property
    def _variables(self) -> Any:
        assert self.shell
        return self.shell.user_ns

    def _episode(self, name: str | None) -> Episode:
        return self.sol.episode(name or self.focus.require_episode())

    def _named(self, name: str) -> Episode | Batch:
        if self.last_batch and self.last_batch.id == name:
            return self.last_batch
        return self.sol.episode(name)

    def _decide(self, name: str | None, bare: Callable[[], Episode | Batch], act: Callable[[Any], Any]) -> Any:
        """Act on what is named, or else on what `bare` gives. A refusal of that same work keeps it in focus."""
        subject = None
        try:
            sol_kernel.attach(self.checkout)  # follows the project, if its folder was renamed
            subject = self._named(name) if name else bare()
            result = _call(act(subject))
        except Exception:
            if name and subject != self.focus.subject:
                self.focus.clear("The last magic was refused, so there is nothing to act on.")
            raise
        self.focus.name(subject)
        self.screen.redraw()
        return result

    def note_result(self, cell: Any) -> None:
        """A cell that ends in an episode, a packet or a batch shows it, just as a magic does."""
        if not type(cell.result).__module__.startswith("sol_kernel."):
            return
        from sol_kernel.api.batch import Batch

        if isinstance(cell.result, sol_kernel.Episode):
            self.focus.show(cell.result)
        elif isinstance(cell.result, sol_kernel.Packet):
            self.focus.show(self.sol.episode(cell.result.record.id), len(cell.result.record.rounds))
        elif isinstance(cell.result, Batch):
            self.focus.show_batch(cell.result)

    def _binder(self, name: str | None) -> Callable[[Any], None]:
        return variables.binder(self._variables, name)

    def _text(self, text: str, args: argparse.Namespace) -> str:
        if not text.strip():
            raise UsageError("The task is empty. Put its text before the flags, or in the cell's body.")
        return variables.filled_in(self._variables, text.strip("\n"), args.vars or [])

    def _options(self, args: argparse.Namespace, among: Iterable[Option] = TASK_OPTIONS) -> Any:
        """The options of a task: each from its flag, or else from the trait of the same name."""
        options = {}
        for option in among:
            value = getattr(args, option.name)
            if value is None and self.has_trait(option.name):
                value = getattr(self, option.name)
            if value is not None and option.kind is Kind.SOURCE:
                value = variables.tests_in(self._variables, value)
            if value is not None:
                options[option.name] = value
        return options

    def _waits(self, args: argparse.Namespace) -> bool:
        return self.wait and not args.bg

    @line_magic
    @_magic
    def preflight(self, line: str) -> Any:
        return _call(self.sol.preflight(PARSERS["preflight"].read(line).check))

    @line_cell_magic
    @_magic
    @_moves_the_focus
    def delegate(self, line: str, cell: str | None = None) -> Any:
        self.focus.clear("The last %delegate opened no episode.")
        typed = split_task(line, cell)
        args = PARSERS["delegate"].read(typed.flags)
        sol = self.sol
        task = self._text(typed.text, args)
        options = self._options(args)
        bind = self._binder(args.out)
        if args.dry_run:
            plan = _call(sol.plan(task, **options))
            bind(plan)
            return plan

        async def start(follow: Callable[[Episode], None]) -> Episode:
            if not (args.escalate or args.pick) and args.race is None:
                return await sol.delegate(task, replay=not args.again, **options)
            race = 1 if args.race is None else args.race
            return await sol.solve(task, race=race, pick=args.pick, replay=not args.again, on_open=follow, **options)

        return self.screen.run(start, bind, wait=self._waits(args))

    @line_cell_magic
    @_magic
    @_moves_the_focus
    def correct(self, line: str, cell: str | None = None) -> None:
        typed = split_correction(line, cell)
        args = PARSERS["correct"].read(typed.flags)
        episode = self._episode(args.id)
        text = self._text(typed.text, args)
        bind = self._binder(args.out)
        self.screen.run(lambda _: episode.correct(text, replay=not args.again), bind, wait=self._waits(args))

    @line_cell_magic
    @_magic
    @_moves_the_focus
    def batch(self, line: str, cell: str | None = None) -> None:
        self.focus.clear("The last %batch showed no batch.")
        typed = split_task(line, cell)
        args = PARSERS["batch"].read(typed.flags)
        bind = self._binder(args.out)
        starting = self.sol.batch(
            self._text(typed.text, args),
            each=args.each,
            concurrency=args.concurrency,
            batch_budget=args.batch_budget,
            escalate=args.escalate,
            again=args.again,
            **self._options(args),
        )
        self.last_batch = _call(starting)
        bind(self.last_batch)
        self.screen.run_batch(self.last_batch, wait=self._waits(args))

    @line_cell_magic
    @_magic
    @_moves_the_focus
    def judge(self, line: str, cell: str | None = None) -> None:
        self.focus.clear("The last %judge opened no episode.")
        args = PARSERS["judge"].read(line)
        body = cell if cell and cell.strip() else None
        if body and args.task:
            raise UsageError("The task is given twice. Keep --task, or the cell's body.")
        typed = body or args.task
        task = self._text(typed, args) if typed else None
        sol = self.sol
        options = self._options(args, JUDGE_OPTIONS)
        self.screen.run(
            lambda _: sol.judge(args.ref, patch=args.patch, base=args.base, task=task, **options),
            self._binder(args.out),
            wait=self._waits(args),
        )

    @line_cell_magic
    @_magic
    def accept(self, line: str, cell: str | None = None) -> None:
        from sol_kernel.domain.acceptance import cleaned

        name = PARSERS["accept"].read(line).name
        bind = variables.binder(self._variables, name, given_to="%%accept")
        if not cell or not cell.strip():
            raise UsageError(f"%%accept {name} needs the tests below it, as the cell's body.")
        bind(cell)  # even if they are unfit, so that an older version is never used in their place
        try:
            cleaned(cell)
        except sol_kernel.Refusal as refusal:
            print(f"--accept {name} will be refused. {refusal.problem} {refusal.remedy}", file=sys.stderr)

    @line_cell_magic
    @_magic
    def draft(self, line: str, cell: str | None = None) -> None:
        args = PARSERS["draft"].read(line)
        bind = variables.binder(self._variables, args.name, given_to="%%draft")
        if cell is None:
            raise UsageError(f"%%draft {args.name} needs the task below it, as the cell's body.")
        sol = self.sol
        task = self._text(cell, args)
        options = self._options(args, DRAFT_OPTIONS)

        async def start(follow: Callable[[Episode], None]) -> Draft:
            draft = await sol.draft_tests(task, replay=not args.again, on_open=follow, **options)
            named = dataclasses.replace(draft, name=args.name)
            bind(named)
            return named

        self.screen.run_draft(start)

    @line_magic
    @_magic
    @_moves_the_focus
    def evidence(self, line: str) -> Any:
        args = PARSERS["evidence"].read(line)
        episode = self._episode(args.id)
        bind = self._binder(args.out)
        if args.history:
            self.focus.name(episode)
            return episode.history()
        return self.screen.show(episode, lambda _: bind(episode.packet))

    @line_magic
    @_magic
    def verdict(self, line: str) -> Any:
        args = PARSERS["verdict"].read(line)

        def close(subject: Episode | Batch) -> Any:
            if isinstance(subject, sol_kernel.Episode):
                return subject.close(args.outcome, save_accept=args.save_accept)
            if args.save_accept is not None:
                raise UsageError("--save-accept takes one episode, and not a batch. Give an ID.")
            return subject.close(args.outcome)

        return self._decide(args.id, self.focus.require_as_shown, close)

    @line_magic
    @_magic
    @_moves_the_focus
    def amend(self, line: str) -> None:
        args = PARSERS["amend"].read(line)
        episode = self._episode(args.id)
        if args.waive and not args.id:
            self.focus.require_as_shown()
        _call(episode.amend(**self._options(args, AMEND_OPTIONS), replay=True))
        self.screen.show(episode)

    @line_magic
    @_magic
    @_moves_the_focus
    def acknowledge(self, line: str) -> None:
        args = PARSERS["acknowledge"].read(line)
        episode = self._episode(args.id)
        _call(episode.acknowledge(as_work=args.as_work))
        self.screen.show(episode)

    @line_magic
    @_magic
    def cancel(self, line: str) -> Any:
        name = PARSERS["cancel"].read(line).id
        return self._decide(name, self.focus.require, lambda subject: subject.cancel())

    @line_magic
    @_magic
    def undo(self, line: str) -> Any:
        name = PARSERS["undo"].read(line).id

        def undo(subject: Episode | Batch) -> Any:
            if not isinstance(subject, sol_kernel.Episode):
                raise UsageError("A batch is undone one episode at a time, last first. Give an ID.")
            return subject.undo()

        return self._decide(name, self.focus.require, undo)

    @line_magic
    @_magic
    def compare(self, line: str) -> Any:
        names = PARSERS["compare"].read(line).ids
        if not names:
            return self.sol.compare(self._episode(None))
        in_focus = [self.focus.subject.id] if self.focus.subject else []
        if names != in_focus:
            self.focus.clear("Several episodes were last shown side by side.")
        return self.sol.compare(*names)

    @line_magic
    @_magic
    def review(self, line: str) -> None:
        args = PARSERS["review"].read(line)
        print(f"Wrote {self.sol.review(*args.ids, out=args.out)}")

    @line_magic
    @_magic
    def episodes(self, line: str) -> Any:
        args = PARSERS["episodes"].read(line)
        corpus = self.sol.corpus(
            model=args.model, domain=args.domain, since=args.since, until=args.until, limit=args.limit, by=args.by
        )
        bind = self._binder(args.out)
        bind(corpus)
        if args.export:
            print(f"Wrote the episodes to {corpus.to_jsonl(args.export)}")
        return corpus

    @line_magic
    @_magic
    def packages(self, line: str) -> None:
        from sol_kernel.api.packages import listing

        args = PARSERS["packages"].read(line)
        library = self.sol.packages
        if problem := misuse_of_packages(args):
            raise UsageError(f"%packages: {problem}.")
        if args.action == "install":
            _call(library.install(args.what, shared=args.shared))
        elif args.action == "remove":
            _call(library.remove(args.what, shared=args.shared))
        print(listing(_call(library.list())))
