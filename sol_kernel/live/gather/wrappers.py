"""Sees through decorators and other wrappers to the functions and classes inside."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Iterator
from contextlib import suppress
from types import FunctionType, MethodType, ModuleType

_MOST_LAYERS = 50


def closure_of(function: FunctionType) -> dict[str, object]:
    values = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # not yet assigned
            values[name] = cell.cell_contents
    return values


def layers_of(value: object) -> list[object]:
    """Return the value and the callables that it holds, outermost first."""
    layers = [value]
    for layer in layers:
        for inner in _held_by(layer):
            if callable(inner) and len(layers) < _MOST_LAYERS and not any(inner is seen for seen in layers):
                layers.append(inner)
    return layers


def _held_by(value: object) -> Iterator[object]:
    if isinstance(value, type | ModuleType):
        return
    if isinstance(value, staticmethod | classmethod | MethodType):
        yield value.__func__
    elif isinstance(value, property):
        yield from (value.fget, value.fset)
    elif isinstance(value, functools.partial | functools.cached_property):
        yield value.func
    elif callable(value):
        yield inspect.getattr_static(value, "__wrapped__", None)
        if isinstance(value, FunctionType):
            yield from closure_of(value).values()
        else:
            yield from list(getattr(value, "__dict__", {}).values())


def methods_of(cls: type) -> list[FunctionType]:
    """Return the functions that were written in the class's own body, or in that of a class within it."""
    methods = []
    for member in list(vars(cls).values()):
        if isinstance(member, type) and member.__qualname__ == f"{cls.__qualname__}.{member.__name__}":
            methods += methods_of(member)
        for layer in layers_of(member):
            if isinstance(layer, FunctionType) and layer.__code__.co_qualname.startswith(f"{cls.__qualname__}."):
                methods.append(layer)
    return methods
