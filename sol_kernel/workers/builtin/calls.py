"""One paid request to a model: metered, and tried again where that is safe."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from http import HTTPStatus

import pydantic_ai as ai
from pydantic_ai.direct import model_request
from pydantic_ai.models import ModelRequestParameters

from sol_kernel.base.codes import Ending
from sol_kernel.domain.rounds import Halt, Usage
from sol_kernel.workers.builtin.clients import Client
from sol_kernel.workers.pricing import priced
from sol_kernel.workers.protocol import WorkOrder

_OVERLOADED = 529  # Anthropic's own status
# Only a call that was turned away is tried again: it was not charged.
_TURNED_AWAY = (HTTPStatus.TOO_MANY_REQUESTS, HTTPStatus.SERVICE_UNAVAILABLE, _OVERLOADED)
_RETRIES = 2
_LONGEST_PAUSE_SECONDS = 60
# The provider libraries raise any of these on a malformed reply.
_BAD_REPLY = (ai.ModelAPIError, ai.UnexpectedModelBehavior, ValueError, LookupError, TypeError, AttributeError)


class Overflow(Halt):
    """The provider says that the conversation is too long for the model. Nothing was charged."""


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
    retries = 0
    while True:
        async with order.meter.call(estimate, at_least) as settle:
            try:
                response = await model_request(
                    client.model,
                    messages,
                    model_settings=client.settings,
                    model_request_parameters=parameters,
                    instrument=False,
                )
            except ai.ModelHTTPError as error:
                settle(None)
                pause = _pause_before_retry(error, retries)
            except _BAD_REPLY as error:
                raise Halt(Ending.PROVIDER_ERROR, f"{type(error).__name__}: {error}") from error
            else:
                settle(priced(order.selector, order.model, _usage(response.usage)))
                return response
        retries += 1
        await asyncio.sleep(pause)


def _pause_before_retry(error: ai.ModelHTTPError, retries: int) -> float:
    """Returns the seconds to wait. Raises Halt if the call is not to be tried again."""
    pause = 2.0**retries if error.retry_after is None else error.retry_after
    if error.status_code in _TURNED_AWAY and retries < _RETRIES and pause <= _LONGEST_PAUSE_SECONDS:
        return pause
    ending = Ending.RATE_LIMITED if error.status_code == HTTPStatus.TOO_MANY_REQUESTS else Ending.PROVIDER_ERROR
    raise Halt(ending, str(error)) from error


def _usage(used: ai.RequestUsage) -> Usage:
    if not (used.input_tokens or used.output_tokens):
        return Usage()
    fresh = max(0, used.input_tokens - used.cache_read_tokens - used.cache_write_tokens)
    return Usage(
        input=fresh, output=used.output_tokens, cache_read=used.cache_read_tokens, cache_write=used.cache_write_tokens
    )
