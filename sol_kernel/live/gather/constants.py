"""Tells constants, which the user wrote as code and a worker may read, from data, which it may not."""

from __future__ import annotations

import ast
import collections
import enum
import functools
import itertools
import string
import sys
import threading
import typing
from collections.abc import Callable, Iterable, Iterator
from types import BuiltinMethodType, FunctionType, ModuleType

from sol_kernel.base.masking import Masker
from sol_kernel.base.secret_rules.settings import could_be_secret, secrets_in_setting
from sol_kernel.live.gather.imports import MISSING, attribute_at
from sol_kernel.live.gather.matching import compiled, fingerprint
from sol_kernel.live.gather.scopes import Assignment, Scope
from sol_kernel.live.gather.uses import uses_in

MOST_CHARACTERS = 2000
_MOST_ASSIGNMENTS_TRIED = 5
_MOST_PARTS_SEARCHED = 20_000
_ARGUMENT_DEPTH = 2  # a value may be `(args, kwargs)`
_SHARED_INTEGERS = range(-5, 257)
_CONTAINERS = (list, tuple, set, frozenset, dict, collections.deque)

# Calling these again has no effect, and reads nothing but the arguments.
_PURE = {
    "builtins": "abs bool bytes chr complex dict enumerate float frozenset int len list max min object ord pow range "
    "reversed round set slice sorted str str.maketrans sum tuple zip dict.fromkeys",
    "collections": "Counter OrderedDict defaultdict deque namedtuple",
    "datetime": "date datetime time timedelta timezone date.fromisoformat datetime.fromisoformat",
    "decimal": "Decimal",
    "enum": "Enum Flag IntEnum IntFlag StrEnum",
    "fractions": "Fraction",
    "functools": "partial",
    "logging": "getLogger",
    "math": "cos exp log log10 log2 radians sin sqrt",
    "operator": "attrgetter itemgetter",
    "os.path": "join",
    "pathlib": "Path PurePath PurePosixPath",
    "re": "compile escape",
    "string": "Template",
    "struct": "Struct",
    "textwrap": "dedent",
    "threading": "Lock RLock local",
    "types": "MappingProxyType SimpleNamespace",
    "typing": "NamedTuple NewType ParamSpec TypeVar TypedDict",
    "zoneinfo": "ZoneInfo",
    "numpy": "datetime64 dtype float32 float64 int32 int64 timedelta64",
    "pandas": "Timedelta Timestamp",
}
_PURE_METHODS = {"format", "items", "join", "keys", "lower", "split", "splitlines", "strip", "upper", "values"}
_METHODS_OF_PATTERNS = {"findall", "fullmatch", "match", "search", "sub"}


def parts_of(values: Iterable[object]) -> Iterator[tuple[object, int]]:
    """Yield the values and what their built-in containers hold, each with its depth, up to a limit."""
    parts = [(value, 0) for value in values]
    for part, depth in parts:
        yield part, depth
        if isinstance(part, _CONTAINERS):
            inner = part.values() if isinstance(part, dict) else part
            room = max(0, _MOST_PARTS_SEARCHED - len(parts))
            parts += [(item, depth + 1) for item in itertools.islice(inner, room)]


def _is_shared_by_python(value: object) -> bool:
    """Whether all equal values are one object, so that identity says nothing."""
    if type(value) is int:
        return value in _SHARED_INTEGERS
    if type(value) is str or type(value) is tuple:
        return not value
    return value is None or isinstance(value, bool | enum.Enum)


def _is_code(value: object) -> bool:
    return isinstance(value, ModuleType | type) or (callable(value) and hasattr(value, "__name__"))


