"""Match the parts of two values by their keys."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass

from sol_kernel.domain.live import Row
from sol_kernel.live.values.report import SHOWN_ROWS, Place, Report, counted, listed, position

ABSENT = "(absent)"


@dataclass(frozen=True, kw_only=True)
class Pairing:
    """Positions: `old[n]` goes with `new[n]`."""

    old: list[int]
    new: list[int]
    lost: list[int]  # only in the old value
    added: list[int]

    @property
    def is_reordered(self) -> bool:
        return self.new != sorted(self.new)

    @property
    def is_exact(self) -> bool:
        return not (self.lost or self.added or self.is_reordered)


def pair(old: Iterable[Hashable], new: Iterable[Hashable]) -> Pairing:
    """Match equal keys. Of repeated keys the first goes with the first, and so on."""
    waiting = {key: at for at, key in enumerate(_numbered(new))}
    partners = [waiting.pop(key, None) for key in _numbered(old)]
    return Pairing(
        old=[at for at, partner in enumerate(partners) if partner is not None],
        new=[partner for partner in partners if partner is not None],
        lost=[at for at, partner in enumerate(partners) if partner is None],
        added=list(waiting.values()),
    )


def _numbered(keys: Iterable[Hashable]) -> Iterable[tuple[Hashable, int]]:
    seen: Counter[Hashable] = Counter()
    for key in keys:
        count = seen.get(key, 0)
        seen[key] = count + 1
        yield key, count


@dataclass(frozen=True, kw_only=True)
class Side:
    """How to speak of the parts of the old value, or of the new."""

    place: Callable[[int], Place]
    show: Callable[[int], str]


def report_pairing(
    report: Report, place: Place | None, pairing: Pairing, noun: str, *, old: Side, new: Side, ordered: bool = True
) -> None:
    """Note the parts that only one side has, and whether the others are in another order."""
    lost = pairing.lost[:SHOWN_ROWS]
    added = pairing.added[:SHOWN_ROWS]
    clauses = []
    if lost:
        names = listed([report.name(old.place(at)._replace(within=None)) for at in lost], len(pairing.lost))
        total = counted(len(pairing.old) + len(pairing.lost), noun)
        clauses.append(f"lacks {len(pairing.lost):,} of the old one's {total} ({names})")
    if added:
        names = listed([report.name(new.place(at)._replace(within=None)) for at in added], len(pairing.added))
        clauses.append(f"has {counted(len(pairing.added), noun)} that the old one lacks ({names})")
    if clauses:
        rows = [Row(position=position(old.place(at)), old=old.show(at), new=ABSENT) for at in lost]
        others = [Row(position=position(new.place(at)), old=ABSENT, new=new.show(at)) for at in added]
        rows = rows[: SHOWN_ROWS - min(len(others), SHOWN_ROWS // 2)] + others
        report.add(f"{noun} set", place, "the new value " + ", and ".join(clauses), rows)
    if ordered and pairing.is_reordered:
        ranks = sorted(pairing.new)
        moved = [n for n, at in enumerate(pairing.new) if at != ranks[n]]
        rows = [
            Row(position=position(old.place(pairing.old[n])), old=f"at {pairing.old[n]}", new=f"at {pairing.new[n]}")
            for n in moved[:SHOWN_ROWS]
        ]
        text = f"the order of the {noun}s differs: {len(moved):,} of {len(ranks):,} have moved"
        report.add(f"{noun} order", place, text, rows)
