"""Finds the changed functions whose answer may depend on new state that their own calls alter."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from sol_kernel.judge.reading.code import Code
from sol_kernel.judge.reading.nodes import Function, last_name, own_nodes, targets_of, without_docstring
from sol_kernel.judge.reading.task import Task

_ALTERING = {
    "append", "appendleft", "add", "extend", "insert", "pop", "popleft", "popitem", "remove", "discard", "update",
    "setdefault", "reverse", "rotate", "clear", "send", "__next__", "get_nowait",
}  # fmt: skip
_LASTING = {"write_text", "write_bytes", "write", "touch", "mkdir", "unlink", "putenv", "setattr", "dump"}
_READING_BACK = {"exists", "isfile", "is_file", "read", "read_text", "read_bytes", "load", "getenv", "getattr"}
# A function with such a word in its name is there to give a new answer each time.
_MEANT_TO_DIFFER = re.compile(
    r"(?i)(?:^|_)(?:next|new|fresh|unique|create|generate|gen|allocate|alloc|issue|id|uid|uuid|serial|seq|sequence"
    r"|pop|push"
    r"|add|append|register|insert|take|draw|tick|step|advance|incr?|increment|toggle|acquire|allow|consume|read|recv"
    r"|send"
    r"|random|now|reserve|withdraw|deposit|remove|delete|enqueue|dequeue|claim|rotate|record|hit|init)(?:_|$)"
)
_ASKS_FOR_STATE = (
    r"\b(?:unique|increment|consecutive|sequential|successive|subsequent|round[ -]robin|rate[ -]limit"
    r"|running (?:total|sum)"
    r"|(?:each|every|per|first|second|next|later|repeated|previous) (?:\w+ )?(?:call|time|use|request)|in turn|so far"
    r"|how (?:many times|often)|once\b|already|twice|again\b|remember|keep track|duplicate|toggle"
    r"|alternat(?:e|ing)\b"
    r"|(?:new|fresh|different|next|distinct) (?:\w+ )?(?:id|number|name|value|token|one)s?\b|serial|numbered"
    r"|accumulat|counter\b"
    r"|count (?:the |its )?calls|cycles? through|rotat)"
)
_MOST_STEPS = 4  # from the function that holds the state to those that call it


@dataclass(frozen=True, kw_only=True)
class Stateful:
    path: str
    first_line: int  # as its code object gives it: that of its first decorator
    place: str
    is_meant_to_differ: bool


def is_asked_for(task: Task) -> bool:
    """Whether the task wants answers that change from call to call. A cache or a log changes none."""
    return task.asks_for(_ASKS_FOR_STATE, unless=r"\bsame\b|\bcach|\bmemo|\blog")


def stateful_functions(codes: Sequence[Code]) -> list[Stateful]:
    """Those that alter new state, and their callers in the changed files. Empty if no answer can depend on it."""
    alterations = {node: function for code in codes for function, node in _alterations(code)}
    if not alterations:
        return []
    every = [(code, node) for code in codes for node in code.functions]
    called = {function: _called_by(function) for _, function in every}
    reaching = set(alterations.values())
    for _ in range(_MOST_STEPS):
        names = {function.name for function in reaching}
        reaching.update(function for function in called if not names.isdisjoint(called[function]))
    helpers = {name for function in reaching for name in called[function]}
    read = _names_read(function for function in called if function in reaching or function.name in helpers)
    if not any(_is_read(node, read) for node in alterations):
        return []
    lines = {function: node.lineno for node, function in reversed(alterations.items())}
    return [
        Stateful(
            path=code.path,
            first_line=min(node.lineno for node in (function, *function.decorator_list)),
            place=code.place(lines.get(function, function.lineno)),
            is_meant_to_differ=_is_meant_to_differ(code, function),
        )
        for code, function in every
        if function in reaching and _answers_at_once(function)
    ]


def _names_read(functions: Iterable[Function]) -> set[str]:
    """The names that the functions read. One that is only written to, like a statistic, is left out."""
    nodes = [node for function in functions for node in own_nodes(function.body)]
    writes = [node.value if isinstance(node, ast.Expr) else node for node in nodes if isinstance(node, ast.stmt)]
    written = {_holder(altered) for node in writes for altered in _altered_by(node)}
    return {last_name(node) for node in nodes if isinstance(node, ast.Name | ast.Attribute) and node not in written}


def _is_read(alteration: ast.AST, read: set[str]) -> bool:
    names = {_state_name(altered) for altered in _altered_by(alteration)}
    return not read.isdisjoint(names | _READING_BACK)


def _called_by(function: Function) -> set[str]:
    return {last_name(node) for node in own_nodes(function.body) if isinstance(node, ast.Call)}


def _answers_at_once(function: Function) -> bool:
    """Whether a call returns a value, and not a generator or a coroutine."""
    nodes = list(own_nodes(function.body))
    is_lazy = isinstance(function, ast.AsyncFunctionDef) or any(
        isinstance(node, ast.Yield | ast.YieldFrom) for node in nodes
    )
    return not is_lazy and any(isinstance(node, ast.Return) and node.value for node in nodes)


def _is_meant_to_differ(code: Code, function: Function) -> bool:
    """A new public function is taken to be stateful by design. Only what worked without state is doubted."""
    if function.name in code.old_names:
        old = [node for node in code.old_functions if node.name == function.name]
        return bool(_MEANT_TO_DIFFER.search(function.name)) or all(map(_only_passes_or_raises, old))
    holders = [holder for holder in code.around(function) if isinstance(holder, Function | ast.ClassDef)]
    outermost = holders[-1] if holders else function
    if outermost.name.startswith("_"):
        return False
    return outermost is function or not _wraps_old_code(code, outermost.name)


def _wraps_old_code(code: Code, name: str) -> bool:
    rebound = re.findall(rf"(?m)^(\w+) = {name}\(", code.text)
    return f"@{name}" in code.text or not code.old_names.isdisjoint(rebound)


def _only_passes_or_raises(function: Function) -> bool:
    return all(isinstance(statement, ast.Pass | ast.Raise) for statement in without_docstring(function.body))


def _alterations(code: Code) -> Iterator[tuple[Function, ast.Call | ast.stmt]]:
    """The new writes to something that outlives the call, and that the file did not have."""
    for function in code.touched:
        if not isinstance(function, Function) or function.name in ("__init__", "__post_init__", "__new__"):
            continue
        nodes = list(own_nodes(function.body))
        declared = {name for node in nodes if isinstance(node, ast.Global | ast.Nonlocal) for name in node.names}
        fresh = _fresh_names(nodes) - declared
        for node in nodes:
            if isinstance(node, ast.Call | ast.stmt) and code.is_added(node):
                lasting = (altered for altered in _altered_by(node) if _outlives_the_call(altered, declared, fresh))
                if last_name(node) in _LASTING or any(_is_new_state(code, altered) for altered in lasting):
                    yield function, node


def _is_new_state(code: Code, altered: ast.expr) -> bool:
    return _state_name(altered) not in code.old_words or code.dotted(_holder(altered)) == "os.environ"


def _altered_by(node: ast.AST) -> Iterator[ast.expr]:
    """What a statement or a call writes to. A call such as `a.pop()` is given as a write to an item of `a`."""
    match node:
        case ast.Call(func=ast.Name(id="next"), args=[source, *_]):
            yield ast.Subscript(value=source, slice=source)
        case ast.Call(func=ast.Attribute(value=source, attr=method)) if method in _ALTERING:
            yield ast.Subscript(value=source, slice=source)
    for target in targets_of(node):
        parts = target.elts if isinstance(target, ast.Tuple | ast.List) else [target]
        yield from (part.value if isinstance(part, ast.Starred) else part for part in parts)


def _holder(node: ast.expr) -> ast.expr:
    """The `a.b` of `a.b[c]` and of `a.b.get(c)[d]`."""
    while True:
        match node:
            case ast.Subscript(value=inner) | ast.Call(func=ast.Attribute(value=inner)):
                node = inner
            case _:
                return node


def _state_name(node: ast.expr) -> str:
    return last_name(_holder(node))


def _outlives_the_call(altered: ast.expr, declared: set[str], fresh: set[str]) -> bool:
    if isinstance(altered, ast.Name):
        return altered.id in declared
    holder = _holder(altered)
    return not isinstance(holder, ast.Name) or holder.id not in fresh


def _fresh_names(nodes: Sequence[ast.AST]) -> set[str]:
    """A function's variables, without those that stand for something from outside it."""
    assigned = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    borrowing = [node for node in nodes if isinstance(node, ast.Assign) and _is_borrowed(node.value)]
    return assigned - {last_name(target) for node in borrowing for target in node.targets}


def _is_borrowed(value: ast.expr) -> bool:
    return isinstance(value, ast.Name | ast.Attribute | ast.Subscript) or last_name(value) in ("setdefault", "getattr")
