"""The parts of a gathered module, and the order in which they work."""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from sol_kernel.live.gather.imports import Import, written


class Kind(enum.IntEnum):
    """In the order that a reader expects."""

    VARIABLE = enum.auto()
    CONSTANT = enum.auto()
    HELPER = enum.auto()
    WANTED = enum.auto()


@dataclass(kw_only=True)
class Piece:
    kind: Kind
    text: str = ""  # a variable has none
    needs: list[str] = field(default_factory=list)
    needs_at_once: list[str] = field(default_factory=list)  # to be defined at all

    @classmethod
    def after(cls, names: list[str], kind: Kind, text: str = "") -> Piece:
        """Return a piece that needs all these names at once."""
        return cls(kind=kind, text=text, needs=names, needs_at_once=names)


def module_text(imports: Iterable[Import], for_types: Sequence[Import], pieces: Mapping[str, Piece]) -> str:
    head = written(imports)
    if for_types:
        lines = written(for_types).splitlines()
        head += "\n\nif TYPE_CHECKING:\n" + "\n".join(f"    {line}" for line in lines if line)
    text = head
    previous = Kind.VARIABLE
    for name in _in_working_order(pieces):
        piece = pieces[name]
        if not piece.text:
            continue
        if piece.kind is Kind.CONSTANT and previous <= Kind.CONSTANT:
            gap = "\n" if previous is Kind.CONSTANT else "\n\n"
        else:
            gap = "\n\n\n"
        text += gap + piece.text
        previous = piece.kind
    return text.lstrip("\n") + "\n" if text else ""


def _in_working_order(pieces: Mapping[str, Piece]) -> list[str]:
    placed: dict[str, None] = {}
    under_way: set[str] = set()

    def reached(names: Iterable[str], step: Callable[[Piece], list[str]]) -> list[str]:
        found = [name for name in dict.fromkeys(names) if name in pieces]
        for name in found:
            found += [other for other in dict.fromkeys(step(pieces[name])) if other in pieces and other not in found]
        return found

    def place(name: str) -> None:
        if name in placed or name in under_way:
            return
        under_way.add(name)
        # A decorator is called at once, so all that it may use comes first too, unless that waits for this piece.
        for other in reached(pieces[name].needs_at_once, lambda piece: piece.needs):
            if other not in placed and under_way.isdisjoint(reached([other], lambda piece: piece.needs_at_once)):
                place(other)
        under_way.remove(name)
        placed[name] = None

    for name in sorted(pieces, key=lambda name: pieces[name].kind):
        place(name)
    return list(placed)
