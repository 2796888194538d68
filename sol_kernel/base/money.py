"""Sums of dollars, part of which may be unknown."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

_DECIMALS = 4  # a round on a cheap model costs a fraction of a cent


def dollars(cost: float | None) -> str:
    """The one way in which an amount is written. What is not free never reads as zero."""
    if cost is None:
        return "unknown"
    if cost > 0 and not round(cost, _DECIMALS):
        return f"under {dollars(10**-_DECIMALS)}"
    return f"${cost:,.{_DECIMALS}f}"


@dataclass(frozen=True, kw_only=True)
class Cost:
    known: float
    complete: bool

    @classmethod
    def of(cls, parts: Sequence[float | None]) -> Cost:
        known = [part for part in parts if part is not None]
        return cls(known=sum(known), complete=bool(parts) and len(known) == len(parts))

    @property
    def total(self) -> float | None:
        return self.known if self.complete else None

    def __str__(self) -> str:
        if self.known and not self.complete:
            return f"at least {dollars(self.known)}"
        return dollars(self.total)
