"""Sums of dollars, part of which may be unknown."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

_SMALL_DOLLARS = 0.1  # less than this is shown with four decimals


def dollars(cost: float | None) -> str:
    if cost is None:
        return "unknown"
    is_small = 0 < cost < _SMALL_DOLLARS
    return f"${cost:.4f}" if is_small else f"${cost:.2f}"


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
