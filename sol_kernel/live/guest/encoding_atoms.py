"""Values of the standard library that have no parts. Each becomes a text that is the same only for equal values."""

from __future__ import annotations

import datetime
import decimal
import fractions
import hashlib
import pathlib
import uuid
from collections.abc import Callable
from typing import Any

from .encoding_format import Outline, Uncomparable, qualified_name

_SHOWN_BYTES = 200
_DECIMAL_BITS = 2000  # Python may refuse to print a longer int in decimal
_PLAIN_ZEROS = 30
_ZONE_LIBRARIES = ("datetime", "zoneinfo", "pytz", "dateutil")


def integer_text(value: int) -> str:
    return str(value) if value.bit_length() <= _DECIMAL_BITS else hex(value)


def zone_text(zone: datetime.tzinfo | None) -> str:
    """Return the zone's name in brackets, or nothing for no zone. Raises Uncomparable for a class of the user's."""
    if zone is None:
        return ""
    if type(zone).__module__.partition(".")[0] not in _ZONE_LIBRARIES:
        raise Uncomparable(qualified_name(type(zone)))
    name = str(zone)
    return " [UTC]" if name == "tzutc()" else f" [{name}]"


def _moment_text(value: datetime.datetime | datetime.time) -> str:
    zone = zone_text(value.tzinfo)
    return f"{value}{zone}"


def _bytes_text(value: bytes | bytearray) -> str:
    if len(value) <= _SHOWN_BYTES:
        return repr(bytes(value))
    return f"{len(value)} bytes, sha256 {hashlib.sha256(value).hexdigest()}"


def _decimal_text(value: decimal.Decimal) -> str:
    if value.is_nan():
        return "NaN"
    if value.is_zero():
        return "0"
    # The thread's own context would round.
    exact = decimal.Context(prec=decimal.MAX_PREC, Emax=decimal.MAX_EMAX, Emin=decimal.MIN_EMIN)
    normal = value.normalize(exact)
    return format(normal, "f" if abs(normal.adjusted()) <= _PLAIN_ZEROS else "E")


def _fraction_text(value: fractions.Fraction) -> str:
    return f"{integer_text(value.numerator)}/{integer_text(value.denominator)}"


def _range_text(value: range) -> str:
    if not value:
        return "range(0)"
    step = value.step if value[1:] else 1
    stop = value[-1] + (1 if step > 0 else -1)
    return f"range({integer_text(value.start)}, {integer_text(stop)}, {integer_text(step)})"


_TEXTS: dict[type, tuple[str, Callable[[Any], str]]] = {
    int: ("int", integer_text),
    bytes: ("bytes", _bytes_text),
    bytearray: ("bytearray", _bytes_text),
    range: ("range", _range_text),
    type(...): ("ellipsis", repr),
    decimal.Decimal: ("Decimal", _decimal_text),
    fractions.Fraction: ("Fraction", _fraction_text),
    datetime.date: ("date", str),
    datetime.time: ("time", _moment_text),
    datetime.datetime: ("datetime", _moment_text),
    datetime.timedelta: ("timedelta", str),
    uuid.UUID: ("UUID", str),
    pathlib.PosixPath: ("Path", str),
    pathlib.PurePosixPath: ("PurePosixPath", str),
    pathlib.PureWindowsPath: ("PureWindowsPath", str),
}


def atom(value: Any) -> Outline | None:
    """Return the value's outline, or None if it is no atom."""
    if type(value) is complex:
        return ["complex", value.real, value.imag]
    if type(value) not in _TEXTS:
        return None
    kind, text = _TEXTS[type(value)]
    return [kind, text(value)]
