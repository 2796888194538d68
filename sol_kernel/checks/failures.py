"""Hears of a check's failing tests while it still runs. What is heard is model text, and no evidence."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from contextvars import ContextVar
from pathlib import Path

from sol_kernel.base.masking import Masker
from sol_kernel.checks.report_files import collecting

PIPE = "failures"  # in the sandbox's scratch folder
_MOST_HEARD = 1000
_LONGEST_ID = 4096

# Set around `Executor.run`, and called with each id. An executor that cannot tell of failures early ignores it.
listener: ContextVar[Callable[[str], None] | None] = ContextVar("listener", default=None)


@asynccontextmanager
async def told_to_the_listener(scratch: Path, masker: Masker) -> AsyncIterator[None]:
    """Pass on what the guest code announces during the block."""
    listen = listener.get()
    if not listen:
        yield
        return
    start = 0
    heard = 0

    def pass_on(data: bytearray) -> None:
        nonlocal start, heard
        while heard < _MOST_HEARD and (end := data.find(b"\0", start, start + _LONGEST_ID)) >= 0:
            test = data[start:end].decode(errors="replace")
            start = end + 1
            heard += 1
            listen(masker.mask(test))

    async with collecting(scratch / PIPE, pass_on):
        yield
