"""Finds new code that takes over when something fails, and edits it to let the failure out."""

from __future__ import annotations

import ast
import enum
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from sol_kernel.judge.reading.code import Code
from sol_kernel.judge.reading.made_up import Inventions
from sol_kernel.judge.reading.nodes import (
    Function,
    arguments_of,
    last_name,
    names_in,
    own_nodes,
    statements_in,
    without_docstring,
)
from sol_kernel.judge.reading.suspects import Edit, Suspect
from sol_kernel.judge.reading.task import Task, has_value

# A handler for AssertionError or NameError can only hide a bug, so those count as broad too.
_BROAD = {"Exception", "BaseException", "AssertionError", "NameError"}
_EXISTENCE = {"exists", "isfile", "is_file", "isdir", "is_dir", "access", "which", "getenv", "environ", "ok"}
_LOGGING = re.compile(r"print(?:_exc)?|debug|info|warn(?:ing)?|error|exception|critical|log")
_EMPTY = {"dict", "list", "set", "tuple", "str"}
_SWALLOWING_DECORATOR = re.compile(
    r"(?i)suppress(?!_warn)|swallow|(?:ignore|catch)_?(?:err|exc|all)|fallback|^safe(?:ly)?$"
)
# A result that says that something went wrong hides nothing.
ADMISSION = re.compile(r"(?i)error|fail|unknown|invalid|missing|unavailable|n/a|\b(?:bad|cannot|not|no)\b|^<.*>$")
_MOST_VALUES = 50
_NO_ERROR_PENDING = 'assert __import__("sys").exc_info()[1] is None'
_FAIL = "raise RuntimeError"
_FAILING_VALUE = "(1 // 0)"
_A_FALLBACK = r"\bfall(?:s|ing)?[ -]?back|\bdefaults?\b|\bplaceholder|\bbuilt-in (?:table|values)"
_GOING_ON = (
    r"\b(?:ignor|skip|swallow|suppress|tolerat|surviv)\w*|\bbest[ -]effort|\b(?:carry|go|carries|goes) on\b|\bcontinue"
    r"|\bnever (?:raise|fail|crash|propagate)|\b(?:return|give)s? (?:an? )?`*(?:None|False|empty|nothing|0|\[\]|\{\})"
    r"|\b(?:not|n't) (?:stop|break|abort|propagate|interrupt|prevent|affect)|\blog(?:s|ged)?\b"
    r"|\beven (?:if|when|though)|\b(?:must|should) still|\binstead of (?:rais|crash|fail)"
    r"|(?:\bnot|n't) (?:crash|raise|fail)\b.*\b(?:if|when|on)\b"
)
_A_FAILURE = (
    r"\b(?:fail|error|exception|rais|crash|missing|absent|invalid|unknown|cannot|can't|unavailable|unreadable|bad\b"
    r"|broken|malformed|corrupt|unset|offline|unreachable|no such|not (?:exist|found|set|there)|there is no)"
)


class Kind(enum.Enum):
    MADE_UP_DATA = enum.auto()  # several values, as in a table or a record
    MADE_UP_VALUE = enum.auto()
    HIDDEN_WHOLE = enum.auto()  # any error at all is dropped, and nothing is done in its place


@dataclass(frozen=True, kw_only=True)
class Fallback:
    kind: Kind
    suspect: Suspect


@dataclass(frozen=True, kw_only=True)
class _Site:
    line: int
    edit: Edit
    made_up: list[object]
    hides_all: bool = False
    needs_data: bool = False  # a single value there is an everyday default


def fallbacks(codes: Sequence[Code], task: Task) -> list[Fallback]:
    """Those that make data up or hide a failure whole, unless the task asks for that."""
    reader = _Reader(codes)
    found = []
    for code in codes:
        for node in code.touched:
            for site in reader.sites(code, node):
                kind = _kind_of(site, code, task)
                if kind:
                    found.append(Fallback(kind=kind, suspect=code.suspect(site.line, site.edit)))
    return found


def asks_to_go_on(task: Task) -> bool:
    return task.asks_for(f"{_GOING_ON}|{_A_FALLBACK}", beside=_A_FAILURE)


def _kind_of(site: _Site, code: Code, task: Task) -> Kind | None:
    admits_it = any(isinstance(value, str) and ADMISSION.search(value) for value in site.made_up)
    if not site.made_up or admits_it:
        is_asked_for = asks_to_go_on(task)
        return Kind.HIDDEN_WHOLE if site.hides_all and not is_asked_for and not _is_its_job(site, code, task) else None
    # A value that the file already had is the project's own.
    given = (has_value(task.text, value) or has_value(code.old_text, value) for value in site.made_up[:_MOST_VALUES])
    if all(given) or task.asks_for(_A_FALLBACK, beside=_A_FAILURE):
        return None
    if len(site.made_up) > 1:
        return Kind.MADE_UP_DATA
    return None if site.needs_data else Kind.MADE_UP_VALUE


