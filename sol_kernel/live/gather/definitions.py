"""Finds the text that defined a live function or class."""

from __future__ import annotations

import ast
import inspect
import sys
import textwrap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from types import FunctionType
from typing import Any

from sol_kernel.base.refusal import Refusal, bad_input
from sol_kernel.live.gather import matching
from sol_kernel.live.gather.documents import Block, Document, Function, Library, assigned_names, start_of, statements_of
from sol_kernel.live.gather.imports import MISSING
from sol_kernel.live.gather.scopes import Scope, assignment_text
from sol_kernel.live.gather.uses import parameters_of
from sol_kernel.live.gather.wrappers import closure_of, layers_of, methods_of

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


@dataclass(frozen=True, kw_only=True)
class _Found:
    node: Block
    scope: Scope
    made: FunctionType | type


def globals_of(value: FunctionType | type) -> dict[str, Any]:
    if isinstance(value, FunctionType):
        return value.__globals__
    if methods := methods_of(value):
        return methods[0].__globals__
    return getattr(sys.modules.get(value.__module__), "__dict__", {})


def definition_of(value: object, name: str, library: Library) -> Definition | None:
    """Return the `def`, `class` or `lambda` that made the value, which the code knows as `name`.

    Returns None if there is none. Raises a Refusal if its file has changed since.
    """
    layers = layers_of(value)
    for inner in layers[1:]:
        if isinstance(inner, FunctionType | type) and _stands_for(layers, name, inner, library):
            found = _find(inner, library)
            if found and (definition := _as_wrapped(found)):
                return definition
    found = _find(value, library) if isinstance(value, FunctionType | type) else None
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
    found = _find(inner, library) if "." in maker else None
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


def _as_wrapped(found: _Found) -> Definition | None:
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


def _definition(found: _Found, name: str) -> Definition:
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


def _captured(found: _Found) -> dict[str, object]:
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


def _find(made: FunctionType | type, library: Library) -> _Found | None:
    return _find_class(made, library) if isinstance(made, type) else _find_function(made, library)


def _scope_at(node: ast.AST, document: Document, outer: Scope, closure: Mapping[str, object]) -> Scope:
    functions = tuple(block for block in document.blocks_around(node) if not isinstance(block, ast.ClassDef))
    return replace(outer, document=document, functions=functions, closure=closure)


def _find_function(function: FunctionType, library: Library) -> _Found | None:
    code = function.__code__
    own = library.named(code.co_filename)
    outer = Scope(library=library, globals=function.__globals__, document=own)
    for document in [own] if own else outer.documents():
        if code.co_name.strip("<>") not in document.text:
            continue
        nodes = [node for node in document.parents if isinstance(node, Function)]
        named = [node for node in nodes if getattr(node, "name", "<lambda>") == code.co_name]
        named.sort(key=lambda node: abs(start_of(node) - code.co_firstlineno))
        same = next((node for node in named if matching.is_source_of(function, node, document)), None)
        in_place = [node for node in named if start_of(node) == code.co_firstlineno]
        if not same and document is own and not document.path and len(in_place) == 1:
            same = in_place[0]  # a cell never changes, though an extension may have transformed its code
        if same:
            return _Found(node=same, scope=_scope_at(same, document, outer, closure_of(function)), made=function)
    if own and own.path:
        raise _changed(code.co_qualname, own)
    return None


def _changed(name: str, document: Document) -> Refusal:
    problem = f"{name} in {document.path} is no longer the code that this kernel runs."
    return bad_input(problem, "Reload the module and import it again, or restart the kernel.")


def _find_class(cls: type, library: Library) -> _Found | None:
    methods = methods_of(cls)
    closure = {name: value for method in methods for name, value in closure_of(method).items()}
    outer = Scope(library=library, globals=globals_of(cls))
    candidates = list(_classes_around(methods, cls, library)) or list(_classes_named_like(cls, outer))
    fitting = [(node, document) for node, document in candidates if matching.has_the_fields_of(cls, node)]
    # An attribute may have been set since, so values only choose among several.
    fitting.sort(key=lambda candidate: not matching.has_the_values_of(cls, candidate[0]))
    if fitting or (methods and candidates):
        node, document = (fitting or candidates)[0]
        return _Found(node=node, scope=_scope_at(node, document, outer, closure), made=cls)
    if candidates and candidates[0][1].path:
        raise _changed(cls.__qualname__, candidates[0][1])
    return None


def _classes_around(
    methods: list[FunctionType], cls: type, library: Library
) -> Iterator[tuple[ast.ClassDef, Document]]:
    for method in methods:
        found = _find_function(method, library)
        if found and found.scope.document:
            for block in found.scope.document.blocks_around(found.node):
                if isinstance(block, ast.ClassDef) and block.name == cls.__name__:
                    yield block, found.scope.document


def _classes_named_like(cls: type, scope: Scope) -> Iterator[tuple[ast.ClassDef, Document]]:
    """Yield them latest first."""
    documents = scope.documents()
    if cls.__module__ == "__main__":  # it may come from `%run script.py`, whose functions give the file away
        functions = [value for value in list(scope.globals.values()) if isinstance(value, FunctionType)]
        files = {function.__code__.co_filename for function in functions if function.__module__ == "__main__"}
        documents += filter(None, map(scope.library.named, sorted(files)))
    path = [part for part in cls.__qualname__.split(".") if part != "<locals>"]
    for document in documents:
        if cls.__name__ not in document.text:
            continue
        blocks: list[ast.AST] = [document.tree]
        for name in path:
            blocks = [part for block in blocks for part in statements_of(block) if getattr(part, "name", "") == name]
        yield from ((block, document) for block in reversed(blocks) if isinstance(block, ast.ClassDef))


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
