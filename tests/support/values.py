"""Values of every sort that can be compared. Each call makes them anew, and no two in a list are equal."""

import collections
import dataclasses
import datetime as dt
import decimal
import enum
import fractions
import importlib.util
import pathlib
import types
import uuid
import zoneinfo

import numpy as np
import pandas as pd
import polars as pl

SECRET = "zq7secret"
Point = collections.namedtuple("Point", "x y")
Colour = enum.Enum("Colour", "RED GREEN")


@dataclasses.dataclass(frozen=True)
class Order:
    customer: object
    total: object


def plain_values():
    paris = zoneinfo.ZoneInfo("Europe/Paris")
    return [
        *(None, True, False, 0, 1, 1.0, float("nan"), float("inf"), 1j, 2**63, 2**63 + 1, 7**9000, 7**9000 + 1, ...),
        *("", SECRET, "\ud83d\ude00", "\U0001f600", 'a\\"[{', b"1", bytearray(b"1"), b"x" * 999, b"x" * 998 + b"y"),
        *(range(3), range(4), slice(1, 2), [], (), {}, set(), frozenset(), [1, 2], [2, 1], (1, 2), [[1], 2]),
        *({SECRET: 1, "b": 2}, {"b": 2, SECRET: 1}, {1: SECRET}, {1.0: SECRET}, {(1, SECRET): [1.5]}, {SECRET, "b", 3}),
        *(collections.deque([1]), collections.deque([1], 4), collections.OrderedDict(a=1), collections.Counter(a=1)),
        *(collections.defaultdict(int, a=1), collections.defaultdict(list, a=1), {"a": 1}.keys()),
        *(Point(1, 2), Point(1, SECRET), types.SimpleNamespace(**{SECRET: 1}), Order(SECRET, 1.5), Order("b", 1.5)),
        *(
            decimal.Decimal(1),
            decimal.Decimal("1." + "0" * 40 + "1"),
            fractions.Fraction(1, 3),
            Colour.RED,
            Colour.GREEN,
        ),
        *(
            dt.date(2020, 1, 1),
            dt.datetime(2020, 1, 1),
            dt.datetime(2020, 1, 1, tzinfo=paris),
            dt.time(1, tzinfo=dt.UTC),
        ),
        *(dt.timedelta(1), uuid.UUID(int=1), pathlib.Path(SECRET)),
        *(np.int64(1), np.int8(1), np.float32(1), np.bool_(True), np.complex64(1), np.longdouble(1)),
        *(np.datetime64("2020-01-01"), np.timedelta64(1, "s"), pd.NA, pd.NaT, pd.Timedelta(1), pd.Interval(0, 1)),
        *(pd.Timestamp(1), pd.Timestamp(2), pd.Timestamp(1, tz="Europe/Paris"), pd.Period("2020-01")),
    ]


def arrays():
    fields = [(SECRET, "i4"), ("b", "f8", (2,))]
    return [
        *(np.arange(6), np.arange(6.0), np.arange(6).reshape(2, 3), np.arange(6).reshape(3, 2).T, np.array(1.0)),
        *(np.arange(6, dtype=">i2"), np.empty((10**12, 0)), np.array([1j, np.nan]), np.array([True, False])),
        *(np.array([SECRET, "a\0b"]), np.array([b"a"]), np.array([1, SECRET, None, np.arange(2)], dtype=object)),
        *(np.array(["2020", "NaT"], "M8[D]"), np.array([1, 2], "m8[s]"), np.ones(2, "f2"), np.ones(2, np.longdouble)),
        *(np.zeros(2, fields), np.ones(2, fields), np.ones(2, fields)[0], np.ones(2, fields).view(np.recarray)),
        *(np.ma.array([1, 2], mask=[0, 1]), np.ma.array([1, 2], mask=[1, 0]), np.ma.array(["a", "b"], mask=[1, 0])),
    ]


