"""Reads what an agent sends. Agents bend the protocol, so any field may be missing or of another type."""

from __future__ import annotations

from http import HTTPStatus
from typing import Any

from acp import RequestError

from sol_kernel.base.codes import Ending
from sol_kernel.domain.rounds import Halt, Usage
from sol_kernel.workers.acp.profiles import Profile

_QUOTA_EXCEEDED = -32003  # the protocol's own error code
_CLAUDES_OWN_MESSAGE = "<synthetic>"  # stands for the model where none was called


def field_at(value: Any, *keys: str) -> Any:
    """Returns a field of nested objects, or None if it is not there."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def describe(error: Exception) -> str:
    """Returns an error's message and data, or the name of its type if it has neither."""
    data = getattr(error, "data", None) or ""
    return f"{error} {data}".strip() or type(error).__name__


def provider_halt(error: RequestError) -> Halt:
    """Returns the Halt for a prompt that the agent answered with an error."""
    if error.code in (_QUOTA_EXCEEDED, HTTPStatus.TOO_MANY_REQUESTS):
        return Halt(Ending.RATE_LIMITED, describe(error))
    # Under a general code, only the provider's own words tell a rate limit from another failure.
    return Halt.by_provider(describe(error))


def reports_provider_failure(update: Any) -> bool:
    """Whether a session_info_update says that the provider failed, after which Codex ends its turn as usual.

    The protocol has no field for this. Codex names its thread's status in `_meta`, whose shape is not specified.
    """
    return "systemError" in str(field_at(update, "_meta"))


def dollars_so_far(update: Any) -> float | None:
    """Returns the running total in a usage_update, if it has one in dollars."""
    amount = field_at(update, "cost", "amount")
    if field_at(update, "cost", "currency") == "USD" and isinstance(amount, int | float):
        return amount
    return None


def served_model(update: Any) -> str | None:
    """Returns the model that answered, which only Claude names in a usage_update."""
    served = field_at(update, "_meta", "_claude/model")
    if isinstance(served, str) and served != _CLAUDES_OWN_MESSAGE:
        return served
    return None


def tokens_used(result: Any, profile: Profile) -> Usage:
    """Returns the token counts in the reply to a prompt, all unknown if it has none."""

    def count(name: str) -> int:
        tokens = field_at(result, "usage", name)
        return max(tokens, 0) if isinstance(tokens, int) else 0

    fresh = count("inputTokens")
    if not fresh:
        return Usage()
    read = count("cachedReadTokens")
    written = count("cachedWriteTokens")
    if profile.cached_in_input:
        fresh = max(0, fresh - read - written)
    # Agents differ on whether reasoning is part of the output; the total settles it.
    output = max(count("outputTokens"), count("totalTokens") - fresh - read - written)
    return Usage(input=fresh, output=output, cache_read=read, cache_write=written, partial=profile.partial_usage)
