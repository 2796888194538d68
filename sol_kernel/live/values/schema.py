"""Describe a value to a worker: its types, shapes and names, and none of its data."""

from __future__ import annotations

import itertools
import math
import sys
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Iterable, Iterator
from typing import Any

from sol_kernel.live.values import libraries
from sol_kernel.live.values.libraries import field_names, is_table
from sol_kernel.live.values.nodes import clip
from sol_kernel.live.values.report import counted
from sol_kernel.live.values.samples import sample
from sol_kernel.live.values.vocabulary import dtype_word

__all__ = ["is_table", "names_in", "sample", "schema"]

MAX_CHARACTERS = 1500
_COLUMN_CHARACTERS = 1200
_NAME_CHARACTERS = 60
_MAX_DEPTH = 4
_MAX_VISITS = 2000  # containers can hold each other many times over
_LOOKED_AT = 1000  # items of a container, spread evenly
_SHOWN_TYPES = 4
_SHOWN_TABLES = 3
_SHORT_TUPLE = 8
_MAX_FIELDS = 200  # dicts that share more keys than this are keyed by data
_SEQUENCES = (list, tuple, set, frozenset, deque)
_DICTS = (dict, OrderedDict, defaultdict, Counter)


def schema(value: Any) -> str:
    """Return one line of at most `MAX_CHARACTERS`. It quotes no value, category, label of a row or key of a dict."""
    return clip(_Describer().describe([value], 0), MAX_CHARACTERS)


def names_in(value: Any) -> set[str]:
    """Return the names of the columns and fields that `schema` shows."""
    describer = _Describer()
    text = clip(describer.describe([value], 0), MAX_CHARACTERS)
    return {name for name in describer.names if repr(name) in text}


def _type_name(cls: type) -> str:
    library = str(cls.__module__).partition(".")[0]
    if cls is type(None):
        return "None"
    return f"{library}.{cls.__name__}" if library in ("numpy", "pandas", "polars") else cls.__name__