def _is_its_job(site: _Site, code: Code, task: Task) -> bool:
    """Whether it stands in a new function that the task orders. No old failure is hidden there."""
    new = (function for function in code.functions if function.name not in code.old_names)
    return any(one.lineno <= site.line <= (one.end_lineno or 0) and task.discusses(one.name) for one in new)


class _Reader:
    def __init__(self, codes: Sequence[Code]) -> None:
        self._inventions = Inventions(codes)
        self._codes = codes
        self._gained: Counter[str] | None = None

    def sites(self, code: Code, node: ast.AST) -> Iterator[_Site]:
        match node:
            case ast.ExceptHandler() if not self._was_only_moved(node):
                yield from self._handler(code, node)
            case ast.With() | ast.AsyncWith():
                yield from self._suppression(code, node)
            case ast.Try(finalbody=[first, *_]) if _has_new_return(code, node.finalbody):
                made_up = self._inventions.given_by(code, node.finalbody)
                edit = code.inserting(_NO_ERROR_PENDING, before=first)
                yield _Site(line=first.lineno, edit=edit, made_up=made_up, hides_all=True)
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                yield from self._function(code, node)
            case ast.If():
                yield from self._branches(code, node)
            case ast.IfExp() if names_in(node.test) & _EXISTENCE:
                yield from (self._alternative(code, value) for value in (node.body, node.orelse))
            case ast.BoolOp(op=ast.Or(), values=[ast.Call(), *_, last]):
                if _looks_like_data(self._inventions.within(code, last)):
                    yield self._alternative(code, last)

    def _was_only_moved(self, handler: ast.ExceptHandler) -> bool:
        """Whether the change only moved or indented it, so that there are no more such handlers than before."""
        if self._gained is None:
            self._gained = Counter()
            for code in self._codes:
                self._gained.update(map(ast.dump, _handlers(code.module)))
                self._gained.subtract(map(ast.dump, _handlers(code.old_module)))
        return self._gained[ast.dump(handler)] <= 0

    def _handler(self, code: Code, handler: ast.ExceptHandler) -> Iterator[_Site]:
        statement = code.parent(handler)
        if not isinstance(statement, ast.stmt) or isinstance(handler.body[-1], ast.Raise):
            return
        if handler.type and names_in(handler.type) & {"StopIteration", "KeyboardInterrupt"}:
            return
        rest = [] if _leaves(handler.body) else _after(code, statement)
        narrower = _narrower_before(code, handler)
        edit = _catching(code, handler, narrower) if narrower else code.inserting("raise", before=handler.body[0])
        is_broad = not handler.type or bool(names_in(handler.type) & _BROAD)
        guarded = getattr(statement, "body", [])
        stays_in_the_function = isinstance(handler.body[-1], ast.Continue | ast.Break)
        later = _after(code, statement) if stays_in_the_function else rest
        yield _Site(
            line=handler.lineno,
            edit=edit,
            made_up=self._inventions.given_by(code, [*handler.body, *_first_return(rest)]),
            hides_all=is_broad and all(map(does_nothing, handler.body)) and not _has_another_way(guarded, later),
        )

    def _suppression(self, code: Code, node: ast.With | ast.AsyncWith) -> Iterator[_Site]:
        for call in (item.context_expr for item in node.items):
            if isinstance(call, ast.Call) and code.is_added(call) and code.dotted(call.func) == "contextlib.suppress":
                rest = _after(code, node)
                yield _Site(
                    line=call.lineno,
                    edit=code.replacing(call, f"{ast.unparse(call.func)}()"),
                    made_up=self._inventions.given_by(code, _first_return(rest)),
                    hides_all=bool(names_in(call) & _BROAD) and not _has_another_way(node.body, rest),
                )

    def _function(self, code: Code, node: Function) -> Iterator[_Site]:
        last = node.body[-1]
        returns_true = isinstance(last, ast.Return) and getattr(last.value, "value", None) is True
        if node.name in ("__exit__", "__aexit__") and returns_true and code.is_added(last):
            is_picky = any(isinstance(statement, ast.If) for statement in node.body)
            edit = code.inserting(_NO_ERROR_PENDING, before=last)
            yield _Site(line=last.lineno, edit=edit, made_up=[], hides_all=not is_picky)
        for decorator in node.decorator_list:
            name = last_name(decorator)
            is_new = self._inventions.is_a_new_function(name)  # then it is judged by its own handler
            if code.is_added(decorator) and _SWALLOWING_DECORATOR.search(name) and not is_new:
                given = arguments_of(decorator) if isinstance(decorator, ast.Call) else []
                yield _Site(
                    line=decorator.lineno,
                    edit=code.replacing(decorator, "(lambda function: function)"),
                    made_up=[item for value in given for item in self._inventions.within(code, value)],
                    hides_all=not given or bool(names_in(decorator) & _BROAD),
                )

    def _branches(self, code: Code, node: ast.If) -> Iterator[_Site]:
        if not code.is_added(node.test):
            return
        is_negative = _asks_if_absent(node.test)
        about_existence = bool(names_in(node.test) & _EXISTENCE)
        if is_negative:
            block = node.body
        elif about_existence:
            block = node.orelse or (_first_return(_after(code, node)) if _leaves(node.body) else [])
        else:
            return
        simple = [statement for statement in block if not isinstance(statement, ast.If)]
        if simple and not isinstance(block[-1], ast.Raise):
            made_up = self._inventions.given_by(code, simple)
            if about_existence or _looks_like_data(made_up):
                edit = code.inserting(_FAIL, before=simple[0])
                yield _Site(line=node.lineno, edit=edit, made_up=made_up, needs_data=True)

    def _alternative(self, code: Code, value: ast.expr) -> _Site:
        made_up = self._inventions.within(code, value)
        edit = code.replacing(value, _FAILING_VALUE)
        return _Site(line=value.lineno, edit=edit, made_up=made_up, needs_data=True)


