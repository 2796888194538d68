"""The statements of a file, one step each, so that those of a fix can be paired with the old ones."""

from __future__ import annotations

import ast
import builtins
import copy
import difflib
import functools
import keyword
import re
from collections.abc import Iterator
from dataclasses import dataclass

from sol_kernel.judge.reading.nodes import Function, bound_by, is_inert, last_name, targets_of

_BLOCKS = ("body", "orelse", "finalbody", "handlers", "cases")
_COMMONPLACE = {*keyword.kwlist, *vars(builtins), "display", "self", "f", "pd", "np", "plt"}
_LIBRARIES = {"pd", "np", "pl", "pandas", "numpy", "polars", "math", "collections"}
_BUILDING = re.compile(r"[A-Z]\w*|dict|defaultdict|list|set|tuple|str|int|float|array|zeros|ones|empty|full")
_ALIKE = 0.7  # of the text of two statements


@dataclass(frozen=True, kw_only=True, eq=False)
class Step:
    """A simple statement, or the head of a compound one."""

    node: ast.stmt
    holders: tuple[ast.AST, ...]  # outermost first, from the module

    @functools.cached_property
    def head(self) -> ast.stmt:
        head = copy.copy(self.node)
        for block in _BLOCKS:
            if hasattr(head, block):
                setattr(head, block, [])
        return head

    @functools.cached_property
    def text(self) -> str:
        return ast.unparse(self.head).strip()

    @functools.cached_property
    def words(self) -> set[str]:
        return words_in(self.text)

    @functools.cached_property
    def lines(self) -> range:
        is_simple = not any(hasattr(self.node, block) for block in _BLOCKS)
        parts = [self.node] if is_simple else [part for part in ast.walk(self.head) if isinstance(part, ast.expr)]
        last = max((part.end_lineno or 0 for part in parts), default=self.node.lineno)
        return range(self.node.lineno, max(self.node.lineno, last) + 1)

    @property
    def scope(self) -> tuple[str, ...]:
        return tuple(holder.name for holder in self.holders if isinstance(holder, Function | ast.ClassDef))

    @property
    def function(self) -> Function | None:
        return next((holder for holder in reversed(self.holders) if isinstance(holder, Function)), None)

    @property
    def key(self) -> tuple[tuple[str, ...], str]:
        return self.scope, self.text

    @functools.cached_property
    def results(self) -> set[str]:
        """What it gives a value to, or adds to."""
        match self.node:
            case ast.Return():
                return {"return"}
            case ast.Expr(value=ast.Call(func=ast.Attribute(value=receiver, attr="append" | "add" | "extend"))):
                return {ast.unparse(receiver)}
        return {*bound_by(self.node), *map(ast.unparse, targets_of(self.node))}

    @property
    def value(self) -> ast.expr | None:
        """What it assigns, returns, prints or adds."""
        value: ast.expr | None = getattr(self.node, "value", None)
        if isinstance(value, ast.Call) and last_name(value) in ("print", "display", "append", "add"):
            return ast.Tuple(value.args, ast.Load())
        return value

    @property
    def is_stub(self) -> bool:
        """Whether it computes nothing from any variable."""
        if isinstance(self.node, ast.Return) and not self.value:
            return True
        return is_inert(self.node) or bool(self.value and is_literal(self.value))

    @functools.cached_property
    def guards(self) -> list[ast.expr]:
        """The tests that decide whether it runs: those around it, and those of earlier ways out of its blocks."""
        tests: list[ast.expr] = []
        for holder, inner in zip(self.holders, [*self.holders[1:], self.node], strict=True):
            if isinstance(holder, Function):
                tests.clear()
            tests += [holder.test] if isinstance(holder, ast.If | ast.While) else []
            for block in (getattr(holder, name, []) for name in _BLOCKS):
                earlier = block[: block.index(inner)] if inner in block else []
                tests += [one.test for one in earlier if isinstance(one, ast.If) and _leaves(one.body)]
                tests += [ast.Constant(False) for one in earlier if _leaves([one])]
        return tests

    def is_like(self, other: Step) -> bool:
        return difflib.SequenceMatcher(None, self.text, other.text).ratio() >= _ALIKE


def steps_of(module: ast.Module) -> list[Step]:
    return list(_steps_below((module,)))


def _steps_below(holders: tuple[ast.AST, ...]) -> Iterator[Step]:
    for block in _BLOCKS:
        for node in getattr(holders[-1], block, ()):
            if isinstance(node, ast.stmt):
                yield Step(node=node, holders=holders)
            yield from _steps_below((*holders, node))


def words_in(code: str) -> set[str]:
    """Those that say what the code is about."""
    return set(re.findall(r"[^\W\d]\w*", code)) - _COMMONPLACE


def is_literal(value: ast.expr) -> bool:
    """Whether it is written out, or built from what is: `0`, `[]`, `np.nan`, `pd.DataFrame({"a": [1]})`."""
    builders = {node.func for node in ast.walk(value) if isinstance(node, ast.Call)}
    names = (node for node in ast.walk(value) if isinstance(node, ast.Name) and node not in builders)
    only_builds = all(_BUILDING.fullmatch(last_name(builder)) for builder in builders)
    return only_builds and all(name.id in _LIBRARIES or name.id in ("int", "float", "list", "str") for name in names)


def asks_for_a_fixed_name(test: ast.expr) -> bool:
    """Such as `"price" in df` or `hasattr(df, "price")`. If the name is mistyped, the answer is always no."""
    for node in ast.walk(test):
        match node:
            case ast.Compare(left=ast.Constant(str()), ops=[ast.In() | ast.NotIn()]):
                return True
            case ast.Call(func=ast.Name(id="hasattr")):
                return True
            case ast.Call(func=ast.Attribute(attr="exists" | "isfile" | "is_file")):
                return True
    return False


def is_settled(test: ast.expr) -> bool:
    """Whether no data can change its answer."""
    if isinstance(test, ast.BoolOp):
        decisive = isinstance(test.op, ast.Or)
        return any(isinstance(part, ast.Constant) and bool(part.value) is decisive for part in test.values)
    return is_literal(test)


def _leaves(block: list[ast.stmt]) -> bool:
    return isinstance(block[-1], ast.Return | ast.Continue | ast.Break)
