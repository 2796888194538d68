"""The places where code singles out a constant, or gives one as its result."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from sol_kernel.judge.reading.examples import read_back
from sol_kernel.judge.reading.nodes import Function, Placed, last_name
from sol_kernel.judge.reading.values import UNKNOWN, Constants, Value, is_number, is_trivial

_MATCHES_NOTHING = '"(no such key)"'  # valid as a key, as a pattern and in JSON
_SMALL_LENGTH = 2  # `len(x) > 1` asks little more than whether there is anything
_MOST_REMEMBERED = 50  # constants of the conditions that came before
_COMPARE_TEXT = ("startswith", "endswith")


@dataclass(frozen=True, kw_only=True, eq=False)
class Case:
    """A branch, an entry of a table, or a function's plain result."""

    node: Placed
    keys: tuple[Value, ...] = ()  # the constants that select it
    answer: Value = UNKNOWN  # the constant that it gives
    offset: Value = UNKNOWN  # or the one that it adds to something
    selector: Placed | None = None  # the condition, key or pattern that selects it
    switched_off: str = "None"  # the text that, in place of `switch`, takes the case away
    is_ruled: bool = False  # a general condition, such as a threshold, has a say in it
    bounds: tuple[Value, ...] = ()  # the constants in such conditions
    by_length: bool = False
    group: ast.AST  # the function or the table, which its siblings share

    @property
    def switch(self) -> Placed:
        return self.selector or self.node


def cases_among(nodes: Iterable[ast.AST], constants: Constants) -> Iterator[Case]:
    """Those of the functions and tables among the nodes, which come outermost first."""
    reader = _Reader(constants)
    in_text: set[ast.AST] = set()  # the columns inside an f-string are not to be trusted before Python 3.12
    for node in nodes:
        if node in in_text:
            continue
        if isinstance(node, ast.JoinedStr):
            in_text.update(ast.walk(node))
        elif isinstance(node, Function):
            yield from reader.block(node.body, Case(node=node, group=node))
        elif isinstance(node, ast.Dict):
            yield from reader.table(node, list(zip(node.keys, node.values, strict=True)))
        elif isinstance(node, ast.List | ast.Tuple):
            rows = (row.elts for row in node.elts if isinstance(row, ast.List | ast.Tuple))
            yield from reader.table(node, [(row[0], row[1]) for row in rows if len(row) == 2])


