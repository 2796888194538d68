"""numpy's scalars and arrays. It is imported only for a value of numpy's."""

from __future__ import annotations

from typing import Any

import numpy

from .encoding_columns import NUMBER_KINDS, array_column, column, numbers_chunk, objects_chunk
from .encoding_format import Encoder, Gap, Outline

_DOUBLE_BYTES = 8


def outline(out: Encoder, value: Any) -> Outline | None:
    """Return the value's outline, or None if its type is not one that we know."""
    cls = type(value)
    if cls is numpy.ndarray:
        return _array(out, "ndarray", value)
    if cls in (numpy.matrix, numpy.recarray):
        return _array(out, cls.__name__, numpy.asarray(value))
    if isinstance(value, numpy.generic):
        return _scalar(out, value)
    if isinstance(value, numpy.dtype):
        return ["dtype", str(value)]
    if cls is numpy.ma.MaskedArray:
        return _array(out, "MaskedArray", value)
    if value is numpy.ma.masked:
        return ["masked", "masked"]
    return None


def _scalar(out: Encoder, value: Any) -> Outline:
    dtype = value.dtype
    # These are subclasses of Python's own types, and hold the same values.
    if type(value) in (numpy.float64, numpy.complex128):
        return out.encode(value.item())
    if type(value) is numpy.str_:
        return str.__str__(value)
    if type(value) is numpy.bytes_:
        return out.encode(bytes(value))
    if dtype.kind == "V":
        return _array(out, "numpy.void", numpy.asarray(value))
    if dtype.kind in "mM":
        return [f"numpy.{type(value).__name__}", f"{value} [{numpy.datetime_data(dtype)[0]}]"]
    if dtype.kind in "fc" and value.real.itemsize > _DOUBLE_BYTES:
        return ["numpy.longdouble", str(value)]
    if dtype.kind == "c":
        return [f"numpy.{dtype.name}", float(value.real), float(value.imag)]
    return [f"numpy.{dtype.name}", value.item()]


def _array(out: Encoder, kind: str, value: Any) -> Outline:
    names = value.dtype.names
    if names is not None:
        fields = [out.encode(value[name]) for name in names]
        return ["structured array", f"{kind} of shape {value.shape}", list(names), fields]
    dtype = str(value.dtype)
    if kind != "MaskedArray":
        return [kind, list(value.shape), array_column(out, dtype, value.reshape(-1))]
    data = numpy.asarray(value.data).reshape(-1)
    mask = numpy.ma.getmaskarray(value).reshape(-1)
    return [kind, list(value.shape), column(dtype, len(data), lambda rows: _masked_chunk(out, data[rows], mask[rows]))]


def _masked_chunk(out: Encoder, data: Any, mask: Any) -> Outline:
    if data.dtype.kind in NUMBER_KINDS:
        return numbers_chunk(out, data, mask, Gap.MASKED)
    pairs = zip(data.tolist(), mask.tolist(), strict=True)
    return objects_chunk(out, [numpy.ma.masked if hidden else item for item, hidden in pairs])
