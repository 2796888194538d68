"""Tells whether a definition in a text is the one that a live function or class was made from."""

from __future__ import annotations
import __future__

import ast
import dis
import enum
import inspect
import warnings
from collections.abc import Iterator
from contextlib import suppress
from types import CodeType, FunctionType

from sol_kernel.base import python_syntax
from sol_kernel.live.gather.documents import Document, Function, assigned_names, start_of

LAZY_ANNOTATIONS = __future__.annotations.compiler_flag

_FILE_NAME = "<compared by sol-kernel>"
# These depend on what was compiled along with the function, which in a cell is less than in a file.
_INCIDENTAL = {"NOP", "PUSH_NULL", "EXTENDED_ARG", "COPY_FREE_VARS"}
_ALIKE = {"LOAD_METHOD": "LOAD_ATTR", "LOAD_DEREF": "LOAD_GLOBAL"}
_PYTEST_HELPER = "@pytest_ar"
_SCALARS = (int, float, str, bytes, bool, type(None))


def compiled(tree: ast.Module | ast.Expression, flags: int = 0) -> CodeType:
    """Raises one of `UNPARSABLE` if the tree does not compile."""
    warnings.filterwarnings("ignore", module=_FILE_NAME)
    mode = "eval" if isinstance(tree, ast.Expression) else "exec"
    code: CodeType = compile(tree, _FILE_NAME, mode, flags, dont_inherit=True)
    return code


def fingerprint(code: CodeType) -> list[object]:
    """Return what the code does, apart from where it stands."""
    steps: list[dis.Instruction] = []
    step_at = {}
    for instruction in dis.get_instructions(code):
        step_at[instruction.offset] = len(steps)
        if instruction.opname not in _INCIDENTAL:
            steps.append(instruction)
    marks: list[object] = [code.co_varnames, code.co_argcount, code.co_kwonlyargcount]
    for step in steps:
        argument = step.argval
        if isinstance(argument, CodeType):
            argument = fingerprint(argument)
        elif step.opcode in dis.hasjrel:
            argument = step_at.get(argument)
        marks.append((_ALIKE.get(step.opname, step.opname), type(argument), argument))
    return marks


def _nested(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from _nested(constant)


def is_source_of(function: FunctionType, node: Function, document: Document) -> bool:
    code = function.__code__
    if any(_PYTEST_HELPER in part.co_names for part in (code, *_nested(code))):  # its asserts were rewritten
        return start_of(node) == code.co_firstlineno
    if not _has_its_defaults(function, node):
        return False
    flags = (code.co_flags & LAZY_ANNOTATIONS) | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    around = document.blocks_around(node)
    outermost = around[-1] if around else node
    # One line may hold several lambdas, so each is compiled alone.
    alone = node if isinstance(node, ast.Lambda) else outermost
    with suppress(*python_syntax.UNPARSABLE):
        tree = ast.Expression(alone) if isinstance(alone, ast.Lambda) else ast.Module([alone], [])
        wanted = fingerprint(code)
        same_place = (part for part in _nested(compiled(tree, flags)) if part.co_firstlineno == start_of(node))
        return any(fingerprint(part) == wanted for part in same_place)
    return False


def defaults_of(function: FunctionType, node: Function) -> list[tuple[ast.expr, object]]:
    """Return each default as it was typed, with the value that it got."""
    pairs = list(zip(node.args.defaults, function.__defaults__ or (), strict=False))
    by_keyword = function.__kwdefaults__ or {}
    for parameter, default in zip(node.args.kwonlyargs, node.args.kw_defaults, strict=True):
        if default and parameter.arg in by_keyword:
            pairs.append((default, by_keyword[parameter.arg]))
    return pairs


def _has_its_defaults(function: FunctionType, node: Function) -> bool:
    if len(node.args.defaults) != len(function.__defaults__ or ()):
        return False
    return not any(_contradicts(typed, value) for typed, value in defaults_of(function, node))


def _contradicts(typed: ast.expr, value: object) -> bool:
    """Whether the expression is a plain literal, and the value is another."""
    if type(value) not in _SCALARS:
        return False
    try:
        return repr(ast.literal_eval(typed)) != repr(value)
    except (ValueError, TypeError):
        return False


def has_the_fields_of(cls: type, node: ast.ClassDef) -> bool:
    """Whether the class has the fields or members that the definition lists, and no others."""
    assigned = {name for statement in node.body for name in assigned_names(statement) if not name.startswith("_")}
    if issubclass(cls, enum.Enum):
        return not assigned or assigned == set(cls.__members__)
    fields = [part.target for part in node.body if isinstance(part, ast.AnnAssign)]
    typed = {field.id for field in fields if isinstance(field, ast.Name) and not field.id.startswith("_")}
    actual = {name for name in _annotated(cls) if not name.startswith("_")}
    is_typed_dict = hasattr(cls, "__total__")  # which lists the fields of its bases too
    return typed <= actual if is_typed_dict else typed == actual


def _annotated(cls: type) -> list[str]:
    try:
        return list(inspect.get_annotations(cls))
    except NameError:  # from Python 3.14 they are evaluated only now
        return list(getattr(cls, "__dataclass_fields__", ()))


def has_the_values_of(cls: type, node: ast.ClassDef) -> bool:
    """Whether the class has each attribute that the definition sets, with the same value if that is a literal."""
    held = {**vars(cls), **getattr(cls, "_field_defaults", {})}
    if issubclass(cls, enum.Enum):
        held |= {name: member.value for name, member in cls.__members__.items()}
    for statement in node.body:
        for name in assigned_names(statement):
            assert isinstance(statement, ast.Assign | ast.AnnAssign) and statement.value
            if name in held and _contradicts(statement.value, held[name]):
                return False
            if name not in held and isinstance(statement, ast.Assign) and not name.startswith("_"):
                return False
    return True
