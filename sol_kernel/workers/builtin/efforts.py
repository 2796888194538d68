"""Turns an entry's `effort` into settings that its model takes.

pydantic-ai maps its common `thinking` setting for each model that it knows, and drops it for any other.
So for those the effort goes under the protocol's own name.
"""

from __future__ import annotations

import json
from typing import Any

from pydantic_ai.models import Model
from pydantic_ai.profiles.google import google_model_profile

_THREE_LEVELS = {"minimal": "low", "xhigh": "high", "max": "high"}
_HAVE_THREE_LEVELS = ("google", "ollama")


def in_request(body: bytes, *, asked: str) -> str | None:
    """Returns the effort that a request carries, or None if it was left out. A budget of tokens counts as asked."""
    request = json.loads(body)
    holder = request.get("reasoning") or request.get("output_config") or {}
    named: str | None = request.get("reasoning_effort") or holder.get("effort")
    if named:
        return "off" if named == "none" else named
    if asked == "off" or "thinking" in request or "thinkingConfig" in request.get("generationConfig", {}):
        return asked
    return None


def unified(effort: str | None) -> dict[str, Any]:
    if not effort:
        return {}
    return {"thinking": False if effort == "off" else effort}


def for_anthropic(model: Model, effort: str | None) -> dict[str, Any]:
    if "claude" in model.model_name.casefold():
        return unified(effort)
    if effort in (None, "off"):
        return {}
    return {"anthropic_effort": "low" if effort == "minimal" else effort}


def for_openai(model: Model, provider: str, effort: str | None) -> dict[str, Any]:
    if not effort:
        return {}
    if provider in _HAVE_THREE_LEVELS:
        effort = _THREE_LEVELS.get(effort, effort)
    if provider == "google" and effort == "off" and _gemini_always_thinks(model.model_name):
        effort = "low"
    is_openais_own = model.system in ("openai", "azure") and model.context_window is not None
    if model.profile.get("supports_thinking") or model.profile.get("thinking_always_enabled") or is_openais_own:
        return unified(effort)
    return {"openai_reasoning_effort": "none" if effort == "off" else effort}


def _gemini_always_thinks(name: str) -> bool:
    """Those that take a level, in place of a budget, have no level for none."""
    profile = google_model_profile(name) or {}
    return bool(profile.get("thinking_always_enabled") or profile.get("google_supports_thinking_level"))
