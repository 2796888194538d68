"""Which controls a card has."""

from __future__ import annotations

from typing import Any

from sol_kernel import Episode, Packet
from sol_kernel.base import globs
from sol_kernel.base.codes import Blocker
from sol_kernel.display.state import state_of
from sol_kernel.domain.origin import Origin
from sol_kernel.domain.record import Record
from sol_kernel_magics.card import Card


def offers(card: Card) -> dict[str, Any]:
    """Return what the page needs to draw the controls. None of it is model text."""
    episode = card.subject
    cancel = ["cancel"] if card.is_running else []
    if not isinstance(episode, Episode):
        return {"actions": cancel, "can_ship": False, "rivals": []}
    record = episode.record
    actions = _actions_for(record)
    packet = episode.packet
    if "ship" in actions and packet and assertions_to_allow(packet):
        actions.append("allow")
    others = [other.record for other in episode.line if other != episode]
    rivals = [_rival(other) for other in others if other.stage == "undecided"]
    # While the task runs, the card goes where the task leads it.
    return {"actions": actions + cancel, "can_ship": record.is_clean, "rivals": [] if card.is_running else rivals}


def assertions_to_allow(packet: Packet) -> list[str]:
    """Return the test files whose changed assertions block the work."""
    if Blocker.ORIGINALS_FAIL not in packet.blockers or not packet.reader:
        return []
    allowed = packet.record.spec.allow
    # A name that holds a `*` would allow other files too.
    return [path for path in packet.reader.changed_assertions if path not in allowed and not globs.is_glob(path)]


def _actions_for(record: Record) -> list[str]:
    if record.forgotten or not record.settled or not record.origin.makes_a_change:
        return []
    if record.shipped:
        return ["redo"] if record.undone else ["undo"]
    if record.closed:
        return []
    if record.origin is Origin.JUDGED:
        return ["ship", "rethink", "abandon", "drop", "edit"]
    return ["ship", "correct", "rethink", "abandon", "drop", "edit"]


def _rival(record: Record) -> dict[str, str]:
    return {"id": record.id, "label": f"{record.model} ({record.grade or state_of(record)})"}
