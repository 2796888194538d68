"""One method for each magic. Its docstring is its `?` help."""

from __future__ import annotations

import argparse
import functools
import re
import textwrap
from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Any, TypeVar

from IPython.core.error import UsageError
from IPython.core.magic import Magics, line_cell_magic, line_magic, magics_class, no_var_expand
from traitlets import Bool, Float, Unicode

import sol_kernel
from sol_kernel_magics.flags import PARSERS, split_text
from sol_kernel_magics.focus import Focus

if TYPE_CHECKING:
    from sol_kernel import Episode, Sol
    from sol_kernel.api.batch import Batch
    from sol_kernel_magics.screen import Screen

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])


def _magic(method: F) -> F:
    """Add the flags to the help, keep `$x` and `{x}` as typed, and show a refusal without a traceback."""

    @functools.wraps(method)
    def run(*args: Any, **kwargs: Any) -> Any:
        try:
            return method(*args, **kwargs)
        except sol_kernel.Refusal as refusal:
            raise UsageError(str(refusal)) from None

    summary, _, rest = (method.__doc__ or "").partition("\n")
    run.__doc__ = f"{summary}\n{textwrap.dedent(rest).rstrip()}\n\n{PARSERS[method.__name__].format_help()}"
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

        return Screen(self)

    @property
    def _variables(self) -> Any:
        assert self.shell
        return self.shell.user_ns

    def _episode(self, name: str | None) -> Episode:
        return self.sol.episode(name or self.focus.require_episode())

    def _named(self, name: str) -> Episode | Batch:
        return self.last_batch if self.last_batch and self.last_batch.id == name else self.sol.episode(name)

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
        return self.screen.after(result)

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
        if name and not name.isidentifier():
            raise UsageError(f"--out needs a variable's name, not {name!r}.")
        return lambda value: self._variables.update({name: value}) if name else None

    def _text(self, text: str, args: argparse.Namespace) -> str:
        if not text.strip():
            raise UsageError("The task is empty. Put its text before the flags, or in the cell's body.")
        for name in (names := args.vars or []):
            if name not in self._variables:
                raise UsageError(f"--vars names {name!r}, which is not defined.")
        return re.sub(
            r"\{(\w+)\}", lambda use: str(self._variables[use[1]]) if use[1] in names else use[0], text.strip("\n")
        )

    def _options(self, args: argparse.Namespace) -> Any:
        from sol_kernel.api.arguments import Options

        defaults = {name: getattr(self, name) for name in ("check", "domain", "timeout", "budget")}
        return defaults | {
            name: value for name in Options.__annotations__ if (value := getattr(args, name)) is not None
        }

    @line_magic
    @_magic
    def preflight(self, line: str) -> Any:
        """Show the usable models, the checks, the sandbox and any degradations. Spends nothing."""
        return _call(self.sol.preflight(PARSERS["preflight"].read(line).check))

    @line_cell_magic
    @_magic
    @_moves_the_focus
    def delegate(self, line: str, cell: str | None = None) -> Any:
        """Hand a task to a worker, and show the evidence.

        The task is the cell's body, or the text before the flags: %delegate "text" --owns PATH
        Running the same task again shows the recorded episode, and pays nothing.
        """
        self.focus.clear("The last %delegate opened no episode.")
        text, flags = split_text(line) if cell is None else (cell, line)
        args = PARSERS["delegate"].read(flags)
        sol, task, options, bind = self.sol, self._text(text, args), self._options(args), self._binder(args.out)
        if args.dry_run:
            bind(plan := _call(sol.plan(task, **options)))
            return plan

        async def start(follow: Callable[[Episode], None]) -> Episode:
            if not args.escalate and args.race is None:
                return await sol.delegate(task, replay=not args.again, **options)
            race = 1 if args.race is None else args.race
            return await sol.solve(task, race=race, replay=not args.again, on_open=follow, **options)

        return self.screen.run(start, bind, wait=self.wait and not args.bg)

    @line_cell_magic
    @_magic
    @_moves_the_focus
    def correct(self, line: str, cell: str | None = None) -> None:
        """Send the worker a correction, for another round. The same correction is made only once.

        It is the cell's body, or the text after the ID: %correct [ID] text
        """
        text, flags = cell or "", line
        if cell is None:
            named = re.match(r"\s*ep-\w+", line)
            text, flags = split_text(line[named.end() :] if named else line)
            flags = f"{named[0] if named else ''} {flags}"
        args = PARSERS["correct"].read(flags)
        episode, text = self._episode(args.id), self._text(text, args)
        self.screen.run(
            lambda _: episode.correct(text, replay=not args.again),
            self._binder(args.out),
            wait=self.wait and not args.bg,
        )

    @line_cell_magic
    @_magic
    @_moves_the_focus
    def batch(self, line: str, cell: str | None = None) -> None:
        """Run one task for each matching file. In the text and the flags, {path}, {name} and {stem} stand for it.

        Afterwards, `%verdict ship` ships every clean episode, and %cancel stops the batch.
        """
        self.focus.clear("The last %batch showed no batch.")
        text, flags = split_text(line) if cell is None else (cell, line)
        args = PARSERS["batch"].read(flags)
        bind = self._binder(args.out)
        starting = self.sol.batch(
            self._text(text, args),
            each=args.each,
            concurrency=args.concurrency,
            batch_budget=args.batch_budget,
            escalate=args.escalate,
            again=args.again,
            **self._options(args),
        )
        self.last_batch = _call(starting)
        bind(self.last_batch)
        self.screen.run_batch(self.last_batch, wait=self.wait and not args.bg)

    @line_magic
    @_magic
    @_moves_the_focus
    def evidence(self, line: str) -> Any:
        """Show an episode's packet, waiting for it if need be."""
        args = PARSERS["evidence"].read(line)
        episode, bind = self._episode(args.id), self._binder(args.out)
        if args.history:
            self.focus.name(episode)
            return episode.history()
        return self.screen.show(episode, lambda _: bind(episode.packet))

    @line_magic
    @_magic
    def verdict(self, line: str) -> Any:
        """Close an episode. Only `ship` writes your files, and it is refused while a blocker stands."""
        args = PARSERS["verdict"].read(line)
        return self._decide(args.id, self.focus.require_as_shown, lambda subject: subject.close(args.outcome))

    @line_magic
    @_magic
    @_moves_the_focus
    def amend(self, line: str) -> None:
        """Replace parts of the spec, and judge the same work again. No worker runs."""
        args = PARSERS["amend"].read(line)
        episode = self._episode(args.id)
        _call(episode.amend(owns=args.owns, allow=args.allow, must_pass=args.must_pass, replay=True))
        self.screen.show(episode)

    @line_magic
    @_magic
    @_moves_the_focus
    def acknowledge(self, line: str) -> None:
        """Claim as your own the changes to the checkout that an integrity blocker names."""
        args = PARSERS["acknowledge"].read(line)
        _call((episode := self._episode(args.id)).acknowledge(as_work=args.as_work))
        self.screen.show(episode)

    @line_magic
    @_magic
    def cancel(self, line: str) -> Any:
        """Stop every worker on the task, keep the work so far, and close those episodes as `abandon`."""
        name = PARSERS["cancel"].read(line).id
        return self._decide(name, self.focus.require, lambda subject: subject.cancel())

    @line_magic
    @_magic
    def undo(self, line: str) -> Any:
        """Take a ship back, unless one of its files was edited since."""
        name = PARSERS["undo"].read(line).id

        def undo(subject: Episode | Batch) -> Any:
            if not isinstance(subject, sol_kernel.Episode):
                raise UsageError("A batch is undone one episode at a time, last first. Give an ID.")
            return subject.undo()

        return self._decide(name, self.focus.require, undo)

    @line_magic
    @_magic
    def compare(self, line: str) -> Any:
        """Show episodes side by side. One alone stands for its whole race or escalation."""
        names = PARSERS["compare"].read(line).ids
        if names and names != [self.focus.subject and self.focus.subject.id]:
            self.focus.clear("Several episodes were last shown side by side.")
        return self.sol.compare(*names or [self._episode(None)])

    @line_magic
    @_magic
    def review(self, line: str) -> None:
        """Write a review notebook, or an HTML page, of these episodes or of all that are undecided."""
        args = PARSERS["review"].read(line)
        print(f"Wrote {self.sol.review(*args.ids, out=args.out)}")

    @line_magic
    @_magic
    def episodes(self, line: str) -> Any:
        """Summarise the corpus: ship rates, costs, blockers, and what awaits a decision."""
        args = PARSERS["episodes"].read(line)
        corpus = self.sol.corpus(
            model=args.model, domain=args.domain, since=args.since, until=args.until, limit=args.limit, by=args.by
        )
        self._binder(args.out)(corpus)
        if args.export:
            print(f"Wrote the episodes to {corpus.to_jsonl(args.export)}")
        return corpus

    @line_magic
    @_magic
    def packages(self, line: str) -> None:
        """Install, list or remove capability packages."""
        args, library = PARSERS["packages"].read(line), self.sol.packages
        if (args.action == "list") == bool(args.what):
            raise UsageError("%packages: install takes a folder, remove takes a name, and list takes neither.")
        if args.action == "install":
            _call(library.install(args.what, shared=args.shared))
        elif args.action == "remove":
            _call(library.remove(args.what, shared=args.shared))
        print(*_call(library.list()) or ["No package is installed."], sep="\n")
