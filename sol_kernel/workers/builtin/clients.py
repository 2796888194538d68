"""Connects to an endpoint through pydantic-ai's provider for it, whose library is imported only when it is needed."""

from __future__ import annotations

import os
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from pydantic_ai.models import Model
from pydantic_ai.profiles import ModelProfile
from pydantic_ai.providers import infer_provider_class

from sol_kernel.base.codes import Ending
from sol_kernel.domain.rounds import Halt
from sol_kernel.workers.builtin import efforts
from sol_kernel.workers.builtin.line import SILENCE_SECONDS, Line
from sol_kernel.workers.endpoints import Endpoint, foreign_headers, is_loopback
from sol_kernel.workers.pricing import published_model

if TYPE_CHECKING:
    from openai import AsyncOpenAI
    from pydantic_ai.providers import Provider

_LIBRARY_RETRIES = 0  # their tries would not be metered
_NO_KEY = "none"  # without any, a library would send the one in the environment
_OLLAMA_DEFAULT_WINDOW = 4096  # on a machine with under 24 GiB of VRAM. Past it, Ollama drops messages silently
_OVERRIDES: ModelProfile = {"deprecation": None}  # preflight has said so, and a warning would land in the user's cell
# Marks on blocks, which gateways pass on more reliably than the request's own `cache_control`.
_ANTHROPIC_CACHE = {
    "anthropic_cache_instructions": True,
    "anthropic_cache_tool_definitions": True,
    "anthropic_cache_messages": True,
}
# pydantic-ai's providers that speak OpenAI's protocol, each with its own knowledge of its models.
_COMPATIBLE = ("alibaba", "azure", "cerebras", "deepseek", "fireworks", "moonshotai", "nebius", "ollama", "together")


@dataclass(kw_only=True)
class Client:
    model: Model
    settings: Any
    context_window: int | None = None  # in tokens, where it is known
    close: Callable[[], Awaitable[None]]
    line: Line | None = None
    key_env: str | None = None
    names_model: bool = True  # its replies say which model answered
    speaks_chat: bool = False  # OpenAI's Chat Completions
    streams: bool = True  # until the endpoint refuses to

    def effort_in_force(self, asked: str | None) -> str | None:
        """Returns what the effort became for this model, once a request has been made."""
        if asked and self.line and self.line.first_request:
            return efforts.in_request(self.line.first_request, asked=asked)
        return asked


def connect(endpoint: Endpoint, model_id: str, *, effort: str | None) -> Client:
    """Returns a client that the caller must close. It blocks while the library is imported. Raises Halt."""
    if endpoint.api == "bedrock":
        client = _bedrock(endpoint, model_id, effort)
    elif endpoint.api == "vertex" and not model_id.startswith("claude"):
        client = _gemini_on_vertex(endpoint, model_id, effort)
    elif endpoint.api in ("anthropic", "vertex"):
        client = _anthropic(endpoint, model_id, effort)
    else:
        client = _openai(endpoint, model_id, effort)
    client.key_env = endpoint.key_env
    client.context_window = endpoint.context_window or _context_window(endpoint, client.model)
    return client


def _context_window(endpoint: Endpoint, model: Model) -> int | None:
    if endpoint.provider == "ollama":
        length = os.environ.get("OLLAMA_CONTEXT_LENGTH", "").strip()
        return int(length) if length.isdecimal() and int(length) else _OLLAMA_DEFAULT_WINDOW
    published = published_model(model.model_name, endpoint.provider)
    return model.context_window or (published.context_window if published else None)


def _anthropic(endpoint: Endpoint, model_id: str, effort: str | None) -> Client:
    from anthropic import AsyncAnthropic, AsyncAnthropicVertex, omit
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.providers.anthropic import AnthropicProvider

    line = Line(endpoint.url)
    library: AsyncAnthropic | AsyncAnthropicVertex
    if endpoint.api == "vertex":
        library = AsyncAnthropicVertex(
            base_url=endpoint.url or None,
            access_token=_cloud_key(endpoint),
            project_id=os.environ.get("GOOGLE_CLOUD_PROJECT", "-"),
            region=_vertex_location(),
            max_retries=_LIBRARY_RETRIES,
            default_headers=_cancel_foreign_headers(endpoint, omit=omit, own={}),
            http_client=line,
        )
    else:
        key = endpoint.key or _NO_KEY
        library = AsyncAnthropic(
            base_url=endpoint.url,
            api_key=key,
            max_retries=_LIBRARY_RETRIES,
            default_headers=_cancel_foreign_headers(endpoint, omit=omit, own={"x-api-key": key}),
            http_client=line,
        )
    model = AnthropicModel(model_id, provider=AnthropicProvider(anthropic_client=library), profile=_OVERRIDES)
    settings = _ANTHROPIC_CACHE | efforts.for_anthropic(model, effort)
    return Client(model=model, settings=settings, close=line.aclose, line=line)


