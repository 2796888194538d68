"""Columns: long runs of values, written a chunk at a time."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

from .encoding_format import CHUNK_ROWS, SEPARATOR, Encoder, Gap, Outline

NUMBER_KINDS = "biufcmM"  # of numpy's dtypes


def column(dtype: str, length: int, chunk_of: Callable[[slice], Outline]) -> Outline:
    """Return the outline of a column. `chunk_of` writes the chunk that holds some of its rows."""
    chunks = [chunk_of(slice(start, start + CHUNK_ROWS)) for start in range(0, length, CHUNK_ROWS)]
    return ["chunks", dtype, length, chunks]


def array_column(out: Encoder, dtype: str, values: Any) -> Outline:
    """Return the outline of a column that holds a flat numpy array."""
    return column(dtype, len(values), lambda rows: array_chunk(out, values[rows]))


def array_chunk(out: Encoder, values: Any) -> Outline:
    if values.dtype.kind in NUMBER_KINDS:
        return numbers_chunk(out, values)
    return objects_chunk(out, values.tolist())


def numbers_chunk(out: Encoder, values: Any, absent: Any = None, gap: Gap = Gap.NONE) -> Outline:
    """Write a numpy array of numbers, with `gap` wherever the array of bool `absent` says."""
    import numpy

    values = numpy.ascontiguousarray(values, dtype=values.dtype.newbyteorder("<"))
    if absent is None or not absent.any():
        return [values.dtype.str, out.blob(values.view("u1").data), None]
    values = values.copy()
    values[absent] = 0  # what lies under a mask is arbitrary
    return [values.dtype.str, out.blob(values.view("u1").data), out.blob(gap_bytes(absent, gap))]


def gap_bytes(absent: Any, gap: Gap) -> bytes:
    return bytes(absent.astype("u1") * int(gap))


def text_chunk(out: Encoder, joined: bytes, length: int, gaps: bytes | None) -> Outline | None:
    """Write texts that are joined by the separator. Returns None, and writes nothing, if one of them holds it."""
    if joined.count(SEPARATOR.encode()) != length - 1:
        return None
    return ["text", out.blob(joined), out.blob(gaps) if gaps else None]


def objects_chunk(out: Encoder, values: list[Any]) -> Outline:
    """Write any values. Text, with or without missing values, takes a faster way."""
    return _as_text(out, values) or ["objects", out.document(values), None]


def _as_text(out: Encoder, values: list[Any]) -> Outline | None:
    others = set(map(type, values)) - {str}
    gaps = None
    if others:
        codes = _gaps_by_type()
        if not others <= codes.keys():
            return None
        gaps = bytearray(len(values))
        texts = values.copy()
        for position in [position for position, value in enumerate(values) if type(value) is not str]:
            value = values[position]
            if type(value) is float and value == value:
                return None
            gaps[position] = codes[type(value)]
            texts[position] = ""
        values = texts
    joined = SEPARATOR.join(values).encode("utf-8", "surrogatepass")
    return text_chunk(out, joined, len(values), bytes(gaps) if gaps else None)


def _gaps_by_type() -> dict[type, Gap]:
    codes: dict[type, Gap] = {type(None): Gap.NONE, float: Gap.NAN}
    pandas = sys.modules.get("pandas")
    if pandas is not None:
        codes[type(pandas.NA)] = Gap.NA
        codes[type(pandas.NaT)] = Gap.NAT
    return codes
