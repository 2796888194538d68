"""Where a model is served, and with which key."""

from __future__ import annotations

import os
from dataclasses import dataclass

from msgspec.structs import replace

from sol_kernel.domain.config import Api, Model


@dataclass(frozen=True, kw_only=True)
class Endpoint:
    url: str
    key_env: str | None = None
    api: Api = "openai-chat"

    @property
    def key(self) -> str | None:
        return os.environ.get(self.key_env or "", "").strip() or None


_GOOGLE_COMPATIBLE_PATH = "/v1beta/openai"
_KNOWN = {
    "openai": Endpoint(url="https://api.openai.com/v1", key_env="OPENAI_API_KEY", api="openai-responses"),
    "anthropic": Endpoint(url="https://api.anthropic.com", key_env="ANTHROPIC_API_KEY", api="anthropic"),
    "google": Endpoint(
        url=f"https://generativelanguage.googleapis.com{_GOOGLE_COMPATIBLE_PATH}", key_env="GEMINI_API_KEY"
    ),
    "openrouter": Endpoint(url="https://openrouter.ai/api/v1", key_env="OPENROUTER_API_KEY"),
    "ollama": Endpoint(url="http://localhost:11434/v1"),
}
_GATEWAY_VARIABLES = {
    "openai": ("OPENAI_BASE_URL", "OPENAI_API_BASE"),
    "anthropic": ("ANTHROPIC_BASE_URL",),
    "google": ("GOOGLE_GEMINI_BASE_URL",),
    "openrouter": ("OPENROUTER_BASE_URL",),
}


def _provider(selector: str) -> str:
    return selector.partition("/")[0].casefold()


def endpoint_of(selector: str, model: Model) -> Endpoint | None:
    """Returns None for a model with no `base_url` whose provider we do not know."""
    provider = _provider(selector)
    if model.base_url:
        usual_api: Api = "anthropic" if provider == "anthropic" else "openai-chat"
        # A provider's usual key goes only to that provider.
        return Endpoint(url=model.base_url, key_env=model.key_env, api=model.api or usual_api)
    known = _KNOWN.get(provider)
    if not known:
        return None
    return Endpoint(url=known.url, key_env=model.key_env or known.key_env, api=model.api or known.api)


def gateway_variable(selector: str) -> str | None:
    """Returns the variable that is set to send this provider's traffic elsewhere, if there is one."""
    variables = _GATEWAY_VARIABLES.get(_provider(selector), ())
    return next((name for name in variables if os.environ.get(name, "").strip()), None)


def through_gateway(selector: str, model: Model) -> Model:
    """Returns the model's entry, with the gateway that the environment names in place of the vendor.

    An episode stores this entry. So its later rounds go to the gateway too, from a kernel that lacks the variable.
    """
    variable = gateway_variable(selector)
    if not variable or model.base_url or model.worker not in ("builtin", "acp"):
        return model
    provider = _provider(selector)
    vendor = _KNOWN[provider]
    url = os.environ[variable].strip()
    if provider == "google" and model.agent != "gemini":  # the variable names the root of the native API
        url = url.rstrip("/") + _GOOGLE_COMPATIBLE_PATH
    key_env = model.key_env
    # A coding agent may have a login in place of a key, and one that we know nothing about gets no key unasked.
    if not key_env and (model.worker == "builtin" or (model.agent and vendor.key)):
        key_env = vendor.key_env
    return replace(model, base_url=url, key_env=key_env, api=model.api or vendor.api)


def gateway_variables(key_env: str) -> dict[str, str]:
    """Returns the variables that say where a vendor's usual key is to be sent, for a program that is given it."""
    for provider, names in _GATEWAY_VARIABLES.items():
        if _KNOWN[provider].key_env == key_env:
            return {name: os.environ[name] for name in names if os.environ.get(name)}
    return {}


def foreign_headers(endpoint: Endpoint) -> list[str]:
    """Returns the headers that a vendor's library takes from the environment, if they are for another endpoint."""
    vendor = "anthropic" if endpoint.api == "anthropic" else "openai"
    variable = gateway_variable(vendor)
    intended = os.environ[variable].strip() if variable else _KNOWN[vendor].url
    if endpoint.url.rstrip("/") == intended.rstrip("/"):
        return []
    lines = os.environ.get(f"{vendor.upper()}_CUSTOM_HEADERS", "").split("\n")
    custom = [line.partition(":")[0].strip() for line in lines if ":" in line]
    return [*custom, "OpenAI-Organization", "OpenAI-Project"]
