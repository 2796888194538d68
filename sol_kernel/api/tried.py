"""What a cell showed when it was tried on an episode's work, as callers get it."""

from __future__ import annotations

import asyncio
import keyword
from collections.abc import Mapping, Sequence
from typing import Any

from sol_kernel.api import arguments
from sol_kernel.base import runtime
from sol_kernel.base.fence import Fence
from sol_kernel.base.refusal import bad_input
from sol_kernel.display import tried
from sol_kernel.domain.tried import CellRun, CellStatus, Side
from sol_kernel.lifecycle.services import Services

_USUAL_LIMIT = 8000  # bytes


class _Shown:
    def __init__(self, *runs: CellRun) -> None:
        self._runs = runs
        self._fence = Fence()

    @property
    def fence(self) -> str:
        """The line that opens the model text in `render()`."""
        return self._fence.opening

    def render(self, limit: int = _USUAL_LIMIT) -> str:
        """Text for a model, with about `limit` bytes of output, fenced."""
        return tried.render(self._runs, self._fence, limit)

    def __str__(self) -> str:
        return self.render()

    __repr__ = __str__

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        return {"text/plain": self.render(), "text/html": tried.card(self._runs)}


class Tried(_Shown):
    """One cell's outcome. It is for looking at: the tried code can make it say anything, so it is no evidence."""

    def __init__(self, run: CellRun) -> None:
        super().__init__(run)
        self._run = run

    @property
    def text(self) -> str:
        """All that the cell printed, showed and raised: model text, masked, not fenced."""
        return self._run.text

    @property
    def status(self) -> CellStatus:
        return self._run.status

    @property
    def ok(self) -> bool:
        """Whether the cell ran to its end."""
        return self.status is CellStatus.OK

    @property
    def images(self) -> list[bytes]:
        """Each plot, as a PNG file."""
        return [output.png for output in self._run.outputs if output.png]

    @property
    def notes(self) -> list[str]:
        """What sol-kernel itself has to say, such as that the kernel is new. They hold no model text."""
        return list(self._run.notes)


class SideBySide(_Shown):
    """The same cell on the base and on the candidate."""

    def __init__(self, base: CellRun, candidate: CellRun) -> None:
        super().__init__(base, candidate)
        self.base = Tried(base)
        self.candidate = Tried(candidate)


class Attempt:
    """One cell on its way to one side or both. Any thread can interrupt it. Raises a Refusal for bad arguments."""

    def __init__(self, services: Services, episode: str, code: object, variables: object) -> None:
        self._services = services
        self._episode = episode
        self._code = arguments.text("The code", code).removeprefix("\ufeff")
        self._variables = _checked(variables)
        self._interrupt = asyncio.Event()

    def interrupt(self) -> None:
        runtime.loop().call_soon_threadsafe(self._interrupt.set)

    async def on(self, side: Side) -> Tried:
        (run,) = await self._on([side])
        return Tried(run)

    async def on_both(self) -> SideBySide:
        return SideBySide(*await self._on([Side.BASE, Side.CANDIDATE]))

    async def _on(self, sides: Sequence[Side]) -> list[CellRun]:
        try:
            return await self._run(sides)
        except BaseException:  # the caller was cancelled or interrupted, which alone would leave the cell running
            self.interrupt()
            raise

    @runtime.on_loop
    async def _run(self, sides: Sequence[Side]) -> list[CellRun]:
        sessions = self._services.tries
        runs = [sessions.run(self._episode, side, self._code, self._variables, self._interrupt) for side in sides]
        return await asyncio.shield(asyncio.gather(*map(runtime.spawn, runs)))


def _checked(variables: object) -> dict[str, Any]:
    if variables is None:
        return {}
    if not isinstance(variables, Mapping):
        raise bad_input(f"variables must be a dict, not {type(variables).__name__}.", 'Pass one such as {"df": df}.')
    for name in variables:
        if not isinstance(name, str) or not name.isidentifier() or keyword.iskeyword(name):
            raise bad_input(f"{name!r} cannot be the name of a variable.", "Use a Python identifier.")
    return dict(variables)
