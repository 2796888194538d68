import collections
import dataclasses
import decimal
import io
import os
import random
import re
import subprocess
import sys
import threading

import numpy as np
import pandas as pd
import polars as pl
import polars.testing
import pytest
from support.seeded import seeds
from support.values import SECRET, Order, every_value, pandas_columns, pandas_values, polars_columns, series_of

from sol_kernel.live.guest.encoding import Uncomparable, to_bytes, write
from sol_kernel.live.guest.encoding_format import CHUNK_ROWS, MAGIC, MAX_DEPTH
from sol_kernel.live.values.comparing import Unreadable, compare


@pytest.fixture
def compare_bytes(tmp_path):
    def run(old, new, names=(), tolerance=1e-9):
        for name, data in (("old", old), ("new", new)):
            (tmp_path / name).unlink(missing_ok=True)
            (tmp_path / name).write_bytes(data)
        found = compare(tmp_path / "old", tmp_path / "new", tolerance=tolerance, public_names=names)
        assert len(found) <= 5
        assert not [each for each in found if SECRET in each.summary or "Paris" in each.summary]
        return found

    return run


@pytest.fixture
def differences(compare_bytes):
    def run(old, new, names=(), tolerance=1e-9, **options):
        return compare_bytes(to_bytes(old, **options), to_bytes(new, **options), names, tolerance)

    return run


@pytest.fixture
def summaries(differences):
    return lambda *args, **kwargs: [each.summary for each in differences(*args, **kwargs)]


def crafted(outline, blobs=b""):
    return MAGIC + blobs + outline.encode() + len(outline).to_bytes(8, "little")


def agrees(assert_equal, old, new):
    try:
        assert_equal(old, new)
    except (AssertionError, TypeError):
        return False
    return True


def test_equal_values_give_equal_bytes():
    assert list(map(to_bytes, every_value())) == list(map(to_bytes, every_value()))


def test_every_value_is_equal_to_itself_when_decoded(differences):
    # The sign of the zero keeps the bytes from being equal.
    values = [*every_value(), *map(series_of, pandas_columns())]
    assert differences([0.0, *values], [-0.0, *values]) == []


def test_each_value_differs_from_its_neighbours(compare_bytes):
    files = list(map(to_bytes, every_value()))
    for at, old in enumerate(files):
        for new in files[max(0, at - 3) : at] + files[at + 1 : at + 4]:
            assert compare_bytes(old, new), (old, new)


@pytest.mark.slow
def test_each_value_differs_from_all_others(compare_bytes):
    files = set(map(to_bytes, [*every_value(), *map(series_of, pandas_columns())]))
    assert not [(old, new) for old in files for new in files - {old} if not compare_bytes(old, new)]


def test_sets_do_not_depend_on_the_hash_seed():
    code = "from sol_kernel.live.guest.encoding import to_bytes; print(to_bytes({frozenset('abc'), *'defgh', None}))"
    runs = [subprocess.check_output([sys.executable, "-c", code], env={"PYTHONHASHSEED": seed}) for seed in "12"]
    assert runs[0] == runs[1]


@pytest.mark.filterwarnings("ignore:Mismatched null-like")
@seeds
def test_agrees_with_pandas(differences, rng):
    def assert_equal(old, new):
        pd.testing.assert_frame_equal(old, new, check_exact=True)

    frames = [value for value in pandas_values() if isinstance(value, pd.DataFrame)]
    for _ in range(30):
        old, new = rng.choices(frames, k=2)
        assert agrees(assert_equal, old, new) == (not differences(old, new))


def test_a_changed_cell_is_found_in_any_dtype(differences):
    for column in pandas_columns():
        old = series_of(column).to_frame("a")
        (found,) = differences(old, old.take([0, 0, 2]).set_axis(old.index), ["a"])
        assert found.summary.startswith("1 of 3 values differs in column 'a', at row 1"), column
        assert found.rows[0].old != found.rows[0].new
    for series in polars_columns():
        assert not agrees(polars.testing.assert_series_equal, series, series[[0, 0, 2]])
        (found,) = differences(series, series[[0, 0, 2]])
        assert found.summary.startswith("1 of 3 values differs, at row 1"), series


@pytest.mark.parametrize(
    ("old", "new", "is_equal"),
    [
        (0.1 + 0.2, 0.3, True),
        (1.0, 1.0 + 1e-8, False),
        (1e-300, 2e-300, False),
        (0.0, 1e-17, False),
        ({"t": 50.0, "n": 9.0, "p": 1e-20}, {"t": 50.0, "n": 9.0, "p": 1e-15}, False),
        (float("inf"), 1e308, False),
        (1e308, -1e308, False),
        (np.float64(2), 2.0, True),
        (np.float64(0), 0.0, True),
        (np.str_(""), "", True),
        (10**30, 10**30 + 1, False),
        (decimal.Decimal("1.50"), decimal.Decimal("1.5"), True),
        (pd.RangeIndex(3), pd.Index([0, 1, 2]), True),
        (np.array([2**62]), np.array([2**62 + 1]), False),
        (np.ma.array([1, 2], mask=[0, 1]), np.ma.array([1, 3], mask=[0, 1]), True),
        (pl.Series([1.0, None]), pl.Series([1.0, float("nan")]), False),
        (pd.Series(["a", None], dtype=object), pd.Series(["a", np.nan], dtype=object), False),
    ],
)
def test_rules(differences, old, new, is_equal):
    assert (not differences(old, new)) == is_equal


