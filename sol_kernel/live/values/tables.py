"""Compare arrays and tables, by the rules of numpy.testing, pandas.testing and polars.testing."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import dataclass

from sol_kernel.domain.live import Row
from sol_kernel.live.guest.encoding_format import Facet
from sol_kernel.live.values.cells import Cells, Mismatches
from sol_kernel.live.values.columns import Coded, Counted
from sol_kernel.live.values.nodes import Array, Column, Node, Table, clip, identity, show
from sol_kernel.live.values.pairing import Pairing, Side, pair, report_pairing
from sol_kernel.live.values.report import SHOWN_ROWS, Place, Report, counted, listed, position, row
from sol_kernel.live.values.vocabulary import dtype_word

# Rows are matched in memory, so larger tables are compared by position.
_MAX_MATCHED_ROWS = 250_000
_MAX_KEY_CELLS = 2_000_000
_SHOWN_COLUMNS = 3
_SHOWN_CATEGORIES = 20

_Paired = tuple[Place | None, Column, Column]  # an old column and the new one that goes with it


@dataclass(frozen=True, kw_only=True)
class Tables:
    """The comparison of what stands at one place."""

    report: Report
    cells: Cells
    place: Place | None

    def compare_arrays(self, old: Array, new: Array) -> None:
        self._compare_dtypes(self.place, old.column, new.column)
        if old.shape != new.shape:
            self.report.add("shape", self.place, f"the shape differs: old {old.shape}, new {new.shape}")
            if old.shape[1:] != new.shape[1:]:
                return
        found = self.cells.mismatches(old.column, new.column)
        if not found.differing:
            return
        positions = [at for at, _ in found.first]
        names = [str(_coordinates(at, old.shape)) for at in positions]
        prefix = f"{position(self.place)}, " if self.place else ""
        values = zip(names, old.column.pick(positions), new.column.pick(positions), strict=True)
        rows = [row(prefix + name, before, after) for name, before, after in values]
        text = f"{found.headline()}, at {listed(names, found.differing)}{found.about_missing()}"
        self.report.add("array values", self.place, text, rows)

    def compare_tables(self, old: Table, new: Table) -> None:
        for facet in Facet:
            before = old.facets.get(facet)
            after = new.facets.get(facet)
            if not self.cells.equal(before, after, 0):
                self.report.add(facet, self.place, f"the {facet} is not the same", [row(facet.value, before, after)])
        self._compare_levels("index level", old.index, new.index)
        self._compare_levels("column index level", old.labels, new.labels)
        columns = self._pair_columns(old, new)
        for place, before_column, after_column in columns:
            self._compare_dtypes(place, before_column, after_column)

        labels = self._label_mismatches(old, new)
        found = [self.cells.mismatches(before, after) for _, before, after in columns]
        if old.rows == new.rows and not any(each.differing for each in (*labels, *found)):
            return
        if _is_numbered(old) and _is_numbered(new):
            pairing = _pair_by_columns(columns, found)
        else:
            pairing = _pair_by_labels(old, new) if any(each.differing for each in labels) else None
        if pairing is not None:
            report_pairing(self.report, self.place, pairing, "row", old=self._rows(old), new=self._rows(new))
            found = [self.cells.mismatches(before, after, pairing) for _, before, after in columns]
        else:
            if old.rows != new.rows:
                self.report.add("rows", self.place, f"the number of rows differs: old {old.rows:,}, new {new.rows:,}")
            self._report_labels(old, new, labels)
        self._report_values(old, columns, found)

    def _compare_dtypes(self, place: Place | None, old: Column, new: Column) -> None:
        if old.dtype != new.dtype:
            before = dtype_word(old.dtype)
            after = dtype_word(new.dtype)
            detail = f"old {before}, new {after}" if before != after else f"both are {before}, with other parameters"
            rows = [Row(position=position(place), old=clip(old.dtype), new=clip(new.dtype))]
            self.report.add("dtype", place, f"the dtype differs: {detail}", rows)
        elif isinstance(old, Coded) != isinstance(new, Coded):
            self.report.add("categories", place, "only one of them has categories")
        elif isinstance(old, Coded) and isinstance(new, Coded):
            self._compare_categories(place, old.categories, new.categories)

    def _compare_categories(self, place: Place | None, old: Column, new: Column) -> None:
        if old.dtype == new.dtype and old.length == new.length and not self.cells.mismatches(old, new).differing:
            return
        text = f"the categories differ in their values, order or dtype: old {old.length:,}, new {new.length:,} of them"
        self.report.add("categories", place, text, [Row(position=position(place), old=_start(old), new=_start(new))])

    def _compare_levels(self, noun: str, old: list[Column], new: list[Column]) -> None:
        if len(old) != len(new):
            self.report.add(noun, self.place, f"the number of {noun}s differs: old {len(old)}, new {len(new)}")
            return
        for number, (before, after) in enumerate(zip(old, new, strict=True)):
            self._compare_dtypes(Place(self.place, noun, number), before, after)

    def _pair_columns(self, old: Table, new: Table) -> list[_Paired]:
        if not old.labels:  # a series, or the levels of an index
            if len(old.columns) == len(new.columns) == 1:
                return [(self.place, old.columns[0], new.columns[0])]
            if len(old.columns) != len(new.columns):
                self._compare_levels("level", old.columns, new.columns)
            levels = enumerate(zip(old.columns, new.columns, strict=False))
            return [(Place(self.place, "level", number), before, after) for number, (before, after) in levels]
        before_side = self._columns(old)
        pairing = pair(_keys(old.labels), _keys(new.labels))
        report_pairing(self.report, self.place, pairing, "column", old=before_side, new=self._columns(new))
        positions = zip(pairing.old, pairing.new, strict=True)
        return [(before_side.place(at), old.columns[at], new.columns[other]) for at, other in positions]

    def _columns(self, table: Table) -> Side:
        labels = list(zip(*table.labels, strict=True))
        return Side(
            place=lambda at: Place(self.place, "column", at, labels[at]), show=lambda at: clip(table.columns[at].dtype)
        )

    def _rows(self, table: Table) -> Side:
        return Side(
            place=lambda at: Place(self.place, "row", at, _label(table, at)),
            show=lambda at: clip(", ".join(show(column.pick([at])[0]) for column in table.columns[:_SHOWN_COLUMNS])),
        )

    def _label_mismatches(self, old: Table, new: Table) -> list[Mismatches]:
        return [self.cells.mismatches(before, after) for before, after in zip(old.index, new.index, strict=False)]

    def _report_labels(self, old: Table, new: Table, levels: list[Mismatches]) -> None:
        for found, before, after in zip(levels, old.index, new.index, strict=False):
            if found.differing:
                positions = [at for at, _ in found.first]
                labels = zip(positions, before.pick(positions), after.pick(positions), strict=True)
                rows = [row(position(Place(self.place, "row", at)), was, now) for at, was, now in labels]
                self.report.add("labels", self.place, f"{found.headline('index label')}, {_at_rows(found)}", rows)

    def _report_values(self, old: Table, columns: list[_Paired], found: list[Mismatches]) -> None:
        differing = [(*column, each) for column, each in zip(columns, found, strict=True) if each.differing]
        if not differing:
            return
        clauses = []
        rows: list[Row] = []
        for place, before, after, each in differing[:_SHOWN_COLUMNS]:
            name = ""
            if place is not None and place is not self.place:
                name = f" in {self.report.name(place._replace(within=None))}"
            clauses.append(f"{each.headline()}{name}, {_at_rows(each)}{each.about_missing()}")
            first = each.first[: SHOWN_ROWS - len(rows)]
            values = zip(before.pick([at for at, _ in first]), after.pick([at for _, at in first]), strict=True)
            for (at, _), (was, now) in zip(first, values, strict=True):
                rows.append(row(position(Place(place, "row", at, _label(old, at))), was, now))
        if len(differing) > _SHOWN_COLUMNS:
            rest = [each.differing for *_, each in differing[_SHOWN_COLUMNS:]]
            clauses.append(f"{sum(rest):,} more in {counted(len(rest), 'other column')}")
        self.report.add("table values", self.place, ". ".join(clauses), rows)


def _start(column: Column) -> str:
    values = column.pick(list(range(min(column.length, _SHOWN_CATEGORIES))))
    return clip(f"{column.dtype}: {', '.join(map(show, values))}")


def _at_rows(found: Mismatches) -> str:
    noun = "row" if found.differing == 1 else "rows"
    return f"at {noun} {listed([str(at) for at, _ in found.first], found.differing)}"


def _coordinates(flat: int, shape: tuple[int, ...]) -> list[int]:
    coordinates = []
    for size in reversed(shape):
        flat, coordinate = divmod(flat, size)
        coordinates.append(coordinate)
    return coordinates[::-1]


def _is_numbered(table: Table) -> bool:
    """Whether the rows have no labels but their positions."""
    return all(isinstance(level, Counted) and level.start == 0 and level.step == 1 for level in table.index)


def _label(table: Table, at: int) -> tuple[Node, ...]:
    return () if _is_numbered(table) else tuple(level.pick([at])[0] for level in table.index)


def _keys(columns: list[Column]) -> Iterator[Hashable]:
    return zip(*(map(identity, column) for column in columns), strict=True)


def _pair_rows(old: list[Column], new: list[Column]) -> Pairing | None:
    """Match rows by these columns. Returns None if there are too many."""
    longest = max(old[0].length, new[0].length)
    if longest > _MAX_MATCHED_ROWS or longest * max(len(old), len(new)) > _MAX_KEY_CELLS:
        return None
    # Hashes take little memory. A collision cannot hide a difference, as a pairing is used only to describe one.
    return pair(map(hash, _keys(old)), map(hash, _keys(new)))


def _pair_by_labels(old: Table, new: Table) -> Pairing | None:
    """Return how rows were moved, dropped or added. None if they were not, or were given other labels."""
    pairing = _pair_rows(old.index, new.index)
    if pairing is None or pairing.is_exact or 2 * len(pairing.old) <= min(old.rows, new.rows):
        return None
    return pairing


def _pair_by_columns(columns: list[_Paired], found: list[Mismatches]) -> Pairing | None:
    """Likewise for rows with no labels. The columns that hold no floats may serve as keys, or else the first alone."""
    if not columns:
        return None
    every = list(range(len(columns)))
    exact = [at for at, (_, column, _) in enumerate(columns) if "float" not in column.dtype.lower()]
    for keys in dict.fromkeys([tuple(exact or every), (0,)]):
        if not any(found[at].differing for at in keys):
            return None
        pairing = _pair_rows([columns[at][1] for at in keys], [columns[at][2] for at in keys])
        if pairing and pairing.old and not pairing.is_exact and not (pairing.lost and pairing.added):
            return pairing
    return None
