"""One method for each magic. Its flags and its `?` help come from the table in `sol_kernel.api.commands`."""

from __future__ import annotations

import dataclasses
import functools
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from IPython.core.error import UsageError
from IPython.core.magic import line_cell_magic, line_magic, magics_class

import sol_kernel
from sol_kernel.api.front_ends import delegate_or_solve
from sol_kernel.api.options import AMEND_OPTIONS, DRAFT_OPTIONS, JUDGE_OPTIONS
from sol_kernel.api.parsers import misuse_of_packages
from sol_kernel.base.advice import Voice
from sol_kernel_magics import variables
from sol_kernel_magics.asking import AskingMagics
from sol_kernel_magics.base import call, moves_the_focus, sol_magic
from sol_kernel_magics.editing import edit_by_hand
from sol_kernel_magics.fixing import FixMagics
from sol_kernel_magics.flags import PARSERS, read_verdict, split_correction, split_task
from sol_kernel_magics.rewriting import RewriteMagics
from sol_kernel_magics.trying import TryingMagics

if TYPE_CHECKING:
    from sol_kernel import Draft, Episode
    from sol_kernel.api.batch import Batch


@magics_class
class SolMagics(FixMagics, TryingMagics, RewriteMagics, AskingMagics):
    @line_magic
    @sol_magic
    def preflight(self, line: str) -> Any:
        return call(self.sol.preflight(PARSERS["preflight"].read(line).check))

    @line_cell_magic
    @sol_magic
    @moves_the_focus
    def delegate(self, line: str, cell: str | None = None) -> Any:
        self.focus.clear("The last %delegate opened no episode.")
        typed = split_task(line, cell)
        args = PARSERS["delegate"].read(typed.flags)
        sol = self.sol
        task = self._text(typed.text, args)
        options = self._options(args)
        bind = self._binder(args.out)
        if args.dry_run:
            plan = call(sol.plan(task, **options))
            bind(plan)
            return plan

        start = functools.partial(delegate_or_solve, sol, task, vars(args).get, options)
        return self.screen.run(start, bind, wait=self._waits(args))

    @line_cell_magic
    @sol_magic
    @moves_the_focus
    def correct(self, line: str, cell: str | None = None) -> None:
        typed = split_correction(line, cell, self.sol.ids_meant_by)
        args = PARSERS["correct"].read(typed.flags)
        episode = self._episode(args.id)
        text = self._text(typed.text, args)
        bind = self._binder(args.out)
        self.screen.run(lambda _: episode.correct(text, replay=not args.again), bind, wait=self._waits(args))

    @line_cell_magic
    @sol_magic
    @moves_the_focus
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
        batch = call(starting)
        bind(batch)
        self.screen.run_batch(batch, wait=self._waits(args))

    @line_cell_magic
    @sol_magic
    @moves_the_focus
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
    @sol_magic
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
    @sol_magic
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

        self.screen.run_aside(start)

    @line_magic
    @sol_magic
    @moves_the_focus
    def evidence(self, line: str) -> Any:
        args = PARSERS["evidence"].read(line)
        episode = self._subject(args.id)
        bind = self._binder(args.out)
        if args.page is not None and not args.show:
            raise UsageError("--page is a page of the part that --show names. Give --show too.")
        if args.history and args.show:
            raise UsageError("Give --history or --show, and not both.")
        if not isinstance(episode, sol_kernel.Episode):
            if args.history or args.show:
                flag = "--show" if args.show else "--history"
                raise UsageError(f"{flag} takes one episode, and not a batch. Give an ID.")
            bind(episode)
            return self.screen.run_batch(episode, wait=self.wait)
        if args.history:
            self.focus.name(episode)
            return episode.history()
        if args.show:
            self.focus.name(episode)
            packet = call(episode.wait())
            bind(packet)
            print(packet.part(args.show, page=1 if args.page is None else args.page, voice=Voice.MAGICS))
            return None
        return self.screen.show(episode, lambda _: bind(episode.packet))

    @line_magic
    @sol_magic
    def verdict(self, line: str) -> Any:
        args = read_verdict(line)

        def close(subject: Episode | Batch) -> Any:
            if isinstance(subject, sol_kernel.Episode):
                return subject.close(args.outcome, save_accept=args.save_accept)
            if args.save_accept is not None:
                raise UsageError("--save-accept takes one episode, and not a batch. Give an ID.")
            return subject.close(args.outcome)

        return self._decide(args.id, close, as_shown=True)

    @line_magic
    @sol_magic
    @moves_the_focus
    def amend(self, line: str) -> None:
        args = PARSERS["amend"].read(line)
        episode = self._episode(args.id)
        options = self._options(args, AMEND_OPTIONS)
        if (args.waive or args.edit) and not args.id:
            self.focus.require_as_shown()
        elif args.waive or args.edit:
            self.focus.require_successor_shown(episode)
        episode = episode.live
        if args.edit:
            edit_by_hand(episode, args.edit, with_other_flags=bool(options), again=args.again)
        else:
            call(episode.amend(**options, replay=True))
        self.screen.show(episode)

    @line_magic
    @sol_magic
    @moves_the_focus
    def acknowledge(self, line: str) -> None:
        args = PARSERS["acknowledge"].read(line)
        episode = self._episode(args.id)
        call(episode.acknowledge(as_work=args.as_work))
        self.screen.show(episode)

    @line_magic
    @sol_magic
    def cancel(self, line: str) -> Any:
        name = PARSERS["cancel"].read(line).id
        return self._decide(name, lambda subject: subject.cancel())

    @line_magic
    @sol_magic
    def undo(self, line: str) -> Any:
        name = PARSERS["undo"].read(line).id

        def undo(subject: Episode | Batch) -> Any:
            if not isinstance(subject, sol_kernel.Episode):
                raise UsageError("A batch is undone one episode at a time, last first. Give an ID.")
            return subject.undo()

        return self._decide(name, undo)

    @line_magic
    @sol_magic
    def compare(self, line: str) -> Any:
        names = PARSERS["compare"].read(line).ids
        if not names:
            return self.sol.compare(self._subject(None))
        in_focus = [self.focus.subject.id] if self.focus.subject else []
        if [meant for name in names for meant in self.sol.ids_meant_by(name)] != in_focus:
            self.focus.clear("Several episodes were last shown side by side.")
        return self.sol.compare(*names)

    @line_magic
    @sol_magic
    def review(self, line: str) -> None:
        args = PARSERS["review"].read(line)
        print(f"Wrote {self.sol.review(*args.ids, out=args.out)}")

    @line_magic
    @sol_magic
    def episodes(self, line: str) -> Any:
        from sol_kernel.api.arguments import only_here

        args = PARSERS["episodes"].read(line)
        here = only_here(every_project=args.all, here=args.here, exports=bool(args.export))
        corpus = self.sol.corpus(
            model=args.model,
            domain=args.domain,
            since=args.since,
            until=args.until,
            limit=args.limit,
            by=args.by,
            here=here,
        )
        bind = self._binder(args.out)
        bind(corpus)
        if args.export:
            print(f"Wrote the episodes of {'this' if here else 'every'} project to {corpus.to_jsonl(args.export)}")
        return corpus

    @line_magic
    @sol_magic
    def packages(self, line: str) -> None:
        from sol_kernel.api.packages import listing

        args = PARSERS["packages"].read(line)
        library = self.sol.packages
        if problem := misuse_of_packages(args):
            raise UsageError(f"%packages: {problem}.")
        if args.action == "install":
            call(library.install(args.what, shared=args.shared))
        elif args.action == "remove":
            call(library.remove(args.what, shared=args.shared))
        print(listing(call(library.list())))
