"""Follows the names that code uses, and decides for each: an import, a definition, a constant or data.

All of it goes into one module. Where one name meant two things, as in two closures, the second gets a number.
"""

from __future__ import annotations

import ast
import builtins
import collections
import itertools
import re
from collections.abc import Mapping
from types import FunctionType, ModuleType

from sol_kernel.base.masking import Masker
from sol_kernel.base.refusal import bad_input
from sol_kernel.live.gather.constants import Constants
from sol_kernel.live.gather.definitions import Definition, definition_of, lost_local, type_alias, wrapping_of
from sol_kernel.live.gather.documents import Block, Document, Library
from sol_kernel.live.gather.homes import Homes, no_source
from sol_kernel.live.gather.imports import MISSING, Import, attribute_at
from sol_kernel.live.gather.lifting import statements_for_the_top, submodules
from sol_kernel.live.gather.pieces import Kind, Piece, module_text
from sol_kernel.live.gather.scopes import Scope
from sol_kernel.live.gather.uses import Use, edited, uses_in
from sol_kernel.live.gather.wrappers import layers_of

_LAZY_ANNOTATIONS = Import(module="__future__", member="annotations")
# Not `__file__`, which is data: the code must still find what lies beside its old file.
_OF_EVERY_MODULE = {"__name__", "__doc__", "__package__", "__spec__", "__builtins__", "__debug__"}


