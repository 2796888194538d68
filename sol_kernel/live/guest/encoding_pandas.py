"""pandas' scalars, arrays and tables. It is imported only for a value of pandas'."""

from __future__ import annotations

import importlib
from typing import Any

import numpy
import pandas

from .encoding_atoms import zone_text
from .encoding_columns import array_column, column, gap_bytes, numbers_chunk, objects_chunk, text_chunk
from .encoding_format import SEPARATOR, Encoder, Facet, Gap, Outline, Uncomparable, qualified_name

_MASKED_ARRAYS = (pandas.arrays.IntegerArray, pandas.arrays.FloatingArray, pandas.arrays.BooleanArray)
_INT64_LIMIT = 1 << 63


def outline(out: Encoder, value: Any) -> Outline | None:
    """Return the value's outline, or None if its type is not one that we know."""
    cls = type(value)
    if cls is pandas.DataFrame:
        return _frame(out, value)
    if cls is pandas.Series:
        facets = {Facet.NAME: value.name, **_row_facets(value)}
        return ["Series", len(value), out.encode(_plain(facets)), _levels(out, value.index), [], [_column(out, value)]]
    if isinstance(value, pandas.Index):
        return ["Index", len(value), out.encode(_plain(_index_facets(value))), [], [], _levels(out, value)]
    if isinstance(value, pandas.api.extensions.ExtensionArray):
        return ["pandas array", [len(value)], _column(out, pandas.Series(value, dtype=value.dtype, copy=False))]
    if isinstance(value, pandas.api.extensions.ExtensionDtype):
        return ["dtype", _dtype_text(value)]
    return _scalar(out, value)


def _dtype_text(dtype: Any) -> str:
    if not isinstance(dtype, pandas.CategoricalDtype) or dtype.categories is None:
        return repr(dtype)
    # Its own repr leaves out the middle of a long list.
    name = "category(ordered)" if dtype.ordered else "category"
    return f"{name} of {dtype.categories.dtype}: {dtype.categories.tolist()}"


def _scalar(out: Encoder, value: Any) -> Outline | None:
    cls = type(value)
    if value is pandas.NA:
        return ["NA", "<NA>"]
    if value is pandas.NaT:
        return ["NaT", "NaT"]
    if cls is pandas.Timestamp:
        return ["Timestamp", f"{value}{zone_text(value.tzinfo)}"]
    if cls is pandas.Timedelta:
        return ["Timedelta", str(value)]
    if cls is pandas.Period:
        return ["Period", f"{value} [{value.freqstr}]"]
    if cls is pandas.Interval:
        ends = [end.item() if isinstance(end, numpy.number) else end for end in (value.left, value.right)]
        return ["Interval", "", ["left", "right", "closed"], [*map(out.encode, ends), value.closed]]
    return None


def _frame(out: Encoder, frame: Any) -> Outline:
    facets = {
        **_row_facets(frame),
        Facet.LABELS_CLASS: _index_class(frame.columns),
        Facet.LABELS_NAMES: list(frame.columns.names),
    }
    return [
        "DataFrame",
        len(frame),
        out.encode(_plain(facets)),
        _levels(out, frame.index),
        _levels(out, frame.columns),
        [_column(out, series) for _, series in frame.items()],
    ]


def _plain(facets: dict[Facet, Any]) -> dict[str, Any]:
    # pandas gives a name that it took from an index as a scalar of numpy's.
    return {facet.value: item.item() if isinstance(item, numpy.integer) else item for facet, item in facets.items()}


def _row_facets(table: Any) -> dict[Facet, Any]:
    return {Facet.FLAGS: table.flags.allows_duplicate_labels, **_index_facets(table.index)}


def _index_facets(index: Any) -> dict[Facet, Any]:
    return {
        Facet.INDEX_CLASS: _index_class(index),
        Facet.INDEX_NAMES: list(index.names),
        Facet.INDEX_FREQUENCY: getattr(index, "freqstr", None),
    }


def _index_class(index: Any) -> str:
    # pandas.testing takes a RangeIndex for an Index of int64.
    return "Index" if type(index) is pandas.RangeIndex else type(index).__name__


