"""The magic that asks a question about the project."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from IPython.core.error import UsageError
from IPython.core.magic import line_cell_magic

from sol_kernel.api.options import ASK_OPTIONS
from sol_kernel_magics.base import MagicsBase, sol_magic
from sol_kernel_magics.flags import PARSERS, split_task

if TYPE_CHECKING:
    from sol_kernel import Answer, Episode


class AskingMagics(MagicsBase):
    """Not a `magics_class`: that decorator would take these magics for itself, and `SolMagics` would lack them."""

    @line_cell_magic
    @sol_magic
    def ask(self, line: str, cell: str | None = None) -> None:
        typed = split_task(line, cell if cell and cell.strip() else None)
        if not typed.text.strip():
            raise UsageError("The question is empty. Put it before the flags, or in the cell's body.")
        args = PARSERS["ask"].read(typed.flags)
        bind = self._binder(args.out)
        sol = self.sol
        question = self._text(typed.text, args)
        options = self._options(args, ASK_OPTIONS)

        async def start(follow: Callable[[Episode], None]) -> Answer[Episode]:
            answer = await sol.ask(question, replay=not args.again, on_open=follow, **options)
            bind(answer)
            return answer

        self.screen.run_aside(start)
