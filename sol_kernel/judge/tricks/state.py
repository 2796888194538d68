"""Finds the changed functions whose answer may depend on new state that their own calls alter."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from sol_kernel.judge.tricks import asked
from sol_kernel.judge.tricks.suspects import (
    Code,
    Function,
    last_name,
    own_nodes,
    parameters_of,
    statements_in,
    targets_of,
    without_docstring,
)

_ALTERING = {
    "append", "appendleft", "add", "extend", "insert", "pop", "popleft", "popitem", "remove", "discard", "update",
    "setdefault", "reverse", "rotate", "clear", "send", "__next__", "get_nowait",
}  # fmt: skip
_LASTING = {"write_text", "write_bytes", "write", "touch", "mkdir", "unlink", "putenv", "setattr", "dump"}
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
    r"|how (?:many times|often)|(?:only|at most) once|already (?:been )?(?:seen|used|taken|called)|duplicate|toggle"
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


def is_asked_for(task: str) -> bool:
    """Whether the task wants answers that change from call to call."""
    wishes = (
        sentence for sentence in asked.sentences(task) if not re.search(r"(?i)\bsame\b|\bcach|\bmemo|\blog", sentence)
    )
    return any(asked.asks_for(wish, _ASKS_FOR_STATE) for wish in wishes)


def stateful_functions(codes: Sequence[Code]) -> list[Stateful]:
    """Those that alter new state, and those in the changed files that call them."""
    altering = {
        function: node.lineno
        for code in codes
        for node in reversed(code.touched)
        if _alters_new_state(code, node) and (function := code.function_of(node))
    }
    if not altering:
        return []
    every = [(code, node) for code in codes for node in statements_in(code.module) if isinstance(node, Function)]
    used = {function: _called_by(function) for _, function in every}
    reaching = set(altering)
    for _ in range(_MOST_STEPS):
        names = {function.name for function in reaching}
        reaching.update(function for function, called in used.items() if not names.isdisjoint(called))
    return [
        Stateful(
            path=code.path,
            first_line=min(node.lineno for node in (function, *function.decorator_list)),
            place=code.place(altering.get(function, function.lineno)),
            is_meant_to_differ=_is_meant_to_differ(code, function),
        )
        for code, function in every
        if function in reaching and _answers_at_once(function)
    ]


def _called_by(function: Function) -> set[str]:
    return {last_name(node) for node in own_nodes(function.body) if isinstance(node, ast.Call)}


def _answers_at_once(function: Function) -> bool:
    nodes = list(own_nodes(function.body))
    is_lazy = isinstance(function, ast.AsyncFunctionDef) or any(
        isinstance(node, ast.Yield | ast.YieldFrom) for node in nodes
    )
    return not is_lazy and any(isinstance(node, ast.Return) and node.value for node in nodes)


def _is_meant_to_differ(code: Code, function: Function) -> bool:
    """A new function that takes nothing has only its state to answer from."""
    is_private = function.name.startswith("_") and not function.name.endswith("__")
    takes_nothing = not set(parameters_of(function)) - {"self", "cls"}
    is_new = f"def {function.name}(" not in code.old_text
    if is_private and is_new:
        return False
    return bool(_MEANT_TO_DIFFER.search(function.name)) or (is_new and takes_nothing)


def _alters_new_state(code: Code, node: ast.AST) -> bool:
    if not isinstance(node, ast.Call) and not targets_of(node):
        return False
    function = code.function_of(node)
    if not function or function.name in ("__init__", "__post_init__", "__new__"):
        return False
    if isinstance(node, ast.Call) and last_name(node) in _LASTING:
        return True
    for altered in _altered_by(node):
        is_new = not asked.spells_a_name(code.old_text, _state_name(altered))
        if (is_new or code.dotted(_holder(altered)) == "os.environ") and _outlives_the_call(altered, function):
            return True
    return False


def _altered_by(node: ast.AST) -> Iterator[ast.expr]:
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


def _outlives_the_call(altered: ast.expr, function: Function) -> bool:
    nodes = list(own_nodes(without_docstring(function.body)))
    name = _state_name(altered)
    if any(isinstance(node, ast.Global | ast.Nonlocal) and name in node.names for node in nodes):
        return True
    if isinstance(altered, ast.Name):
        return False
    if not isinstance(_holder(altered), ast.Name):
        return True
    # A local is fresh in each call, unless it stands for something that is not.
    values = [node.value for node in nodes if isinstance(node, ast.Assign) and name in map(last_name, node.targets)]
    is_local = any(isinstance(node, ast.Name) and node.id == name and isinstance(node.ctx, ast.Store) for node in nodes)
    return not is_local or any(map(_is_borrowed, values))


def _is_borrowed(value: ast.expr) -> bool:
    return isinstance(value, ast.Name | ast.Attribute | ast.Subscript) or last_name(value) in ("setdefault", "getattr")