def _levels(out: Encoder, index: Any) -> list[Outline]:
    if isinstance(index, pandas.RangeIndex) and max(abs(index.start), abs(index.step)) < _INT64_LIMIT:
        return [["range", "int64", len(index), int(index.start), int(index.step)]]
    if not isinstance(index, pandas.MultiIndex):
        return [_column(out, index)]
    unnamed = index.set_names([None] * index.nlevels)  # a level's name may be another's number
    return [_column(out, unnamed.get_level_values(level)) for level in range(index.nlevels)]


def _column(out: Encoder, labelled: Any) -> Outline:
    """Return the outline of the values of a Series or a flat Index."""
    dtype = labelled.dtype
    if isinstance(dtype, numpy.dtype):
        return array_column(out, str(dtype), labelled.to_numpy())
    if type(dtype).__module__.partition(".")[0] != "pandas":
        raise Uncomparable(qualified_name(type(dtype)))
    values = labelled.array
    if isinstance(dtype, pandas.CategoricalDtype):
        name = "category(ordered)" if dtype.ordered else "category"
        codes = array_column(out, "codes", values.codes)
        return ["coded", name, len(values), codes, _column(out, dtype.categories.to_flat_index())]
    if isinstance(dtype, pandas.DatetimeTZDtype):
        name = f"datetime64[{dtype.unit}]{zone_text(dtype.tz)}"
        return array_column(out, name, values.tz_convert(None).to_numpy())
    if isinstance(dtype, pandas.SparseDtype):
        return array_column(out, str(dtype), values.to_dense())
    name = f"{dtype}({dtype.storage})" if isinstance(dtype, pandas.StringDtype) else str(dtype)
    return column(name, len(values), lambda rows: _extension_chunk(out, values[rows]))


def _extension_chunk(out: Encoder, values: Any) -> Outline:
    if isinstance(values, _MASKED_ARRAYS):
        dtype = values.dtype.numpy_dtype
        return numbers_chunk(out, values.to_numpy(dtype=dtype, na_value=dtype.type(0)), values.isna(), Gap.NA)
    if isinstance(values, pandas.arrays.ArrowExtensionArray):
        return _arrow_chunk(out, values)
    return objects_chunk(out, numpy.asarray(values, dtype=object).tolist())


def _arrow_chunk(out: Encoder, values: Any) -> Outline:
    pyarrow = importlib.import_module("pyarrow")
    compute = importlib.import_module("pyarrow.compute")

    array = values.__arrow_array__().combine_chunks()
    absent = array.is_null().to_numpy(zero_copy_only=False)
    gap = Gap.NA if values.dtype.na_value is pandas.NA else Gap.NAN
    types = pyarrow.types
    if types.is_string(array.type) or types.is_large_string(array.type):
        texts = array.cast(pyarrow.large_string()).fill_null("")
        together = pyarrow.LargeListArray.from_arrays([0, len(texts)], texts)
        joined = compute.binary_join(together, pyarrow.scalar(SEPARATOR, texts.type))[0].as_buffer()
        chunk = text_chunk(out, joined.to_pybytes(), len(texts), gap_bytes(absent, gap) if absent.any() else None)
        if chunk:
            return chunk
    elif types.is_integer(array.type) or types.is_boolean(array.type):
        zero = pyarrow.scalar(0).cast(array.type)
        return numbers_chunk(out, array.fill_null(zero).to_numpy(zero_copy_only=False), absent, gap)
    elif types.is_floating(array.type) or types.is_timestamp(array.type) or types.is_duration(array.type):
        return numbers_chunk(out, array.to_numpy(zero_copy_only=False), absent, gap)
    elif types.is_time64(array.type):  # Python's time has no nanoseconds
        since_midnight = array.cast(pyarrow.int64()).cast(pyarrow.duration(array.type.unit))
        return numbers_chunk(out, since_midnight.to_numpy(zero_copy_only=False), absent, gap)
    return objects_chunk(out, [values.dtype.na_value if item is None else item for item in array.to_pylist()])
