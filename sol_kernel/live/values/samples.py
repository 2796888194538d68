"""A few of a value's contents, for a user who has chosen to share them."""

from __future__ import annotations

import itertools
import reprlib
from collections import Counter, OrderedDict, defaultdict
from typing import Any

from sol_kernel.live.values import libraries
from sol_kernel.live.values.nodes import clip

MAX_CHARACTERS = 1500
_ROWS = 5
_COLUMNS = 20
_DEPTH = 4
_TEXT_CHARACTERS = 60
_SAFE_MODULES = ("datetime", "decimal", "fractions", "uuid", "pathlib", "numpy", "pandas")
_SAFE_BUILTINS = (type(None), bool, float, complex, range)


def sample(value: Any) -> str:
    """Return the first few rows or items, as one line of at most `MAX_CHARACTERS`."""
    return clip(_Sampler().repr(value), MAX_CHARACTERS)


class _Sampler(reprlib.Repr):
    def __init__(self) -> None:
        super().__init__()
        self.maxlevel = _DEPTH
        self.maxlist = self.maxset = self.maxfrozenset = self.maxdeque = _ROWS
        self.maxtuple = _COLUMNS
        self.maxstring = self.maxother = _TEXT_CHARACTERS

    def repr1(self, x: Any, level: int) -> str:
        cls = type(x)
        if cls is int and x.bit_length() > _TEXT_CHARACTERS * 4:
            return f"<int of {x.bit_length():,} bits>"
        if cls in (bytes, bytearray):
            return repr(x[:_TEXT_CHARACTERS])
        if level <= 0 and cls not in (str, int, *_SAFE_BUILTINS):
            return f"<{cls.__name__}>"
        if libraries.is_table(x):
            return self.repr1(_first_rows(x), level)
        if cls in (dict, OrderedDict, defaultdict, Counter):
            shown = _ROWS if level == _DEPTH else _COLUMNS
            entries = [
                f"{self.repr1(key, level - 1)}: {self.repr1(item, level - 1)}"
                for key, item in itertools.islice(x.items(), shown)
            ]
            return "{" + ", ".join([*entries, "..."] if len(x) > shown else entries) + "}"
        fields = libraries.field_names(x)
        if fields is not None:
            parts = (f"{name}={self.repr1(getattr(x, name, None), level - 1)}" for name in fields[:_COLUMNS])
            return f"{cls.__name__}({', '.join(parts)})"
        if str(cls.__module__).partition(".")[0] in ("builtins", "collections", *_SAFE_MODULES):
            return super().repr1(x, level)
        return f"<{cls.__name__}>"  # its repr may be slow, or show a password


def _first_rows(table: Any) -> Any:
    """Return one row more than is shown, so that the list ends in dots."""
    if libraries.is_array(table):
        corner = (slice(_ROWS + 1),) * min(table.ndim, _DEPTH) + (0,) * (table.ndim - _DEPTH)
        return table[corner].tolist() if table.size and table.ndim else table.reshape(-1).tolist()
    head = table.head(_ROWS + 1)
    if not libraries.is_frame(table):
        return head.to_list()
    if libraries.is_polars(table):
        return head[:, :_COLUMNS].to_dicts()
    head = head.iloc[:, :_COLUMNS]
    return [dict(zip(head.columns, cells, strict=True)) for cells in head.itertuples(index=False, name=None)]
