"""`%fix`, and the last error that it acts on."""

from __future__ import annotations

import linecache
import sys
import traceback
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from IPython.core.error import UsageError
from IPython.core.inputtransformer2 import classic_prompt, ipython_prompt
from IPython.core.magic import line_cell_magic

from sol_kernel.api.options import FIX_OPTIONS
from sol_kernel_magics.base import MagicsBase, moves_the_focus, sol_magic
from sol_kernel_magics.flags import PARSERS, split_task

if TYPE_CHECKING:
    from sol_kernel import Episode

_OUR_PACKAGES = ("sol_kernel", "sol_kernel_magics")


class _Failed(NamedTuple):
    error: BaseException
    cell: str


class FixMagics(MagicsBase):
    _failed: _Failed | None = None
    _last_shown: BaseException | None = None

    @line_cell_magic
    @sol_magic
    @moves_the_focus
    def fix(self, line: str, cell: str | None = None) -> None:
        self.focus.clear("The last %fix opened no episode.")
        typed = split_task(line, cell)
        args = PARSERS["fix"].read(typed.flags)
        failed = self._failed
        if not failed:
            raise UsageError("There is no error to fix. Run the cell that fails, and then %fix.")
        advice = self._text(typed.text, args) if typed.text.strip() else ""
        bind = self._binder(args.out)
        options = self._options(args, FIX_OPTIONS)
        if not args.owns and not args.check:  # the default of %config is for the project's files
            options.pop("check", None)
        options |= {name: getattr(args, name) for name in ("share", "escalate", "race", "pick")}
        source = "".join(ipython_prompt(classic_prompt(failed.cell.splitlines(keepends=True))))
        sol = self.sol

        async def start(follow: Callable[[Episode], None]) -> Episode:
            return await sol.fix(
                failed.error,
                advice,
                cell=source,
                namespace=self._variables,
                replay=not args.again,
                on_open=follow,
                **options,
            )

        self.screen.run(start, bind, wait=self._waits(args))

    def note_error(self, result: Any) -> None:
        """Called as each cell ends. IPython's own last error may be a mistyped flag of ours."""
        if not result:
            return
        shown = getattr(sys, "last_value", None)
        error = result.error_before_exec or result.error_in_exec
        if error is None and shown is not self._last_shown:  # some magics show an error, and do not pass it on
            error = shown
        self._last_shown = shown
        cell = result.info.raw_cell
        was_noted = self._failed and self._failed.error is error  # `%%capture` runs a cell inside its own
        if error is None and self._failed and self._failed.cell == cell:
            self._failed = None
        elif error is not None and _is_the_users(error) and not was_noted:
            self._failed = _Failed(error, cell)

    def note_earlier_error(self) -> None:
        """People load the extension after the error. Its cell is then found in the history."""
        assert self.shell
        error = self._last_shown = getattr(sys, "last_value", None)
        history = self.shell.history_manager
        if error is None or not _is_the_users(error) or not history:
            return
        frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__) if frame.f_globals is self._variables]
        file_name = frames[0].f_code.co_filename if frames else getattr(error, "filename", None)
        ran = "".join(linecache.getlines(file_name)).strip() if isinstance(file_name, str) else ""
        for parsed, raw in zip(history.input_hist_parsed, history.input_hist_raw, strict=False):
            if ran and parsed.strip() == ran:
                self._failed = _Failed(error, raw)


def _is_the_users(error: BaseException) -> bool:
    return not isinstance(error, UsageError) and type(error).__module__.partition(".")[0] not in _OUR_PACKAGES
