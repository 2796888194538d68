"""Tells which cell of an earlier notebook each cell of a later one is."""

from __future__ import annotations

import re
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Sequence
from difflib import SequenceMatcher
from itertools import product

from sol_kernel.workspace.notebook_files import Cell, source_of

_LEAST_LIKENESS = 0.5  # the share of their words that two versions of a cell have in common
_MOST_COMPARISONS = 250_000  # beyond it, an edited cell without an id counts as deleted and inserted


def pair_cells(earlier: Sequence[Cell], later: Sequence[Cell]) -> dict[int, int]:
    """Return the earlier position of each later cell, by its own position. An inserted cell has none."""
    earlier_ids = _positions_by_id(earlier)
    pairs = {new: earlier_ids[name] for name, new in _positions_by_id(later).items() if name in earlier_ids}
    ids_were_kept = bool(pairs)  # some tools give every cell a new id
    for find in (_untouched, _equal_in_place, _equal_in_order, _equal_anywhere, _with_the_same_run, _alike):
        taken = set(pairs.values())
        old_cells = {old: cell for old, cell in enumerate(earlier) if old not in taken}
        new_cells = {new: cell for new, cell in enumerate(later) if new not in pairs}
        if find in (_with_the_same_run, _alike) and ids_were_kept:
            new_cells = {new: cell for new, cell in new_cells.items() if "id" not in cell}
        pairs |= find(old_cells, new_cells)
    return pairs


def _positions_by_id(cells: Sequence[Cell]) -> dict[str, int]:
    uses = Counter(cell.get("id") for cell in cells)
    return {cell["id"]: position for position, cell in enumerate(cells) if "id" in cell and uses[cell["id"]] == 1}


def _untouched(earlier: dict[int, Cell], later: dict[int, Cell]) -> dict[int, int]:
    """Of several cells with the same source, their runs tell which is which."""
    return _by_key(_that_ran(earlier), later, key=lambda cell: source_of(cell) + _run_of(cell))


def _equal_in_place(earlier: dict[int, Cell], later: dict[int, Cell]) -> dict[int, int]:
    """Only where no cell came or went, since that shifts the others."""
    if earlier.keys() != later.keys():
        return {}
    return {at: at for at in later if source_of(earlier[at]) == source_of(later[at])}


def _equal_in_order(earlier: dict[int, Cell], later: dict[int, Cell]) -> dict[int, int]:
    """Equal cells are told apart by their neighbours."""
    old_positions = list(earlier)
    new_positions = list(later)
    matcher = SequenceMatcher(None, list(map(source_of, earlier.values())), list(map(source_of, later.values())))
    return {
        new_positions[block.b + step]: old_positions[block.a + step]
        for block in matcher.get_matching_blocks()
        for step in range(block.size)
    }


def _equal_anywhere(earlier: dict[int, Cell], later: dict[int, Cell]) -> dict[int, int]:
    return _by_key(earlier, later, key=source_of)


def _with_the_same_run(earlier: dict[int, Cell], later: dict[int, Cell]) -> dict[int, int]:
    """A cell that was edited as text, however much, still has its outputs."""
    return _by_key(_that_ran(earlier), later, key=_run_of)


def _that_ran(cells: dict[int, Cell]) -> dict[int, Cell]:
    return {at: cell for at, cell in cells.items() if cell.get("outputs") or cell.get("execution_count")}


def _run_of(cell: Cell) -> str:
    return ascii((cell.get("execution_count"), cell.get("outputs")))


def _by_key(earlier: dict[int, Cell], later: dict[int, Cell], *, key: Callable[[Cell], str]) -> dict[int, int]:
    waiting: dict[str, deque[int]] = defaultdict(deque)
    for old, cell in earlier.items():
        waiting[key(cell)].append(old)
    pairs = {}
    for new, cell in later.items():
        if equal := waiting[key(cell)]:
            pairs[new] = equal.popleft()
    return pairs


def _alike(earlier: dict[int, Cell], later: dict[int, Cell]) -> dict[int, int]:
    """The most alike are paired first, and of those the nearest."""
    if len(earlier) * len(later) > _MOST_COMPARISONS:
        return {}
    old_words = {old: _words(cell) for old, cell in earlier.items()}
    new_words = {new: _words(cell) for new, cell in later.items()}
    ranked = []
    for old, new in product(earlier, later):
        shared = len(old_words[old] & new_words[new])
        likeness = 2 * shared / max(1, len(old_words[old]) + len(new_words[new]))
        if likeness >= _LEAST_LIKENESS:
            ranked.append((-likeness, abs(new - old), old, new))
    pairs: dict[int, int] = {}
    taken = set()
    for _, _, old, new in sorted(ranked):
        if new not in pairs and old not in taken:
            pairs[new] = old
            taken.add(old)
    return pairs


def _words(cell: Cell) -> set[str]:
    return set(re.findall(r"\w+", source_of(cell)))
