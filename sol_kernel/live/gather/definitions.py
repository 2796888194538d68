"""The statements that would make a live function, class or wrapper again."""

from __future__ import annotations

import ast
import functools
import inspect
import sys
import textwrap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from types import FunctionType

from sol_kernel.live.gather import matching
from sol_kernel.live.gather.constants import MOST_CHARACTERS
from sol_kernel.live.gather.documents import Block, Document, Function, Library, assigned_names
from sol_kernel.live.gather.imports import MISSING
from sol_kernel.live.gather.scopes import Scope, assignment_text
from sol_kernel.live.gather.search import Found, find, globals_of
from sol_kernel.live.gather.uses import parameters_of, uses_in
from sol_kernel.live.gather.wrappers import layers_of, methods_of

UNNAMED = "anonymous"


@dataclass(frozen=True, kw_only=True)
class Definition:
    """Statements that bind one name."""

    name: str
    text: str
    scope: Scope
    # What names meant when the definition ran, where the object still shows it: defaults, bases and annotations.
    captured: Mapping[str, object] = field(default_factory=dict)
    has_lazy_annotations: bool = False
    is_for_types: bool = False  # it stands under `if TYPE_CHECKING`, and never runs


def definition_of(value: object, name: str, library: Library) -> Definition | None:
    """Return the `def`, `class` or `lambda` that made the value, which the code knows as `name`.

    Returns None if there is none. Raises a Refusal if its file has changed since.
    """
    layers = layers_of(value)
    for inner in layers[1:]:
        if isinstance(inner, FunctionType | type) and _stands_for(layers, name, inner, library):
            found = find(inner, library)
            if found and (definition := _as_wrapped(found)):
                return definition
    found = find(value, library) if isinstance(value, FunctionType | type) else None
    if not found:
        return None
    definition = _definition(found, name)
    holder = found.scope.globals.get(definition.name)
    is_the_bare_one = any(value is layer for layer in layers_of(holder)[1:])  # as `f.__wrapped__` is
    return _undecorated(definition) if is_the_bare_one and holder is not value else definition


def _undecorated(definition: Definition) -> Definition:
    document = Document(definition.text)
    return replace(definition, text="\n".join(document.lines[document.tree.body[0].lineno - 1 :]))


def _was_decorated_into(wrapper: object, inner: FunctionType | type, library: Library) -> bool:
    """Whether the first decorator above `inner` is the function or class that made the wrapper."""
    maker = wrapper.__code__.co_qualname if isinstance(wrapper, FunctionType) else f"{type(wrapper).__name__}."
    found = find(inner, library) if "." in maker else None
    if not found or isinstance(found.node, ast.Lambda) or not found.node.decorator_list:
        return False
    decorator = ast.unparse(found.node.decorator_list[0]).partition("(")[0].rpartition(".")[2]
    return decorator in maker.split(".")[:-1]


def _stands_for(layers: list[object], name: str, inner: FunctionType | type, library: Library) -> bool:
    """Whether the outermost layer took the name under which `inner` was defined."""
    wrapper = layers[0]
    own_name = inner.__code__.co_name if isinstance(inner, FunctionType) else inner.__name__
    holder = globals_of(inner).get(own_name, MISSING)
    if holder is wrapper:
        return True
    if any(holder is layer for layer in layers):
        return False
    is_wrapped = inspect.getattr_static(wrapper, "__wrapped__", None) is not None
    has_its_name = own_name == name or (is_wrapped and getattr(wrapper, "__name__", None) == own_name)
    return has_its_name or _was_decorated_into(wrapper, inner, library)


def _as_wrapped(found: Found) -> Definition | None:
    """Return the definition with its decorators, or with a later `f = wrap(f)`. None if it has neither."""
    if isinstance(found.node, ast.Lambda):
        return None
    name = found.node.name
    definition = _definition(found, name)
    for statement, scope in found.scope.statements_about(name):
        if isinstance(statement, Block) and statement.name == name:
            break
        match statement:
            case ast.Assign(targets=[ast.Name(target)], value=ast.Call(args=[ast.Name(argument), *_])):
                if target == argument == name and scope.document:
                    return replace(definition, text=f"{definition.text}\n\n\n{scope.document.as_typed(statement)}")
    return definition if found.node.decorator_list else None


