"""Hears of a check's failing tests while it still runs. What is heard is model text, and no evidence."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from contextvars import ContextVar
from pathlib import Path

from sol_kernel.base.masking import Masker
from sol_kernel.checks.report_files import collecting
from sol_kernel.checks.runners.runner import FAILURES_PIPE

_MOST_HEARD = 1000
_LONGEST_ID = 4096

# Called with each id. An executor that cannot tell of failures early ignores it.
listener: ContextVar[Callable[[str], None] | None] = ContextVar("listener", default=None)


@contextmanager
def heard_by(listen: Callable[[str], None]) -> Iterator[None]:
    """Listen to the runs that the block makes, and those of the tasks that it starts."""
    token = listener.set(listen)
    try:
        yield
    finally:
        listener.reset(token)


def tell(tests: Sequence[str]) -> None:
    """Pass on the failures of a run that has ended."""
    if listen := listener.get():
        for test in tests[:_MOST_HEARD]:
            listen(test)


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

    async with collecting(scratch / FAILURES_PIPE, pass_on):
        yield
