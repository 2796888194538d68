"""A live output. It is made in its cell and only updated afterwards: new output would land in other cells."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Awaitable, Callable
from typing import Any, Protocol, TypeVar

from IPython.display import display

from sol_kernel import Answer, Draft, Episode, Refusal
from sol_kernel.api.batch import Batch
from sol_kernel.base import runtime

T = TypeVar("T")


class Settings(Protocol):
    """The traits that govern output. They are read at each use, so that `%config` takes effect at once."""

    @property
    def wait(self) -> bool: ...

    @property
    def widgets(self) -> bool: ...

    @property
    def refresh(self) -> float: ...


class Card:
    """One output, which shows an episode or a batch as it stands."""

    def __init__(self, subject: Episode | Batch | None, settings: Settings) -> None:
        self.subject = subject
        self.result: Draft | Answer[Episode] | None = None  # shown in place of the episode that made it
        self.on_draw: Callable[[], None] = lambda: None
        self._settings = settings
        self._handle: Any = None  # None until it is opened
        self._drawn_html: str | None = None
        self._drawing = threading.Lock()

    def open(self) -> None:
        """Make the output in the current cell. A card that is never opened prints its text when it finishes."""
        self._handle = display(self.subject, display_id=True)

    def draw(self) -> None:
        with self._drawing:
            if not self._handle or not self.subject:
                return
            bundle = (self.result or self.subject)._repr_mimebundle_()
            if bundle["text/html"] != self._drawn_html:
                self._drawn_html = bundle["text/html"]
                self._handle.update(bundle, raw=True)
            self.on_draw()

    async def follow(self, work: Awaitable[T]) -> T:
        """Redraw until the work is done, and return its result. A Refusal is shown on the card, and raised."""
        task = asyncio.ensure_future(work)
        while not task.done():
            await asyncio.wait([task], timeout=self._settings.refresh)
            await runtime.offload(self.draw)
        try:
            return task.result()
        except Refusal as refusal:
            if self._handle:
                self._handle.update({"text/plain": f"{self.subject!r}\n{refusal}"}, raw=True)
            raise

    def finish(self) -> None:
        if self._handle:
            self.draw()
            return
        subject = self.subject
        settled = (subject.draft or subject.answer or subject.packet) if isinstance(subject, Episode) else None
        print(self.result or settled or repr(subject))
