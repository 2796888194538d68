"""Connects to an endpoint with its provider's library, which is imported only when it is needed."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from pydantic_ai.models import Model

from sol_kernel.workers.endpoints import Endpoint, foreign_headers

_ANTHROPIC_MAX_TOKENS = 16_000
_LIBRARY_RETRIES = 0  # the libraries' own could pay twice for a call that timed out


@dataclass(frozen=True, kw_only=True)
class Client:
    model: Model
    settings: Any  # effort goes under the provider's own name: the common setting is dropped for an unknown model
    context_window: int | None = None  # in tokens, where it is known
    close: Callable[[], Awaitable[None]]


def connect(endpoint: Endpoint, model_id: str, *, effort: str | None) -> Client:
    """Returns a client that the caller must close. It blocks while the library is imported."""
    if endpoint.api == "anthropic":
        return _anthropic(endpoint, model_id, effort)
    return _openai(endpoint, model_id, effort)


def _anthropic(endpoint: Endpoint, model_id: str, effort: str | None) -> Client:
    from anthropic import AsyncAnthropic, omit
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.providers.anthropic import AnthropicProvider

    key = endpoint.key or "none"
    headers = _cancel_foreign_headers(endpoint, omit=omit, own={"x-api-key": key})
    library = AsyncAnthropic(base_url=endpoint.url, api_key=key, max_retries=_LIBRARY_RETRIES, default_headers=headers)
    settings: dict[str, Any] = {"max_tokens": _ANTHROPIC_MAX_TOKENS, "anthropic_cache_messages": True}
    if effort:
        settings["anthropic_effort"] = effort
    model = AnthropicModel(model_id, provider=AnthropicProvider(anthropic_client=library))
    return Client(model=model, settings=settings, close=library.close)


def _openai(endpoint: Endpoint, model_id: str, effort: str | None) -> Client:
    from openai import AsyncOpenAI, omit
    from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
    from pydantic_ai.providers.openai import OpenAIProvider

    key = endpoint.key or "none"
    headers = _cancel_foreign_headers(endpoint, omit=omit, own={"authorization": f"Bearer {key}"})
    library = AsyncOpenAI(base_url=endpoint.url, api_key=key, max_retries=_LIBRARY_RETRIES, default_headers=headers)
    settings = {}
    if effort:
        settings["openai_reasoning_effort"] = "none" if effort == "off" else effort
    model_type = OpenAIResponsesModel if endpoint.api == "openai-responses" else OpenAIChatModel
    model = model_type(model_id, provider=OpenAIProvider(openai_client=library))
    return Client(model=model, settings=settings, close=library.close)


def _cancel_foreign_headers(endpoint: Endpoint, *, omit: object, own: dict[str, str]) -> dict[str, Any]:
    """Returns headers that cancel those meant for another endpoint. Where one replaces our `own`, ours is set again."""
    own = {**own, "content-type": "application/json"}
    return {name: own.get(name.lower(), omit) for name in foreign_headers(endpoint)}
