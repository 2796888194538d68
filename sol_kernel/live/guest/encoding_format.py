"""The file that carries a value out of a sandbox. The guest writes it, and the kernel reads it, by these names.

A file is `MAGIC` and one document. A document is its blobs, its outline, and the outline's length in eight bytes.
The outline is JSON. It gives each blob by its length alone, in the order in which they lie, so none can be used twice.

None, bool, float, str and an int of 64 bits stand for themselves. Any other value is an array, led by its kind:

    atom         [kind, text or number]              a complex number has two numbers
    sequence     [kind, name, items]                 and so is a set, with its items sorted
    mapping      [kind, name, keys, values]          and so is a record, whose keys are the names of its fields
    array        [kind, shape, column]
    table        [kind, rows, {facet: value}, index levels, label levels, columns]

    column       ["chunks", dtype, length, chunks]   each of CHUNK_ROWS values, but for the last
                 ["range", dtype, length, start, step]
                 ["coded", dtype, length, column of codes, column of categories]
    chunk        [storage, blob, blob of one `Gap` for each value, or null]

A chunk's storage is "text" (UTF-8, with NUL between the values), "objects" (a document that holds a list), or numpy's
code for a type of number.
"""

from __future__ import annotations

import enum
from collections.abc import Sequence
from typing import Any, Protocol

MAGIC = b"solval1\n"
LENGTH_BYTES = 8
MAX_DEPTH = 80
CHUNK_ROWS = 1 << 16
SEPARATOR = "\0"

Outline = Any  # what `json` can write


class Uncomparable(Exception):
    """A value cannot be written as data. The first argument is the qualified name of its type."""


class Gap(enum.IntEnum):
    """What stands in a chunk where it has no value. Zero means that it has one."""

    NONE = 1
    NAN = 2
    NA = 3
    NAT = 4
    MASKED = 5


class Facet(enum.StrEnum):
    """What a table has besides its values and their labels."""

    NAME = "name"
    FLAGS = "flags"
    INDEX_CLASS = "class of the index"
    INDEX_NAMES = "name of the index"
    INDEX_FREQUENCY = "frequency of the index"
    LABELS_CLASS = "class of the column index"
    LABELS_NAMES = "name of the column index"


class Encoder(Protocol):
    """What the code for one library needs of the writer."""

    def encode(self, value: Any) -> Outline:
        """Return the outline of any value, and write its blobs."""

    def blob(self, data: bytes | memoryview) -> int:
        """Write a blob, and return its length."""

    def document(self, values: Sequence[Any]) -> int:
        """Write a blob that holds a list of any values, and return its length."""


def qualified_name(named: Any) -> str:
    module = getattr(named, "__module__", None)
    name = getattr(named, "__qualname__", None) or named.__name__
    return name if module in (None, "builtins") else f"{module}.{name}"
