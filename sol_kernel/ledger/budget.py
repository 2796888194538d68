"""Budgets that hold across workers and kernels: reserve before each call, and settle after it."""

from __future__ import annotations

import asyncio
import datetime
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Literal

from sol_kernel.base.codes import Ending
from sol_kernel.base.money import dollars
from sol_kernel.domain import events as ev
from sol_kernel.domain.config import Budgets
from sol_kernel.domain.record import Record
from sol_kernel.domain.rounds import Halt, Usage
from sol_kernel.ledger.episodes import Ledger

_STALE_SECONDS = 1800  # a dead kernel's reservation then counts as spent, and nobody waits for it
_DUST = 1e-9

Cap = tuple[str, str, float]  # a column of `calls`, its value, and the dollars allowed
_NAMES = {"line": "task", "batch": "batch", "day": "day", "episode": "attempt"}


def caps(budget: Budgets, lineage: ev.Lineage) -> list[Cap]:
    """The budgets that bind an episode. A task that has no episode yet has spent nothing of its own."""
    today = datetime.date.today().isoformat()
    every = [("line", lineage.line, budget.task), ("batch", lineage.batch, budget.batch), ("day", today, budget.day)]
    return [(column, value, allowed) for column, value, allowed in every if value is not None and allowed]


def _totals(ledger: Ledger, cap: Cap) -> tuple[float, float]:
    """Dollars spent, and dollars spent or reserved."""
    sql = f"SELECT TOTAL(usd * (IFNULL(flying_since, 0) < ?)), TOTAL(usd) FROM calls WHERE {cap[0]} = ?"
    ((spent, promised),) = ledger.query(sql, time.time() - _STALE_SECONDS, cap[1])
    return spent, promised


def _fits(price: float, left: float) -> bool:
    return left > _DUST and price <= left + _DUST


def shortfall(ledger: Ledger, among: list[Cap], price: float = 0) -> str | None:
    """A sentence on the first budget that is used up, or that has less left than a known price."""
    for cap in among:
        column, _, allowed = cap
        left = allowed - _totals(ledger, cap)[0]
        name = f"the {_NAMES[column]}'s budget of ${allowed:g}"
        if left <= _DUST:
            return f"Nothing is left of {name}."
        if not _fits(price, left):
            return f"It would cost {dollars(price)}, and {dollars(left)} is left of {name}."
    return None


class LedgerMeter:
    def __init__(self, ledger: Ledger, record: Record, role: Literal["worker", "reviewer"]) -> None:
        self._ledger, self._episode, self._opened, self._role = ledger, record.id, record.opened, role
        self._counted = {spent.ref for spent in record.spent}
        # The router's limit is for the attempt that it chose, not for later corrections or the review.
        self._limit = record.opened.decision.cost_limit if role == "worker" and len(record.rounds) == 1 else None

    def _caps(self) -> list[Cap]:
        return caps(self._opened.terms.budget, self._opened.lineage)

    def check(self, price: float = 0) -> None:
        if why := shortfall(self._ledger, self._caps(), price):
            raise Halt(Ending.OVER_BUDGET, why)
        if self._limit and shortfall(self._ledger, [("episode", self._episode, self._limit)]):
            raise Halt(Ending.COST_LIMIT, f"the router allowed this attempt ${self._limit:.2f}")

    def _insert(self, usd: float, flying_since: float | None) -> int:
        lineage, today = self._opened.lineage, datetime.date.today().isoformat()
        with self._ledger.transaction() as db:
            row = (self._episode, lineage.line, lineage.batch, today, usd, flying_since)
            return db.execute("INSERT INTO calls VALUES (NULL, ?, ?, ?, ?, ?, ?)", row).lastrowid or 0

    def _reserve(self, estimate: float, at_least: float) -> int | None:
        with self._ledger.transaction():
            self.check(at_least)
            if not all(_fits(at_least, cap[2] - _totals(self._ledger, cap)[1]) for cap in self._caps()):
                return None
            return self._insert(estimate, time.time())

    @asynccontextmanager
    async def call(self, estimate: float | None, at_least: float = 0) -> AsyncIterator[Callable[[Usage | None], None]]:
        while (number := self._reserve(estimate or 0, at_least)) is None:
            await asyncio.sleep(0.05)  # calls in flight may use less than they reserved
        outcome: list[Usage | None] = [Usage()]  # cut short, it may still have been charged
        try:
            yield outcome.append
        finally:
            usage = outcome[-1]
            with self._ledger.transaction() as db:
                cost = usage.cost if usage else 0
                db.execute("UPDATE calls SET usd = IFNULL(?, usd), flying_since = NULL WHERE id = ?", (cost, number))
                if usage:
                    self._ledger.append(self._episode, ev.Spent(usage=usage, role=self._role))

    def count(self, usage: Usage, ref: str) -> None:
        if (ref := f"{self._role}:{ref}") not in self._counted:
            with self._ledger.transaction():
                self._insert(usage.cost or 0, None)
                self._ledger.append(self._episode, ev.Spent(usage=usage, role=self._role, ref=ref))
            self._counted.add(ref)
            if usage.cost is None and self._caps():
                raise Halt(Ending.OVER_BUDGET, "a call's cost is unknown, so no budget can be kept")


def write_off(ledger: Ledger, episode: str) -> None:
    """Settle the calls that a dead kernel left in flight. Their cost is unknown, and budgets keep the estimate."""
    with ledger.transaction() as db:
        sql = "UPDATE calls SET flying_since = NULL WHERE episode = ? AND flying_since IS NOT NULL"
        if db.execute(sql, (episode,)).rowcount:
            ledger.append(episode, ev.Spent(usage=Usage()))
