"""What a worker's round used, and how it ended."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from sol_kernel.base.codes import Degradation, Ending
from sol_kernel.base.value import Value

_RATE_LIMIT = re.compile(r"\b429\b|rate.?limit|too many requests|quota", re.IGNORECASE)


class Usage(Value, frozen=True, kw_only=True):
    """None is unknown. `input` leaves out cached tokens, whatever the provider's habit."""

    input: int | None = None
    output: int | None = None
    cache_read: int | None = None
    cache_write: int | None = None
    cost: float | None = None
    partial: bool = False

    @staticmethod
    def total(parts: Sequence[Usage]) -> Usage:
        def add(name: str) -> Any:
            values = [getattr(part, name) for part in parts]
            return None if not values or None in values else sum(values)

        sums = {name: add(name) for name in Usage.__struct_fields__ if name != "partial"}
        return Usage(**sums, partial=any(part.partial for part in parts))


class Reply(Value, frozen=True, kw_only=True):
    ending: Ending
    text: str = ""  # model text
    served: str | None = None  # the provider's word
    wrong_model: bool = False
    effort: str | None = None
    tools_called: tuple[str, ...] = ()
    degradations: dict[Degradation, str] = {}


class Halt(Exception):
    """Ends a round early."""

    def __init__(self, ending: Ending, why: str) -> None:
        super().__init__(why)
        self.ending = ending

    @classmethod
    def by_provider(cls, message: str) -> Halt:
        return cls(Ending.RATE_LIMITED if _RATE_LIMIT.search(message) else Ending.PROVIDER_ERROR, message)