@pytest.mark.parametrize("make", [list, np.array, pd.Series, pl.Series, lambda values: dict(enumerate(values * 9))])
def test_near_zero(differences, make):
    assert not differences(make([5.0, 0.0, -5.0]), make([5.0, 1e-15, -5.0]))
    assert differences(make([5e-15, 0.0, -5e-15]), make([5e-15, 1e-15, -5e-15]))
    assert differences(make([1e18, 1e18, 1e-6]), make([1e18, 1e18, 2e-6]))
    assert not differences(make([1.0]), make([1.001]), tolerance=0.01)


def test_totals_that_skip_missing_values(differences):
    old = pd.Series(1.0, index=[f"{SECRET}{n}" for n in range(500)])
    new = old.copy()
    old.iloc[10:17] = np.nan
    (found,) = differences(old, new)
    assert found.summary == (
        "7 of 500 values differ, at rows 10, 11, 12, 13, 14, and others; "
        "in 7 of them only the old code gives a missing value"
    )
    assert (found.rows[0].position, found.rows[0].old, found.rows[0].new) == (f"row 10 ('{SECRET}10')", "nan", "1.0")


@pytest.mark.parametrize(
    "make", [pd.DataFrame, pl.DataFrame, lambda columns: pd.DataFrame(columns).set_index("key")], ids=range(3)
)
def test_rows_are_matched_before_values_are_counted(summaries, make):
    old = make({"key": ["a", "b", "c", SECRET], "total": [1.0, 2, 3, 4]})
    new = make({"key": ["c", "b", "a"], "total": [3.0, 9, 1]})
    assert summaries(old, new, ["total"]) == [
        "the new value lacks 1 of the old one's 4 rows (row 3)",
        "the order of the rows differs: 2 of 3 have moved",
        "1 of 3 values differs in column 'total', at row 1",
    ]


def test_values_are_counted_across_dtypes(summaries):
    assert summaries(pd.Series([1, 2, 3]), pd.Series([1.0, 2, 4])) == [
        "the dtype differs: old int64, new float64",
        "1 of 3 values differs, at row 2",
    ]


def test_order_is_its_own_difference(summaries):
    assert summaries({"a": 1, "b": 2}, {"b": 2, "a": 1}) == ["the order of the keys differs: 2 of 2 have moved"]


def test_records_are_counted_together(summaries):
    old = [Order(SECRET, float(n)) for n in range(10)]
    new = [*old[:8], Order(SECRET, 0.0), Order("b", 9.0)]
    assert summaries(old, new, ["total"]) == ["2 of 20 values differ, at item 8, field 'total'; item 9, field 0"]


@pytest.mark.slow
@seeds
def test_a_difference_is_found_in_any_chunk(summaries, rng):
    old = pd.DataFrame({"number": np.arange(2 * CHUNK_ROWS + 5.0)})
    new = old.copy()
    at = rng.randrange(len(old))
    new.iloc[at, 0] = -1
    assert summaries(old, new) == [f"1 of {len(old):,} values differs in column 0, at row {at}"]


def test_long_texts_are_shown_where_they_differ(differences):
    (found,) = differences("x" * 500 + "old", "x" * 500 + "new")
    assert found.rows[0].old.endswith("old'")


class AlwaysEqual(float):
    def __eq__(self, other):
        raise AssertionError


class Frame(pd.DataFrame):
    pass


def cycle():
    items = []
    items.append(items)
    return items


def nested(depth):
    return [nested(depth - 1)] if depth else 1.0


@pytest.mark.parametrize(
    "value",
    [AlwaysEqual(), [object()], Frame(), iter([]), pl.LazyFrame(), cycle(), nested(MAX_DEPTH + 1), len],
    ids=lambda value: type(value).__name__,
)
def test_uncomparable(value, tmp_path):
    with pytest.raises(Uncomparable):
        write(value, tmp_path / "value")


def test_the_deepest_value_is_readable(differences):
    assert not differences([0.0, nested(MAX_DEPTH - 1)], [-0.0, nested(MAX_DEPTH - 1)])


def test_an_uncomparable_cell_is_named():
    with pytest.raises(Uncomparable) as caught:
        to_bytes(pd.Series([threading.Lock()]))
    assert caught.value.args[0] == "_thread.lock"


def test_own_classes_lose_their_module(differences):
    old, new = (dataclasses.make_dataclass("Total", ["a"], namespace={"__module__": name}) for name in "xy")
    old.__module__ = "x"
    new.__module__ = "y"
    assert differences(old(1), new(1))
    assert not differences(old(1), new(1), own_modules=["x", "y"])


