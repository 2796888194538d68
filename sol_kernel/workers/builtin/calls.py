"""One paid request to a model: metered, and tried again while the provider's trouble may pass."""

from __future__ import annotations

import asyncio
import random
from collections.abc import Sequence

import pydantic_ai as ai
from msgspec.structs import replace
from pydantic_ai.models import ModelRequestParameters

from sol_kernel.base.codes import Ending
from sol_kernel.domain.rounds import NOTHING_SPENT, Halt, Usage
from sol_kernel.workers.builtin import failures
from sol_kernel.workers.builtin.clients import Client
from sol_kernel.workers.builtin.replies import reply_to
from sol_kernel.workers.pricing import priced
from sol_kernel.workers.protocol import WorkOrder

_PAUSES_SECONDS = (1, 2, 4, 8, 16, 32)
_JITTER = 0.2  # so that the workers of a batch do not come back together
_LONGEST_WAIT_SECONDS = 120  # for all pauses together, where the provider names their length
_RETRIES_IF_NEVER_REACHED = 2  # more likely a wrong address, or a server that was not started
# The provider libraries raise any of these on a malformed reply.
_BAD_REPLY = (ai.UnexpectedModelBehavior, ValueError, LookupError, TypeError, AttributeError)


class Overflow(Halt):
    """The provider says that the conversation is too long for the model. Any charge has been counted."""


async def request(
    order: WorkOrder,
    client: Client,
    messages: Sequence[ai.ModelMessage],
    parameters: ModelRequestParameters,
    *,
    estimate: float | None,
    at_least: float,
) -> ai.ModelResponse:
    """Returns the model's next message. Raises Halt if there is none. The last two arguments are the meter's."""
    has_answered = any(isinstance(message, ai.ModelResponse) for message in messages)
    pauses: list[float] = []
    while True:
        async with order.meter.call(estimate, at_least) as settle:
            try:
                response = await reply_to(client, messages, parameters)
            except ai.ModelAPIError as error:
                settle(_charge_for(error, estimate))
                failure = error
            except ai.UserError as error:  # raised before anything is sent
                settle(None)
                raise Halt(Ending.PROVIDER_ERROR, str(error)) from error
            except _BAD_REPLY as error:
                raise Halt(Ending.PROVIDER_ERROR, f"{type(error).__name__}: {error}") from error
            else:
                settle(_usage(order, response))
                if (response.provider_details or {}).get("finish_reason") == "model_context_window_exceeded":
                    raise Overflow(Ending.PROVIDER_ERROR, "the reply ran into the end of the model's context window")
                return response
        if failures.is_overflow(failure):
            raise Overflow(Ending.PROVIDER_ERROR, f"the conversation is too long for the model: {failure}") from failure
        if client.streams and failures.refuses_streaming(failure):
            client.streams = False
            continue
        pause = _next_pause(failure, pauses, has_answered=has_answered)
        if pause is None:
            raise _halt_for(failure, client) from failure
        pauses.append(pause)
        order.show(f"The provider failed. Trying again in {pause:.0f} s.")
        await asyncio.sleep(pause)


def _charge_for(error: ai.ModelAPIError, estimate: float | None) -> Usage | None:
    """Returns None if the call was free. Else it may have been charged, so it counts as its estimate."""
    if failures.was_free(error):
        return None
    return replace(NOTHING_SPENT, cost=estimate, partial=True)


def _next_pause(error: ai.ModelAPIError, earlier: Sequence[float], *, has_answered: bool) -> float | None:
    """Returns the seconds to wait, or None if the call is not to be tried again."""
    never_reached = failures.never_connected(error) and not has_answered
    retries = _RETRIES_IF_NEVER_REACHED if never_reached else len(_PAUSES_SECONDS)
    if not failures.may_pass(error) or len(earlier) >= retries:
        return None
    pause = error.retry_after
    if pause is None:
        pause = _PAUSES_SECONDS[len(earlier)] * random.uniform(1 - _JITTER, 1)
    return pause if sum(earlier) + pause <= _LONGEST_WAIT_SECONDS else None


def _halt_for(error: ai.ModelAPIError, client: Client) -> Halt:
    if failures.is_about_the_key(error):
        if client.key_env:
            advice = f"check the key in {client.key_env}"
        else:
            advice = "check the credentials, or name the variable that holds the key in the model's key_env"
        return Halt(Ending.PROVIDER_ERROR, f"the provider refused access; {advice}. {error}")
    return Halt(Ending.RATE_LIMITED if failures.is_rate_limit(error) else Ending.PROVIDER_ERROR, str(error))


def _usage(order: WorkOrder, response: ai.ModelResponse) -> Usage:
    """Returns the tokens, with what the provider billed if it says so, and else with their price."""
    used = response.usage
    usage = Usage()
    if used.input_tokens or used.output_tokens:
        usage = Usage(
            input=max(0, used.input_tokens - used.cache_read_tokens - used.cache_write_tokens),
            output=used.output_tokens,
            cache_read=used.cache_read_tokens,
            cache_write=used.cache_write_tokens,
        )
    # pydantic-ai may fill in a cost from the list price too, which must not replace the operator's.
    is_billed = response.provider_name == "openrouter" and (
        used.cost == 0 or "cost" in (response.provider_details or {})
    )
    if is_billed and used.cost is not None:
        return replace(usage, cost=float(used.cost))
    return priced(order.selector, order.model, usage)