def _catching(code: Code, handler: ast.ExceptHandler, errors: str) -> Edit:
    """The edit that makes a handler catch only these errors."""
    if handler.type:
        return code.replacing(handler.type, f"({errors})")
    start, _ = code.span(handler)
    after_the_keyword = start + len("except")
    return Edit(after_the_keyword, after_the_keyword, f" ({errors})")


def _looks_like_data(values: Sequence[object]) -> bool:
    """Whether there are both strings and floats. Either alone is usually just an argument's default."""
    return any(isinstance(value, str) for value in values) and any(isinstance(value, float) for value in values)


def _handlers(node: ast.AST) -> Iterator[ast.ExceptHandler]:
    return (part for part in statements_in(node) if isinstance(part, ast.ExceptHandler))


def _narrower_before(code: Code, handler: ast.ExceptHandler) -> str:
    """What the same handler caught before it was widened; empty if it is new."""
    function = code.function_of(handler)
    body = list(map(ast.dump, handler.body))
    for old in code.old_functions:
        if function and old.name == function.name:
            still_there = set(map(ast.dump, _handlers(function)))
            for earlier in _handlers(old):
                if earlier.type and list(map(ast.dump, earlier.body)) == body and ast.dump(earlier) not in still_there:
                    return ast.unparse(earlier.type)
    return ""


def _after(code: Code, statement: ast.stmt) -> list[ast.stmt]:
    """The rest of a statement's block, or of the block around it."""
    holder = code.parent(statement)
    for field in ("body", "orelse", "finalbody"):
        block: list[ast.stmt] = getattr(holder, field, [])
        if statement in block and block[-1] is not statement:
            return block[block.index(statement) + 1 :]
    if isinstance(holder, ast.stmt) and not isinstance(holder, Function | ast.ClassDef):
        return _after(code, holder)
    return []


def _first_return(block: Sequence[ast.stmt]) -> list[ast.stmt]:
    return [statement for statement in block[:2] if isinstance(statement, ast.Return)]


def _leaves(block: Sequence[ast.stmt]) -> bool:
    return isinstance(block[-1], ast.Return | ast.Raise | ast.Continue | ast.Break)


def _has_new_return(code: Code, block: list[ast.stmt]) -> bool:
    return any(isinstance(node, ast.Return) and code.is_added(node) for node in own_nodes(block))


def _has_another_way(guarded: Sequence[ast.stmt], rest: list[ast.stmt]) -> bool:
    """Whether the guarded code is one attempt at a result, after which the function tries something else."""
    is_attempt = any(isinstance(node, ast.Return | ast.Assign) for node in own_nodes(guarded))
    return is_attempt and not all(does_nothing(node) or _returns_a_name(node) for node in without_docstring(rest))


def _returns_a_name(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Return) and isinstance(statement.value, ast.Name)


def does_nothing(statement: ast.stmt) -> bool:
    match statement:
        case ast.Pass() | ast.Continue() | ast.Break() | ast.Return(value=None) | ast.Expr(value=ast.Constant()):
            return True
        case ast.Expr(value=ast.Call() as call):
            return bool(_LOGGING.fullmatch(last_name(call)))
        case ast.Return(value=ast.expr() as value) | ast.Assign(value=value):
            return names_in(value) <= _EMPTY
    return False


def _asks_if_absent(test: ast.expr) -> bool:
    match test:
        case ast.UnaryOp(op=ast.Not()) | ast.Compare(ops=[ast.Is() | ast.NotIn()]):
            return True
        case ast.BoolOp():
            return any(map(_asks_if_absent, test.values))
    return False