def _openai(endpoint: Endpoint, model_id: str, effort: str | None) -> Client:
    from openai import AsyncOpenAI, omit
    from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
    from pydantic_ai.models.openrouter import OpenRouterModel
    from pydantic_ai.providers.openrouter import OpenRouterProvider

    line = Line(endpoint.url)
    key = endpoint.key or _NO_KEY
    library = AsyncOpenAI(
        base_url=endpoint.url,
        api_key=key,
        max_retries=_LIBRARY_RETRIES,
        default_headers=_cancel_foreign_headers(endpoint, omit=omit, own={"authorization": f"Bearer {key}"}),
        http_client=line,
    )
    model: Model
    settings: dict[str, Any] = {}
    if _needs_responses(endpoint, model_id):
        model = OpenAIResponsesModel(model_id, provider=_provider(endpoint, library), profile=_OVERRIDES)
    elif _is_openrouter(endpoint) and "/" in model_id:  # pydantic-ai refuses a name without its maker
        model = OpenRouterModel(model_id, provider=OpenRouterProvider(openai_client=library), profile=_OVERRIDES)
        settings["cache"] = True
    else:
        model = OpenAIChatModel(model_id, provider=_provider(endpoint, library), profile=_OVERRIDES)
    settings |= efforts.for_openai(model, endpoint.provider, effort)
    speaks_chat = isinstance(model, OpenAIChatModel)
    return Client(model=model, settings=settings, close=line.aclose, line=line, speaks_chat=speaks_chat)


def _is_openrouter(endpoint: Endpoint) -> bool:
    return endpoint.provider == "openrouter" or urlsplit(endpoint.url).hostname == "openrouter.ai"


def _needs_responses(endpoint: Endpoint, model_id: str) -> bool:
    """Many servers have only Chat Completions, where OpenAI's newer models cannot both reason and call tools."""
    from pydantic_ai.providers.openai import OpenAIProvider

    if endpoint.api:
        return endpoint.api == "openai-responses"
    profile = OpenAIProvider.model_profile(model_id) or {}
    return bool(profile.get("openai_chat_function_tools_require_reasoning_off"))


def _provider(endpoint: Endpoint, library: AsyncOpenAI) -> Provider[AsyncOpenAI]:
    provider_type: Any = infer_provider_class(endpoint.provider if endpoint.provider in _COMPATIBLE else "openai")
    provider: Provider[AsyncOpenAI] = provider_type(openai_client=library)
    return provider


def _cancel_foreign_headers(endpoint: Endpoint, *, omit: object, own: dict[str, str]) -> dict[str, Any]:
    """Returns headers that cancel those meant for another endpoint. Where one replaces our `own`, ours is set again."""
    own = {**own, "content-type": "application/json"}
    return {name: own.get(name.lower(), omit) for name in foreign_headers(endpoint)}


def _cloud_key(endpoint: Endpoint) -> str | None:
    """Returns None to let the cloud's library sign in its usual way, which it never does at a `base_url`."""
    return endpoint.key or (_NO_KEY if endpoint.url else None)


def _vertex_location() -> str:
    return os.environ.get("GOOGLE_CLOUD_LOCATION", "").strip() or "global"


def _gemini_on_vertex(endpoint: Endpoint, model_id: str, effort: str | None) -> Client:
    from pydantic_ai.models.google import GoogleModel
    from pydantic_ai.providers.google_cloud import GoogleCloudProvider

    line = Line(endpoint.url)
    key = _cloud_key(endpoint)
    provider = GoogleCloudProvider(
        api_key=key,
        location=None if key else _vertex_location(),  # given a location, it would not use the key
        base_url=endpoint.url or None,
        http_client=line,
    )
    model = GoogleModel(model_id, provider=provider, profile=_OVERRIDES)
    return Client(model=model, settings=efforts.unified(effort), close=line.aclose, line=line)


def _bedrock(endpoint: Endpoint, model_id: str, effort: str | None) -> Client:
    import boto3
    from botocore import UNSIGNED
    from botocore.config import Config
    from botocore.exceptions import BotoCoreError
    from pydantic_ai.models.bedrock import BedrockConverseModel
    from pydantic_ai.providers.bedrock import BedrockProvider

    key = _cloud_key(endpoint)
    config = Config(
        read_timeout=SILENCE_SECONDS,
        retries={"max_attempts": _LIBRARY_RETRIES},
        proxies={} if is_loopback(endpoint.url) else None,
        signature_version=UNSIGNED if key else None,
    )
    try:
        session = boto3.Session(region_name=os.environ.get("AWS_REGION"))
        library = session.client("bedrock-runtime", endpoint_url=endpoint.url or None, config=config)
    except BotoCoreError as error:
        raise Halt(Ending.PROVIDER_ERROR, f"{error} Check AWS_REGION and AWS_PROFILE.") from error

    def add_key(request: Any, **_: object) -> None:
        request.headers["Authorization"] = f"Bearer {key}"

    async def close() -> None:
        library.close()

    if key:
        library.meta.events.register("before-send", add_key)
    model = BedrockConverseModel(model_id, provider=BedrockProvider(bedrock_client=library), profile=_OVERRIDES)
    return Client(model=model, settings={"cache": True, **efforts.unified(effort)}, close=close, names_model=False)
