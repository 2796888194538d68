"""A live output. It is made in its cell and only updated afterwards: new output would land in other cells."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Awaitable
from typing import Any, Protocol, TypeVar

from IPython.display import display

from sol_kernel import Answer, Draft, Episode, Refusal
from sol_kernel.api.batch import Batch
from sol_kernel.base import runtime
from sol_kernel.domain.record import Record

T = TypeVar("T")


class Settings(Protocol):
    """The traits that govern output. They are read at each use, so that `%config` takes effect at once."""

    @property
    def wait(self) -> bool: ...

    @property
    def widgets(self) -> bool: ...

    @property
    def refresh(self) -> float: ...


class Controls(Protocol):
    """What makes a card interactive."""

    def framed(self, html: str) -> str:
        """Return the card's markup, marked so that the page can find it."""

    def refresh(self) -> None:
        """Tell the page of the latest drawing, and of what can be done."""

    def close(self) -> None: ...


class Card:
    """One output, which shows an episode or a batch as it stands."""

    def __init__(self, subject: Episode | Batch | None, settings: Settings) -> None:
        self.subject = subject
        self.result: Draft | Answer[Episode] | None = None  # shown in place of the episode that made it
        self.controls: Controls | None = None
        self.is_running = False  # as last drawn
        self._settings = settings
        self._handle: Any = None  # None until it is opened
        self._drawn_html: str | None = None
        self._drawn_stamp: object = None
        self._drawn_open: Episode | None = None
        self._is_followed = False
        self._drawing = threading.RLock()

    def open(self) -> None:
        """Make the output in the current cell. A card that is never opened prints its text when it finishes."""
        with self._drawing:
            self._handle = display(self._changed_bundle(), raw=True, display_id=True)

    def draw(self) -> None:
        with self._drawing:
            if not self._handle:
                return
            if bundle := self._changed_bundle():
                self._handle.update(bundle, raw=True)
            if self.controls:
                self.controls.refresh()

    def catch_up(self) -> None:
        """Redraw if the task has moved on. A card of open work passes to the episode that continues that work."""
        with self._drawing:
            if self._is_followed:
                return
            if self._drawn_open and self._drawn_open == self.subject:
                live = self._drawn_open.live
                if live != self.subject:
                    self.subject = live
            if self.is_running or _stamp(self._records()) != self._drawn_stamp:
                self.draw()

    def show(self, episode: Episode) -> None:
        with self._drawing:
            self.subject = episode
            self.draw()

    def _records(self) -> list[Record]:
        assert self.subject
        episodes = self.subject.line if isinstance(self.subject, Episode) else self.subject.episodes
        return [episode.record for episode in episodes]

    def _changed_bundle(self) -> dict[str, str] | None:
        """Return what to show, or None if it is shown already."""
        subject = self.subject
        assert subject
        records = self._records()  # first, so that a change during the drawing leads to another
        self._drawn_stamp = _stamp(records)
        if isinstance(subject, Episode):
            self.is_running = any(not record.settled for record in records)
            is_open = any(record.id == subject.id and not record.closed for record in records)
            self._drawn_open = subject if is_open else None
        else:
            self.is_running = not subject.done

        bundle = (self.result or subject)._repr_mimebundle_()
        html = bundle["text/html"]
        if html == self._drawn_html:
            return None
        self._drawn_html = html
        return {**bundle, "text/html": self.controls.framed(html)} if self.controls else bundle

    async def follow(self, work: Awaitable[T]) -> T:
        """Redraw until the work is done, and return its result. A Refusal is shown on the card, and raised."""
        task = asyncio.ensure_future(work)
        self._is_followed = True
        try:
            while not task.done():
                await asyncio.wait([task], timeout=self._settings.refresh)
                await runtime.offload(self.draw)
        finally:
            self._is_followed = False
        try:
            return task.result()
        except Refusal as refusal:
            if self._handle:
                self._handle.update({"text/plain": f"{self.subject!r}\n{refusal.as_magics()}"}, raw=True)
            raise

    def finish(self) -> None:
        if self._handle:
            self.draw()
            return
        subject = self.subject
        settled = (subject.draft or subject.answer or subject.packet) if isinstance(subject, Episode) else None
        print(self.result or settled or repr(subject))


def _stamp(records: list[Record]) -> object:
    """Differs after any event of these episodes."""
    return [(record.id, record.updated_at) for record in records]
