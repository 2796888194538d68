"""What a worker's round used, and how it ended."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TypeVar

from sol_kernel.base.codes import Degradation, Ending
from sol_kernel.base.value import Value

_Number = TypeVar("_Number", int, float)

# This reads a provider's own words, as a last resort: agents and hosts pass its errors on as text, with no code.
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
        """Return the sums. Each is unknown if any of its parts is, or if there are no parts."""
        return Usage(
            input=_sum_if_known([part.input for part in parts]),
            output=_sum_if_known([part.output for part in parts]),
            cache_read=_sum_if_known([part.cache_read for part in parts]),
            cache_write=_sum_if_known([part.cache_write for part in parts]),
            cost=_sum_if_known([part.cost for part in parts]),
            partial=any(part.partial for part in parts),
        )


def _sum_if_known(values: Sequence[_Number | None]) -> _Number | None:
    known = [value for value in values if value is not None]
    if not values or len(known) < len(values):
        return None
    return sum(known)


NOTHING_SPENT = Usage(input=0, output=0, cache_read=0, cache_write=0, cost=0.0)


class Reply(Value, frozen=True, kw_only=True):
    ending: Ending
    text: str = ""  # model text
    is_cut: bool = False  # the text was too long to keep whole
    limit: str | None = None  # of the sandbox, if that stopped the worker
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
        """Return the Halt for a provider's error."""
        ending = Ending.RATE_LIMITED if _RATE_LIMIT.search(message) else Ending.PROVIDER_ERROR
        return cls(ending, message)
