"""The price of a coding agent's round, for which it reports only the sums over all its requests."""

from __future__ import annotations

from msgspec.structs import replace

from sol_kernel.domain.config import Model
from sol_kernel.domain.rounds import Usage
from sol_kernel.workers.pricing import priced

_SHORT_REQUEST = 1000  # tokens; below every provider's tier for long requests
_KINDS = ("input", "output", "cache_read", "cache_write")
_NO_TOKENS = Usage(input=0, output=0, cache_read=0, cache_write=0)


def priced_as_total(selector: str, model: Model, usage: Usage) -> Usage:
    """Returns the usage with its cost at the rates of a short request, or unchanged if that is unknown."""
    if usage.input is None or usage.output is None:
        return usage
    cost = 0.0
    for kind in _KINDS:
        sample = priced(selector, model, replace(_NO_TOKENS, **{kind: _SHORT_REQUEST}))
        if sample.cost is None:
            return usage
        cost += sample.cost * (getattr(usage, kind) or 0) / _SHORT_REQUEST
    return replace(usage, cost=cost)
