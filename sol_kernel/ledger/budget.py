"""Budgets that hold across workers and kernels: reserve before each call, and settle after it."""

from __future__ import annotations

import asyncio
import datetime
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Literal

from sol_kernel.base.codes import Ending
from sol_kernel.base.money import dollars
from sol_kernel.domain import events as ev
from sol_kernel.domain.config import Budgets
from sol_kernel.domain.record import Record
from sol_kernel.domain.rounds import Halt, Usage
from sol_kernel.ledger.episodes import Ledger

_STALE_SECONDS = 1800  # a dead kernel's reservation then counts as spent, and nobody waits for it
_DUST = 1e-9  # dollars; less than this is a rounding error
_POLL_SECONDS = 0.05

_Column = Literal["line", "batch", "day", "episode"]
_NAMES: dict[_Column, str] = {"line": "task", "batch": "batch", "day": "day", "episode": "attempt"}


@dataclass(frozen=True, kw_only=True)
class Cap:
    """A limit on the rows of `calls` that have this `value` in this `column`."""

    column: _Column
    value: str
    allowed: float  # dollars


@dataclass(frozen=True, kw_only=True)
class _Left:
    """The dollars that remain under a cap."""

    unspent: float
    unreserved: float  # what calls in flight have reserved is taken off too


def _today() -> str:
    return datetime.date.today().isoformat()


def caps(budget: Budgets, lineage: ev.Lineage) -> list[Cap]:
    """Return the budgets that bind an episode. A task that has no episode yet has spent nothing of its own."""
    binding = []
    if budget.task:
        binding.append(Cap(column="line", value=lineage.line, allowed=budget.task))
    if budget.batch and lineage.batch is not None:
        binding.append(Cap(column="batch", value=lineage.batch, allowed=budget.batch))
    if budget.day:
        binding.append(Cap(column="day", value=_today(), allowed=budget.day))
    return binding


def _left_under(ledger: Ledger, cap: Cap) -> _Left:
    sql = (
        "SELECT TOTAL(CASE WHEN flying_since IS NULL OR flying_since < ? THEN usd END), TOTAL(usd)"
        f" FROM calls WHERE {cap.column} = ?"
    )
    spent, spent_or_reserved = ledger.query(sql, time.time() - _STALE_SECONDS, cap.value)[0]
    return _Left(unspent=cap.allowed - spent, unreserved=cap.allowed - spent_or_reserved)


def _fits(price: float, left: float) -> bool:
    return left > _DUST and price <= left + _DUST


def shortfall(ledger: Ledger, among: list[Cap], price: float = 0) -> str | None:
    """Return a sentence on the first budget that is used up, or has less left than a known price. None if all hold."""
    for cap in among:
        left = _left_under(ledger, cap).unspent
        name = f"the {_NAMES[cap.column]}'s budget of {dollars(cap.allowed)}"
        if left <= _DUST:
            return f"Nothing is left of {name}."
        if not _fits(price, left):
            return f"It would cost {dollars(price)}, and {dollars(left)} is left of {name}."
    return None


class LedgerMeter:
    """Counts what one round of a worker, or one review, spends."""

    def __init__(self, ledger: Ledger, record: Record, role: Literal["worker", "reviewer"]) -> None:
        self._ledger = ledger
        self._episode = record.id
        self._opened = record.opened
        self._role = role
        self._counted = {spent.ref for spent in record.spent}
        # The router's limit is for the attempt that it chose, not for later corrections or the review.
        is_first_attempt = role == "worker" and len(record.rounds) == 1
        self._limit = record.opened.decision.cost_limit if is_first_attempt else None

    def _caps(self) -> list[Cap]:
        return caps(self._opened.terms.budget, self._opened.lineage)

    def check(self, price: float = 0) -> None:
        """Raise Halt if a budget cannot pay this price, or if the router's limit is reached."""
        if why := shortfall(self._ledger, self._caps(), price):
            raise Halt(Ending.OVER_BUDGET, why)
        if self._limit:
            attempt = Cap(column="episode", value=self._episode, allowed=self._limit)
            if shortfall(self._ledger, [attempt]):
                raise Halt(Ending.COST_LIMIT, f"the router allowed this attempt {dollars(self._limit)}")

    def _insert_call(self, usd: float, *, flying_since: float | None) -> int:
        """Add a row to `calls`, and return its id."""
        lineage = self._opened.lineage
        row = (self._episode, lineage.line, lineage.batch, _today(), usd, flying_since)
        sql = "INSERT INTO calls (episode, line, batch, day, usd, flying_since) VALUES (?, ?, ?, ?, ?, ?)"
        with self._ledger.transaction() as db:
            return db.execute(sql, row).lastrowid or 0

    def _try_to_reserve(self, estimate: float, at_least: float) -> int | None:
        """Return the new call's id, or None while calls in flight have reserved what is left. Raises Halt."""
        with self._ledger.transaction():
            self.check(at_least)
            for cap in self._caps():
                if not _fits(at_least, _left_under(self._ledger, cap).unreserved):
                    return None
            return self._insert_call(estimate, flying_since=time.time())

    async def _reserve(self, estimate: float, at_least: float) -> int:
        while True:
            call_id = self._try_to_reserve(estimate, at_least)
            if call_id is not None:
                return call_id
            await asyncio.sleep(_POLL_SECONDS)  # calls in flight may use less than they reserved

    def _settle(self, call_id: int, usage: Usage | None) -> None:
        """Put the call's cost in the place of its estimate, which stays if the cost is unknown."""
        cost = usage.cost if usage else 0
        with self._ledger.transaction() as db:
            db.execute("UPDATE calls SET usd = IFNULL(?, usd), flying_since = NULL WHERE id = ?", (cost, call_id))
            if usage:
                self._ledger.append(self._episode, ev.Spent(usage=usage, role=self._role))

    @asynccontextmanager
    async def call(self, estimate: float | None, at_least: float = 0) -> AsyncIterator[Callable[[Usage | None], None]]:
        """Reserve for one call, and yield the function that takes its usage: None if nothing was charged.

        Raises Halt if a budget has less than `at_least` left.
        """
        call_id = await self._reserve(estimate or 0, at_least)
        usage: Usage | None = Usage()  # unknown, since a call that is cut short may still be charged

        def report(used: Usage | None) -> None:
            nonlocal usage
            usage = used

        try:
            yield report
        finally:
            self._settle(call_id, usage)

    def count(self, usage: Usage, ref: str) -> None:
        """Count a call that was already made, once for each `ref`. Under a budget, an unknown cost raises Halt."""
        own_ref = f"{self._role}:{ref}"
        if own_ref in self._counted:
            return
        with self._ledger.transaction():
            self._insert_call(usage.cost or 0, flying_since=None)
            self._ledger.append(self._episode, ev.Spent(usage=usage, role=self._role, ref=own_ref))
        self._counted.add(own_ref)
        if usage.cost is None and self._caps():
            raise Halt(Ending.OVER_BUDGET, "a call's cost is unknown, so no budget can be kept")


def write_off(ledger: Ledger, episode: str) -> None:
    """Settle the calls that a dead kernel left in flight. Their cost is unknown, and budgets keep the estimate."""
    with ledger.transaction() as db:
        sql = "UPDATE calls SET flying_since = NULL WHERE episode = ? AND flying_since IS NOT NULL"
        if db.execute(sql, (episode,)).rowcount:
            ledger.append(episode, ev.Spent(usage=Usage()))