def _definition(found: Found, name: str) -> Definition:
    node = found.node
    document = found.scope.document
    assert document
    if isinstance(node, ast.Lambda):
        name = name or UNNAMED
        match document.parents[node]:
            case ast.Assign(targets=[ast.Name(name)]) as statement:
                text = document.as_typed(statement)
            case _:
                text = assignment_text(name, node, document)
    else:
        name = node.name
        text = "\n\n\n".join(map(document.as_typed, [node, *_attributes_set_after(node, document)]))
    functions = methods_of(found.made) if isinstance(found.made, type) else [found.made]
    is_lazy = any(function.__code__.co_flags & matching.LAZY_ANNOTATIONS for function in functions)
    return Definition(name=name, text=text, scope=found.scope, captured=_captured(found), has_lazy_annotations=is_lazy)


def _attributes_set_after(
    node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef, document: Document
) -> Iterator[ast.stmt]:
    """Yield statements such as `fib.cache = {}`, which complete a definition."""
    siblings = list(ast.iter_child_nodes(document.parents[node]))
    for statement in siblings[siblings.index(node) + 1 :]:
        match statement:
            case ast.Assign(targets=[ast.Attribute(ast.Name(node.name))]):
                yield statement
            case _:
                return


def _captured(found: Found) -> dict[str, object]:
    node = found.node
    made = found.made
    pairs: list[tuple[ast.expr | None, object]] = []
    annotated: dict[str, ast.expr | None] = {}
    if isinstance(node, ast.ClassDef) and isinstance(made, type):
        bases = vars(made).get("__orig_bases__", made.__bases__)
        if not issubclass(made, tuple | dict):  # NamedTuple and TypedDict are not among the bases of what they make
            pairs += zip(node.bases, bases, strict=False)
        fields = [part for part in node.body if isinstance(part, ast.AnnAssign)]
        if not issubclass(made, tuple | dict):
            annotated = {ast.unparse(part.target): part.annotation for part in fields}
    elif isinstance(node, Function) and isinstance(made, FunctionType):
        pairs += matching.defaults_of(made, node)
        annotated = {parameter.arg: parameter.annotation for parameter in parameters_of(node)}
        annotated["return"] = getattr(node, "returns", None)
    if sys.version_info < (3, 14):  # later ones evaluate annotations only when asked
        values = inspect.get_annotations(made)
        pairs += [(typed, values[key]) for key, typed in annotated.items() if isinstance(values.get(key), type)]
    return {typed.id: value for typed, value in pairs if isinstance(typed, ast.Name)}


def lost_local(name: str, scope: Scope) -> Definition | None:
    """Return the definition of a local that no closure has kept, such as a decorator, from the text alone."""
    for statement, outer in scope.statements_about(name):
        if isinstance(statement, Block) and statement.name == name and outer.document:
            return Definition(name=name, text=outer.document.as_typed(statement), scope=outer)
    return None


def type_alias(name: str, scope: Scope) -> Definition | None:
    """Return the definition of a name that only type checkers see."""
    for statement, outer in scope.statements_about(name):
        if name in assigned_names(statement) and outer.document:
            parent = outer.document.parents[statement]
            if isinstance(parent, ast.If) and ast.unparse(parent.test).endswith("TYPE_CHECKING"):
                body = textwrap.indent(outer.document.as_typed(statement), "    ")
                text = f"if {ast.unparse(parent.test)}:\n{body}"
                return Definition(name=name, text=text, scope=outer, is_for_types=True)
    return None


def wrapping_of(name: str, value: object, scope: Scope) -> Definition | None:
    """Return an assignment such as `fast = njit(slow)`, if it is the latest to the name and made this wrapper."""
    latest = next(scope.assignments_to(name), None)
    if not latest or not isinstance(latest.value, ast.Call) or len(latest.text) > MOST_CHARACTERS:
        return None
    if not hasattr(value, "__name__") and not isinstance(value, functools.partial):  # it has state, as a model does
        return None
    call = latest.value
    pairs: list[tuple[ast.expr, object]] = []
    if isinstance(value, functools.partial) and len(call.args) == 1 + len(value.args):
        pairs += zip(call.args[1:], value.args, strict=True)
        pairs += [(given.value, value.keywords[given.arg]) for given in call.keywords if given.arg in value.keywords]
    inner = layers_of(value)[1:]
    named = [latest.scope.value_of(use.name) for use in uses_in(call) if use.at_once]
    wraps_a_name = any(one is layer for one in named for layer in inner)
    if not wraps_a_name and not any(isinstance(argument, ast.Lambda) for argument in call.args):
        return None
    captured = {typed.id: held for typed, held in pairs if isinstance(typed, ast.Name)}
    return Definition(name=name, text=latest.text, scope=latest.scope, captured=captured)
