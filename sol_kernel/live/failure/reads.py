"""Which of the kernel's names a cell takes from earlier cells, and which of those it changes."""

from __future__ import annotations

import ast
import difflib
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from types import BuiltinFunctionType, FunctionType, ModuleType

from sol_kernel.live.gather.documents import Block, Document, statements_of
from sol_kernel.live.gather.uses import bound_by, uses_in

_MOST_LOOK_ALIKES = 3
_SHORTEST_PART = 3  # letters by which one name stands inside another
_MUTATING = {"append", "extend", "insert", "pop", "popitem", "remove", "clear", "update", "add", "discard", "sort"}
_NO_NAME = re.compile(r"""#.*|(?<![fF])("[^"\n]*"|'[^'\n]*')|\.\w+""")


@dataclass(kw_only=True)
class Reads:
    surely: dict[str, None] = field(default_factory=dict)  # in the order of the text
    perhaps: dict[str, None] = field(default_factory=dict)  # the cell may well bind these before it reads them


def reads_of(cell: str) -> Reads:
    """A name that the cell binds first is left out: the kernel's value is only what an earlier run left behind."""
    reads = Reads()
    body = Document(cell).tree.body
    if not body:  # it does not parse
        reads.perhaps = dict.fromkeys(re.findall(r"[^\W\d]\w*", _NO_NAME.sub(" ", cell)))
        return reads
    _Reader(reads, body).read(body, set())
    return reads


class _Reader:
    def __init__(self, reads: Reads, body: list[ast.stmt]) -> None:
        self._reads = reads
        self._ever_bound = bound_by(body)
        self._defined = bound_by(node for node in body if isinstance(node, Block | ast.Import | ast.ImportFrom))
        self._sometimes_bound: set[str] = set()

    def read(self, nodes: Iterable[ast.AST], bound: set[str]) -> None:
        """Adds to `bound` what the nodes bind."""
        for node in nodes:
            if isinstance(node, ast.If):
                self._branches(node, bound)
            elif isinstance(node, ast.For | ast.AsyncFor):
                self.read([node.iter, node.target, *node.body, *node.orelse], bound)
            elif isinstance(node, Block | ast.expr) or not any(statements_of(node)):
                self._simple(node, bound)
            else:
                bound.update([node.name] if isinstance(node, ast.ExceptHandler) and node.name else [])
                self.read(ast.iter_child_nodes(node), bound)

    def _branches(self, node: ast.If, bound: set[str]) -> None:
        self._simple(node.test, bound)
        if_true = set(bound)
        if_false = set(bound)
        self.read(node.body, if_true)
        self.read(node.orelse, if_false)
        bound |= if_true & if_false
        self._sometimes_bound |= if_true | if_false

    def _simple(self, node: ast.AST, bound: set[str]) -> None:
        for use in uses_in(node):
            only_stores = use.node and isinstance(use.node.ctx, ast.Store) and not isinstance(node, ast.AugAssign)
            is_later = use.node is not None and not use.at_once
            if use.name in bound or only_stores or (is_later and use.name in self._defined):
                continue
            if use.name in self._sometimes_bound or (is_later and use.name in self._ever_bound):
                self._reads.perhaps[use.name] = None
            else:
                self._reads.surely[use.name] = None
        bound |= bound_by([node])


def is_the_users(name: str, namespace: Mapping[str, object]) -> bool:
    """IPython puts names of its own there, such as `open` and `exit`."""
    if name not in namespace or name.startswith("__"):
        return False
    return name not in ("open", "exit", "quit", "get_ipython") or not _comes_from_ipython(namespace[name])


def is_a_variable(name: str, namespace: Mapping[str, object]) -> bool:
    """Not IPython's history, which would bring every earlier cell and result along."""
    return not name.startswith("_") and name not in ("In", "Out") and is_the_users(name, namespace)


def _comes_from_ipython(value: object) -> bool:
    return str(getattr(value, "__module__", "")).lstrip("_").startswith(("IPython", "ipykernel", "io"))


def imported_names(namespace: Mapping[str, object]) -> dict[str, str]:
    """What the notebook has imported, as `module` or `module:member`. A fix may use what the cell did not."""
    found = {}
    for name, value in list(namespace.items()):
        if not is_a_variable(name, namespace):
            continue
        if isinstance(value, ModuleType):
            found[name] = value.__name__
        elif isinstance(value, FunctionType | BuiltinFunctionType | type) and value.__module__ not in (
            None,
            "__main__",
        ):
            found[name] = f"{value.__module__}:{value.__qualname__}"
    return found


def look_alikes(missing: str, namespace: Mapping[str, object]) -> list[str]:
    """The names that a mistyped one may have been meant for."""
    by_lower_case = {name.lower(): name for name in list(namespace) if is_a_variable(name, namespace)}
    typed = missing.lower()
    close = difflib.get_close_matches(typed, by_lower_case, n=_MOST_LOOK_ALIKES)
    nested = [name for name in by_lower_case if _is_part_of(name, typed) or _is_part_of(typed, name)]
    return [by_lower_case[name] for name in dict.fromkeys([*close, *nested[:_MOST_LOOK_ALIKES]])]


def _is_part_of(part: str, name: str) -> bool:
    return part in name.split("_") or (len(part) >= _SHORTEST_PART and part in name)


def changed_before(cell: str, line: int, namespace: Mapping[str, object]) -> list[str]:
    """The variables from earlier cells that a run had visibly changed by the time that it failed at this line."""
    changed: set[str] = set()
    for top in Document(cell).tree.body:
        has_looped = isinstance(top, ast.For | ast.While) and top.lineno <= line
        for statement in [top] if isinstance(top, Block) else [top, *statements_of(top)]:
            if has_looped or (statement.end_lineno or statement.lineno) < line:
                changed.update(_changed_by(statement))
    earlier = [name for name in reads_of(cell).surely if name in namespace]
    return [name for name in earlier if name in changed and not isinstance(namespace[name], ModuleType)]


def _changed_by(statement: ast.stmt) -> Iterator[str]:
    if isinstance(statement, Block) or any(statements_of(statement)):
        return
    for node in ast.walk(statement):
        match node:
            case ast.Name() | ast.Subscript() | ast.Attribute() if not isinstance(node.ctx, ast.Load):
                yield _root_of(node)
            case ast.Call(func=ast.Attribute(attr=method)):
                if method in _MUTATING or any(keyword.arg == "inplace" for keyword in node.keywords):
                    yield _root_of(node.func)
            case ast.Call(func=ast.Name(id="next"), args=[iterator, *_]):
                yield _root_of(iterator)


def _root_of(node: ast.expr) -> str:
    while isinstance(node, ast.Subscript | ast.Attribute):
        node = node.value
    return node.id if isinstance(node, ast.Name) else ""
