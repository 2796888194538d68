"""Turn an outline into nodes, and trust none of it. The file chooses no class, constructor or import."""

from __future__ import annotations

import math
import re
from typing import Any

from sol_kernel.live.guest.encoding_format import MAX_DEPTH, Facet
from sol_kernel.live.values import vocabulary
from sol_kernel.live.values.columns import Chunk, Chunked, Coded, Counted, chunk_lengths
from sol_kernel.live.values.nodes import Array, Atom, Column, Group, Node, Table, chunk_count
from sol_kernel.live.values.source import Span, Unreadable, require

_NUMBERS = re.compile(
    rf"\|[biu](1)|<[iu]([248])|<f(2|4|8|16)|<c(8|16|32)|<[mM](8)(?:\[(?:[1-9][0-9]{{0,5}})?(?:{vocabulary.TIME_UNITS})\])?"
)
_MAX_DIMENSIONS = 64
_INT_LIMIT = 1 << 64
_UNKEYED = vocabulary.SEQUENCES | vocabulary.SETS
_KEYED = vocabulary.MAPPINGS | vocabulary.RECORDS
_FACETS = {facet.value: facet for facet in Facet}


def decode(document: Span, depth: int = 0) -> Node:
    """Return the value in a document. Raises Unreadable, as may a later reading of one of its columns."""
    outline, blobs = document.document()
    decoder = _Decoder(blobs)
    node = decoder.node(outline, depth)
    require(decoder.used == blobs.length, "length")
    return node


def _count(outline: Any) -> int:
    require(type(outline) is int and 0 <= outline < _INT_LIMIT, "length")
    return int(outline)


class _Decoder:
    def __init__(self, blobs: Span) -> None:
        self._blobs = blobs
        self.used = 0

    def node(self, outline: Any, depth: int) -> Node:
        if type(outline) is not list:
            if type(outline) is int:
                require(-_INT_LIMIT < outline < _INT_LIMIT, "number")
            literal: Node = outline
            return literal
        require(depth <= MAX_DEPTH, "nesting")
        match outline:
            case [str(kind), str(name), list(items)] if kind in _UNKEYED:
                return Group(kind=kind, name=name, keys=None, items=self._each(items, depth))
            case [str(kind), str(name), list(keys), list(items)] if kind in _KEYED and len(keys) == len(items):
                return Group(kind=kind, name=name, keys=self._each(keys, depth), items=self._each(items, depth))
            case [str(kind), str(value) | float(value)] if kind in vocabulary.ATOMS:
                return Atom(kind, value)
            case [str(kind), int(whole)] if kind in vocabulary.ATOMS and abs(whole) < _INT_LIMIT:
                return Atom(kind, whole)
            case [str(kind), float(real), float(imaginary)] if kind in vocabulary.ATOMS:
                return Atom(kind, complex(real, imaginary))
            case [str(kind), list(sizes), values] if kind in vocabulary.ARRAYS and len(sizes) <= _MAX_DIMENSIONS:
                shape = tuple(map(_count, sizes))
                column = self._chunked(values, depth)
                require(column.length == math.prod(shape), "array")
                return Array(kind=kind, shape=shape, column=column)
            case [str(kind), rows, facets, list(index), list(labels), list(columns)] if kind in vocabulary.TABLES:
                table = Table(
                    kind=kind,
                    rows=_count(rows),
                    facets=self._facets(facets, depth),
                    index=[self._column(level, depth) for level in index],
                    labels=[self._column(level, depth) for level in labels],
                    columns=[self._column(column, depth) for column in columns],
                )
                _check(table)
                return table
        raise Unreadable("The file has a malformed value.")

    def _each(self, outlines: list[Any], depth: int) -> list[Node]:
        return [self.node(outline, depth + 1) for outline in outlines]

    def _facets(self, outline: Any, depth: int) -> dict[Facet, Node]:
        match self.node(outline, depth + 1):
            case Group(keys=list(keys), items=items) if all(key in _FACETS for key in keys):
                return {_FACETS[str(key)]: item for key, item in zip(keys, items, strict=True)}
        raise Unreadable("The file has a malformed table.")

    def _column(self, outline: Any, depth: int) -> Column:
        match outline:
            case ["range", str(dtype), length, int(start), int(step)] if step:
                require(max(abs(start), abs(step)) < _INT_LIMIT, "range")
                return Counted(dtype=dtype, length=_count(length), start=start, step=step)
            case ["coded", str(dtype), length, codes, categories]:
                coded = Coded(
                    dtype=dtype,
                    length=_count(length),
                    codes=self._chunked(codes, depth),
                    categories=self._chunked(categories, depth),
                )
                require(coded.codes.length == coded.length, "categorical")
                return coded
        return self._chunked(outline, depth)

    def _chunked(self, outline: Any, depth: int) -> Chunked:
        match outline:
            case ["chunks", str(dtype), length, list(chunks)] if len(chunks) == chunk_count(_count(length)):
                return Chunked(
                    dtype=dtype,
                    length=length,
                    chunks=list(map(self._chunk, chunks, chunk_lengths(length))),
                    read_objects=lambda document: _objects(document, depth),
                )
        raise Unreadable("The file has a malformed column.")

    def _chunk(self, outline: Any, length: int) -> Chunk:
        require(type(outline) is list and len(outline) == 3 and type(outline[0]) is str, "column")
        storage, data, gaps = outline
        if storage in ("text", "objects"):
            require(_count(data) >= length - 1, "column")
        else:
            numbers = _NUMBERS.fullmatch(storage)
            require(numbers and _count(data) == length * int(numbers[numbers.lastindex or 0]), "column")
        require(gaps is None or _count(gaps) == length, "column")
        return Chunk(storage=storage, length=length, data=self._blob(data), gaps=self._blob(gaps) if gaps else None)

    def _blob(self, length: int) -> Span:
        span = self._blobs.part(self.used, length)
        self.used += length
        return span


def _objects(document: Span, depth: int) -> list[Node]:
    match decode(document, depth + 1):
        case Group(kind="list", items=items):
            return items
    raise Unreadable("The file has a malformed column.")


def _check(table: Table) -> None:
    require(all(column.length == table.rows for column in (*table.index, *table.columns)), "table")
    require(all(level.length == len(table.columns) for level in table.labels), "table")
    require(bool(table.labels) == (table.kind in vocabulary.FRAMES), "table")
    require(bool(table.index) == (table.kind in ("DataFrame", "Series")), "table")
    require(table.labels or table.kind == "Index" or len(table.columns) == 1, "table")
    require(max(len(table.index), len(table.labels)) <= _MAX_DIMENSIONS, "table")
