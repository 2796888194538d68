"""Buttons under a card. They call the same API as the magics, and meet the same refusals."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

import anywidget
from traitlets import Bool, List, Unicode

from sol_kernel import Episode, Refusal
from sol_kernel.api import cells
from sol_kernel.base import runtime
from sol_kernel.base.fence import harmless
from sol_kernel.domain.origin import Origin
from sol_kernel.domain.record import Record
from sol_kernel_magics.card import Card
from sol_kernel_magics.focus import Focus


class Buttons(anywidget.AnyWidget):
    _esm = Path(__file__).with_name("buttons.js").read_text()
    _css = Path(__file__).with_name("buttons.css").read_text()
    episode = Unicode().tag(sync=True)
    actions = List(Unicode()).tag(sync=True)
    can_ship = Bool().tag(sync=True)
    busy = Bool().tag(sync=True)
    message = Unicode().tag(sync=True)

    def __init__(self, card: Card, focus: Focus, *, redraw_all: Callable[[], None]) -> None:
        super().__init__()
        self._card = card
        self._magics_focus = focus
        self._redraw_all = redraw_all
        card.on_draw = self._refresh
        self.on_msg(self._on_click)
        self._refresh()

    def __repr__(self) -> str:
        return "(Buttons need a running kernel. Use %verdict or %correct.)"

    @property
    def _subject(self) -> Episode:
        assert isinstance(self._card.subject, Episode)
        return self._card.subject

    def _refresh(self) -> None:
        record = self._subject.record
        with self.hold_sync():
            self.episode = record.id
            self.actions = _actions_for(record)
            self.can_ship = record.is_clean

    def _on_click(self, _widget: object, click: dict[str, Any], _buffers: object) -> None:
        runtime.submit(self._act(click))

    async def _act(self, click: dict[str, Any]) -> None:
        episode = self._subject
        self.busy = True
        self.message = ""
        try:
            if click["action"] == "cancel":
                self.message = repr(await episode.cancel())
            elif click["shown"] != episode.record.version:  # after a page reload, a card is no longer updated
                self.message = f"This card shows earlier work, so nothing was done. Run: %evidence {episode.live.id}"
            elif click["action"] == "correct":
                await self._correct(episode, click["text"])
            else:
                self.message = repr(await episode.close(click["action"]))
                if episode.record.landed and cells.are_waiting():
                    self.message += "\nThe new cell appears below the next one that you run."
        except Refusal as refusal:
            self.message = harmless(str(refusal))
        finally:
            self.busy = False
            await runtime.offload(self._redraw_all)
            await runtime.offload(self._card.draw)

    async def _correct(self, episode: Episode, text: str) -> None:
        live = await episode.correct(text)
        self._card.subject = live
        if self._magics_focus.subject == episode:
            self._magics_focus.name(live)  # the page may not get the new card, so its work counts as unseen
        self.busy = False
        await self._card.follow(live.wait())


def _actions_for(record: Record) -> list[str]:
    if record.closed:
        return []
    if record.settled and record.origin is Origin.JUDGED:
        return ["ship", "rethink", "abandon"]
    if record.settled:
        return ["ship", "correct", "rethink", "abandon"]
    return ["cancel"]
