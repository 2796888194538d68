"""`%%rewrite`, and the cell that shipped code arrives in."""

from __future__ import annotations

import ast
import re
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from IPython.core.error import UsageError
from IPython.core.magic import line_cell_magic

import sol_kernel
from sol_kernel.api.options import LIVE_OPTIONS
from sol_kernel_magics.base import MagicsBase, moves_the_focus, sol_magic
from sol_kernel_magics.flags import PARSERS

if TYPE_CHECKING:
    from sol_kernel import Call, Episode


class RewriteMagics(MagicsBase):
    @line_cell_magic
    @sol_magic
    @moves_the_focus
    def rewrite(self, line: str, cell: str | None = None) -> None:
        self.focus.clear("The last %rewrite opened no episode.")
        args = PARSERS["rewrite"].read(line)
        if cell is None:
            raise UsageError(f"%%rewrite {args.function} needs the task below it, as the cell's body.")
        task = self._text(cell, args)
        bind = self._binder(args.out)
        code = _evaluated(args.function, self._variables, given=f"%%rewrite {args.function}")
        calls = [_call_in(typed, args.function, self._variables) for typed in args.same_on]
        options = self._options(args, LIVE_OPTIONS)
        if not args.to and not args.check:  # the default of %config is for the project's files
            options.pop("check", None)
        options |= {name: getattr(args, name) for name in ("faster", "to", "share", "tolerance", "race", "pick")}
        sol = self.sol

        async def start(follow: Callable[[Episode], None]) -> Episode:
            return await sol.rewrite(
                code, task, same_on=calls, escalate=args.escalate, replay=not args.again, on_open=follow, **options
            )

        self.screen.run(start, bind, wait=self._waits(args))

    def place_shipped_code(self, _cell: object) -> None:
        """Called as each cell ends, which is the only time at which a kernel can add one."""
        cells = sys.modules.get("sol_kernel.api.cells")  # nothing has shipped if it is not loaded
        if cells and (sources := list(cells.take())):
            assert self.shell
            self.shell.set_next_input("\n\n\n".join(sources))


def _evaluated(expression: str, namespace: dict[str, Any], *, given: str) -> Any:
    try:
        return eval(expression, namespace)
    except Exception as error:
        raise UsageError(f"{given} raises {type(error).__name__}: {error}") from None


def _call_in(typed: str, function: str, namespace: dict[str, Any]) -> Call:
    """Reads `f(a, b=1)`, `Class(a).add(b).total()`, or just the arguments `a, b=1`. The code itself is not called."""
    chain = _chain_of(typed.strip(), function)
    # As in `df.apply(f)`, whose result is no argument of `f`.
    uses_it_otherwise = re.search(rf"(?<![\w.'\"]){re.escape(function)}(?![\w'\"=])", typed)
    if not chain and not uses_it_otherwise:
        chain = _chain_of(f"{function}({typed})", function)
    if not chain:
        raise UsageError(f'--same-on has {typed!r}. Give each call in quotes, such as "{function}(df, 2)".')

    def arguments_of(node: ast.Call) -> Any:
        listed = ", ".join(map(ast.unparse, [*node.args, *node.keywords]))
        return _evaluated(
            f"(lambda *args, **kwargs: (args, kwargs))({listed})", namespace, given=f"--same-on {typed!r}"
        )

    args, kwargs = arguments_of(chain[0])
    call: Call = sol_kernel.Call(*args, **kwargs)
    for node in chain[1:]:
        assert isinstance(node.func, ast.Attribute)
        args, kwargs = arguments_of(node)
        call = call.then(node.func.attr, *args, **kwargs)
    call.typed = typed
    return call


def _chain_of(text: str, function: str) -> list[ast.Call]:
    """The call of the function, and each call of a method that follows. Empty if the text is no such chain."""
    try:
        node = ast.parse(text, mode="eval").body
    except (SyntaxError, ValueError):
        return []
    chain: list[ast.Call] = []
    while isinstance(node, ast.Call):
        chain.insert(0, node)
        if ast.unparse(node.func) in (function, function.rpartition(".")[2]):
            return chain
        if not isinstance(node.func, ast.Attribute):
            break
        node = node.func.value
    return []
