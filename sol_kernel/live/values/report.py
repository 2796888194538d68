"""Where values differ, said twice: with no data for the worker, and with labels and values for the user."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from sol_kernel.domain.live import Difference, Row
from sol_kernel.live.values.nodes import SHOWN_CHARACTERS, Node, clip, is_missing, kind_of, show

SHOWN_ROWS = 5
MAX_DIFFERENCES = 5
_SHOWN_STEPS = 6
_POSITION_CHARACTERS = 120
_CONTEXT_CHARACTERS = 20


class Place(NamedTuple):
    """A part of a value, such as item 2 of field 0. None stands for the whole."""

    within: Place | None
    noun: str
    number: int
    key: tuple[Node, ...] = ()  # its key or label, if it has one


def position(place: Place | None) -> str:
    """Return the place with its keys and labels, which are the user's data."""
    words = [
        f"{step.noun} {step.number}" + (f" ({', '.join(map(show, step.key))})" if step.key else "")
        for step in _steps(place)
    ]
    return clip(", ".join(words), _POSITION_CHARACTERS) or "the value"


def _steps(place: Place | None) -> list[Place]:
    steps = []
    while place is not None:
        steps.append(place)
        place = place.within
    return steps[::-1][:_SHOWN_STEPS]


def row(where: str, old: Node, new: Node) -> Row:
    if isinstance(old, str) and isinstance(new, str) and max(len(old), len(new)) > SHOWN_CHARACTERS - 2:
        # Clipped from their start, two long texts could look the same.
        common = next((at for at, pair in enumerate(zip(old, new, strict=False)) if pair[0] != pair[1]), None)
        start = (min(len(old), len(new)) if common is None else common) - _CONTEXT_CHARACTERS
        if start > 0:
            return Row(position=where, old=show("…" + old[start:]), new=show("…" + new[start:]))
    if show(old) == show(new) and kind_of(old) != kind_of(new):
        return Row(position=where, old=f"{show(old)} ({kind_of(old)})", new=f"{show(new)} ({kind_of(new)})")
    return Row(position=where, old=show(old), new=show(new))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def listed(words: Sequence[str], count: int, separator: str = ", ") -> str:
    """Join the first few of `count` things."""
    return separator.join([*words, "and others"] if count > len(words) else words)


@dataclass(kw_only=True)
class Tally:
    """How many values differ."""

    compared: int = 0
    differing: int = 0
    only_old_missing: int = 0
    only_new_missing: int = 0

    def add(self, old: Node, new: Node) -> None:
        self.differing += 1
        if is_missing(old) and not is_missing(new):
            self.only_old_missing += 1
        elif is_missing(new) and not is_missing(old):
            self.only_new_missing += 1

    def headline(self, noun: str = "value") -> str:
        verb = "differs" if self.differing == 1 else "differ"
        return f"{self.differing:,} of {counted(self.compared, noun)} {verb}"

    def about_missing(self) -> str:
        sides = (("old", self.only_old_missing), ("new", self.only_new_missing))
        return "".join(
            f"; in {count:,} of them only the {side} code gives a missing value" for side, count in sides if count
        )


@dataclass(kw_only=True)
class _Note:
    text: str
    place: Place | None
    rows: list[Row]
    repeats: int = 0


@dataclass(kw_only=True)
class Report:
    """The differences found so far. Only the first of each topic is spelled out."""

    public_names: Collection[str] = ()
    _notes: dict[str, _Note] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self._notes)

    def name(self, place: Place | None) -> str:
        """Return the place as a worker may be told it."""
        return ", ".join(map(self._step_name, _steps(place)))

    def _step_name(self, step: Place) -> str:
        match step.key:
            case (str(name),) if step.noun != "row" and name in self.public_names:
                return f"{step.noun} {show(name)}"
        return f"{step.noun} {step.number}"

    def add(self, topic: str, place: Place | None, text: str, rows: Sequence[Row] = ()) -> None:
        """Note a difference. `text` must hold nothing from a file but counts and words of the vocabulary."""
        if topic not in self._notes:
            self._notes[topic] = _Note(text=text, place=place, rows=list(rows[:SHOWN_ROWS]))
            return
        note = self._notes[topic]
        note.repeats += 1
        note.rows.extend(rows[: SHOWN_ROWS - len(note.rows)])

    def differences(self) -> list[Difference]:
        # Differing values are what the reader wants most, so they are never among those left out.
        topics = sorted(self._notes, key=lambda topic: not topic.endswith("values"))
        kept = set(topics[:MAX_DIFFERENCES])
        summaries = {topic: self._summary(note) for topic, note in self._notes.items() if topic in kept}
        if len(topics) > len(kept):
            last = list(summaries)[-1]
            summaries[last] += f" (and {counted(len(topics) - len(kept), 'other kind')} of difference)"
        return [Difference(summary=text, rows=tuple(self._notes[topic].rows)) for topic, text in summaries.items()]

    def _summary(self, note: _Note) -> str:
        text = note.text if note.place is None else f"in {self.name(note.place)}: {note.text}"
        return f"{text} (and the like in {counted(note.repeats, 'more place')})" if note.repeats else text
