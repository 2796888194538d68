"""Write a value as data, for the kernel to compare. `encoding_format` describes the file."""

from __future__ import annotations

import collections
import enum
import importlib
import io
import json
import os
import sys
import types
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, BinaryIO

from .encoding_atoms import atom
from .encoding_format import LENGTH_BYTES, MAGIC, MAX_DEPTH, Outline, Uncomparable, qualified_name
from .encoding_objects import attributes_of, fields_of, is_dataclass, is_namedtuple, state_of

__all__ = ["Uncomparable", "to_bytes", "write"]

_LITERALS = frozenset({type(None), bool, float, str})
_INT64_LIMIT = 1 << 63
_SEQUENCES = frozenset({list, tuple, type({}.keys()), type({}.values()), type({}.items())})
_MAPPINGS = frozenset({dict, collections.OrderedDict, collections.Counter, types.MappingProxyType})
_LIBRARIES = ("numpy", "pandas", "polars")
_CACHES_OF_A_GROUPBY = ("_cache", "_grouper")


def write(
    value: Any, path: str | os.PathLike[str], *, own_modules: Collection[str] = (), by_attributes: bool = False
) -> None:
    """Write the value to a file. The same value gives the same bytes in any process.

    A class of one of `own_modules` is named without its module. With `by_attributes`, an object of an unknown class is
    written by its state, and a function, a class or a module by its name.

    Raises Uncomparable for any other type, a cycle, or nesting past `MAX_DEPTH`. The file is then unreadable.
    """
    with open(path, "wb") as file:
        _Writer(file, own_modules=own_modules, by_attributes=by_attributes).write(value)


def to_bytes(value: Any, *, own_modules: Collection[str] = (), by_attributes: bool = False) -> bytes:
    """Return what `write` would write."""
    file = io.BytesIO()
    _Writer(file, own_modules=own_modules, by_attributes=by_attributes).write(value)
    return file.getvalue()


def _json(outline: Outline) -> bytes:
    # Escaped, two lone surrogates would be read back as one character.
    text = json.dumps(outline, ensure_ascii=False, check_circular=False, separators=(",", ":"))
    return text.encode("utf-8", "surrogatepass")


class _Writer:
    def __init__(self, file: BinaryIO, *, own_modules: Collection[str], by_attributes: bool) -> None:
        self._file = file
        self._own_modules = own_modules
        self._by_attributes = by_attributes
        self._enclosing: set[int] = set()  # the ids of the values that are being written

    def write(self, value: Any) -> None:
        self.blob(MAGIC)
        self._end_document(self.encode(value))

    def blob(self, data: bytes | memoryview) -> int:
        return self._file.write(data)

    def document(self, values: Sequence[Any]) -> int:
        start = self._file.tell()
        self._end_document(["list", "", self._each(values)])
        return self._file.tell() - start

    def _end_document(self, outline: Outline) -> None:
        length = self.blob(_json(outline))
        self.blob(length.to_bytes(LENGTH_BYTES, "little"))

    def encode(self, value: Any) -> Outline:
        cls = type(value)
        if cls in _LITERALS or (cls is int and -_INT64_LIMIT <= value < _INT64_LIMIT):
            return value
        if id(value) in self._enclosing or len(self._enclosing) >= MAX_DEPTH:
            raise Uncomparable(qualified_name(cls))
        self._enclosing.add(id(value))
        outline = self._container(value) or atom(value) or self._of_library(value)
        if outline is None:  # numpy's 0.0 and "" are outlines too
            outline = self._of_own_class(value)
        self._enclosing.remove(id(value))
        return outline

    def _each(self, values: Iterable[Any]) -> list[Outline]:
        return list(map(self.encode, values))

    def _keyed(self, kind: str, name: str, entries: Mapping[Any, Any]) -> Outline:
        return [kind, name, self._each(entries.keys()), self._each(entries.values())]

    def _name(self, named: Any) -> str:
        if getattr(named, "__module__", None) in self._own_modules:
            return str(named.__qualname__)
        return qualified_name(named)

    def _container(self, value: Any) -> Outline | None:
        cls = type(value)
        if cls in _SEQUENCES:
            return [cls.__name__, "", self._each(value)]
        if cls in _MAPPINGS:
            return self._keyed(cls.__name__, "", value)
        if cls is set or cls is frozenset:
            return [cls.__name__, "", self._sorted(value)]
        if cls is collections.deque:
            return ["deque", f"maxlen={value.maxlen}", self._each(value)]
        if cls is collections.defaultdict:
            factory = value.default_factory
            name = self._name(factory) if isinstance(factory, type) else "a function" if factory else "None"
            return self._keyed("defaultdict", name, value)
        if cls is slice:
            return self._keyed("slice", "", {"start": value.start, "stop": value.stop, "step": value.step})
        if cls is types.SimpleNamespace:
            return self._keyed("SimpleNamespace", "", attributes_of(value))
        return None

    def _sorted(self, members: Iterable[Any]) -> list[Outline]:
        """Return the outlines of a set's members, in an order that does not depend on their hashes."""
        file = self._file
        written = []
        for member in members:
            self._file = blobs = io.BytesIO()
            outline = self.encode(member)
            written.append((repr(outline), blobs.getvalue(), outline))
        self._file = file
        written.sort(key=lambda entry: entry[:2])
        file.writelines(data for _, data, _ in written)
        return [outline for _, _, outline in written]

    def _of_library(self, value: Any) -> Outline | None:
        library = str(type(value).__module__).partition(".")[0]
        if library not in _LIBRARIES or library not in sys.modules:
            return None
        name = f"{__package__}.encoding_{library}"
        module = sys.modules.get(name) or importlib.import_module(name)
        return module.outline(self, value)

    def _of_own_class(self, value: Any) -> Outline:
        cls = type(value)
        if issubclass(cls, enum.Enum):
            held = f" = {value._value_!r}" if type(value._value_) in (int, *_LITERALS) else ""
            return ["Enum", f"{self._name(cls)}.{value._name_}{held}"]
        if is_namedtuple(cls):
            return ["namedtuple", self._name(cls), list(cls._fields), self._each(tuple.__iter__(value))]
        if is_dataclass(cls):
            others = attributes_of(value) if self._by_attributes else {}
            return self._keyed("dataclass", self._name(cls), fields_of(value) | others)
        if not self._by_attributes:
            raise Uncomparable(qualified_name(cls))
        return self._by_name(value) or self._keyed("object", self._name(cls), _table_within(value) or state_of(value))

    def _by_name(self, value: Any) -> Outline | None:
        if isinstance(value, type):
            return ["class", self._name(value)]
        if isinstance(value, types.ModuleType):
            return ["module", "" if value.__name__ in self._own_modules else value.__name__]
        if isinstance(value, types.FunctionType):
            return ["function", self._name(value)]
        return None


def _table_within(value: Any) -> dict[str, Any] | None:
    """Return the contents of a groupby or a subclass of a pandas table, without the caches that reading it fills."""
    pandas = sys.modules.get("pandas")
    if pandas is None:
        return None
    if isinstance(value, pandas.DataFrame | pandas.Series):
        return {"table": pandas.DataFrame(value) if value.ndim == 2 else pandas.Series(value)}
    if any(base.__name__ == "BaseGroupBy" for base in type(value).__mro__):  # it has no public name
        return {name: item for name, item in attributes_of(value).items() if name not in _CACHES_OF_A_GROUPBY}
    return None
