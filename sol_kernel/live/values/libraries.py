"""Tell the values of numpy, pandas and polars, without importing any of them."""

from __future__ import annotations

import dataclasses
import sys
from typing import Any


def _is_of(value: Any, library: str, *names: str) -> bool:
    module = sys.modules.get(library)
    classes = [getattr(module, name, None) for name in names]
    return any(isinstance(cls, type) and issubclass(type(value), cls) for cls in classes)


def is_array(value: Any) -> bool:
    return _is_of(value, "numpy", "ndarray")


def is_pandas(value: Any) -> bool:
    return _is_of(value, "pandas", "DataFrame", "Series")


def is_pandas_index(value: Any) -> bool:
    return _is_of(value, "pandas", "Index")


def is_polars(value: Any) -> bool:
    return _is_of(value, "polars", "DataFrame", "Series")


def is_frame(value: Any) -> bool:
    return _is_of(value, "pandas", "DataFrame") or _is_of(value, "polars", "DataFrame")


def is_table(value: Any) -> bool:
    """Whether it is a frame or a series of pandas or polars, or an array of numpy."""
    return is_array(value) or is_pandas(value) or is_polars(value)


def field_names(value: Any) -> list[str] | None:
    """Return the fields of a named tuple or of an instance of a dataclass. None for any other value."""
    cls = type(value)
    if issubclass(cls, tuple) and hasattr(cls, "_fields"):
        return list(cls._fields)
    if dataclasses.is_dataclass(cls):
        return [field.name for field in dataclasses.fields(cls)]
    return None
