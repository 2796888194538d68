"""A check's output: whole for reading its results, and cut for keeping."""

from __future__ import annotations

import asyncio
import functools
from collections.abc import Callable

from sol_kernel.base.excerpts import excerpt
from sol_kernel.base.masking import Masker, text_of
from sol_kernel.base.terminal import plain_text
from sol_kernel.sandbox.process import Output

MAX_TRANSCRIPT = 16 << 20
STORED_CHARACTERS = 1 << 18
_CHUNK_BYTES = 1 << 18
_CUT_EDGE_LENGTH = 4096  # half a secret cannot be recognised, so this much goes on each side of a gap


class Transcript(Output):
    """Keeps a stream up to the limit. What comes after that goes to `Output`, which keeps its ends."""

    def __init__(self, limit: int = MAX_TRANSCRIPT) -> None:
        super().__init__()
        self._limit = limit
        self._start = bytearray()

    async def drain(self, stream: asyncio.StreamReader, seen: Callable[[Output], None] | None = None) -> None:
        while len(self._start) < self._limit and (data := await stream.read(_CHUNK_BYTES)):
            self._start += data
        await super().drain(stream, seen)

    @property
    def is_whole(self) -> bool:
        return not self.dropped

    @functools.cached_property
    def plain(self) -> str:
        """The text without terminal escapes. It is not masked."""
        if self.is_whole:
            return plain_text(text_of(b"".join([self._start, self.head, self.tail])))
        start = plain_text(text_of(b"".join([self._start, self.head])))[:-_CUT_EDGE_LENGTH]
        end = plain_text(text_of(self.tail))[_CUT_EDGE_LENGTH:]
        return f"{start}\n[... about {self.dropped + 2 * _CUT_EDGE_LENGTH:,} bytes cut ...]\n{end}"

    def text(self, masker: Masker) -> str:
        return for_keeping(self.plain, masker)


def for_keeping(output: str, masker: Masker) -> str:
    """Plain output, masked, and cut around its failures to the size that is stored."""
    return excerpt(output, STORED_CHARACTERS, lambda span: masker.mask_part(output, *span))
