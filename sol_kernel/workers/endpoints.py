"""Where a model is served, and with which key."""

from __future__ import annotations

import os
from typing import NamedTuple

from msgspec.structs import replace

from sol_kernel.domain.config import Api, Model


class Endpoint(NamedTuple):
    url: str
    key_env: str | None = None
    api: Api = "openai-chat"

    @property
    def key(self) -> str | None:
        return os.environ.get(self.key_env or "", "").strip() or None


_GOOGLE_COMPATIBLE_PATH = "/v1beta/openai"
_KNOWN = {
    "openai": Endpoint("https://api.openai.com/v1", "OPENAI_API_KEY", "openai-responses"),
    "anthropic": Endpoint("https://api.anthropic.com", "ANTHROPIC_API_KEY", "anthropic"),
    "google": Endpoint(f"https://generativelanguage.googleapis.com{_GOOGLE_COMPATIBLE_PATH}", "GEMINI_API_KEY"),
    "openrouter": Endpoint("https://openrouter.ai/api/v1", "OPENROUTER_API_KEY"),
    "ollama": Endpoint("http://localhost:11434/v1"),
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
    provider = _provider(selector)
    if model.base_url:
        # A provider's usual key goes only to that provider.
        return Endpoint(
            model.base_url, model.key_env, model.api or ("anthropic" if provider == "anthropic" else "openai-chat")
        )
    known = _KNOWN.get(provider)
    return known and Endpoint(known.url, model.key_env or known.key_env, model.api or known.api)


def gateway_variable(selector: str) -> str | None:
    """The variable that is set to send this provider's traffic elsewhere, if there is one."""
    variables = _GATEWAY_VARIABLES.get(_provider(selector), ())
    return next((name for name in variables if os.environ.get(name, "").strip()), None)


def through_gateway(selector: str, model: Model) -> Model:
    """The model's entry, with the gateway that the environment names in place of the vendor.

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
    """For a program that is given a vendor's usual key: where the user has that key sent."""
    providers = (provider for provider, vendor in _KNOWN.items() if vendor.key_env == key_env)
    names = (name for provider in providers for name in _GATEWAY_VARIABLES.get(provider, ()))
    return {name: os.environ[name] for name in names if os.environ.get(name)}


def foreign_headers(endpoint: Endpoint) -> list[str]:
    """The headers that a vendor's library takes from the environment, if this endpoint is not the one they are for."""
    vendor = "anthropic" if endpoint.api == "anthropic" else "openai"
    variable = gateway_variable(vendor)
    intended = os.environ[variable].strip() if variable else _KNOWN[vendor].url
    if endpoint.url.rstrip("/") == intended.rstrip("/"):
        return []
    lines = os.environ.get(f"{vendor.upper()}_CUSTOM_HEADERS", "").split("\n")
    custom = [line.partition(":")[0].strip() for line in lines if ":" in line]
    return [*custom, "OpenAI-Organization", "OpenAI-Project"]