class Gathering:
    def __init__(self, homes: Homes, library: Library, constants: Constants, masker: Masker) -> None:
        self._homes = homes
        self._library = library
        self._constants = constants
        self._masker = masker
        self._meanings: dict[str, object] = {}  # of each name that is taken
        self._names: dict[tuple[str, int], str] = {}  # by the name as typed, and the object
        self._defined: dict[int, str] = {}  # the name of each object that has a definition
        self._lost: dict[tuple[str, ast.AST | None], object] = {}
        self._imports: set[Import] = set()
        self._for_types: list[Import] = []
        self._unread: collections.deque[tuple[str, Definition]] = collections.deque()
        self.pieces: dict[str, Piece] = {}
        self.variables: dict[str, object] = {}

    def want(self, wanted: Mapping[str, object], scope: Scope) -> None:
        """Make each name mean its object. Raises a Refusal if code of the user's has no source."""
        self._meanings.update(wanted)
        for name, value in wanted.items():
            self._bind(name, value, scope)
        for name, value in wanted.items():
            if id(value) in self._defined:
                self.pieces[name].kind = Kind.WANTED
                self.pieces[self._defined[id(value)]].kind = Kind.WANTED
        self._read_on()

    def defined_name(self, value: object) -> str | None:
        return self._defined.get(id(value))

    def path_of(self, value: object) -> str | None:
        """Return the dotted name of a function or class in the source, adding it if need be. None if it is no such."""
        if id(value) in self._defined:
            return self._defined[id(value)]
        if not self._homes.hold(value):
            return None
        scope = self._homes.scope_of(value)
        first, *rest = getattr(value, "__qualname__", "").split(".")
        outer = scope.globals.get(first)
        if rest and isinstance(outer, type) and attribute_at(outer, rest) is value:
            return ".".join([self.path_of(outer) or first, *rest])
        known_as = next((name for name, held in list(scope.globals.items()) if held is value), "")
        name = self._define(value, known_as)
        own_name = known_as or getattr(value, "__name__", "")
        if not name and own_name and self._constants.assignment_of(own_name, value, scope):
            name = self._bind(own_name, value, scope)
        if not name and isinstance(value, FunctionType | type):
            raise no_source(own_name)
        self._read_on()
        return name

    def source(self) -> str:
        dotted = {one.name for one in self._imports if "." in one.module and not one.member and not one.alias}
        imports = self._imports - {Import(module=name) for name in dotted}
        for_types = [one for one in self._for_types if self._meanings.get(one.name, MISSING) is MISSING]
        if for_types:
            imports.add(Import(module="typing", member="TYPE_CHECKING"))
        return module_text(imports, for_types, self.pieces)

    def _take(self, typed: str, value: object) -> str:
        """Return the name, or else the first like it, that is free for this object."""
        numbered = (f"{typed}_{number}" for number in itertools.count(2))
        name = next(name for name in itertools.chain([typed], numbered) if self._meanings.get(name, value) is value)
        self._meanings[name] = value
        return name

    def _bind(self, typed: str, value: object, scope: Scope) -> str:
        """Return the name under which the module has the object that `scope` knows as `typed`."""
        key = (typed, id(value))
        if key not in self._names:
            self._names[key] = self._take(typed, value)
            self._provide(self._names[key], typed, value, scope)
        return self._names[key]

    def _provide(self, name: str, typed: str, value: object, scope: Scope) -> None:
        if name in self.pieces or _is_built_in(name, value):
            return
        is_ours = self._homes.hold(value)
        if not is_ours and (found := self._homes.import_for(typed, value, scope)):
            self._imports.add(found.named(name))
        elif is_ours and (defined := self._define(value, typed)):
            if defined != name:
                self.pieces[name] = Piece.after([defined], Kind.HELPER, f"{name} = {defined}")
        elif definition := self._assigned(typed, value, scope):
            self._add(name, definition, Kind.CONSTANT)
            if is_ours:
                self._defined[id(value)] = name
        else:
            self.variables[name] = value
            self.pieces[name] = Piece(kind=Kind.VARIABLE)

    def _assigned(self, typed: str, value: object, scope: Scope) -> Definition | None:
        if assignment := self._constants.assignment_of(typed, value, scope):
            return Definition(name=typed, text=assignment.text, scope=assignment.scope)
        return wrapping_of(typed, value, scope) if self._homes.hold(value) else None

    def _define(self, value: object, typed: str) -> str | None:
        if id(value) in self._defined:
            return self._defined[id(value)]
        definition = definition_of(value, typed, self._library)
        if not definition:
            return None
        name = self._take(definition.name, value)
        self._defined[id(value)] = name
        self._add(name, definition, Kind.HELPER)
        if isinstance(value, FunctionType) and hasattr(value, "dispatch"):  # made by functools.singledispatch
            for case in getattr(value, "registry", {}).values():
                if case is not getattr(value, "__wrapped__", None) and self._homes.hold(case):
                    self._define(case, "")
        return name

    def _add(self, name: str, definition: Definition, kind: Kind) -> None:
        if self._masker.find(definition.text):
            problem = f"The code of {definition.name} seems to hold a secret, and a worker would read it."
            raise bad_input(problem, "Keep the secret in a variable outside it.")
        self.pieces[name] = Piece(kind=kind)
        self._unread.append((name, definition))

    def _read_on(self) -> None:
        while self._unread:
            self._read(*self._unread.popleft())

    def _read(self, name: str, definition: Definition) -> None:
        """Bind all that the definition uses, and give its piece the text that fits those names."""
        piece = self.pieces[name]
        scope = definition.scope
        document = Document(definition.text)
        tree = _parsed(document)
        if definition.has_lazy_annotations or _asks_for_lazy_annotations(scope):
            self._imports.add(_LAZY_ANNOTATIONS)
        changes: dict[ast.expr | ast.stmt, str] = {}
        outer_names = {}
        for use in uses_in(tree):
            is_itself = use.name == definition.name and use.at_once and use.name not in definition.captured
            is_completing = use.node and use.node.lineno > (tree.body[0].end_lineno or 0)
            is_target = use.node and isinstance(use.node.ctx, ast.Store)
            bound = name if is_itself and (is_completing or is_target) else self._resolve(use, name, definition)
            outer_names[use.name] = bound
            piece.needs.append(bound)
            if use.at_once and bound != name:
                piece.needs_at_once.append(bound)
            if use.node and bound != use.name:
                changes[use.node] = bound
            if use.node and isinstance(self._meanings.get(bound), ModuleType):
                self._imports.update(submodules(use.node, bound, self._meanings[bound], document, scope))
        changes |= statements_for_the_top(tree, document, outer_names, scope)
        piece.text = edited(definition.text, changes)
        if name != definition.name and isinstance(tree.body[0], Block):
            header = rf"^((?:async\s+)?(?:def|class)\s+){re.escape(definition.name)}\b"
            piece.text = re.sub(header, rf"\g<1>{name}", piece.text, count=1, flags=re.MULTILINE)

    def _resolve(self, use: Use, user: str, definition: Definition) -> str:
        scope = definition.scope
        if use.name in _OF_EVERY_MODULE:
            return use.name
        is_captured = use.at_once and use.name in definition.captured
        value = definition.captured[use.name] if is_captured else scope.value_of(use.name)
        if value is not MISSING:
            is_only_a_word = use.in_annotation and not use.node and not any(map(callable, layers_of(value)))
            if is_only_a_word and not isinstance(value, ModuleType):  # as in Literal["df"]
                return use.name
            return self._bind(use.name, value, scope)
        if use.name == definition.name:
            return user
        if scope.owner_of(use.name) and (name := self._recover(use.name, scope)):
            return name
        if use.in_annotation or definition.is_for_types:
            self._for_types += itertools.islice(scope.imports_of(use.name), 1)
            if use.name not in self._meanings and (alias := type_alias(use.name, scope)):
                self._add(self._take(use.name, alias), alias, Kind.CONSTANT)
            if use.node:
                self._imports.add(_LAZY_ANNOTATIONS)
        elif use.at_once:
            problem = f"The definition of {definition.name} uses {use.name!r}, which no longer exists."
            raise bad_input(problem, f"Define {use.name!r} at the top level, and run the definition again.")
        return use.name  # unbound here too, so the code fails as it does in the kernel

    def _recover(self, typed: str, scope: Scope) -> str | None:
        """Return the name of a local that no closure has kept, if its text is enough to make it again."""
        key = (typed, scope.owner_of(typed))
        definition = lost_local(typed, scope)
        if definition and self.pieces.get(typed, Piece(kind=Kind.VARIABLE)).text == definition.text:
            return typed
        if definition:
            name = self._take(typed, self._lost.setdefault(key, object()))
            if name not in self.pieces:
                self._add(name, definition, Kind.HELPER)
            return name
        assignments = list(scope.assignments_to(typed))
        if len(assignments) == 1:
            value = self._lost.setdefault(key, self._constants.result(assignments[0]))
            return None if value is MISSING else self._bind(typed, value, scope)
        return None


def _is_built_in(name: str, value: object) -> bool:
    """IPython adds builtins of its own, such as `display`, which a plain Python lacks."""
    is_added = (getattr(value, "__module__", None) or "").startswith("IPython") if callable(value) else False
    return vars(builtins).get(name, MISSING) is value and not is_added


def _parsed(document: Document) -> ast.Module:
    if not document.tree.body:
        raise bad_input("A definition cannot be read apart from the code around it.", "Define it at the top level.")
    return document.tree


def _asks_for_lazy_annotations(scope: Scope) -> bool:
    return scope.globals.get("annotations") is _LAZY_ANNOTATIONS.value()
