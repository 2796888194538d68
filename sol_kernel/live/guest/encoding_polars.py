"""polars' tables. It is imported only for a value of polars'."""

from __future__ import annotations

import importlib.util
from typing import Any

import polars

from .encoding_columns import column, gap_bytes, numbers_chunk, objects_chunk, text_chunk
from .encoding_format import SEPARATOR, Encoder, Facet, Gap, Outline, Uncomparable, qualified_name

_HAS_NUMPY = importlib.util.find_spec("numpy") is not None  # polars does not need it
_NUMBERS = (
    *(polars.Int8, polars.Int16, polars.Int32, polars.Int64),
    *(polars.UInt8, polars.UInt16, polars.UInt32, polars.UInt64),
    *(polars.Float32, polars.Float64, polars.Boolean),
)


def outline(out: Encoder, value: Any) -> Outline | None:
    """Return the value's outline, or None if its type is not one that we know."""
    if type(value) is polars.Series:
        return ["polars.Series", len(value), out.encode({Facet.NAME.value: value.name}), [], [], [_column(out, value)]]
    if type(value) is polars.DataFrame:
        names = value.columns
        labels = column("String", len(names), lambda rows: objects_chunk(out, names[rows]))
        columns = [_column(out, series) for series in value.get_columns()]
        return ["polars.DataFrame", value.height, out.encode({}), [], [labels], columns]
    if isinstance(value, polars.LazyFrame):
        raise Uncomparable(qualified_name(type(value)))
    return None


def _column(out: Encoder, series: Any) -> Outline:
    return column(str(series.dtype), len(series), lambda rows: _chunk(out, series[rows]))


def _chunk(out: Encoder, series: Any) -> Outline:
    dtype = series.dtype
    exact = _exact_dtype(dtype)
    if exact != dtype:
        series = series.cast(exact)
    if not _HAS_NUMPY:
        return objects_chunk(out, series.to_list())
    absent = series.is_null().to_numpy() if series.null_count() else None
    if exact in _NUMBERS:
        numbers = (series if absent is None else series.fill_null(strategy="zero")).to_numpy()
        return numbers_chunk(out, numbers.view(_time_code(dtype)) if dtype.is_temporal() else numbers, absent)
    if exact == polars.String:
        joined = series.fill_null("").str.join(SEPARATOR).cast(polars.Binary).item()
        chunk = text_chunk(out, joined, len(series), None if absent is None else gap_bytes(absent, Gap.NONE))
        if chunk:
            return chunk
    return objects_chunk(out, series.to_list())


def _exact_dtype(dtype: Any) -> Any:
    """Return a dtype whose values reach Python unchanged. Python's times lack nanoseconds, and end in 9999."""
    if dtype.is_temporal():
        return polars.Int64
    if isinstance(dtype, polars.Categorical | polars.Enum):
        return polars.String
    if isinstance(dtype, polars.List):
        return polars.List(_exact_dtype(dtype.inner))
    if isinstance(dtype, polars.Array):
        return polars.Array(_exact_dtype(dtype.inner), dtype.size)
    if isinstance(dtype, polars.Struct):
        return polars.Struct({field.name: _exact_dtype(field.dtype) for field in dtype.fields})
    return dtype


def _time_code(dtype: Any) -> str:
    if isinstance(dtype, polars.Datetime):
        return f"M8[{dtype.time_unit}]"
    if isinstance(dtype, polars.Duration):
        return f"m8[{dtype.time_unit}]"
    return "M8[D]" if dtype == polars.Date else "m8[ns]"
