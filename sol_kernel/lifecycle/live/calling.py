"""Has one sandboxed process call the code on each input, and times it from outside. See live/guest/calls.py."""

from __future__ import annotations

import ast
import asyncio
import shutil
import time
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path

from sol_kernel.base import disk, runtime
from sol_kernel.base.masking import text_of
from sol_kernel.judge.python_files import parsed
from sol_kernel.lifecycle.live.bench import Bench
from sol_kernel.live.cases import Cases
from sol_kernel.live.outcomes import Outcome, take_files
from sol_kernel.live.speed import Timing
from sol_kernel.sandbox.process import Process

_SECONDS_AROUND_A_CALL = 300
_START_UP_BYTES = 2000


class CannotStart(Exception):
    """Python did not come up in the sandbox. None of the tree's code has run."""


@dataclass(frozen=True, kw_only=True)
class Calls:
    outcomes: dict[str, Outcome]  # by the case's key. It ends with the first call that did not finish
    seconds: dict[str, float]
    whole_seconds: float  # from before any of the tree's code ran, until the last result was written

    @property
    def timing(self) -> Timing:
        in_calls = sum(self.seconds.values())
        peak = max(outcome.note.peak_bytes if outcome.note else 0 for outcome in self.outcomes.values())
        return Timing(seconds=in_calls, around=self.whole_seconds - in_calls, peak_bytes=peak)


class Turns:
    """Lets two processes start side by side, and then work one at a time."""

    def __init__(self) -> None:
        self._both_are_up = asyncio.Barrier(2)
        self._working = asyncio.Lock()

    @asynccontextmanager
    async def take(self) -> AsyncIterator[None]:
        await self._both_are_up.wait()
        async with self._working:
            yield


@dataclass(frozen=True)
class Caller:
    bench: Bench
    cases: Cases

    async def call(
        self,
        tree: str,
        limits: Mapping[str, float],
        folder: Path,
        *,
        beside: str | None = None,
        turn: AbstractAsyncContextManager[None] | None = None,
        compiling: bool = False,
    ) -> Calls:
        """Run the cases that `limits` gives seconds for, and move their files to `folder`. Raises CannotStart.

        The libraries of the tree `beside` are imported too, so that two timed processes start alike. With
        `compiling`, which is only for the old code, their bytecode is kept for the later runs.
        """
        bench = self.bench
        plan = {
            "name": bench.live.name,
            "module": self.cases.module,
            "methods": self.cases.methods,
            "tables": self.cases.tables,
            "compiling": compiling,
            "libraries": await runtime.offload(self._libraries, [tree, beside or tree]),
        }
        # The turn lasts until the sandbox is gone, since that takes processor time too.
        async with AsyncExitStack() as until_all_is_gone, bench.opened(tree) as spec:
            async with bench.sandbox.spawn(spec, bench.command(spec, "calls", plan)) as process:
                await _until_up(process)
                await until_all_is_gone.enter_async_context(turn or nullcontext())
                began = time.perf_counter()
                seconds = await _each_call(process, limits)
                whole_seconds = time.perf_counter() - began
            disk.make_folder(folder)
            if compiling and (spec.scratch / "bytecode").is_dir():
                await runtime.offload(shutil.move, spec.scratch / "bytecode", bench.inputs.bytecode)
            for key in seconds:
                await runtime.offload(take_files, spec.scratch, key, folder)
        reached = list(limits)[: len(seconds) + 1]
        outcomes = {key: Outcome.in_folder(folder, key, stopped=process.stopped) for key in reached}
        return Calls(outcomes=outcomes, seconds=seconds, whole_seconds=whole_seconds)

    def _libraries(self, trees: Iterable[str]) -> list[str]:
        store = self.bench.workbench.store
        names = set(self.cases.libraries)
        for tree in trees:
            module = parsed(store.text(tree, self.bench.live.file))
            for node in ast.walk(module) if module else ():
                if isinstance(node, ast.Import):
                    names.update(alias.name for alias in node.names)
                elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                    names.add(node.module)
        return sorted(names)


async def _until_up(process: Process) -> None:
    assert process.child.stdout and process.child.stderr
    try:
        async with asyncio.timeout(_SECONDS_AROUND_A_CALL):
            await process.child.stdout.readuntil(b"\0")
    except asyncio.IncompleteReadError:
        raise CannotStart(text_of(await process.child.stderr.read(_START_UP_BYTES))) from None
    except TimeoutError:
        raise CannotStart("Python and the libraries took too long to load.") from None


async def _each_call(process: Process, limits: Mapping[str, float]) -> dict[str, float]:
    """The seconds of each call that was carried out and written down."""
    seconds = {}
    with suppress(TimeoutError, ConnectionError, asyncio.IncompleteReadError, asyncio.LimitOverrunError):
        await _step(process, "enter", _SECONDS_AROUND_A_CALL)
        for key, limit in limits.items():
            await _step(process, key, _SECONDS_AROUND_A_CALL)
            of_the_call = await _step(process, "call", limit)
            await _step(process, "write", _SECONDS_AROUND_A_CALL)
            seconds[key] = of_the_call
    return seconds


async def _step(process: Process, command: str, limit: float) -> float:
    """The clock starts before the process can, so a delay on our side only ever adds time."""
    child = process.child
    assert child.stdin and child.stdout
    try:
        async with asyncio.timeout(limit):
            began = time.perf_counter()
            child.stdin.write(f"{command}\n".encode())
            await child.stdin.drain()
            await child.stdout.readuntil(b"\0")
            return time.perf_counter() - began
    except TimeoutError:
        process.stopped = f"time limit of {limit:.0f} s"
        raise
