"""Buttons under a card. They call the same API as the magics, and meet the same refusals."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import anywidget
from traitlets import Bool, List, Unicode

from sol_kernel import Episode, Refusal
from sol_kernel.base import runtime
from sol_kernel.base.fence import harmless
from sol_kernel_magics.screen import Card


class Buttons(anywidget.AnyWidget):
    _esm = Path(__file__).with_name("buttons.js").read_text()
    _css = Path(__file__).with_name("buttons.css").read_text()
    episode = Unicode().tag(sync=True)
    actions = List(Unicode()).tag(sync=True)
    can_ship = Bool().tag(sync=True)
    busy = Bool().tag(sync=True)
    message = Unicode().tag(sync=True)

    def __init__(self, card: Card) -> None:
        super().__init__()
        self._card, card.on_draw = card, self._refresh
        self.on_msg(lambda _, content, __: runtime.submit(self._act(content)))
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
            self.actions = (
                [] if record.closed else ["ship", "correct", "rethink", "abandon"] if record.settled else ["cancel"]
            )
            self.can_ship = record.is_clean

    async def _act(self, click: dict[str, Any]) -> None:
        episode, magics = self._subject, self._card.magics
        self.busy, self.message = True, ""
        try:
            if click["action"] == "cancel":
                self.message = repr(await episode.cancel())
            elif click["shown"] != episode.record.version:  # after a page reload, a card is no longer updated
                self.message = f"This card shows earlier work, so nothing was done. Run: %evidence {episode.live.id}"
            elif click["action"] == "correct":
                self._card.subject = live = await episode.correct(click["text"])
                if magics.focus.subject == episode:  # the page may not get the new card, so it counts as unseen
                    magics.focus.name(live)
                self.busy = False
                await self._card.follow(live.wait())
            else:
                self.message = repr(await episode.close(click["action"]))
        except Refusal as refusal:
            self.message = harmless(str(refusal))
        finally:
            self.busy = False
            await runtime.offload(magics.screen.after, None)
            await runtime.offload(self._card.draw)
