"""Live output. A display is made in its cell and only updated afterwards: new output would land in other cells."""

from __future__ import annotations

import asyncio
import importlib.util
import threading
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeVar

from IPython.display import display

from sol_kernel import Episode, Refusal
from sol_kernel.api.batch import Batch
from sol_kernel.base import runtime
from sol_kernel.workers.rlm.host import in_rlm_host

if TYPE_CHECKING:
    from sol_kernel_magics.magics import SolMagics

T = TypeVar("T")
Follow = Callable[[Episode], None]


class Interrupted(KeyboardInterrupt):
    def _render_traceback_(self) -> list[str]:
        return [str(self)]


class Card:
    """One output, which shows an episode or a batch as it stands."""

    def __init__(self, magics: SolMagics, subject: Episode | Batch | None) -> None:
        self.magics, self.subject = magics, subject
        self.on_draw: Callable[[], None] = lambda: None
        self._handle: Any = None
        self._drawn: object = None
        self._drawing = threading.Lock()

    def open(self) -> None:
        # A terminal cannot update in place, and an RLM host shows its model only what is printed.
        if hasattr(self.magics.shell, "kernel") and not in_rlm_host():
            self._handle = display(self.subject, display_id=True)

    def draw(self) -> None:
        with self._drawing:
            if self._handle and self.subject:
                bundle = self.subject._repr_mimebundle_()
                if bundle["text/html"] != self._drawn:
                    self._drawn = bundle["text/html"]
                    self._handle.update(bundle, raw=True)
                self.on_draw()

    def fail(self, error: Exception) -> None:
        if self._handle:
            self._handle.update({"text/plain": f"{self.subject!r}\n{error}"}, raw=True)

    async def follow(self, work: Awaitable[T]) -> T:
        """Redraw until the work is done."""
        task = asyncio.ensure_future(work)
        while not task.done():
            await asyncio.wait([task], timeout=self.magics.refresh)
            await runtime.offload(self.draw)
        try:
            return task.result()
        except Refusal as refusal:
            self.fail(refusal)
            raise

    def finish(self) -> None:
        if self._handle:
            self.draw()
        else:
            print((isinstance(self.subject, Episode) and self.subject.packet) or repr(self.subject))


class Screen:
    def __init__(self, magics: SolMagics) -> None:
        self._magics = magics
        self._cards: deque[Card] = deque(maxlen=20)

    def run(self, start: Callable[[Follow], Awaitable[Episode]], bind: Follow, *, wait: bool) -> None:
        """Show the episode that `start` returns, and meanwhile each one that it announces."""
        magics, card, known = self._magics, Card(self._magics, None), threading.Event()

        def announce(episode: Episode) -> None:
            if not card.subject or magics.focus.subject == card.subject:  # else something else was shown since
                magics.focus.show(episode)
            card.subject = episode
            bind(episode)
            known.set()

        async def work() -> None:
            try:
                announce(episode := await start(announce))
            finally:
                known.set()
            await episode.wait()
            bind(episode)

        running = runtime.submit(card.follow(work()))
        try:
            while not known.wait(0.2):
                pass
            if not card.subject:
                running.result()  # it was refused
            self._open(card)
            if wait:
                runtime.wait_for(running)
        except KeyboardInterrupt:
            raise Interrupted(_still_spending(card.subject)) from None
        card.finish()

    def show(self, episode: Episode, bind: Follow = lambda _: None) -> None:
        async def found(_: Follow) -> Episode:
            return episode

        self.after(None)
        self.run(found, bind, wait=self._magics.wait)

    def run_batch(self, batch: Batch, *, wait: bool) -> None:
        focus = self._magics.focus

        async def work() -> None:
            await batch.wait()
            if focus.subject is batch:
                focus.show_batch(batch)

        focus.show_batch(batch)
        self._open(card := Card(self._magics, batch))
        running = runtime.submit(card.follow(work()))
        try:
            if wait:
                runtime.wait_for(running)
        except KeyboardInterrupt:
            raise Interrupted(_still_spending(batch)) from None
        card.finish()

    def after(self, result: T) -> T:
        """Bring the earlier cards up to date with a decision."""
        for card in self._cards:
            with suppress(Refusal):
                card.draw()
        return result

    def _open(self, card: Card) -> None:
        card.open()
        self._cards.append(card)
        kernel = getattr(self._magics.shell, "kernel", None)
        # Only a front end with a person at it sends a cell's id.
        attended = kernel and "cellId" in kernel.get_parent().get("metadata", {})
        if (
            attended
            and self._magics.widgets
            and isinstance(card.subject, Episode)
            and importlib.util.find_spec("anywidget")
        ):
            from sol_kernel_magics.buttons import Buttons

            display(Buttons(card))


def _still_spending(subject: Episode | Batch | None) -> str:
    if subject is None:
        return "Interrupted while the episode was being opened. It may still open and spend; %cancel then stops it."
    if subject.done if isinstance(subject, Batch) else subject.record.settled:
        return f"Interrupted. {subject.id} had finished, and spends no more."
    return f"Interrupted, but {subject.id} goes on and may still be spending. To stop it: %cancel {subject.id}"