def _spread(items: Iterable[Any], length: int) -> list[Any]:
    return list(itertools.islice(items, 0, None, max(1, length // _LOOKED_AT)))


def _missing(count: int, word: str = "missing") -> str:
    return f", {count:,} {word}" if count else ""


def _bounded(parts: Iterator[str], count: int) -> str:
    """Join as many as there is room for. The others are never worked out."""
    shown: list[str] = []
    room = _COLUMN_CHARACTERS
    for part in parts:
        room -= len(part) + 2
        if room < 0 and shown:
            return "; ".join([*shown, f"and {count - len(shown):,} more"])
        shown.append(part)
    return "; ".join(shown)


class _Describer:
    def __init__(self) -> None:
        self.names: set[str] = set()
        self._visits = 0

    def describe(self, values: list[Any], depth: int) -> str:
        """Describe some values that stand in the same role, such as the items of a list."""
        by_type: dict[type, list[Any]] = {}
        for value in values:
            by_type.setdefault(type(value), []).append(value)
        words = [self._alike(alike, depth) for alike in itertools.islice(by_type.values(), _SHOWN_TYPES)]
        return " | ".join([*words, "…"] if len(by_type) > _SHOWN_TYPES else words)

    def _alike(self, values: list[Any], depth: int) -> str:
        first = values[0]
        cls = type(first)
        name = _type_name(cls)
        self._visits += 1
        if cls is float:
            return "float (with NaN)" if any(map(math.isnan, values)) else name
        if depth > _MAX_DEPTH or self._visits > _MAX_VISITS:
            return name
        if is_table(first) or libraries.is_pandas_index(first):
            tables = dict.fromkeys(f"{name} {self._table(table, depth)}" for table in values[:_SHOWN_TABLES])
            return " | ".join([*tables, "…"] if len(values) > _SHOWN_TABLES else tables)
        fields = field_names(first)
        if fields is not None:
            columns = ((field, [getattr(value, field, None) for value in values]) for field in fields)
            return f"{name}({self._fields(columns, len(fields), depth)})"
        if cls in _DICTS:
            return self._dicts(values, depth)
        if cls in _SEQUENCES:
            return self._sequences(values, depth)
        return name

    def _name(self, label: Any) -> str:
        if isinstance(label, str):
            self.names.add(str.__str__(label))
            return clip(repr(str.__str__(label)), _NAME_CHARACTERS)
        if type(label) is tuple:
            return f"({', '.join(map(self._name, label))})"
        return str(label) if type(label) is int else f"<{_type_name(type(label))}>"

    def _fields(self, columns: Iterable[tuple[str, list[Any]]], count: int, depth: int) -> str:
        return _bounded((f"{self._name(name)}: {self.describe(cells, depth + 1)}" for name, cells in columns), count)

    def _pooled(self, containers: Iterable[Any], depth: int) -> str:
        filled = [container for container in containers if len(container)]
        items = _spread(itertools.chain.from_iterable(filled), sum(map(len, filled)))
        return self.describe(items, depth + 1)

    def _dicts(self, dicts: list[Any], depth: int) -> str:
        name = _type_name(type(dicts[0]))
        size = f" of {counted(len(dicts[0]), 'key')}" if len(dicts) == 1 else ""
        if not any(dicts):
            return f"empty {name}"
        keys = self._pooled(dicts, depth)
        return f"{name}{size} {{{keys}: {self._pooled((each.values() for each in dicts), depth)}}}"

    def _sequences(self, sequences: list[Any], depth: int) -> str:
        first = sequences[0]
        name = _type_name(type(first))
        lengths = set(map(len, sequences))
        if lengths == {0}:
            return f"empty {name}"
        if type(first) is tuple and len(lengths) == 1 and len(first) <= _SHORT_TUPLE:
            places = (self.describe(list(place), depth + 1) for place in zip(*sequences, strict=True))
            return f"tuple ({', '.join(places)})"
        size = f" of {counted(len(first), 'item')}" if len(lengths) == 1 else ""
        return f"{name}{size} [{self._records(sequences, depth) or self._pooled(sequences, depth)}]"

    def _records(self, sequences: list[Any], depth: int) -> str | None:
        """Describe dicts by the keys that all of them share and that look like identifiers, if they have any."""
        records = list(itertools.chain.from_iterable(sequences))
        if not all(type(record) is dict for record in records):
            return None
        shared = [key for key in records[0] if type(key) is str and key.isidentifier()]
        shared = [key for key in shared if all(key in record for record in records)]
        if not 0 < len(shared) <= _MAX_FIELDS:
            return None
        some = _spread(records, len(records))
        fields = self._fields(((key, [record[key] for record in some]) for key in shared), len(shared), depth)
        others = "; and other keys" if any(len(record) > len(shared) for record in records) else ""
        return f"dict {{{fields}{others}}}"

    def _table(self, table: Any, depth: int) -> str:
        if libraries.is_array(table):
            return f"of shape {table.shape}, {self._array(table, depth)}"
        rows = f"of {counted(len(table), 'row')}"
        if libraries.is_pandas_index(table):
            return f"{rows}, {self._levels(table)}"
        is_polars = libraries.is_polars(table)
        index = "" if is_polars else f", index {type(table.index).__name__} {self._levels(table.index)}"
        if not libraries.is_frame(table):
            # A row of a frame is a series too, and its name is that row's label.
            is_column = table.name is not None and (is_polars or table.index.inferred_type not in ("string", "mixed"))
            name = f", named {self._name(table.name)}" if is_column and isinstance(table.name, str) else ""
            return f"{rows}{name}{index}, {self._column(table, depth)}"
        width = table.shape[1]
        columns = ((series.name, series) for series in table.get_columns()) if is_polars else table.items()
        parts = (f"{self._name(label)}: {self._column(series, depth)}" for label, series in columns)
        return f"{rows} and {counted(width, 'column')}{index}, columns {{{_bounded(parts, width)}}}"

    def _levels(self, index: Any) -> str:
        dtypes = index.dtypes if index.nlevels > 1 else [index.dtype]
        levels = [
            _pandas_dtype(dtype) if name is None else f"{self._name(name)}: {_pandas_dtype(dtype)}"
            for name, dtype in zip(index.names, dtypes, strict=True)
        ]
        return f"({', '.join(levels)})"

    def _column(self, series: Any, depth: int) -> str:
        if libraries.is_polars(series):
            undefined = series.is_nan().sum() if series.dtype.is_float() else 0
            return self._polars_dtype(series.dtype) + _missing(series.null_count(), "null") + _missing(undefined, "NaN")
        held = self._objects(series.to_numpy(), depth) if series.dtype == object else ""
        return _pandas_dtype(series.dtype) + held + _missing(int(series.isna().to_numpy().sum()))

    def _objects(self, flat: Any, depth: int) -> str:
        some = flat[:: max(1, len(flat) // _LOOKED_AT)].tolist()
        return f" ({self.describe(some, depth + 1)})" if some else ""

    def _polars_dtype(self, dtype: Any) -> str:
        if hasattr(dtype, "fields"):
            fields = (f"{self._name(field.name)}: {self._polars_dtype(field.dtype)}" for field in dtype.fields)
            return f"Struct({_bounded(fields, len(dtype.fields))})"
        word = dtype_word(str(dtype))
        return f"{word.split()[0]}({self._polars_dtype(dtype.inner)})" if hasattr(dtype, "inner") else word

    def _array(self, array: Any, depth: int) -> str:
        numpy = sys.modules["numpy"]
        names = array.dtype.names
        if names is not None:
            fields = (f"{self._name(name)}: {self._array(array[name], depth)}" for name in names)
            return f"fields {{{_bounded(fields, len(names))}}}"
        word = dtype_word(str(array.dtype.newbyteorder("=") if array.dtype.kind in "biufcmM" else array.dtype))
        data = numpy.asarray(array)
        masked = _missing(int(numpy.ma.count_masked(array)), "masked") if hasattr(array, "mask") else ""
        if data.dtype.kind == "O":
            return word + self._objects(data.reshape(-1), depth) + masked
        if data.dtype.kind in "fcmM":
            return word + _missing(int(numpy.isnan(data).sum())) + masked
        return word + masked


def _pandas_dtype(dtype: Any) -> str:
    if getattr(dtype, "tz", None) is not None:
        return f"datetime64[{dtype.unit}] with a time zone"
    return dtype_word("category(ordered)" if getattr(dtype, "ordered", False) else str(dtype))
