"""What all the magics share: their settings, the work in focus, and the screen."""

from __future__ import annotations

import argparse
import functools
from collections.abc import Callable, Coroutine, Iterable
from typing import TYPE_CHECKING, Any, TypeVar

from IPython.core.error import UsageError
from IPython.core.magic import Magics, no_var_expand
from traitlets import Bool, Float, Unicode

import sol_kernel
from sol_kernel.api.front_ends import api_options
from sol_kernel.api.options import TASK_OPTIONS, Option
from sol_kernel_magics import variables
from sol_kernel_magics.flags import PARSERS
from sol_kernel_magics.focus import Focus

if TYPE_CHECKING:
    from sol_kernel import Episode, Sol
    from sol_kernel.api.batch import Batch
    from sol_kernel_magics.screen import Screen

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])


def sol_magic(method: F) -> F:
    """Give a magic its help, keep `$x` and `{x}` as typed, and show a refusal without a traceback."""

    @functools.wraps(method)
    def run(*args: Any, **kwargs: Any) -> Any:
        try:
            return method(*args, **kwargs)
        except sol_kernel.Refusal as refusal:
            raise UsageError(refusal.as_magics()) from None

    run.__doc__ = PARSERS[method.__name__.removesuffix("_")].full_help()
    return no_var_expand(run)  # type: ignore[return-value]


def moves_the_focus(method: F) -> F:
    """For a magic that is about one piece of work. If it fails, the next must not fall back on the work before."""

    @functools.wraps(method)
    def run(magics: MagicsBase, *args: Any, **kwargs: Any) -> Any:
        try:
            return method(magics, *args, **kwargs)
        except Exception:
            magics.focus.clear(f"The last %{method.__name__} was refused, so there is nothing to act on.")
            raise

    return run  # type: ignore[return-value]


def call(work: Coroutine[Any, Any, T]) -> T:
    from sol_kernel.base import runtime

    return runtime.block(work)


class MagicsBase(Magics):
    checkout = Unicode(".", help="A folder of the project.").tag(config=True)
    wait = Bool(True, help="Wait in the cell for the packet. False is like --bg.").tag(config=True)
    widgets = Bool(True, help="Show buttons, where anywidget is installed.").tag(config=True)
    refresh = Float(0.5, min=0.05, help="Seconds between updates of a live card.").tag(config=True)
    check = Unicode(None, allow_none=True, help="The default for --check.").tag(config=True)
    domain = Unicode(None, allow_none=True, help="The default for --domain.").tag(config=True)
    timeout = Float(None, allow_none=True, help="The default for --timeout.").tag(config=True)
    budget = Float(None, allow_none=True, help="The default for --budget.").tag(config=True)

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

    def _subject(self, name: str | None) -> Episode | Batch:
        return self.sol.find(name or self.focus.require())

    def _live(self, name: str, *, as_shown: bool) -> Episode | Batch:
        """The batch, or the live episode of the task. With `as_shown`, that must be the named one, or a shown one."""
        named = self.sol.find(name)
        if not isinstance(named, sol_kernel.Episode):
            return named
        if as_shown:
            self.focus.require_successor_shown(named)
        return named.live

    def _decide(self, name: str | None, act: Callable[[Any], Any], *, as_shown: bool = False) -> Any:
        """Act on the task that is named, or else in focus. A refusal of that same work keeps it in focus."""
        subject = None
        try:
            sol_kernel.attach(self.checkout)  # follows the project, if its folder was renamed
            if name:
                subject = self._live(name, as_shown=as_shown)
            else:
                subject = self.focus.require_as_shown() if as_shown else self.focus.require()
            result = call(act(subject))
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
            self.focus.show(self.sol.episode(cell.result.record.id), cell.result.record)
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

        def value_of(name: str) -> Any:
            value = getattr(args, name)
            return getattr(self, name) if value is None and self.has_trait(name) else value

        return api_options(self.sol, among, value_of, functools.partial(variables.tests_in, self._variables))

    def _waits(self, args: argparse.Namespace) -> bool:
        return self.wait and not args.bg
