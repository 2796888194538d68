"""The three ways in which a column is stored."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

from sol_kernel.live.guest.encoding_format import CHUNK_ROWS, SEPARATOR, Gap
from sol_kernel.live.values.nodes import Atom, Column, Node, Numbers, chunk_count
from sol_kernel.live.values.source import Span, Unreadable, decode_text, require

_GAPS: dict[int, Node] = {
    Gap.NONE: None,
    Gap.NAN: math.nan,
    Gap.NA: Atom("NA", "<NA>"),
    Gap.NAT: Atom("NaT", "NaT"),
    Gap.MASKED: Atom("masked", "masked"),
}
_DOUBLE_BYTES = 8


@dataclass(frozen=True, slots=True, kw_only=True)
class Chunk:
    storage: str
    length: int
    data: Span
    gaps: Span | None

    def read_gaps(self) -> bytes:
        gaps = self.gaps.read() if self.gaps else bytes(self.length)
        require(not gaps.translate(None, bytes([0, *Gap])), "column")
        return gaps


@dataclass(kw_only=True, eq=False)
class Chunked(Column):
    dtype: str
    length: int
    chunks: list[Chunk]
    read_objects: Callable[[Span], list[Node]]

    def chunk(self, number: int) -> list[Node]:
        chunk = self.chunks[number]
        values: list[Node]
        if chunk.storage == "objects":
            values = self.read_objects(chunk.data)
        elif chunk.storage == "text":
            values = list(decode_text(chunk.data.read()).split(SEPARATOR, chunk.length))
        else:
            values = _number_nodes(_array(chunk))
        require(len(values) == chunk.length, "column")
        if chunk.gaps is None:
            return values
        return [_GAPS[gap] if gap else value for value, gap in zip(values, chunk.read_gaps(), strict=True)]

    def numbers(self, number: int) -> Numbers | None:
        chunk = self.chunks[number]
        if chunk.storage in ("objects", "text"):
            return None
        return _array(chunk), _numpy().frombuffer(chunk.read_gaps(), "u1")

    def pick(self, positions: list[int]) -> list[Node]:
        return [self._at(position) for position in positions] if len(positions) == 1 else super().pick(positions)

    def _at(self, position: int) -> Node:
        number, offset = divmod(position, CHUNK_ROWS)
        numbers = self.numbers(number)
        if numbers is None:
            return self.chunk(number)[offset]
        values, gaps = numbers
        return _GAPS[int(gaps[offset])] if gaps[offset] else _number_nodes(values[offset : offset + 1])[0]

    def same_chunk(self, other: Column, number: int) -> bool:
        if not isinstance(other, Chunked):
            return False
        ours = self.chunks[number]
        theirs = other.chunks[number]
        if ours.storage != theirs.storage or ours.length != theirs.length:
            return False
        return ours.data.same_bytes(theirs.data) and ours.read_gaps() == theirs.read_gaps()

    def fingerprint(self) -> str:
        digest = hashlib.sha256()
        for chunk in self.chunks:
            digest.update(f"{chunk.storage} {chunk.data.length}".encode() + chunk.read_gaps())
            for block in chunk.data.blocks():
                digest.update(block)
        return f"{self.dtype!r} {digest.hexdigest()}"


@dataclass(kw_only=True, eq=False)
class Counted(Column):
    """A RangeIndex. It may claim any length, so nothing may read all of it without looking at that first."""

    dtype: str
    length: int
    start: int
    step: int

    def _at(self, position: int) -> int:
        return self.start + position * self.step

    def chunk(self, number: int) -> list[Node]:
        first = number * CHUNK_ROWS
        return list(range(self._at(first), self._at(min(first + CHUNK_ROWS, self.length)), self.step))

    def pick(self, positions: list[int]) -> list[Node]:
        return [self._at(position) for position in positions]

    def same_chunk(self, other: Column, number: int) -> bool:
        return isinstance(other, Counted) and self.start == other.start and self.step == other.step

    def fingerprint(self) -> str:
        return f"{self.dtype!r} {self.start} {self.step} {self.length}"


@dataclass(kw_only=True, eq=False)
class Coded(Column):
    """A categorical."""

    dtype: str
    length: int
    codes: Chunked
    categories: Chunked

    @cached_property
    def _meanings(self) -> list[Node]:
        return [*self.categories, math.nan]  # the code of a missing value is -1

    @cached_property
    def _categories_fingerprint(self) -> str:
        return self.categories.fingerprint()

    def chunk(self, number: int) -> list[Node]:
        codes = self.codes.chunk(number)
        require(all(type(code) is int and -1 <= code < self.categories.length for code in codes), "categorical")
        return [self._meanings[code] for code in cast(list[int], codes)]

    def same_chunk(self, other: Column, number: int) -> bool:
        if not isinstance(other, Coded) or self._categories_fingerprint != other._categories_fingerprint:
            return False
        return self.codes.same_chunk(other.codes, number)

    def fingerprint(self) -> str:
        return f"{self.dtype!r} {self.codes.fingerprint()} {self._categories_fingerprint}"


def chunk_lengths(length: int) -> list[int]:
    return [min(CHUNK_ROWS, length - number * CHUNK_ROWS) for number in range(chunk_count(length))]


def _numpy() -> Any:
    try:
        import numpy
    except ImportError:
        raise Unreadable("The file holds an array, and numpy is not installed.") from None
    return numpy


def _array(chunk: Chunk) -> Any:
    try:
        dtype = _numpy().dtype(chunk.storage)
    except TypeError:  # this platform has no such long double
        raise Unreadable("The file has a malformed column.") from None
    values = _numpy().frombuffer(chunk.data.read(), dtype)
    return values.view("u1") != 0 if dtype.kind == "b" else values


def _number_nodes(values: Any) -> list[Node]:
    kind = values.dtype.kind
    if kind in "mM":
        return _time_nodes(values)
    if kind in "fc" and values.real.itemsize > _DOUBLE_BYTES:
        return [Atom("numpy.longdouble", str(value)) for value in values]
    if kind == "c":
        return [Atom("complex", value) for value in values.tolist()]
    return cast(list[Node], values.tolist())


def _time_nodes(values: Any) -> list[Node]:
    name = "numpy.datetime64" if values.dtype.kind == "M" else "numpy.timedelta64"
    try:
        texts = [str(value) for value in values]
    except (ValueError, OverflowError):  # a date with no unit, or one that numpy cannot print
        texts = [f"{count} of {values.dtype}" for count in values.view("i8").tolist()]
    return [_GAPS[Gap.NAT] if text == "NaT" else Atom(name, text) for text in texts]
