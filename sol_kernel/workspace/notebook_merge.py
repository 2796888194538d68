"""Three-way merge of a notebook, cell by cell. Only what people write can clash, and never what a run leaves."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from difflib import SequenceMatcher
from itertools import pairwise
from typing import Any, NamedTuple

from sol_kernel.base import disk
from sol_kernel.workspace.cell_pairs import pair_cells
from sol_kernel.workspace.notebook_files import Cell, Notebook, source_of

_ABSENT: Any = object()
_TOP = -1  # the place before the first cell
_FIRST_MINOR_WITH_IDS = 5
_ID_LENGTH = 8
_MOST_LINES = 5000  # of a cell that both sides edited; comparing them can take quadratic time
_RUN_METADATA = ("execution", "ExecuteTime", "executionInfo", "outputId")  # of Jupyter, its extensions and Colab


class CellsClash(Exception):
    """Both sides changed the same source, or the order of the cells."""


class _Side:
    """One side's cells, by the position that each had in the base."""

    def __init__(self, base: Sequence[Cell], cells: Sequence[Cell]) -> None:
        self._cells = cells
        self._origins = pair_cells(base, cells)
        self.kept = {self._origins[at]: cell for at, cell in enumerate(cells) if at in self._origins}

    def inserted(self, surviving: set[int]) -> dict[int, list[Cell]]:
        """Return the new cells, by the surviving cell that they follow."""
        inserted = defaultdict(list)
        after = _TOP
        for at, cell in enumerate(self._cells):
            if at not in self._origins:
                inserted[after].append(cell)
            elif self._origins[at] in surviving:
                after = self._origins[at]
        return inserted


def merge_notebooks(*, old: Notebook, mine: Notebook, new: Notebook, restoring: bool = False) -> Notebook:
    """Return `mine`, the user's, with the change from `old` to `new`. Raises CellsClash.

    `restoring` says that `new` is an earlier version of the user's, whose outputs belong to its source.
    """
    merged: Notebook = _merge_values(old | {"cells": []}, mine | {"cells": []}, new | {"cells": []})
    cells = _merge_cells(old["cells"], mine["cells"], new["cells"], restoring=restoring)
    has_ids = merged.get("nbformat_minor", 0) >= _FIRST_MINOR_WITH_IDS
    if has_ids:
        cells = _with_unique_ids(cells)
    elif not any("id" in cell for cell in mine["cells"]):
        cells = [_without(cell, "id") for cell in cells]
    return merged | {"cells": cells}


def _merge_cells(base: list[Cell], my_cells: list[Cell], new_cells: list[Cell], *, restoring: bool) -> list[Cell]:
    mine = _Side(base, my_cells)
    new = _Side(base, new_cells)
    surviving = mine.kept.keys() & new.kept.keys()
    for side in (mine, new):
        if any(_content(cell) != _content(base[at]) for at, cell in side.kept.items() if at not in surviving):
            raise CellsClash  # edited here, and deleted there
    my_order = [at for at in mine.kept if at in surviving]
    new_order = [at for at in new.kept if at in surviving]
    my_inserts = mine.inserted(surviving)
    new_inserts = new.inserted(surviving)

    def both_deleted_a_cell(*, after: int) -> bool:
        for at in range(after + 1, len(base)):
            if at in surviving:
                break
            if at not in mine.kept and at not in new.kept:
                return True
        return False

    cells = []
    for at in (_TOP, *_changed_one(sorted(surviving), my_order, new_order)):
        if at != _TOP:
            cells.append(_merge_cell(base[at], mine.kept[at], new.kept[at], restoring=restoring))
        if _are_rivals(my_inserts[at], new_inserts[at]) and both_deleted_a_cell(after=at):
            raise CellsClash  # each put its own in that cell's place
        cells += _both_inserts(my_inserts[at], new_inserts[at])
    return cells


def _are_rivals(mine: list[Cell], new: list[Cell]) -> bool:
    """Whether each side has source that the other lacks."""
    my_sources = set(map(source_of, mine)) - {""}
    new_sources = set(map(source_of, new)) - {""}
    return bool(my_sources - new_sources and new_sources - my_sources)


def _both_inserts(mine: list[Cell], new: list[Cell]) -> list[Cell]:
    """The user's come last, since Jupyter adds an empty cell when the last one is run."""
    present = {(cell["cell_type"], source_of(cell)) for cell in mine}
    return [*(cell for cell in new if (cell["cell_type"], source_of(cell)) not in present), *mine]


def _content(cell: Cell) -> tuple[str, str, object]:
    return cell["cell_type"], source_of(cell), cell.get("attachments") or {}


