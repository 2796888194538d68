"""Take rows from a collection, and blank some of its values. No function changes or shares what it is given."""

from __future__ import annotations

import copy
import math
import sys
from collections.abc import Callable
from typing import Any

from sol_kernel.live.values.libraries import field_names, is_array, is_frame, is_pandas, is_pandas_index, is_polars

Holes = Callable[[], list[int]]  # gives the rows to blank in one more column


def take(collection: Any, positions: list[int]) -> Any:
    """Return a collection of the same type, with the rows at these positions."""
    if is_pandas(collection):
        return _take_pandas(collection, positions)
    if is_pandas_index(collection):
        return collection.take(positions).copy(deep=True)
    if is_polars(collection):
        return collection[positions] if positions else collection.clear()
    if is_array(collection):
        return copy.deepcopy(collection[positions])
    if isinstance(collection, dict):
        return _take_entries(collection, positions)
    return type(collection)(copy.deepcopy(collection[at]) for at in positions)


def _take_pandas(table: Any, positions: list[int]) -> Any:
    pandas = sys.modules["pandas"]
    taken = table.take(positions).copy(deep=True)
    # Code may rely on labels that count from 0, as in `frame.loc[i]`, so such an index still does.
    if table.index.dtype.kind == "i" and table.index.equals(pandas.RangeIndex(len(table))):
        taken.index = pandas.RangeIndex(len(taken), name=table.index.name)
    return _map_pandas(taken, _with_own_objects)


def _with_own_objects(series: Any) -> Any:
    """pandas' deep copy still shares the lists and dicts in its cells."""
    if series.dtype != object:
        return series
    cells = copy.deepcopy(series.to_numpy()).copy()
    return sys.modules["pandas"].Series(cells, index=series.index, name=series.name, dtype=object)


def _map_pandas(table: Any, change: Callable[[Any], Any]) -> Any:
    if table.ndim == 1:
        return change(table)
    changed = table.copy()
    for number, (_, series) in enumerate(table.items()):
        replacement = change(series)
        if replacement is not series:
            changed.isetitem(number, replacement)
    return changed


def _take_entries(mapping: dict[Any, Any], positions: list[int]) -> dict[Any, Any]:
    """A key cannot repeat, so a repeated row gives its value to the key of the row before it."""
    keys = list(mapping)
    taken = copy.copy(mapping)
    taken.clear()
    for number, at in enumerate(positions):
        key = keys[positions[number - 1] if keys[at] in taken else at]
        taken[copy.deepcopy(key)] = copy.deepcopy(mapping[keys[at]])
    return taken


def blank(collection: Any, holes: Holes) -> Any:
    """Return the collection with missing values in each column that can hold them without a change of dtype."""
    if is_pandas(collection):
        return _map_pandas(collection, lambda series: _blank_pandas(series, holes))
    if is_pandas_index(collection):
        return collection
    if is_polars(collection):
        if not is_frame(collection):
            return _blank_polars(collection, holes)
        return collection.with_columns([_blank_polars(series, holes) for series in collection.get_columns()])
    if is_array(collection):
        blanked = collection.copy()
        _blank_array(blanked, holes)
        return blanked
    if isinstance(collection, dict):
        entries = copy.copy(collection)
        for key, item in zip(collection, _blank_items(list(collection.values()), holes), strict=True):
            entries[key] = item
        return entries
    return type(collection)(_blank_items(list(collection), holes))


def _blank_pandas(series: Any, holes: Holes) -> Any:
    is_numpy = isinstance(series.dtype, sys.modules["numpy"].dtype)
    if is_numpy and series.dtype.kind not in "fcmMO":
        return series
    pandas = sys.modules["pandas"]
    chosen = set(holes())
    sources = [-1 if at in chosen else at for at in range(len(series))]
    values = pandas.api.extensions.take(series.to_numpy() if is_numpy else series.array, sources, allow_fill=True)
    if values.dtype != series.dtype:
        return series
    return pandas.Series(values, index=series.index, name=series.name, dtype=series.dtype)


def _blank_polars(series: Any, holes: Holes) -> Any:
    polars = sys.modules["polars"]
    chosen = set(holes())
    return series.gather(polars.Series([None if at in chosen else at for at in range(len(series))], dtype=polars.Int64))


def _blank_array(array: Any, holes: Holes) -> None:
    if array.dtype.names:
        for name in array.dtype.names:
            _blank_array(array[name], holes)
        return
    missing = {"f": math.nan, "c": math.nan, "m": "NaT", "M": "NaT", "O": None}
    if array.dtype.kind not in missing or not array.size:
        return
    if array.ndim == 1:
        array[holes()] = missing[array.dtype.kind]
        return
    for column in range(array.shape[1]):
        array[holes(), column] = missing[array.dtype.kind]


def _blank_items(items: list[Any], holes: Holes) -> list[Any]:
    fields = dict.fromkeys(name for item in items for name in _fields(item))
    if not fields:
        for at in holes():
            items[at] = _missing_like(items[at])
    for name in fields:
        for at in holes():
            if name in _fields(items[at]):
                items[at] = _without(items[at], name)
    return items


def _fields(record: Any) -> Any:
    if isinstance(record, dict):
        return record.keys()
    return field_names(record) or (range(len(record)) if type(record) in (list, tuple) else ())


def _without(record: Any, name: Any) -> Any:
    if isinstance(record, tuple) and isinstance(name, str):
        return record._replace(**{name: _missing_like(getattr(record, name))})  # type: ignore[attr-defined]
    if isinstance(record, tuple):
        return (*record[:name], _missing_like(record[name]), *record[name + 1 :])
    changed = copy.copy(record)
    if isinstance(record, dict | list):
        changed[name] = _missing_like(record[name])
    else:  # a dataclass, which may be frozen
        object.__setattr__(changed, name, _missing_like(getattr(record, name, None)))
    return changed


def _missing_like(value: Any) -> float | None:
    return math.nan if isinstance(value, float) else None
