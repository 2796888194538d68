"""How an episode stands, in a word and a colour."""

from __future__ import annotations

from dataclasses import dataclass

from sol_kernel.base.codes import Outcome
from sol_kernel.display import markup as m
from sol_kernel.domain.record import Record


@dataclass(frozen=True, kw_only=True)
class State:
    word: str
    colour: str
    is_blocked: bool = False
    went_well: bool = False


def state_of(record: Record) -> State:
    if record.closed:
        if record.undone:
            return State(word="undone", colour=m.GREY)
        if record.outcome is Outcome.SHIP:
            return State(word="shipped", colour=m.BLUE, went_well=True)
        return State(word=record.closed.outcome, colour=m.GREY)
    if not record.settled:
        return State(word=record.stage, colour=m.AMBER)
    if not record.is_clean:
        return State(word="blocked", colour=m.RED, is_blocked=True)
    if not record.check:
        return State(word="unverified", colour=m.AMBER)
    return State(word="clean", colour=m.GREEN, went_well=True)
