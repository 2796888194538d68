"""The bytes of a file that untrusted code wrote."""

from __future__ import annotations

import contextlib
import json
import os
import stat
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sol_kernel.live.guest.encoding_format import LENGTH_BYTES, MAGIC, MAX_DEPTH

_BLOCK_BYTES = 1 << 18
_MAX_BRACKETS = 2 * MAX_DEPTH + 10  # a value takes two levels of JSON, and the innermost may be a table
_NOT_STRUCTURE = bytes(byte for byte in range(256) if byte not in b'"[]{}')
_MAX_DIGITS = 20


class Unreadable(Exception):
    """A file is malformed or cut short. The message quotes nothing from it."""


class Oversized(Exception):
    """An outline is too large to be worth parsing."""


def require(condition: object, what: str) -> None:
    if not condition:
        raise Unreadable(f"The file has a malformed {what}.")


@dataclass(frozen=True, slots=True, kw_only=True)
class Span:
    """Some bytes of an open file. They are read and not mapped, since a mapped file that shrinks kills the process."""

    descriptor: int
    start: int
    length: int
    outline_limit: int  # in bytes, for any document within

    def part(self, offset: int, length: int) -> Span:
        require(offset >= 0 and 0 <= length <= self.length - offset, "length")
        start = self.start + offset
        return Span(descriptor=self.descriptor, start=start, length=length, outline_limit=self.outline_limit)

    def read(self) -> bytes:
        data = os.pread(self.descriptor, self.length, self.start)
        require(len(data) == self.length, "length")
        return data

    def blocks(self) -> Iterator[bytes]:
        for offset in range(0, self.length, _BLOCK_BYTES):
            yield self.part(offset, min(_BLOCK_BYTES, self.length - offset)).read()

    def same_bytes(self, other: Span) -> bool:
        return self.length == other.length and all(map(bytes.__eq__, self.blocks(), other.blocks()))

    def document(self) -> tuple[Any, Span]:
        """Return the parsed outline and the blobs. Raises Unreadable or Oversized."""
        end = self.length - LENGTH_BYTES
        length = int.from_bytes(self.part(end, LENGTH_BYTES).read(), "little")
        outline = self.part(end - length, length)
        if length > self.outline_limit:
            raise Oversized
        return _parse(outline.read()), self.part(0, end - length)


@contextlib.contextmanager
def opened(path: Path, *, outline_limit: int = sys.maxsize) -> Iterator[Span]:
    """Yield the file's document. Raises Unreadable for a link, a pipe, or any file that is not one of ours."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except OSError as error:
        raise Unreadable("The file is missing, or is a link.") from error
    try:
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode):
            raise Unreadable("The file is not a regular one.")
        whole = Span(descriptor=descriptor, start=0, length=status.st_size, outline_limit=outline_limit)
        require(whole.part(0, len(MAGIC)).read() == MAGIC, "start")
        yield whole.part(len(MAGIC), whole.length - len(MAGIC))
    finally:
        os.close(descriptor)


def decode_text(data: bytes) -> str:
    try:
        return data.decode("utf-8", "surrogatepass")
    except UnicodeDecodeError:
        raise Unreadable("The file has malformed text.") from None


def _parse(data: bytes) -> Any:
    _check_nesting(data)
    # Python's own limit keeps a long number from taking minutes, but the user may have lifted it.
    is_limited = 0 < sys.get_int_max_str_digits() <= sys.int_info.default_max_str_digits
    try:
        return json.loads(decode_text(data), parse_int=None if is_limited else _short_int)
    except ValueError:
        raise Unreadable("The file has a malformed outline.") from None


def _short_int(digits: str) -> int:
    require(len(digits) <= _MAX_DIGITS, "number")
    return int(digits)


def _check_nesting(data: bytes) -> None:
    """Refuse deep nesting, on which `json` overflows the C stack if the recursion limit was raised."""
    unescaped = data.replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = unescaped.translate(None, _NOT_STRUCTURE).replace(b'""', b"")
    brackets = b"".join(marks.split(b'"')[::2])
    for _ in range(_MAX_BRACKETS):
        outer = brackets.replace(b"[]", b"")
        if len(outer) == len(brackets):
            break
        brackets = outer
    require(not brackets, "outline")
