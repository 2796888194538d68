"""The widget that makes a card interactive. Its script is in `page/`, and `clicks.py` does what it asks.

In JupyterLab the widget has no view, because a saved view reopens as "Error displaying widget". The cell gets a plain
sentence, and the script puts the buttons in its place for as long as this kernel lives.
"""

from __future__ import annotations

import secrets
import threading
from collections import deque
from pathlib import Path
from typing import Any

import anywidget
from IPython.display import display
from traitlets import Dict, Unicode

from sol_kernel import Refusal
from sol_kernel.base import runtime
from sol_kernel.base.fence import harmless
from sol_kernel.display import markup as m
from sol_kernel_magics.card import Card
from sol_kernel_magics.clicks import Clicks
from sol_kernel_magics.express import MESSAGE_TYPE, express_of
from sol_kernel_magics.focus import Focus
from sol_kernel_magics.offers import offers

_PAGE = Path(__file__).with_name("page")
# anywidget loads one module, so these are joined, and share its scope.
_SCRIPTS = ("dom.js", "link.js", "comments.js", "files.js", "since.js", "toolbar.js", "main.js")
_REQUESTS_REMEMBERED = 1000


def open_with_buttons(card: Card, focus: Focus, shell: Any, *, cell_id: str) -> None:
    """Make the card's output in the current cell, and its buttons below it."""
    buttons = Buttons(card, focus, shell)
    card.controls = buttons
    card.open()
    buttons.refresh()
    is_an_editor_uri = ":" in cell_id  # as in VS Code, which runs a widget's script only for a view
    if is_an_editor_uri:
        display(buttons)
        return
    sentence = repr(buttons)
    slot = m.tag("div", m.div(sentence, style=f"{m.FAINT}font-size:12px;"), class_=f"sol-slot-{buttons.token}")
    display({"text/plain": sentence, "text/html": slot}, raw=True)


class Buttons(anywidget.AnyWidget):
    _esm = "\n".join((_PAGE / name).read_text(encoding="utf-8") for name in _SCRIPTS)
    _css = (_PAGE / "style.css").read_text(encoding="utf-8")
    token = Unicode().tag(sync=True)  # names this card's outputs on the page
    express = Unicode().tag(sync=True)  # the type of message that the control channel takes, if it takes any
    # The latest drawing and what can be done with it. A reloaded page gets no display updates, but it gets this.
    card: Any = Dict().tag(sync=True)

    def __init__(self, card: Card, focus: Focus, shell: Any) -> None:
        self._express = express_of(shell)
        super().__init__(token=secrets.token_hex(8), express=MESSAGE_TYPE if self._express else "")
        self._card = card
        self._clicks = Clicks(card, focus)
        self._drawing = 0
        self._html = ""
        self._heard: deque[str] = deque(maxlen=_REQUESTS_REMEMBERED)
        self._hearing = threading.Lock()
        self.on_msg(lambda _widget, request, _buffers: self._receive(request))
        if self._express:
            self._express.receivers[self.token] = self._receive

    def __repr__(self) -> str:
        return "This card is not live, and may be out of date. Its buttons return if the kernel that drew it is free."

    def framed(self, html: str) -> str:
        self._drawing += 1
        self._html = m.tag("div", m.Html(html), class_=f"sol-output sol-of-{self.token} sol-drawing-{self._drawing}")
        return self._html

    def refresh(self) -> None:
        self.card = {"drawing": self._drawing, "html": self._html, **offers(self._card)}

    def close(self) -> None:
        if self._express:
            self._express.receivers.pop(self.token, None)
        super().close()

    def _receive(self, request: dict[str, Any]) -> None:
        """A page repeats an unanswered request on its other channel, so each is served only once."""
        with self._hearing:
            if request["id"] in self._heard:
                return
            self._heard.append(request["id"])
        self.send({"id": request["id"], "heard": True})
        runtime.submit(self._serve(request))

    async def _serve(self, request: dict[str, Any]) -> None:
        try:
            reply = {"result": await self._clicks.serve(request)}
        except Refusal as refusal:
            reply = {"refusal": harmless(refusal.as_magics())}
        except Exception as error:  # no cell is there to show it, and the page waits for an answer
            runtime.log.exception("A button failed.")
            reply = {"refusal": harmless(f"That failed: {error!r}")}
        self.send({"id": request["id"], **reply})
