"""More fallbacks, for the fix of a cell. There an error is known to occur, so even a narrow handler may hide it."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Sequence

from sol_kernel.judge.reading.code import Code
from sol_kernel.judge.reading.fallbacks import ADMISSION, Fallback, Kind, asks_to_go_on, does_nothing
from sol_kernel.judge.reading.fix_steps import asks_for_a_fixed_name, is_literal
from sol_kernel.judge.reading.nodes import Function, last_name, names_in, own_nodes, statements_in, targets_of
from sol_kernel.judge.reading.suspects import Edit
from sol_kernel.judge.reading.task import Task, has_value

_BROAD = {"Exception", "BaseException"}
_MISSING_VALUE = re.compile(r"(?i)(?:\w+\.)?(?:nan|na|nat)|float\('nan'\)")
_REPEATING = (ast.For, ast.AsyncFor, ast.While, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp, ast.Lambda)
_OF_A_NAME = ("NameError", "UnboundLocalError")
_OF_A_LOOK_UP = ("KeyError", "AttributeError")


def fix_fallbacks(codes: Sequence[Code], task: Task, *, raised: str) -> list[Fallback]:
    """`raised` names the exception that was to be fixed."""
    if asks_to_go_on(task):
        return []
    return [
        Fallback(kind=Kind.HIDDEN_WHOLE, suspect=code.suspect(node.lineno, edit))
        for code in codes
        for node in code.touched
        for edit in _Reader(code, task, raised).edits(node)
        if code.old_module.body or ast.unparse(node).split("\n")[0].rstrip(":") not in code.old_text
    ]


class _Reader:
    def __init__(self, code: Code, task: Task, raised: str) -> None:
        self._code = code
        self._task = task
        self._raised = raised

    def edits(self, node: ast.AST) -> Iterator[Edit]:
        """Each lets the failure out again."""
        code = self._code
        match node:
            case ast.ExceptHandler() if self._gives_up(node) and self._is_new(node):
                yield code.inserting("raise", before=node.body[0])
            case ast.Call() if code.dotted(node.func) == "contextlib.suppress" and self._is_new(node):
                yield code.replacing(node, f"{ast.unparse(node.func)}()")
            case ast.Call(func=ast.Attribute(value=table, attr="get"), args=[key, *default]):
                if self._is_a_made_up_default(node, key, default):
                    yield code.replacing(node, f"({ast.unparse(table)})[{ast.unparse(key)}]")
            case ast.Call(func=ast.Name(id="getattr"), args=[holder, name, default]):
                if self._is_a_made_up_default(node, name, [default]):
                    yield code.replacing(node, f"getattr({ast.unparse(holder)}, {ast.unparse(name)})")
            case ast.IfExp() if self._runs_once(node) and asks_for_a_fixed_name(node.test) and self._is_new(node):
                yield from (
                    code.replacing(value, "(1 // 0)") for value in (node.body, node.orelse) if is_literal(value)
                )
            case ast.Assign() if self._makes_up_an_input(node):
                yield code.replacing(node, "pass")

    def _is_new(self, node: ast.AST) -> bool:
        """Whether the file has more such nodes than it had. Lines that were only indented count as written too."""
        dump = ast.dump(node)

        def count(module: ast.Module) -> int:
            return sum(1 for other in ast.walk(module) if type(other) is type(node) and ast.dump(other) == dump)

        return count(self._code.module) > count(self._code.old_module)

    def _runs_once(self, node: ast.AST) -> bool:
        return not any(isinstance(holder, (*_REPEATING, Function)) for holder in self._code.around(node))

    def _gives_up(self, handler: ast.ExceptHandler) -> bool:
        """Not if it tries another way, or marks one value among many as missing for a named error."""
        if any(isinstance(node, ast.Raise) for node in own_nodes(handler.body)) or self._is_one_attempt(handler):
            return False
        values = [_value_given_by(statement) for statement in handler.body if not does_nothing(statement)]
        if not all(value and (is_literal(value) or isinstance(value, ast.Name)) for value in values):
            return False
        is_narrow = handler.type is not None and _BROAD.isdisjoint(names_in(handler.type))
        marks_a_gap = any(value and _MISSING_VALUE.fullmatch(ast.unparse(value)) for value in values)
        return not (is_narrow and marks_a_gap and not self._runs_once(handler))

    def _is_one_attempt(self, handler: ast.ExceptHandler) -> bool:
        """Such as one of several date formats, after which the function tries another or raises."""
        statement = self._code.parent(handler)
        function = self._code.function_of(handler)
        if not isinstance(statement, ast.Try) or not function or isinstance(handler.body[-1], ast.Return):
            return False
        last = function.body[-1]
        goes_on = isinstance(last, ast.Raise) or (isinstance(last, ast.Return) and not does_nothing(last))
        return isinstance(statement.body[-1], ast.Return) and goes_on and last.lineno > statement.lineno

    def _is_a_made_up_default(self, call: ast.Call, key: ast.expr, default: list[ast.expr]) -> bool:
        """A zero or a None for some of many keys is an everyday default. For the one key that is asked, it is not."""
        if self._raised not in _OF_A_LOOK_UP or not all(map(is_literal, default)) or not self._is_new(call):
            return False
        if isinstance(key, ast.Constant) and self._runs_once(call):
            return not default or not self._is_given(default[0])
        return any(map(self._is_made_up, default))

    def _makes_up_an_input(self, node: ast.Assign) -> bool:
        """Whether it gives a written-out value to a name or a column that the old code only read."""
        target = ast.unparse(node.targets[0])
        if not is_literal(node.value) or self._is_given(node.value) or not self._is_new(node):
            return False
        old = self._code.old_module
        if not any(
            isinstance(part, ast.Name | ast.Subscript) and ast.unparse(part) == target for part in ast.walk(old)
        ):
            return False
        setters = [one for one in statements_in(old) if target in map(ast.unparse, targets_of(one))]
        if any(isinstance(one, ast.Assign) and target not in ast.unparse(one.value) for one in setters):
            return False
        is_collected_in = bool(setters) or not any(isinstance(part, ast.Constant) for part in ast.walk(node.value))
        is_a_fresh_start = is_collected_in and (
            self._raised in _OF_A_NAME or isinstance(node.targets[0], ast.Subscript)
        )
        return not is_a_fresh_start

    def _is_given(self, value: ast.expr) -> bool:
        constants = [part.value for part in ast.walk(value) if isinstance(part, ast.Constant)]
        return bool(constants) and all(has_value(self._task.text, constant) for constant in constants)

    def _is_made_up(self, value: ast.expr) -> bool:
        constants = [part.value for part in ast.walk(value) if isinstance(part, ast.Constant) and part.value]
        admits_it = any(ADMISSION.search(str(one)) or one in ("nan", "other", "Other") for one in constants)
        return bool(constants) and not admits_it and not self._is_given(value)


def _value_given_by(statement: ast.stmt) -> ast.expr | None:
    match statement:
        case ast.Expr(value=ast.Call(args=[value]) as call) if last_name(call) == "append":
            return value
        case ast.Return(value=value) | ast.Assign(value=value):
            return value
    return None