def pandas_columns():
    """Return arrays of three values, of which the first two differ."""
    days = pd.to_datetime(["2020-01-01", "2020-01-02", None])
    columns = [
        *(np.array([1, 2, 3]), np.array([1.0, 2, np.nan]), np.array([1, 2, 3], "f4"), np.array([True, False, True])),
        *(pd.array([1, 2, None], "Int64"), pd.array([1, 2, None], "Float64"), pd.array([True, False, None], "boolean")),
        *(pd.array([SECRET, "b", None], "string[python]"), pd.Series([SECRET, "", None]).array),
        *(np.array([SECRET, "b", np.nan], object), np.array([[1], {SECRET: 2}, None], object)),
        *(pd.Categorical([SECRET, "b", None]), pd.Categorical([SECRET, "b", None], [SECRET, "b"])),
        *(pd.Categorical([SECRET, "b", None], ordered=True), pd.cut([1, 5, 9], 3), pd.arrays.SparseArray([0, 1, 0])),
        *(days.array, days.tz_localize("Europe/Paris").array, days.to_period("D").array, (days - days[0]).array),
        pd.arrays.IntervalArray.from_breaks([0, 1, 2, 3]),
    ]
    if importlib.util.find_spec("pyarrow"):
        import pyarrow as pa

        contents = [
            [1, 2],
            [1.0, 2.0],
            [True, False],
            [SECRET, "b"],
            ["a\0", "b"],
            [[1], [2]],
            [{SECRET: 1}, {SECRET: 2}],
        ]
        contents += [list(days[:2].date), list(days[:2].tz_localize("UTC")), [dt.time(1), dt.time(2)], [b"a", b"b"]]
        columns += [pd.arrays.ArrowExtensionArray(pa.array([*values, None])) for values in contents]
        columns.append(pd.array([SECRET, "b", None], "string[pyarrow]"))
    return columns


def pandas_values():
    frame = pd.DataFrame({"a": [1, 2, 3], SECRET: [1.0, 2, 3]})
    levels = pd.MultiIndex.from_tuples([(SECRET, 1), (SECRET, 2), (None, 1)], names=[1, 0])
    days = pd.date_range("2020", periods=3)
    indexes = [levels, days, pd.DatetimeIndex(list(days)), pd.RangeIndex(1, 4), pd.RangeIndex(3, name=SECRET)]
    indexes += [pd.Index([SECRET, "b", "b"]), pd.CategoricalIndex([SECRET, "b", "b"]), pd.interval_range(0, 3)]
    return [
        *(frame, frame[::-1], frame[:2], frame[:0], frame[[SECRET, "a"]], frame[["a", "a"]], frame[[]], pd.DataFrame()),
        *(frame.set_flags(allows_duplicate_labels=False), frame.set_axis(levels[:2], axis=1), frame["a"], frame.T),
        *(frame.set_axis(index) for index in indexes),
        *indexes,
        pd.RangeIndex(10**15),
        pd.RangeIndex(1, 10**15),
        pd.array([1, None], "Int8"),
    ]


def polars_columns():
    """Return series of three values, of which the first two differ."""
    contents = [[1, 2], [1.0, float("nan")], [True, False], [SECRET, ""], ["a\0", "b"], [b"a", b"b"], [[1.0], [2.0]]]
    contents += [[{SECRET: 1}, {SECRET: 2}], [dt.date(2020, 1, 1), dt.date(2020, 1, 2)], [dt.time(1), dt.time(2)]]
    contents += [[decimal.Decimal("1.5"), decimal.Decimal("2.5")]]
    casts = [pl.UInt8, pl.Float32, pl.Datetime("ns"), pl.Datetime("us", "Europe/Paris"), pl.Duration("ns")]
    return [
        *(pl.Series("a", [*values, None]) for values in contents),
        *(pl.Series("a", [1, 2, None]).cast(dtype) for dtype in casts),
        *(pl.Series("a", [SECRET, "b", None], dtype) for dtype in (pl.Categorical, pl.Enum([SECRET, "b"]))),
        pl.Series("a", [[1], [2], None]).cast(pl.List(pl.Datetime("ns"))),
        pl.Series("a", [[1, 2], [2, 3], None], pl.Array(pl.Int8, 2)),
    ]


def series_of(column):
    return pd.Series(column, dtype=column.dtype)


def every_value():
    frame = pl.DataFrame({"a": [1, 2], SECRET: [1.0, 2.0]})
    polars_frames = [frame, frame.reverse(), frame.clear(), frame.select(SECRET, "a"), pl.DataFrame()]
    return [*plain_values(), *arrays(), *pandas_values(), *polars_columns(), *polars_frames]
