"""Where a model is served, and with which key.

Preflight needs both, and pydantic-ai takes seconds to import. All else about a provider comes from that library.
"""

from __future__ import annotations

import dataclasses
import ipaddress
import os
from dataclasses import dataclass
from urllib.parse import urlsplit

from msgspec.structs import replace

from sol_kernel.domain.config import Api, Model


@dataclass(frozen=True, kw_only=True)
class Endpoint:
    url: str  # empty where a cloud's own library works it out
    key_env: str | None = None
    api: Api | None = None  # None is OpenAI's: Chat Completions, unless the model needs Responses
    provider: str = ""
    context_window: int | None = None  # the operator's word on it

    @property
    def key(self) -> str | None:
        return os.environ.get(self.key_env or "", "").strip() or None


_GOOGLE_COMPATIBLE_PATH = "/v1beta/openai"
_AZURE_PATH = "/openai/v1"
_KNOWN = {
    "openai": Endpoint(url="https://api.openai.com/v1", key_env="OPENAI_API_KEY", api="openai-responses"),
    "anthropic": Endpoint(url="https://api.anthropic.com", key_env="ANTHROPIC_API_KEY", api="anthropic"),
    "google": Endpoint(
        url=f"https://generativelanguage.googleapis.com{_GOOGLE_COMPATIBLE_PATH}",
        key_env="GEMINI_API_KEY",
        api="openai-chat",
    ),
    "openrouter": Endpoint(url="https://openrouter.ai/api/v1", key_env="OPENROUTER_API_KEY", api="openai-chat"),
    "ollama": Endpoint(url="http://localhost:11434/v1", api="openai-chat"),
}
# For the builtin worker alone. A coding agent has its own settings for these.
_CLOUDS = {
    "azure": Endpoint(url="", key_env="AZURE_OPENAI_API_KEY", api="openai-responses"),
    "bedrock": Endpoint(url="", api="bedrock"),
    "vertex": Endpoint(url="", api="vertex"),
}
_GATEWAY_VARIABLES = {
    "openai": ("OPENAI_BASE_URL", "OPENAI_API_BASE"),
    "anthropic": ("ANTHROPIC_BASE_URL",),
    "google": ("GOOGLE_GEMINI_BASE_URL",),
    "openrouter": ("OPENROUTER_BASE_URL",),
    "azure": ("AZURE_OPENAI_ENDPOINT",),
}


def provider_of(selector: str) -> str:
    return selector.partition("/")[0].casefold()


def _usual_endpoint(provider: str, model: Model) -> Endpoint | None:
    if provider in _CLOUDS and model.worker in (None, "builtin") and not model.agent:
        return _CLOUDS[provider]
    return _KNOWN.get(provider)


def endpoint_of(selector: str, model: Model) -> Endpoint | None:
    """Returns None for a model with no `base_url` whose provider we do not know."""
    provider = provider_of(selector)
    if model.base_url:
        # A provider's usual key goes only to that provider.
        usual = Endpoint(url=model.base_url, api="anthropic" if provider == "anthropic" else None)
    elif known := _usual_endpoint(provider, model):
        usual = known
    else:
        return None
    return dataclasses.replace(
        usual,
        key_env=model.key_env or usual.key_env,
        api=model.api or usual.api,
        provider=provider,
        context_window=model.context_window,
    )


def providers_with_keys() -> list[str]:
    """Returns the providers whose usual key is set."""
    return [provider for provider, endpoint in _KNOWN.items() if endpoint.key]


def usual_key_variable(provider: str) -> str | None:
    return _KNOWN[provider].key_env


def is_loopback(url: str) -> bool:
    host = (urlsplit(url).hostname or "").removesuffix(".")
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")
    return address.is_loopback or address.is_unspecified  # servers print 0.0.0.0 as their address


def gateway_variable(selector: str) -> str | None:
    """Returns the variable that is set to send this provider's traffic elsewhere, if there is one."""
    variables = _GATEWAY_VARIABLES.get(provider_of(selector), ())
    return next((name for name in variables if os.environ.get(name, "").strip()), None)


def through_gateway(selector: str, model: Model) -> Model:
    """Returns the model's entry, with the gateway that the environment names in place of the vendor.

    An episode stores this entry. So its later rounds go to the gateway too, from a kernel that lacks the variable.
    """
    variable = gateway_variable(selector)
    if not variable or model.base_url or model.worker not in ("builtin", "acp"):
        return model
    provider = provider_of(selector)
    vendor = _usual_endpoint(provider, model)
    if not vendor:
        return model
    url = os.environ[variable].strip()
    if provider == "google" and model.agent != "gemini":  # the variable names the root of the native API
        url = url.rstrip("/") + _GOOGLE_COMPATIBLE_PATH
    if provider == "azure" and not url.rstrip("/").endswith("/v1"):  # the variable names the resource
        url = url.rstrip("/").removesuffix("/openai") + _AZURE_PATH
    key_env = model.key_env
    # A coding agent may have a login in place of a key, and one that we know nothing about gets no key unasked.
    if not key_env and (model.worker == "builtin" or (model.agent and vendor.key)):
        key_env = vendor.key_env
    return replace(model, base_url=url, key_env=key_env, api=model.api or vendor.api)


def gateway_variables(key_env: str) -> dict[str, str]:
    """Returns the variables that say where a vendor's usual key is to be sent, for a program that is given it."""
    for provider, names in _GATEWAY_VARIABLES.items():
        if (_KNOWN | _CLOUDS)[provider].key_env == key_env:
            return {name: os.environ[name] for name in names if os.environ.get(name)}
    return {}


def foreign_headers(endpoint: Endpoint) -> list[str]:
    """Returns the headers that a vendor's library takes from the environment, if they are for another endpoint."""
    vendor = "anthropic" if endpoint.api in ("anthropic", "vertex") else "openai"
    variable = gateway_variable(vendor)
    intended = os.environ[variable].strip() if variable else _KNOWN[vendor].url
    if endpoint.url.rstrip("/") == intended.rstrip("/"):
        return []
    lines = os.environ.get(f"{vendor.upper()}_CUSTOM_HEADERS", "").split("\n")
    custom = [line.partition(":")[0].strip() for line in lines if ":" in line]
    return [*custom, "OpenAI-Organization", "OpenAI-Project"]