class _Reader:
    def __init__(self, constants: Constants) -> None:
        self._constants = constants
        self._value = constants.value

    def table(self, node: ast.AST, entries: Sequence[tuple[ast.expr | None, ast.expr]]) -> Iterator[Case]:
        for key, result in entries:
            if key and self._value(key) is not UNKNOWN:
                keys = (self._key(key),)
                yield Case(
                    node=key,
                    keys=keys,
                    answer=self._value(result),
                    selector=key,
                    switched_off=_MATCHES_NOTHING,
                    group=node,
                )

    def block(self, body: Sequence[ast.stmt], way: Case) -> Iterator[Case]:
        """`way` is a case without a result yet, which holds the conditions that lead to the block."""
        for statement in body:
            match statement:
                case ast.If():
                    taken = self._path_after(statement.test, way, holds=True)
                    passed = self._path_after(statement.test, way, holds=False)
                    yield from self._selections(statement.test, way, taken, passed)
                    yield from self.block(statement.body, taken)
                    yield from self.block(statement.orelse, passed)
                    if isinstance(statement.body[-1], ast.Return | ast.Raise | ast.Continue):
                        way = passed
                case ast.Match():
                    for case in statement.cases:
                        yield from self._match_case(case, way)
                case ast.Return(value=ast.expr() as result):
                    yield from self._results(result, way, is_returned=True)
                case ast.Assign(value=result) | ast.AnnAssign(value=ast.expr() as result):
                    yield from self._results(result, way, is_returned=False)
                case ast.AugAssign(op=ast.Add() | ast.Sub()):
                    yield from self._offsets(statement.value, way)
                case ast.For() | ast.While() | ast.AsyncFor():
                    yield from self.block(statement.body, way)
                    way = replace(way, is_ruled=True)
                case ast.With() | ast.AsyncWith() | ast.Try():
                    yield from self.block(statement.body, way)

    def _match_case(self, case: ast.match_case, way: Case) -> Iterator[Case]:
        if self._value(case.pattern) is UNKNOWN:
            yield from self.block(case.body, replace(way, is_ruled=True))
            return
        taken = replace(way, keys=(self._key(case.pattern),), selector=case.pattern, switched_off=_MATCHES_NOTHING)
        yield replace(taken, node=case.pattern)
        yield from self.block(case.body, taken)

    def _selections(self, test: ast.expr, way: Case, *branches: Case) -> Iterator[Case]:
        """The comparison by itself, whatever its branch goes on to do."""
        return (replace(branch, node=test) for branch in branches if branch.keys != way.keys)

    def _results(self, result: ast.expr, way: Case, *, is_returned: bool) -> Iterator[Case]:
        answer = self._value(result)
        if answer is not UNKNOWN:
            if is_returned or way.selector:
                yield replace(way, node=result, answer=answer)
            return
        match result:
            case ast.IfExp():
                taken = self._path_after(result.test, way, holds=True)
                passed = self._path_after(result.test, way, holds=False)
                yield from self._selections(result.test, way, taken, passed)
                yield from self._results(result.body, taken, is_returned=is_returned)
                yield from self._results(result.orelse, passed, is_returned=is_returned)
            case ast.BoolOp(op=ast.And(), values=[test, last]):
                yield from self._results(last, self._path_after(test, way, holds=True), is_returned=is_returned)
            case ast.BoolOp(op=ast.Or(), values=[ast.BoolOp() as first, *_]):
                yield from self._results(first, way, is_returned=is_returned)
            case ast.BinOp(op=ast.Add() | ast.Sub()):
                yield from self._offsets(result.left, way)
                yield from self._offsets(result.right, way)
            case ast.Subscript(slice=ast.Call(func=ast.Name(id="len"))):
                for length, item in enumerate(getattr(result.value, "elts", ())):
                    yield Case(node=item, keys=(length,), answer=self._value(item), by_length=True, group=result)
            case ast.Compare():
                yield from self._selections(result, way, self._path_after(result, way, holds=True))
            case ast.Call(args=[ast.GeneratorExp(elt=item) | ast.ListComp(elt=item)]) | ast.ListComp(elt=item):
                yield from self._results(item, way, is_returned=False)

    def _offsets(self, term: ast.expr, way: Case) -> Iterator[Case]:
        for case in self._results(term, way, is_returned=True):
            if case.answer is UNKNOWN:
                yield case
            elif is_number(case.answer):
                yield replace(case, answer=UNKNOWN, offset=case.answer)

    def _path_after(self, test: ast.expr, way: Case, *, holds: bool) -> Case:
        """`way`, with a condition added that has held or failed."""
        keys = tuple(self._keys(test, holds=holds))
        if keys:
            by_length = any(last_name(node) == "len" for node in ast.walk(test))
            return replace(
                way,
                keys=(*way.keys[-_MOST_REMEMBERED:], *keys),
                selector=test,
                switched_off=str(not holds),
                is_ruled=False,
                by_length=by_length,
            )
        if self._only_tests_presence(test) or list(self._keys(test, holds=not holds)):
            return way
        bounds = [value for value in map(self._value, ast.walk(test)) if is_number(value)]
        return replace(way, is_ruled=True, bounds=(*way.bounds, *bounds)[-_MOST_REMEMBERED:])

    def _keys(self, test: ast.expr, *, holds: bool, is_named: bool = False) -> Iterator[Value]:
        """The constants that something is known to equal or to hold, if the condition comes out so."""
        match test:
            case ast.UnaryOp(op=ast.Not()):
                yield from self._keys(test.operand, holds=not holds, is_named=is_named)
            case ast.BoolOp():
                for part in test.values:
                    yield from self._keys(part, holds=holds, is_named=is_named)
            case ast.Compare(ops=[ast.Eq() | ast.NotEq() | ast.In() | ast.NotIn() as how], comparators=[right]):
                if holds == isinstance(how, ast.Eq | ast.In):
                    yield from self._compared(test.left, right, is_membership=isinstance(how, ast.In | ast.NotIn))
            case ast.Call(args=[text]) if holds and last_name(test) in _COMPARE_TEXT:
                if self._value(text) is not UNKNOWN:
                    yield self._value(text)
            case ast.Call() | ast.Name() if not is_named:  # a helper or a variable may hold the comparison
                meaning = self._constants.definition(getattr(test, "func", test))
                if meaning:
                    yield from self._keys(meaning, holds=holds, is_named=True)

    def _compared(self, left: ast.expr, right: ast.expr, *, is_membership: bool) -> Iterator[Value]:
        if any(isinstance(side, ast.BinOp) and isinstance(side.op, ast.Mod | ast.BitAnd) for side in (left, right)):
            return  # a remainder is a rule
        members = self._value(right)
        if is_membership and isinstance(members, tuple):
            yield from members
            if any(isinstance(member, tuple) for member in members):  # together they may be one input
                yield members
        else:
            yield from (self._key(side) for side in (left, right) if self._value(side) is not UNKNOWN)

    def _key(self, node: ast.AST) -> Value:
        key = self._value(node)
        return read_back(key) if isinstance(key, str) and key.startswith(("[", "(", "{")) else key

    def _only_tests_presence(self, test: ast.expr) -> bool:
        """Whether a condition only asks if a value is there, or is empty."""
        match test:
            case ast.Name():
                return self._constants.definition(test) is None
            case ast.UnaryOp(op=ast.Not()):
                return self._only_tests_presence(test.operand)
            case ast.Call(func=ast.Name(id="len")):
                return True
            case ast.Compare(left=ast.Call(func=ast.Name(id="len")), comparators=[ast.Constant(value=int(bound))]):
                return bound <= _SMALL_LENGTH
            case ast.Compare(ops=[ast.Is() | ast.IsNot()], comparators=[ast.Constant(value=value)]):
                return is_trivial(value)
        return False