class Slotted:
    __slots__ = ("__hidden", "unset")

    def __init__(self, value):
        self.__hidden = value


class Bag(dict):
    pass


@pytest.mark.parametrize(
    "make",
    [
        *(Slotted, random.Random, np.random.default_rng, np.random.RandomState, AlwaysEqual, ValueError),
        *(lambda n: Bag(a=n), lambda n: Frame({"a": [n]}), lambda n: io.StringIO(str(n)), lambda n: re.compile(str(n))),
        *(lambda n: collections.UserList([n]), lambda n: [len, sum, np.sum][n], lambda n: [os, int, cycle][n]),
    ],
)
def test_by_attributes(differences, make):
    assert not differences(make(1), make(1), by_attributes=True)
    assert differences(make(1), make(2), by_attributes=True)


@pytest.mark.parametrize("value", [threading.Lock(), (n for n in "a"), iter([]), pl.LazyFrame()], ids=range(4))
def test_unreadable_state(value):
    with pytest.raises(Uncomparable):
        to_bytes(value, by_attributes=True)


@seeds
def test_damage_gives_a_result_or_unreadable(compare_bytes, rng):
    files = list(map(to_bytes, [*every_value(), *map(series_of, pandas_columns())]))
    tokens = [b"-1", b"0", b"2", b"null", b"true", b"[]", b'"text"', b'"objects"', b'"<M8"', b'"|O"', b"9" * 19, b"1.5"]
    refused = 0
    for old in rng.choices(files, k=150):
        length = int.from_bytes(old[-8:], "little")
        outline = old[-8 - length : -8]
        start, end = rng.choice(list(re.finditer(rb'"[^"]*"|[\w.]+', outline))).span()
        outline = outline[:start] + rng.choice(tokens) + outline[end:]
        at = rng.randrange(len(old))
        edited = old[: -8 - length] + outline + len(outline).to_bytes(8, "little")
        for new in (edited, old[:at] + rng.randbytes(1) + old[at + 1 :], old[:at]):
            try:
                compare_bytes(old, new)
            except Unreadable:
                refused += 1
    assert refused >= 150


@pytest.mark.parametrize(
    "new",
    [
        b"",
        crafted("[" * 100_000 + "]" * 100_000),
        crafted("9" * 100_000),
        crafted('{"a":1}'),
        crafted(f'["{SECRET}","a"]'),
        crafted('["ndarray",[1],["chunks","object",1,[["|O",8,null]]]]', bytes(8)),
        crafted('["ndarray",[1000000000000],["range","int64",1000000000000,0,1]]'),
        crafted("1", b"left over"),
    ],
    ids=range(8),
)
def test_crafted_files_are_unreadable(compare_bytes, new):
    with pytest.raises(Unreadable):
        compare_bytes(to_bytes(np.arange(1)), new)


def test_a_huge_range_is_not_read(summaries):
    found = summaries(pd.DataFrame(index=["a"]), pd.DataFrame(index=range(10**15)))
    assert f"the number of rows differs: old 1, new {10**15:,}" in found


def test_a_crafted_dtype_is_not_repeated(compare_bytes):
    new = crafted(f'["ndarray",[0],["chunks","int64 {SECRET}",0,[]]]')
    assert compare_bytes(to_bytes(np.arange(1)), new)


def test_links_and_pipes_are_unreadable(tmp_path):
    write(1, tmp_path / "old")
    (tmp_path / "link").symlink_to("old")
    os.mkfifo(tmp_path / "pipe")
    for name in ("link", "pipe", "missing", "."):
        with pytest.raises(Unreadable):
            compare(tmp_path / "old", tmp_path / name, tolerance=0, public_names=())


def test_the_dtypes_of_a_frame_can_be_compared(differences):
    names = [f"{SECRET}{n}" for n in range(200)]
    frame = pd.DataFrame({"name": names, "kind": pd.Categorical(names), "count": pd.array(range(200), dtype="Int64")})
    assert not differences([0.0, frame.dtypes], [-0.0, frame.copy().dtypes])
    assert differences(frame.dtypes, frame.astype({"count": "Int32"}).dtypes)
    assert differences(frame.dtypes, frame.assign(kind=frame["kind"].cat.remove_categories(names[100])).dtypes)


@pytest.mark.parametrize(
    "grouped",
    [
        lambda frame, by: frame.groupby(by),
        lambda frame, by: frame.groupby(by)["price"],
        lambda frame, by: frame.resample({"shop": "D", "price": "2D"}[by]),
    ],
)
def test_reading_a_groupby_does_not_change_it(differences, grouped):
    frame = pd.DataFrame({"shop": [1, 2, 1], "price": [1.0, 2.0, 4.0]}, index=pd.date_range("2020", periods=3))
    looped = grouped(frame, "shop")
    list(looped)
    summed = grouped(frame, "shop")
    summed.sum()
    assert not differences(looped, summed, by_attributes=True)
    assert differences(looped, grouped(frame, "price"), by_attributes=True)
    assert differences(looped, grouped(frame.assign(price=0.0), "shop"), by_attributes=True)
