"""A value as the kernel holds it: inert records, with nothing of the class that it had in the sandbox."""

from __future__ import annotations

import abc
import hashlib
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

from sol_kernel.live.guest.encoding_format import CHUNK_ROWS, Facet

SHOWN_CHARACTERS = 80
_SHOWN_ITEMS = 6
_SHOWN_DEPTH = 2

Numbers = tuple[Any, Any]  # two numpy arrays: the values, and the `Gap` of each


@dataclass(frozen=True, slots=True)
class Atom:
    kind: str  # always from the vocabulary, here and below
    value: str | int | float | complex


@dataclass(slots=True, kw_only=True, eq=False)
class Group:
    """A sequence, a set, a mapping or a record."""

    kind: str
    name: str  # of its class, or whatever else tells it from others of its kind
    keys: list[Node] | None
    items: list[Node]
    digest: str | None = None  # kept by `identity`


class Column(abc.ABC):
    """A run of values that stays in its file, and is read a chunk at a time."""

    dtype: str
    length: int

    @abc.abstractmethod
    def chunk(self, number: int) -> list[Node]:
        """Return the values of one chunk."""

    @abc.abstractmethod
    def same_chunk(self, other: Column, number: int) -> bool:
        """Whether both columns are known to hold the same in this chunk, without decoding it."""

    @abc.abstractmethod
    def fingerprint(self) -> str:
        """Return a text that only columns which are stored alike share."""

    def numbers(self, number: int) -> Numbers | None:
        """Return a chunk of numbers. None for any other chunk."""
        return None

    def pick(self, positions: list[int]) -> list[Node]:
        chunks = {number: self.chunk(number) for number in {position // CHUNK_ROWS for position in positions}}
        return [chunks[position // CHUNK_ROWS][position % CHUNK_ROWS] for position in positions]

    def __iter__(self) -> Iterator[Node]:
        for number in range(chunk_count(self.length)):
            yield from self.chunk(number)


@dataclass(slots=True, kw_only=True, eq=False)
class Array:
    kind: str
    shape: tuple[int, ...]
    column: Column


@dataclass(slots=True, kw_only=True, eq=False)
class Table:
    kind: str
    rows: int
    facets: dict[Facet, Node]
    index: list[Column]  # one for each level
    labels: list[Column]  # of the columns, likewise. Only a frame has any
    columns: list[Column]


Node: TypeAlias = bool | int | float | str | Atom | Group | Array | Table | None

_MISSING_KINDS = ("NA", "NaT", "masked")


def chunk_count(length: int) -> int:
    return -(-length // CHUNK_ROWS)


def kind_of(node: Node) -> str:
    if isinstance(node, Atom | Group | Array | Table):
        return node.kind
    return "None" if node is None else type(node).__name__


def is_missing(node: Node) -> bool:
    if isinstance(node, Atom):
        return node.kind in _MISSING_KINDS or node.value != node.value
    return node is None or node != node


def identity(node: Node) -> Hashable:
    """Return a key that is equal for equal nodes, with no tolerance.

    It is made of text, whose hashes a file cannot arrange to collide.
    """
    if isinstance(node, str):
        return node
    if isinstance(node, Atom):
        return (node.kind, identity(node.value) if not isinstance(node.value, complex) else repr(node.value + 0))
    if isinstance(node, Group):
        node.digest = node.digest or _digest(node.name, _identities(node))
        return (node.kind, node.digest)
    if isinstance(node, Array):
        return (node.kind, _digest(node.shape, node.column.fingerprint()))
    if isinstance(node, Table):
        columns = [column.fingerprint() for column in (*node.index, *node.labels, *node.columns)]
        return (node.kind, _digest([identity(facet) for facet in node.facets.values()], columns))
    return (repr(node + 0.0 if isinstance(node, float) else node),)  # the sum drops the sign of a zero


def _identities(group: Group) -> list[str]:
    parts = [repr(identity(part)) for part in (*(group.keys or ()), *group.items)]
    return sorted(parts) if group.kind in ("set", "frozenset") else parts


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def clip(text: str, limit: int = SHOWN_CHARACTERS) -> str:
    """Return the text as one printable line of at most `limit` characters."""
    line = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text[: limit + 1])
    return line if len(line) <= limit else line[: limit - 1] + "…"


def show(node: Node, depth: int = 0) -> str:
    """Return the value as a short line. It is the user's data."""
    if isinstance(node, str):
        return clip(repr(node[:SHOWN_CHARACTERS]))
    if isinstance(node, Atom):
        return clip(node.value if isinstance(node.value, str) else repr(node.value))
    if isinstance(node, Array):
        return clip(f"{node.kind} of shape {node.shape}")
    if isinstance(node, Table):
        return f"{node.kind} of {node.rows:,} rows"
    if not isinstance(node, Group):
        return clip(repr(node))
    shown = 0 if depth >= _SHOWN_DEPTH else _SHOWN_ITEMS
    parts = [show(item, depth + 1) for item in node.items[:shown]]
    if node.keys is not None:
        parts = [f"{show(key, depth + 1)}: {part}" for key, part in zip(node.keys, parts, strict=False)]
    inner = ", ".join([*parts, "…"] if len(node.items) > shown else parts)
    brackets = {"list": "[{}]", "tuple": "({})", "dict": "{{{}}}"}
    return clip(brackets.get(node.kind, node.kind + "({})").format(inner))
