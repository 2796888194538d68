"""Sums of dollars, part of which may be unknown."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass


def dollars(cost: float | None) -> str:
    if cost is None:
        return "unknown"
    is_small = 0 < cost < 0.1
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
        return f"at least {dollars(self.known)}" if self.known and not self.complete else dollars(self.total)
