"""Gathers the reports that runners write during a check."""

from __future__ import annotations

import asyncio
import os
import stat
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

from sol_kernel.checks import reports
from sol_kernel.checks.runners import reportings

_PIPE_CHUNK = 1 << 20


def read_regular(path: Path) -> bytes:
    """The start of a regular file. Anything else that tested code left there reads as empty."""
    with suppress(OSError):
        if stat.S_ISREG(path.lstat().st_mode):
            with path.open("rb") as file:
                return file.read(reports.MAX_REPORT + 1)
    return b""


@asynccontextmanager
async def report_pipes(folder: Path) -> AsyncIterator[dict[str, bytearray]]:
    """The reports of the runners that write to a pipe, by its name. They are whole once the block ends."""
    async with AsyncExitStack() as stack:
        names = {reporting.file for reporting in reportings() if reporting.file and reporting.is_pipe}
        yield {name: await stack.enter_async_context(collecting(folder / name)) for name in names}


@asynccontextmanager
async def collecting(pipe: Path, grown: Callable[[bytearray], None] = lambda _: None) -> AsyncIterator[bytearray]:
    """Make a named pipe, and gather what is written to it during the block. `grown` is called after each read."""
    os.mkfifo(pipe)
    fd = os.open(pipe, os.O_RDWR | os.O_NONBLOCK)
    data = bytearray()
    loop = asyncio.get_running_loop()

    def take() -> bool:
        with suppress(BlockingIOError):
            room = reports.MAX_REPORT + 1 - len(data)
            data.extend(os.read(fd, _PIPE_CHUNK)[:room])
            grown(data)
            return True
        return False

    loop.add_reader(fd, take)
    try:
        yield data
        while take():
            pass
    finally:
        loop.remove_reader(fd)
        os.close(fd)
