"""Gets one whole reply from a model: as a stream, unless the endpoint will not send one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import httpx2
import pydantic_ai as ai
from pydantic_ai.direct import model_request, model_request_stream
from pydantic_ai.exceptions import ModelConnectionError, ModelEmptyResponseError
from pydantic_ai.models import ModelRequestParameters

from sol_kernel.workers.builtin.clients import Client

_REREAD_MAX_TOKENS = 16_000  # it is never sent. With the model's real limit, Anthropic's library would stream again


async def reply_to(
    client: Client, messages: Sequence[ai.ModelMessage], parameters: ModelRequestParameters
) -> ai.ModelResponse:
    """Makes one request. Raises what pydantic-ai raises, and its ModelConnectionError if the reply stops short."""
    try:
        response = await _streamed(client, messages, parameters) if client.streams else None
        if response is None:
            response = await _whole(client, messages, parameters)
    finally:
        if client.line:
            client.line.whole_reply = None
    return response if client.names_model else replace(response, model_name=None)


async def _streamed(
    client: Client, messages: Sequence[ai.ModelMessage], parameters: ModelRequestParameters
) -> ai.ModelResponse | None:
    """Returns None if the endpoint answered with plain JSON, which the client's line then holds."""
    try:
        async with model_request_stream(
            client.model,
            messages,
            model_settings=client.settings,
            model_request_parameters=parameters,
            instrument=False,
        ) as stream:
            if client.speaks_chat:
                # It starts from the name that we asked for, which would pass for the endpoint's word.
                stream._model_name = ""  # type: ignore[attr-defined]
            async for _ in stream:
                pass
    except ModelEmptyResponseError:
        if client.line and client.line.whole_reply:
            return None
        raise
    response = stream.get()
    if not _came_to_its_end(client, response):
        raise ModelConnectionError(client.model.model_name, "The reply stopped before its end.", phase="read")
    return response


def _came_to_its_end(client: Client, response: ai.ModelResponse) -> bool:
    """A proxy may close a stream so tidily that HTTP sees nothing wrong."""
    if "finish_reason" in (response.provider_details or {}) or response.finish_reason not in (None, "stop"):
        return True
    if client.speaks_chat:
        # pydantic-ai says "stop" where the server said nothing. The usage comes last too.
        return bool(response.usage.output_tokens)
    return response.finish_reason is not None


async def _whole(
    client: Client, messages: Sequence[ai.ModelMessage], parameters: ModelRequestParameters
) -> ai.ModelResponse:
    settings = client.settings
    if client.line and client.line.whole_reply:
        _raise_error_inside(client.line.whole_reply, client.model.model_name)
        settings = {**settings, "max_tokens": _REREAD_MAX_TOKENS}
    return await model_request(
        client.model, messages, model_settings=settings, model_request_parameters=parameters, instrument=False
    )


def _raise_error_inside(reply: httpx2.Response, model_name: str) -> None:
    """Some gateways send their status before they have asked the model, and then put its error in the body."""
    body = reply.json()
    error = body.get("error") if isinstance(body, dict) else None
    if not error:
        return
    code = str(error.get("code")) if isinstance(error, dict) else ""
    status = int(code) if code.isdecimal() and httpx2.codes.is_error(int(code)) else reply.status_code
    raise ai.ModelHTTPError(status, model_name, error, headers=reply.headers)
