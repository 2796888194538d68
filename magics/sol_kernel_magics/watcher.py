"""Keeps cards up to date with the ledger, whoever writes to it: a magic, a button, the API or another process."""

from __future__ import annotations

import threading
import time
from collections import deque
from contextlib import suppress
from typing import Any

from sol_kernel import Refusal
from sol_kernel.base import runtime
from sol_kernel.lifecycle.registry import ready_services
from sol_kernel_magics.card import Card, Settings

_CARDS_KEPT_UP_TO_DATE = 100


class Watcher:
    def __init__(self, shell: Any, settings: Settings) -> None:
        self._shell = shell
        self._settings = settings
        self._cards: deque[Card] = deque()
        self._heads: object = None  # of the ledgers, when the cards last caught up with them
        self._looking = threading.Lock()

    def add(self, card: Card) -> None:
        if not self._cards:
            # nbclient keeps only the updates that are sent while a cell runs.
            self._shell.events.register("post_run_cell", lambda _: self._look())
            threading.Thread(target=self._keep_looking, name="sol-kernel-cards", daemon=True).start()
        self._cards.append(card)
        if len(self._cards) > _CARDS_KEPT_UP_TO_DATE:
            oldest = self._cards.popleft()
            if oldest.controls:
                oldest.controls.close()

    def catch_up(self) -> None:
        """Redraw each card whose task has moved on."""
        for card in self._cards.copy():
            _catch_up(card)

    def _keep_looking(self) -> None:
        while True:
            time.sleep(self._settings.refresh)
            self._look()

    def _look(self) -> None:
        with self._looking, suppress(Refusal):
            heads = {services.ledger.path: services.ledger.head() for services in ready_services()}
            if not heads:  # after `sol.close()`, a drawing would open the ledger again
                return
            for card in self._cards.copy():
                if card.is_running or heads != self._heads:
                    _catch_up(card)
            self._heads = heads


def _catch_up(card: Card) -> None:
    """One card that cannot be drawn, as when its project is gone, must not stop the others or fail a cell."""
    try:
        card.catch_up()
    except Exception:
        card.is_running = False
        runtime.log.debug("A card could not be redrawn.", exc_info=True)
