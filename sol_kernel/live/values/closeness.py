"""When two floats count as equal."""

from __future__ import annotations

import cmath
import math
import statistics
from collections.abc import Sequence
from typing import Any

SAMPLE_SIZE = 1000
_NOISE_SHARE = 1e-3


def noise_floor(old: Sequence[Any], tolerance: float) -> float:
    """Return the absolute tolerance among some floats, which lets a sum that cancels differ by its rounding.

    It follows the median size of the old values, so tiny values get a tiny one, and an outlier cannot widen it.
    It is never above `tolerance` itself. Whatever is not a float is passed over.
    """
    sample = old[:: max(1, len(old) // SAMPLE_SIZE)]
    sizes = [abs(value) for value in sample if isinstance(value, float) and value and math.isfinite(value)]
    return tolerance * min(1, _NOISE_SHARE * statistics.median_low(sizes)) if sizes else 0


def close(old: complex, new: complex, tolerance: float, floor: float) -> bool:
    if old == new or (cmath.isnan(old) and cmath.isnan(new)):
        return True
    if not (cmath.isfinite(old) and cmath.isfinite(new)):
        return False
    return _size(new - old) <= max(tolerance * _size(old), floor)


def _size(number: complex) -> float:
    return max(abs(number.real), abs(number.imag))  # the modulus can overflow


def close_each(old: Any, new: Any, tolerance: float, floor: float) -> Any:
    """`close`, for two numpy arrays."""
    import numpy

    def size(numbers: Any) -> Any:
        return numpy.maximum(abs(numbers.real), abs(numbers.imag)) if numbers.dtype.kind == "c" else abs(numbers)

    with numpy.errstate(all="ignore"):
        wide = numpy.result_type(old, new, "f8")
        old = old.astype(wide, copy=False)
        new = new.astype(wide, copy=False)
        near = size(new - old) <= numpy.maximum(tolerance * size(old), floor)
        finite = numpy.isfinite(old) & numpy.isfinite(new)
        return (old == new) | (numpy.isnan(old) & numpy.isnan(new)) | (near & finite)
