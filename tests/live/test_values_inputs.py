import numpy as np
import pandas as pd
import polars as pl
import pytest
from support.values import SECRET, Order, Point, every_value, pandas_columns, polars_columns, series_of

from sol_kernel.live.cases import Call, with_derived
from sol_kernel.live.guest.encoding import to_bytes
from sol_kernel.live.values.schema import MAX_CHARACTERS, is_table, names_in, sample, schema
from sol_kernel.live.values.variants import MAX_ROWS, variants

LABELS = ["empty", "one row", "shuffled", "with missing values", "with duplicates"]


def derived(value):
    return {label: args[0] for label, (args, _) in variants((value,), {}).items()}


def orders(length):
    return pd.DataFrame({"shop": [f"s{n % 7}" for n in range(length)], "price": np.arange(length) / 2, "units": 1})


def test_variants_of_a_frame():
    found = derived(orders(5000))
    assert list(found) == LABELS
    assert [len(frame) for frame in found.values()] == [0, 1, MAX_ROWS, MAX_ROWS, MAX_ROWS * 1.2]
    assert not found["shuffled"].price.is_monotonic_increasing
    assert found["with missing values"].isna().any().tolist() == [True, True, False]
    assert not found["with missing values"][["shop", "price"]].isna().all(axis=1).any()
    assert found["with duplicates"].duplicated().any()
    assert all(frame.index.equals(pd.RangeIndex(len(frame))) for frame in found.values())


def test_variants_are_seeded_and_change_nothing():
    for value in every_value():
        before = to_bytes(value)
        found = derived(value)
        assert to_bytes(value) == before
        assert to_bytes(found) == to_bytes(derived(value))
        assert before not in map(to_bytes, found.values())
        assert type(value) is pd.RangeIndex or all(type(each) is type(value) for each in found.values())


def test_variants_keep_dtypes():
    for column in pandas_columns():
        frame = series_of(column)[:2].to_frame("a")
        found = derived(frame)
        assert all(each.dtypes.equals(frame.dtypes) for each in found.values())
        assert "with missing values" in found or str(frame.a.dtype).startswith(("int", "bool", "Sparse[int"))
    for series in polars_columns():
        found = derived(series[:2].to_frame())
        assert list(found) == LABELS
        assert all(each.dtypes == [series.dtype] for each in found.values())


def test_variants_share_nothing_with_the_original():
    cell = [1]
    lookup = {"a": cell}
    for args, kwargs in variants((pd.DataFrame({"a": [cell, [2]]}),), {"lookup": lookup}).values():
        assert not any(each is cell for each in args[0].a)
        assert kwargs["lookup"] == lookup
        assert kwargs["lookup"]["a"] is not cell


def test_arguments_of_one_length_change_in_step():
    x = np.arange(30)
    for label, (args, kwargs) in variants(({"x": x, "z": x.tolist()},), {"y": pd.Series(x * 2)}).items():
        assert (args[0]["x"] * 2).tolist() == kwargs["y"].tolist()
        assert label == "with missing values" or args[0]["x"].tolist() == args[0]["z"]


def test_a_lookup_table_and_settings_stay_whole():
    shops = pd.DataFrame({"shop": ["s0", "s1"], "rate": [0.1, 0.2]})
    found = variants((shops, orders(3), ["shop", "price", "units"], (1, 2, 3, 4)), {})
    assert list(found) == LABELS
    for args, _ in found.values():
        assert args[0].equals(shops)
        assert args[2:] == (["shop", "price", "units"], (1, 2, 3, 4))


@pytest.mark.parametrize("make", [Order, Point, lambda *cells: cells, lambda a, b: {"a": a, "b": b}])
def test_records_get_missing_values(make):
    blanked = derived([make(f"c{n}", float(n)) for n in range(10)])["with missing values"]
    assert "None" in repr(blanked)
    assert "nan" in repr(blanked)


@pytest.mark.parametrize("args", [(), (1, "text"), ([],), (np.array(1),), (orders(0),)])
def test_nothing_to_derive(args):
    assert variants(args, {}) == {}


def test_variants_that_change_nothing_are_left_out():
    assert list(derived(np.array([1, 1, 1]))) == ["empty", "one row", "with duplicates"]


def test_schema_of_a_frame():
    frame = pd.DataFrame({"shop": pd.Categorical([SECRET, None]), "price": [1.5, 2]}, index=[7, 8]).rename_axis("id")
    assert schema(frame) == (
        "pandas.DataFrame of 2 rows and 2 columns, index Index ('id': int64), "
        "columns {'shop': category, 1 missing; 'price': float64}"
    )
    assert names_in(frame) == {"id", "shop", "price"}


def test_schema_quotes_no_data():
    class Unknown:
        def __repr__(self):
            raise AssertionError

    named = pd.DataFrame({"a": [1]}, index=[SECRET])
    values = [SECRET, {SECRET: {SECRET: 1}}, [{SECRET: 1}, {"b": 1}], named, named.loc[SECRET], Unknown()]
    values += [{"b": {SECRET: 1}, "c": {SECRET: 2}}, Order(SECRET, {SECRET}), np.array([SECRET])]
    values += [*map(series_of, pandas_columns()), *(each for each in polars_columns() if each.dtype != pl.Struct)]
    for value in values:
        assert SECRET not in schema(value)
        assert "Paris" not in schema(value)
        assert SECRET not in names_in(value)
    assert sample(Unknown()) == "<Unknown>"


def test_schema_of_records():
    records = [{"total": 1.5, "a b": 1, SECRET: 1}, {"total": None, "a b": 2}]
    assert schema(records) == "list of 2 items [dict {'total': float | None; and other keys}]"
    assert names_in(records) == {"total"}


def test_descriptions_are_bounded():
    wide = pd.DataFrame(np.zeros((2, 5000))).add_prefix("column_")
    loop = []
    loop += [loop] * 1000
    for value in [wide, [wide] * 9, loop, *every_value()]:
        assert len(schema(value)) <= MAX_CHARACTERS
        assert len(sample(value)) <= MAX_CHARACTERS
    assert "column_0" in names_in(wide)
    assert "column_4999" not in names_in(wide)


def test_sample_shows_first_rows():
    assert sample(orders(1)) == "[{'shop': 's0', 'price': 0.0, 'units': 1}]"
    assert sample(pl.Series(range(99))) == "[0, 1, 2, 3, 4, ...]"


def test_is_table():
    assert all(map(is_table, [orders(1), pd.Series([1]), pl.DataFrame(), pl.Series([1]), np.ones(1)]))
    assert not any(map(is_table, [[1], pl.LazyFrame(), np.float64(1)]))


@pytest.mark.parametrize(
    ("code", "calls", "expected"),
    [
        (lambda a, n=2, *, by="x": 0, [Call(1, 4, by="y")], ((1,), {})),
        (lambda a, n=2: 0, [Call(a=1, n=4)], ((), {"a": 1})),
        (lambda *parts, by="x", **more: 0, [Call(1, 2, 3, by="y", z=4)], ((1, 2, 3), {"z": 4})),
        (lambda a, n=2: 0, [Call(1, 4), Call(1)], None),
        (lambda a, n: 0, [Call(1, 4)], None),
    ],
)
def test_defaults_that_no_call_uses_are_tried(code, calls, expected):
    by_how = {case.how: value[:2] for case, value in with_derived(calls, code).items()}
    assert by_how.get("with default arguments") == expected
