"""`%%try`: runs its cell on an episode's work, in the sandbox."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from IPython.core.error import UsageError
from IPython.core.magic import line_cell_magic
from IPython.display import display

from sol_kernel_magics.base import MagicsBase, sol_magic
from sol_kernel_magics.flags import PARSERS

if TYPE_CHECKING:
    from sol_kernel import Episode


class TryingMagics(MagicsBase):
    @line_cell_magic("try")  # type: ignore[arg-type]
    @sol_magic
    def try_(self, line: str, cell: str | None = None) -> None:
        from sol_kernel.api.tried import Attempt
        from sol_kernel.base import runtime
        from sol_kernel.domain.tried import Side
        from sol_kernel_magics.screen import Interrupted

        args = PARSERS["try"].read(line)
        if args.base and args.both:
            raise UsageError("%%try takes --base or --both, and not the two together.")
        if not cell or not cell.strip():
            raise UsageError("%%try needs the code below it, as the cell's body.")
        bind = self._binder(args.out)
        episode = self._tried_episode(args.id)
        attempt = Attempt(episode._services, episode.id, cell, self._values_of(args.vars or []))
        side = Side.BASE if args.base else Side.CANDIDATE
        running = runtime.submit(attempt.on_both() if args.both else attempt.on(side))
        try:
            result = runtime.wait_for(running)
        except KeyboardInterrupt:
            attempt.interrupt()
            self._show(runtime.wait_for(running))
            raise Interrupted("Interrupted.") from None
        bind(result)
        self._show(result)

    def _tried_episode(self, name: str | None) -> Episode:
        """One that is named comes into focus, so that a bare magic never falls back on work that was shown before."""
        try:
            episode = self._episode(name)
        except Exception:
            if name:
                self.focus.clear("The last %%try was refused, so there is nothing to act on.")
            raise
        self.focus.name(episode)
        return episode

    def _values_of(self, words: Iterable[str]) -> dict[str, Any]:
        names = [name for word in words for name in word.split(",") if name]
        for name in names:
            if name not in self._variables:
                raise UsageError(f"--vars names {name!r}, which is not defined.")
        return {name: self._variables[name] for name in names}

    def _show(self, result: object) -> None:
        from sol_kernel.workers.rlm.host import in_rlm_host

        if in_rlm_host():  # it shows its model only what is printed
            print(result)
        else:
            display(result)
