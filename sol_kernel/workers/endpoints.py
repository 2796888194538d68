"""Where a model is served, and with which key."""

from __future__ import annotations

import os
from typing import NamedTuple

from sol_kernel.config import Model


class Endpoint(NamedTuple):
    url: str
    key_env: str | None = None
    api: str = "openai-chat"

    @property
    def key(self) -> str | None:
        return os.environ.get(self.key_env or "", "").strip() or None


_KNOWN = {
    "openai": Endpoint("https://api.openai.com/v1", "OPENAI_API_KEY", "openai-responses"),
    "anthropic": Endpoint("https://api.anthropic.com", "ANTHROPIC_API_KEY", "anthropic"),
    "google": Endpoint("https://generativelanguage.googleapis.com/v1beta/openai", "GEMINI_API_KEY"),
    "openrouter": Endpoint("https://openrouter.ai/api/v1", "OPENROUTER_API_KEY"),
    "ollama": Endpoint("http://localhost:11434/v1"),
}


def endpoint_of(selector: str, model: Model) -> Endpoint | None:
    provider = selector.partition("/")[0].casefold()
    if model.base_url:
        # A provider's usual key goes only to that provider.
        return Endpoint(
            model.base_url, model.key_env, model.api or ("anthropic" if provider == "anthropic" else "openai-chat")
        )
    known = _KNOWN.get(provider)
    return known and Endpoint(known.url, model.key_env or known.key_env, model.api or known.api)
