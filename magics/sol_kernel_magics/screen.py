"""Runs work behind a live card, and keeps the recent cards up to date."""

from __future__ import annotations

import importlib.util
import threading
from collections.abc import Awaitable, Callable
from typing import Any

from sol_kernel import Answer, Draft, Episode
from sol_kernel.api.batch import Batch
from sol_kernel.base import runtime
from sol_kernel.workers.rlm.host import in_rlm_host
from sol_kernel_magics.card import Card, Settings
from sol_kernel_magics.focus import Focus
from sol_kernel_magics.watcher import Watcher

Follow = Callable[[Episode], None]

_INTERRUPT_POLL_SECONDS = 0.2


class Interrupted(KeyboardInterrupt):
    """An interrupt that IPython shows as its message alone."""

    def _render_traceback_(self) -> list[str]:
        return [str(self)]


class Screen:
    def __init__(self, shell: Any, focus: Focus, *, settings: Settings) -> None:
        self._shell = shell
        self._focus = focus
        self._settings = settings
        self._watcher = Watcher(shell, settings)

    def run(self, start: Callable[[Follow], Awaitable[Episode]], bind: Follow, *, wait: bool) -> None:
        """Show the episode that `start` returns, and meanwhile each one that it announces."""
        card = Card(None, self._settings)
        opened_or_refused = threading.Event()

        def announce(episode: Episode) -> None:
            something_else_was_shown = card.subject and self._focus.subject != card.subject
            if not something_else_was_shown:
                self._focus.show(episode)
            card.subject = episode
            bind(episode)
            opened_or_refused.set()

        async def work() -> None:
            try:
                episode = await start(announce)
                announce(episode)
            finally:
                opened_or_refused.set()
            await episode.wait()
            bind(episode)

        self._follow(card, work(), opened_or_refused, wait=wait)

    def run_aside(self, start: Callable[[Follow], Awaitable[Draft | Answer[Episode]]]) -> None:
        """Show the draft or answer that `start` returns. The focus stays where it is: either may concern that work."""
        card = Card(None, self._settings)
        opened_or_refused = threading.Event()

        def announce(episode: Episode) -> None:
            card.subject = episode
            opened_or_refused.set()

        async def work() -> None:
            try:
                card.result = await start(announce)
            finally:
                opened_or_refused.set()

        self._follow(card, work(), opened_or_refused, wait=True)

    def _follow(self, card: Card, work: Awaitable[None], opened_or_refused: threading.Event, *, wait: bool) -> None:
        running = runtime.submit(card.follow(work))
        try:
            while not opened_or_refused.wait(_INTERRUPT_POLL_SECONDS):
                pass
            if not card.subject:
                running.result()  # raises the refusal
            self._open(card)
            if wait:
                runtime.wait_for(running)
        except KeyboardInterrupt:
            raise Interrupted(_after_an_interrupt(card.subject)) from None
        card.finish()

    def show(self, episode: Episode, bind: Follow = lambda _: None) -> None:
        """Show an episode that is already open."""

        async def found(_: Follow) -> Episode:
            return episode

        self.redraw()
        self.run(found, bind, wait=self._settings.wait)

    def run_batch(self, batch: Batch, *, wait: bool) -> None:
        async def work() -> None:
            await batch.wait()
            if self._focus.subject is batch:
                self._focus.show_batch(batch)

        self._focus.show_batch(batch)
        card = Card(batch, self._settings)
        self._open(card)
        running = runtime.submit(card.follow(work()))
        try:
            if wait:
                runtime.wait_for(running)
        except KeyboardInterrupt:
            raise Interrupted(_after_an_interrupt(batch)) from None
        card.finish()

    def redraw(self) -> None:
        """Bring the earlier cards up to date, as after a decision."""
        self._watcher.catch_up()

    def _open(self, card: Card) -> None:
        # A terminal cannot update in place, and an RLM host shows its model only what is printed.
        if not hasattr(self._shell, "kernel") or in_rlm_host():
            return
        # Only a front end with a person at it sends a cell's id.
        cell_id = self._shell.kernel.get_parent().get("metadata", {}).get("cellId")
        if cell_id and self._settings.widgets and importlib.util.find_spec("anywidget"):
            from sol_kernel_magics.buttons import open_with_buttons

            open_with_buttons(card, self._focus, self._shell, cell_id=str(cell_id))
        else:
            card.open()
        self._watcher.add(card)


def _after_an_interrupt(subject: Episode | Batch | None) -> str:
    """Says whether the work may still be spending."""
    if subject is None:
        return "Interrupted while the episode was being opened. It may still open and spend; %cancel then stops it."
    finished = subject.done if isinstance(subject, Batch) else subject.record.settled
    if finished:
        return f"Interrupted. {subject.id} had finished, and spends no more."
    return f"Interrupted, but {subject.id} goes on and may still be spending. To stop it: %cancel {subject.id}"
