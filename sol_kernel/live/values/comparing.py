"""Compare two values that were written in sandboxes."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path

from sol_kernel.domain.live import Difference, Row
from sol_kernel.live.values import vocabulary
from sol_kernel.live.values.cells import Cells
from sol_kernel.live.values.closeness import close, noise_floor
from sol_kernel.live.values.decoding import decode
from sol_kernel.live.values.nodes import Array, Atom, Group, Node, Table, clip, identity, is_missing, kind_of, show
from sol_kernel.live.values.pairing import Side, pair, report_pairing
from sol_kernel.live.values.report import SHOWN_ROWS, Place, Report, Tally, listed, position, row
from sol_kernel.live.values.source import Oversized, Unreadable, opened
from sol_kernel.live.values.tables import Tables

__all__ = ["Unreadable", "compare"]

# A new file past these bounds cannot be equal to the old one, and is not decoded.
_MAX_GROWTH = 16
_SPARE_BYTES = 256 << 20
_MAX_OUTLINE_GROWTH = 2
_SPARE_OUTLINE_BYTES = 16 << 20

_LITERALS = frozenset({type(None), bool, int, float, str})
_MAX_RECORD_ITEMS = 16


def compare(old: Path, new: Path, *, tolerance: float, public_names: Collection[str]) -> list[Difference]:
    """Return how the new value differs from the old. An empty list means that they are equal.

    Floats may differ by the relative `tolerance`. A summary gives no name that is not in `public_names`.
    Raises Unreadable if either file is malformed, cut short, missing, or not a regular file.
    """
    with (
        opened(old) as before,
        opened(new, outline_limit=_MAX_OUTLINE_GROWTH * before.length + _SPARE_OUTLINE_BYTES) as after,
    ):
        if before.same_bytes(after):
            return []
        walk = _Walk(Report(public_names=public_names), tolerance)
        try:
            if after.length > _MAX_GROWTH * before.length + _SPARE_BYTES:
                raise Oversized
            walk.visit(None, decode(before), decode(after), 0)
        except Oversized:
            return [Difference(summary="the new value is far larger than the old one")]
        except RecursionError:
            raise Unreadable("The file has a malformed nesting.") from None
        return walk.differences()


class _Walk:
    """Goes through two values side by side."""

    def __init__(self, report: Report, tolerance: float) -> None:
        self._report = report
        self._tolerance = tolerance
        self._leaves = Tally()
        self._first: list[tuple[Place | None, Node, Node]] = []

    def differences(self) -> list[Difference]:
        if self._first:
            rows = [row(position(place), old, new) for place, old, new in self._first]
            if self._first[0][0] is None:
                text = "the value differs"
            else:
                names = [self._report.name(place) for place, _, _ in self._first]
                text = f"{self._leaves.headline()}, at {listed(names, self._leaves.differing, '; ')}"
            self._report.add("values", None, text + self._leaves.about_missing(), rows)
        return self._report.differences()

    def visit(self, place: Place | None, old: Node, new: Node, floor: float) -> None:
        if type(old) is type(new) and type(old) in _LITERALS and old == new:
            self._leaves.compared += 1
        elif kind_of(old) != kind_of(new):
            self._visit_unlike(place, old, new, floor)
        elif isinstance(old, Group) and isinstance(new, Group):
            self._visit_groups(place, old, new)
        elif isinstance(old, Array) and isinstance(new, Array):
            self._tables(place).compare_arrays(old, new)
        elif isinstance(old, Table) and isinstance(new, Table):
            self._tables(place).compare_tables(old, new)
        else:
            self._count(place, old, new, self._same_leaves(old, new, floor))

    def _tables(self, place: Place | None) -> Tables:
        return Tables(report=self._report, cells=Cells(tolerance=self._tolerance, equal=self._equal), place=place)

    def _equal(self, old: Node, new: Node, floor: float) -> bool:
        if not isinstance(old, Group | Array | Table):
            return kind_of(old) == kind_of(new) and self._same_leaves(old, new, floor)
        inner = _Walk(Report(), self._tolerance)
        inner.visit(None, old, new, floor)
        return not (inner._report or inner._first)

    def _same_leaves(self, old: object, new: object, floor: float) -> bool:
        if isinstance(old, Atom) and isinstance(new, Atom):
            return self._same_leaves(old.value, new.value, floor)
        if type(old) is not type(new):
            return False
        if isinstance(old, float | complex) and isinstance(new, float | complex):
            return close(old, new, self._tolerance, floor)
        return old == new

    def _count(self, place: Place | None, old: Node, new: Node, is_same: bool) -> None:
        self._leaves.compared += 1
        if not is_same:
            self._leaves.add(old, new)
            if len(self._first) < SHOWN_ROWS:
                self._first.append((place, old, new))

    def _visit_unlike(self, place: Place | None, old: Node, new: Node, floor: float) -> None:
        """Note that the types differ, and go on to the contents where they still correspond."""
        if place is not None and is_missing(old) != is_missing(new):
            self._count(place, old, new, is_same=False)
            return
        text = f"the type differs: old {kind_of(old)}, new {kind_of(new)}"
        self._report.add(text, place, text, [row(position(place), old, new)])
        before = old.value if isinstance(old, Atom) else old
        after = new.value if isinstance(new, Atom) else new
        if isinstance(before, int | float) and isinstance(after, int | float):
            self._count(place, old, new, close(before, after, self._tolerance, floor))
        elif isinstance(old, Group) and isinstance(new, Group) and _family(old) is _family(new):
            self._visit_groups(place, old, new)

    def _visit_groups(self, place: Place | None, old: Group, new: Group) -> None:
        if old.kind == new.kind and old.name != new.name:
            what = {"deque": "maxlen", "defaultdict": "default", "structured array": "class or shape"}
            rows = [Row(position=position(place), old=clip(old.name), new=clip(new.name))]
            self._report.add("class", place, f"the {what.get(old.kind, 'class')} of the {old.kind} differs", rows)
        if old.kind in vocabulary.SEQUENCES:
            self._visit_sequences(place, old.items, new.items, self._floor(old))
        elif old.keys is not None and new.keys is not None:
            self._visit_keyed(place, old, new)
        else:
            pairing = pair(map(identity, old.items), map(identity, new.items))
            before = _side(place, "member", old)
            after = _side(place, "member", new)
            report_pairing(self._report, place, pairing, "member", old=before, new=after, ordered=False)

    def _floor(self, group: Group) -> float:
        """A small dict or tuple may be a record, whose fields say nothing of each other's rounding errors."""
        is_record = group.kind in vocabulary.RECORDS or (group.kind != "list" and len(group.items) <= _MAX_RECORD_ITEMS)
        return 0 if is_record else noise_floor(group.items, self._tolerance)

    def _visit_sequences(self, place: Place | None, old: list[Node], new: list[Node], floor: float) -> None:
        if len(old) != len(new):
            self._report.add("length", place, f"the length differs: old {len(old):,}, new {len(new):,}")
        known = self._leaves.differing
        for number, (before, after) in enumerate(zip(old, new, strict=False)):
            self.visit(Place(place, "item", number), before, after, floor)
        if len(old) == len(new) and self._leaves.differing > known + 1 and _are_rearranged(old, new):
            self._report.add("item order", place, "the items are the same, but their order differs")

    def _visit_keyed(self, place: Place | None, old: Group, new: Group) -> None:
        is_mapping = old.kind in vocabulary.MAPPINGS
        noun = "key" if is_mapping else "field"
        by_position = "item" if is_mapping else "field"  # "key 3" would read as the key itself
        old_keys = old.keys or []
        before = list(map(identity, old_keys))
        after = list(map(identity, new.keys or []))
        positions = [(at, at) for at in range(len(before))]
        if before != after:
            pairing = pair(before, after)
            report_pairing(self._report, place, pairing, noun, old=_side(place, noun, old), new=_side(place, noun, new))
            positions = list(zip(pairing.old, pairing.new, strict=True))
        floor = self._floor(old)
        for at, other in positions:
            self.visit(Place(place, by_position, at, (old_keys[at],)), old.items[at], new.items[other], floor)


def _family(group: Group) -> frozenset[str]:
    families = (vocabulary.SEQUENCES, vocabulary.SETS, vocabulary.MAPPINGS, vocabulary.RECORDS)
    return next(family for family in families if group.kind in family)


def _side(place: Place | None, noun: str, group: Group) -> Side:
    keys = group.keys
    return Side(
        place=lambda at: Place(place, noun, at, (keys[at],) if keys else ()), show=lambda at: show(group.items[at])
    )


def _are_rearranged(old: list[Node], new: list[Node]) -> bool:
    pairing = pair(map(identity, old), map(identity, new))
    return not pairing.lost
