"""The state of an object whose class we do not know."""

from __future__ import annotations

import contextlib
import copyreg
import dataclasses
import io
import struct
import types
from collections.abc import Iterator
from typing import Any

from .encoding_format import Uncomparable, qualified_name

_POINTER_BYTES = struct.calcsize("P")
_PICKLE_PROTOCOL = 4  # later ones hand out buffers
_REDUCED_PARTS = ("maker", "arguments", "state", "items", "entries")


def _slots(cls: type) -> list[types.MemberDescriptorType]:
    return [
        member
        for base in cls.__mro__
        if "__slots__" in vars(base)
        for member in vars(base).values()
        if isinstance(member, types.MemberDescriptorType)
    ]


def _has_only_attributes(cls: type) -> bool:
    """Whether an instance has no room for anything but its `__dict__` and its slots."""
    offsets = [offset for offset in (cls.__dictoffset__, cls.__weakrefoffset__) if offset > 0]
    pointers = len(_slots(cls)) + len(offsets)
    return cls.__itemsize__ == 0 and cls.__basicsize__ <= object.__basicsize__ + pointers * _POINTER_BYTES


def is_dataclass(cls: type) -> bool:
    """Whether the class itself was made a dataclass, and is not also a list or the like."""
    return "__dataclass_fields__" in vars(cls) and _has_only_attributes(cls)


def is_namedtuple(cls: type) -> bool:
    return cls.__bases__ == (tuple,) and "_fields" in vars(cls) and "_asdict" in vars(cls)


def fields_of(value: Any) -> dict[str, Any]:
    """Return those fields of a dataclass that are set."""
    names = [field.name for field in dataclasses.fields(value)]
    return {name: getattr(value, name) for name in names if hasattr(value, name)}


def attributes_of(value: Any) -> dict[str, Any]:
    """Return what is in the `__dict__` and the slots, sorted by name."""
    found: dict[str, Any] = {}
    with contextlib.suppress(AttributeError):
        found.update((str(name), item) for name, item in object.__getattribute__(value, "__dict__").items())
    for slot in _slots(type(value)):
        with contextlib.suppress(AttributeError):
            found[slot.__name__] = slot.__get__(value)
    return {name: found[name] for name in sorted(found)}


def state_of(value: Any) -> dict[str, Any]:
    """Return the object's state by name. Raises Uncomparable if some of it cannot be read."""
    cls = type(value)
    if _has_only_attributes(cls):
        return attributes_of(value)
    if isinstance(value, Iterator) and not isinstance(value, io.IOBase):
        raise Uncomparable(qualified_name(cls))
    for base in (set, frozenset):
        if isinstance(value, base):  # pickle would list these in the order of their hashes
            return {"items": base(value), "state": attributes_of(value)}
    return _reduced(value)


def _reduced(value: Any) -> dict[str, Any]:
    """Return what the object would give to pickle, which is the only way to state that is kept in C."""
    reducer = copyreg.dispatch_table.get(type(value))
    try:
        reduced: Any = reducer(value) if reducer else value.__reduce_ex__(_PICKLE_PROTOCOL)
    except Exception as error:
        raise Uncomparable(qualified_name(type(value))) from error
    if isinstance(reduced, str):
        return {"name": reduced}
    parts = zip(_REDUCED_PARTS, reduced, strict=False)
    return {name: list(part) if isinstance(part, Iterator) else part for name, part in parts}
