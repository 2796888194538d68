"""Says which code is copied into the source, and how the rest is imported."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from types import FunctionType, MethodType, ModuleType

from sol_kernel.base.refusal import Refusal, bad_input
from sol_kernel.live.gather.constants import Constants
from sol_kernel.live.gather.documents import Library
from sol_kernel.live.gather.imports import Import, import_of
from sol_kernel.live.gather.own_modules import is_own_file
from sol_kernel.live.gather.scopes import Scope
from sol_kernel.live.gather.search import globals_of
from sol_kernel.live.gather.wrappers import layers_of


def core_of(value: object) -> FunctionType | type | None:
    """Return the function or class that the value is, or that it wraps. None if it is no code of Python's."""
    if isinstance(value, MethodType) or not callable(value):
        return None
    cores = [layer for layer in layers_of(value) if isinstance(layer, FunctionType | type)]
    return next(_likeliest(value, cores), None)


def _likeliest(value: object, cores: list[FunctionType | type]) -> Iterator[FunctionType | type]:
    for core in reversed(cores):  # a wrapper has taken its name, or copied it
        has_its_name = getattr(value, "__wrapped__", None) and core.__name__ == getattr(value, "__name__", None)
        if has_its_name or globals_of(core).get(core.__name__) is value:
            yield core
    yield from cores


class Homes:
    """Code is at home in the notebook, in the module of the object to rewrite, and wherever no import reaches it."""

    def __init__(self, library: Library, constants: Constants, subject: object) -> None:
        self._library = library
        self._constants = constants
        core = core_of(subject)
        self._of_subject = globals_of(core) if core else None
        self._held: dict[int, tuple[object, bool]] = {}

    def hold(self, value: object) -> bool:
        """Whether the value is a function or class to copy, or a wrapper of one."""
        if not callable(value):
            return False
        if id(value) not in self._held:
            core = core_of(value)
            self._held[id(value)] = (value, core is not None and self._is_at_home(core, value))
        return self._held[id(value)][1]

    def _is_at_home(self, core: FunctionType | type, value: object) -> bool:
        namespace = globals_of(core)
        module_name = namespace.get("__name__", core.__module__)
        if namespace is self._of_subject or module_name == "__main__":
            return True
        if getattr(sys.modules.get(module_name), "__dict__", None) is not namespace:
            return not import_of(value) and bool(namespace)
        has_no_address = "<" in core.__qualname__
        return has_no_address and not any(held is value for held in list(namespace.values()))

    def scope_of(self, value: object) -> Scope:
        """Return the top level of the module or notebook that the code belongs to. For anything else, the notebook."""
        core = core_of(value)
        return Scope(library=self._library, globals=globals_of(core) if core else vars(sys.modules["__main__"]))

    def import_for(self, name: str, value: object, scope: Scope) -> Import | None:
        """Return the import that gives the value: the user's own, if there is one."""
        if self._constants.is_input(value):
            return None
        for typed in scope.imports_of(name):
            if typed.value() is value and self._imports_the_same(typed, value):
                return typed if typed.member or typed.alias else Import(module=typed.name)
        if found := import_of(value):
            return found
        core = core_of(value)
        namespace = globals_of(core) if core else {}
        members = (member for member, held in list(namespace.items()) if held is value)
        imports = (Import(module=namespace.get("__name__", ""), member=member) for member in members)
        return next((one for one in imports if one.value() is value and one.module != "__main__"), None)

    def _imports_the_same(self, typed: Import, value: object) -> bool:
        """A list or a frame of the user's own module may have changed since the import made it."""
        if callable(value) or isinstance(value, ModuleType):
            return True
        namespace = vars(sys.modules[typed.module])
        if not is_own_file(namespace.get("__file__")):
            return True
        scope = Scope(library=self._library, globals=namespace)
        is_data = isinstance(value, list | dict | set) or hasattr(type(value), "shape")
        return not is_data or self._constants.assignment_of(typed.member, value, scope) is not None


def no_source(name: str) -> Refusal:
    return bad_input(f"The source of {name} cannot be found.", "Define it in a cell or a file, and run that again.")