class Constants:
    def __init__(self, values: Iterable[object], masker: Masker) -> None:
        self._masker = masker
        self._inputs = {
            id(part): part
            for part, depth in parts_of(values)
            if (depth <= _ARGUMENT_DEPTH or isinstance(part, _CONTAINERS))
            and not (_is_shared_by_python(part) or _is_code(part))
        }
        self._known: dict[tuple[str, int, int], tuple[object, Assignment | None]] = {}

    def is_input(self, value: object) -> bool:
        """Whether the object is one of the values, or shares a container with one."""
        shared = (part for part, depth in parts_of([value]) if depth == 0 or isinstance(part, _CONTAINERS))
        return any(id(part) in self._inputs for part in shared)

    def assignment_of(self, name: str, value: object, scope: Scope) -> Assignment | None:
        """Return the assignment that makes this very value out of code alone. None if the value is data."""
        key = (name, id(value), id(scope.globals))
        if key not in self._known:
            self._known[key] = (value, None)  # so `n = n + 1` does not rest on itself
            if not self.is_input(value) and not self._holds_a_secret(name, value):
                latest = itertools.islice(scope.assignments_to(name), _MOST_ASSIGNMENTS_TRIED)
                self._known[key] = (value, next((one for one in latest if _same(self.result(one), value)), None))
        return self._known[key][1]

    def _holds_a_secret(self, name: str, value: object) -> bool:
        return isinstance(value, str) and any(map(could_be_secret, secrets_in_setting(name, value[:MOST_CHARACTERS])))

    def result(self, assignment: Assignment) -> object:
        """Return what the assignment would give now. MISSING unless it is small, harmless and made of code alone."""
        if len(assignment.text) > MOST_CHARACTERS or self._masker.mask(assignment.text) != assignment.text:
            return MISSING
        scope = assignment.scope
        uses = [use for use in uses_in(assignment.value) if use.at_once]
        names = {use.name: scope.value_of(use.name) for use in uses}
        if not all(self._may_be_read(name, value, scope) for name, value in names.items()):
            return MISSING
        try:
            if not all(_is_harmless(node, names) for node in _evaluated(assignment.value)):
                return MISSING
            return eval(compiled(ast.Expression(assignment.value)), names)
        except Exception:  # the names may mean something else by now
            return MISSING

    def _may_be_read(self, name: str, value: object, scope: Scope) -> bool:
        if value is MISSING:
            return False
        if name == "__name__" or _is_code(value) or self.assignment_of(name, value, scope):
            return True
        return _is_plain(value) and any(one.value() is value for one in scope.imports_of(name))


def _evaluated(expression: ast.AST) -> Iterator[ast.AST]:
    yield expression
    for child in [expression.args] if isinstance(expression, ast.Lambda) else ast.iter_child_nodes(expression):
        yield from _evaluated(child)


def _is_plain(value: object) -> bool:
    if isinstance(value, int | float | str | bytes | enum.Enum | None) or _is_code(value):
        return True
    return type(value).__module__ in ("typing", "types", "datetime", "decimal", "sys")


def _named_by(node: ast.expr, names: dict[str, object]) -> object:
    if isinstance(node, ast.Attribute):
        owner = _named_by(node.value, names)
        return getattr(owner, node.attr, MISSING) if _is_plain(owner) else MISSING
    return names.get(node.id, MISSING) if isinstance(node, ast.Name) else MISSING


def _is_harmless(node: ast.AST, names: dict[str, object]) -> bool:
    if isinstance(node, ast.Call):
        function = _named_by(node.func, names)
        if any(function == pure for pure in _pure_functions()):
            return True
        if isinstance(node.func, ast.Attribute) and node.func.attr in _PURE_METHODS:
            return not _is_code(_named_by(node.func.value, names))
        return False
    if isinstance(node, ast.keyword):  # `sorted` and the like would call it
        return node.arg != "key" or not isinstance(node.value, ast.Lambda | ast.Name)
    if isinstance(node, ast.Attribute):
        is_known = _is_plain(_named_by(node.value, names))
        return _is_plain(_named_by(node, names)) if is_known else node.attr in _PURE_METHODS | _METHODS_OF_PATTERNS
    return not isinstance(node, ast.Await | ast.Yield | ast.YieldFrom | ast.NamedExpr)


def _pure_functions() -> Iterator[object]:
    for module, names in _PURE.items():
        if module in sys.modules:
            found = (attribute_at(sys.modules[module], name.split(".")) for name in names.split())
            yield from (function for function in found if function is not MISSING)


def _same(made: object, live: object) -> bool:
    """Whether a value that was just made from an assignment could stand for the live one."""
    if made is MISSING or type(made) is not type(live):
        return False
    if made is live or type(made) is object:
        return True
    if isinstance(made, dict) and isinstance(live, dict):
        return len(made) == len(live) and _same(list(made.items()), list(live.items()))
    if isinstance(made, list | tuple) and isinstance(live, list | tuple):
        return len(made) == len(live) and all(map(_same, made, live))
    if isinstance(made, set | frozenset):
        return made == live
    for kind, essence in _ESSENCES.items():
        if isinstance(made, kind):
            return _same(essence(made), essence(live))
    return repr(made) == repr(live) and (type(made).__eq__ is object.__eq__ or bool(made == live) or made != made)


# What counts in the objects that neither `==` nor `repr` compares.
_ESSENCES: dict[type, Callable[..., object]] = {
    string.Template: lambda template: template.template,
    typing.NewType: lambda new: (new.__name__, new.__supertype__),
    threading.local: vars,
    type(threading.Lock()): lambda _: None,
    type(threading.RLock()): lambda _: None,
    BuiltinMethodType: lambda method: (method.__name__, method.__self__),
    FunctionType: lambda function: (fingerprint(function.__code__), function.__defaults__),
    functools.partial: lambda partial: (partial.func, partial.args, partial.keywords),
    enum.EnumType: lambda cls: (cls.__name__, [(member.name, member.value) for member in cls]),
    type: lambda cls: (cls.__name__, getattr(cls, "_fields", None), getattr(cls, "_field_defaults", None)),
}
