"""Compare the values of two columns."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sol_kernel.live.guest.encoding_format import CHUNK_ROWS
from sol_kernel.live.values.closeness import SAMPLE_SIZE, close, close_each, noise_floor
from sol_kernel.live.values.columns import Counted
from sol_kernel.live.values.nodes import Atom, Column, Node, Numbers, chunk_count, is_missing
from sol_kernel.live.values.pairing import Pairing
from sol_kernel.live.values.report import SHOWN_ROWS, Tally


@dataclass(kw_only=True)
class Mismatches(Tally):
    first: list[tuple[int, int]] = field(default_factory=list)  # positions, in the old column and in the new

    def keep(self, positions: Iterable[tuple[int, int]]) -> None:
        self.first.extend(positions)
        del self.first[SHOWN_ROWS:]


class _Positions(NamedTuple):
    """Where the values that are being compared stand in their columns."""

    old: Sequence[int]
    new: Sequence[int]


@dataclass(frozen=True, kw_only=True)
class Cells:
    tolerance: float
    equal: Callable[[Node, Node, float], bool]  # of any two values, given the noise floor

    def mismatches(self, old: Column, new: Column, pairing: Pairing | None = None) -> Mismatches:
        """Compare the paired values, or else those at the same positions, as far as the shorter column goes.

        Where the dtypes differ, which the caller must report, 1 equals 1.0 and all missing values are alike.
        """
        is_loose = old.dtype != new.dtype
        if pairing is not None:
            found = Mismatches(compared=len(pairing.old))
            at = _Positions(pairing.old, pairing.new)
            if not self._compare_numbers(found, at, _gather(old, at.old), _gather(new, at.new), is_loose):
                self._compare_nodes(found, at, old.pick(pairing.old), new.pick(pairing.new), is_loose)
            return found
        found = Mismatches(compared=min(old.length, new.length))
        if isinstance(old, Counted) and isinstance(new, Counted):
            _compare_ranges(found, old, new)
            return found
        for number in range(chunk_count(found.compared)):
            if old.same_chunk(new, number):
                continue
            rows = range(number * CHUNK_ROWS, found.compared)
            at = _Positions(rows, rows)
            if not self._compare_numbers(found, at, old.numbers(number), new.numbers(number), is_loose):
                self._compare_nodes(found, at, old.chunk(number), new.chunk(number), is_loose)
        return found

    def _compare_nodes(
        self, found: Mismatches, at: _Positions, olds: list[Node], news: list[Node], is_loose: bool
    ) -> None:
        floor = noise_floor(olds, self.tolerance)
        for number, (old, new) in enumerate(zip(olds, news, strict=False)):
            if type(old) is type(new) and old == new and type(old) is not Atom:
                continue
            if self.equal(old, new, floor) or (is_loose and self._loosely_equal(old, new, floor)):
                continue
            found.add(old, new)
            if len(found.first) < SHOWN_ROWS:
                found.keep([(at.old[number], at.new[number])])

    def _loosely_equal(self, old: Node, new: Node, floor: float) -> bool:
        if is_missing(old) or is_missing(new):
            return is_missing(old) and is_missing(new)
        if isinstance(old, int) and isinstance(new, int):
            return old == new
        return isinstance(old, int | float) and isinstance(new, int | float) and close(old, new, self.tolerance, floor)

    def _compare_numbers(
        self, found: Mismatches, at: _Positions, olds: Numbers | None, news: Numbers | None, is_loose: bool
    ) -> bool:
        """Compare two chunks with numpy. Returns False, having done nothing, if they are not numbers of one sort."""
        if olds is None or news is None:
            return False
        length = min(len(olds[0]), len(news[0]))
        old, old_gaps = (array[:length] for array in olds)
        new, new_gaps = (array[:length] for array in news)
        same = self._same_numbers(old, new, is_loose)
        if same is None:
            return False
        old_missing = (old_gaps != 0) | _undefined(old)
        new_missing = (new_gaps != 0) | _undefined(new)
        same = (old_gaps == new_gaps) & (same | (old_gaps != 0))
        if is_loose:
            same |= old_missing & new_missing
        differing = (~same).nonzero()[0]
        found.differing += len(differing)
        found.only_old_missing += int((old_missing & ~new_missing).sum())
        found.only_new_missing += int((new_missing & ~old_missing).sum())
        found.keep((at.old[number], at.new[number]) for number in differing[:SHOWN_ROWS].tolist())
        return True

    def _same_numbers(self, old: Any, new: Any, is_loose: bool) -> Any:
        kinds = {old.dtype.kind, new.dtype.kind}
        if old.dtype != new.dtype and not is_loose:
            return None
        if kinds <= set("biu"):
            return old == new
        if kinds <= set("biufc"):
            return close_each(old, new, self.tolerance, noise_floor(_sample(old), self.tolerance))
        if len(kinds) > 1:
            return None
        try:
            return (old == new) | (_undefined(old) & _undefined(new))
        except (TypeError, ValueError, OverflowError):  # units with no common measure
            return None


def _gather(column: Column, positions: Sequence[int]) -> Numbers | None:
    """Return the numbers at these positions, or None unless the column holds numbers of one type."""
    chunks = [column.numbers(number) for number in range(chunk_count(column.length))]
    numbers = [chunk for chunk in chunks if chunk is not None]
    if len(numbers) < len(chunks) or len({values.dtype for values, _ in numbers}) != 1:
        return None
    import numpy

    at = numpy.array(positions, dtype="i8")
    values, gaps = (numpy.concatenate(parts)[at] for parts in zip(*numbers, strict=True))
    return values, gaps


def _sample(numbers: Any) -> list[Any]:
    import numpy

    with numpy.errstate(all="ignore"):
        return list(abs(numbers[:: max(1, len(numbers) // SAMPLE_SIZE)]).astype("f8").tolist())


def _undefined(numbers: Any) -> Any:
    import numpy

    return numpy.isnat(numbers) if numbers.dtype.kind in "mM" else numpy.isnan(numbers)


def _compare_ranges(found: Mismatches, old: Counted, new: Counted) -> None:
    """Count without reading them, as they may be of any length. Two lines that are not one cross at most once."""
    if old.start == new.start and old.step == new.step:
        return
    crossing = None
    if old.step != new.step:
        at, remainder = divmod(new.start - old.start, old.step - new.step)
        crossing = at if remainder == 0 and 0 <= at < found.compared else None
    found.differing = found.compared if crossing is None else found.compared - 1
    found.keep((at, at) for at in range(min(found.compared, SHOWN_ROWS + 1)) if at != crossing)