def _changed_one(old: Any, mine: Any, new: Any) -> Any:
    """Return the value of the side that changed it. Raises CellsClash if both did, in different ways."""
    if new in (old, mine):
        return mine
    if mine == old:
        return new
    raise CellsClash


def _merge_values(old: Any, mine: Any, new: Any, *, may_clash: bool = False) -> Any:
    """Merge JSON key by key. Where both sides changed a value the user's stands, unless it `may_clash`."""
    if new in (old, mine):
        return mine
    if mine == old:
        return new
    if not (isinstance(mine, dict) and isinstance(new, dict)):
        if may_clash:
            raise CellsClash
        return mine
    earlier = old if isinstance(old, dict) else {}
    merged = {}
    for key in mine | new:
        versions = [version.get(key, _ABSENT) for version in (earlier, mine, new)]
        value = _merge_values(*versions, may_clash=may_clash)
        if value is not _ABSENT:
            merged[key] = value
    return merged


def _merge_cell(old: Cell, mine: Cell, new: Cell, *, restoring: bool) -> Cell:
    if new == old:
        return mine
    cell = dict(_merge_values(old, mine, new))
    cell["cell_type"] = _changed_one(old["cell_type"], mine["cell_type"], new["cell_type"])
    _merge_values(*(version.get("attachments", {}) for version in (old, mine, new)), may_clash=True)
    source = _merge_source(source_of(old), source_of(mine), source_of(new))
    as_lines = source.splitlines(keepends=True) if isinstance(mine["source"], list) else source
    cell["source"] = mine["source"] if source == source_of(mine) else as_lines
    if cell["cell_type"] != "code":
        return _without(cell, "outputs", "execution_count")

    mine_fits = source == source_of(mine) and mine["cell_type"] == "code"
    # Whoever edits a cell as text leaves the old outputs under it.
    new_has_run = restoring or source == source_of(old) or _run_of(new) != _run_of(old)
    new_fits = source == source_of(new) and new_has_run
    if mine_fits and not (new_fits and _run_of(mine) == _run_of(old)):
        return _with_run_of(mine, cell)
    return _with_run_of(new if new_fits else {}, cell)


def _run_of(cell: Cell) -> tuple[object, object]:
    return cell.get("outputs", []), cell.get("execution_count")


def _with_run_of(ran: Cell, cell: Cell) -> Cell:
    """Return a code cell with all that one run left, and nothing of another."""
    outputs, count = _run_of(ran)
    of_the_run = {key: value for key, value in ran.get("metadata", {}).items() if key in _RUN_METADATA}
    of_other_runs = [key for key in _RUN_METADATA if key not in of_the_run]
    metadata = _without(cell.get("metadata", {}), *of_other_runs) | of_the_run
    return _without(cell, "attachments") | {"execution_count": count, "metadata": metadata, "outputs": outputs}


def _without(mapping: dict[str, Any], *keys: str) -> dict[str, Any]:
    return {key: value for key, value in mapping.items() if key not in keys}


class _Hunk(NamedTuple):
    start: int
    end: int
    lines: tuple[str, ...]

    @property
    def keeps_the_length(self) -> bool:
        return len(self.lines) == self.end - self.start


def _merge_source(old: str, mine: str, new: str) -> str:
    """Unlike git, this merges edits to neighbouring lines: in a short cell, all lines are neighbours."""
    if new in (old, mine):
        return mine
    if mine == old:
        return new
    lines = old.split("\n")
    hunks = sorted({*_hunks(lines, mine.split("\n")), *_hunks(lines, new.split("\n"))})
    for first, second in pairwise(hunks):
        is_plainly_apart = first.keeps_the_length and second.keeps_the_length
        if second.start < first.end or (second.start == first.end and not is_plainly_apart):
            raise CellsClash
    for hunk in reversed(hunks):
        lines[hunk.start : hunk.end] = hunk.lines
    return "\n".join(lines)


def _hunks(old: list[str], new: list[str]) -> list[_Hunk]:
    if max(len(old), len(new)) > _MOST_LINES:
        raise CellsClash
    edits = SequenceMatcher(None, old, new).get_opcodes()
    return [_Hunk(start, end, tuple(new[first:last])) for kind, start, end, first, last in edits if kind != "equal"]


def _with_unique_ids(cells: list[Cell]) -> list[Cell]:
    """A made-up id depends on the cells alone, so that merging again gives the same tree."""
    taken = {cell.get("id") for cell in cells}
    seen = set()
    unique = []
    for position, cell in enumerate(cells):
        name = cell.get("id")
        if not name or name in seen:
            name = disk.digest((position, source_of(cell)))[:_ID_LENGTH]
            while name in taken:
                name = disk.digest(name)[:_ID_LENGTH]
            taken.add(name)
        seen.add(name)
        unique.append(cell | {"id": name})
    return unique
