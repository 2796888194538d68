"""The copy of a login file that a coding agent gets, which it can use but cannot renew.

A refresh token is often good for one use. An agent that spent it in the sandbox would log the user out.
"""

from __future__ import annotations

import base64
import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

_REFRESH_TOKEN = re.compile(r"refresh|.*refresh[-_]?token", re.IGNORECASE)
_MILLISECONDS_PER_SECOND = 1000
_COPILOT = "github-copilot"


class UnusableLogin(Exception):
    """Its message ends a sentence about the file, and never quotes it."""


@dataclass(frozen=True, kw_only=True)
class Login:
    data: bytes
    expires: float | None = None  # seconds since the epoch; None if it does not, or does not say
    hosts: tuple[str, ...] = ()  # that the agent reaches when it uses the login
    is_subscription: bool = False  # as opposed to a stored API key


# Takes the user's file and the model's provider. Raises UnusableLogin.
Copier = Callable[[bytes, str], Login]


def of_codex(data: bytes, provider: str) -> Login:
    stored = _parse(data)
    if not stored.get("tokens"):
        return of_any_agent(data, provider)
    # Codex requires the field.
    copy = _without_refresh_tokens(stored, blank="")
    if stored.get("auth_mode") == "apikey":
        return Login(data=_encode(copy))
    expires = _expiry_of_jwt(_access_token(stored["tokens"], "access_token"))
    return Login(data=_encode(copy), expires=expires, hosts=("chatgpt.com",), is_subscription=True)


def of_claude(data: bytes, provider: str) -> Login:
    """The file also holds the tokens of the user's MCP servers, which are left out."""
    account = _parse(data).get("claudeAiOauth")
    _access_token(account, "accessToken")
    # To Claude, an empty refresh token marks a revoked login.
    copy = {"claudeAiOauth": _without_refresh_tokens(account, blank=None)}
    return Login(data=_encode(copy), expires=_expiry_at(account, "expiresAt"), is_subscription=True)


def of_gemini(data: bytes, provider: str) -> Login:
    stored = _parse(data)
    _access_token(stored, "access_token")
    return Login(
        data=_encode(_without_refresh_tokens(stored, blank=None)),
        expires=_expiry_at(stored, "expiry_date"),
        hosts=("cloudcode-pa.googleapis.com", "oauth2.googleapis.com"),  # it has the second verify the token
        is_subscription=True,
    )


def of_opencode(data: bytes, provider: str) -> Login:
    """The file has an entry for each provider. Only that of the model is copied."""
    entry = _parse(data).get(provider)
    if not isinstance(entry, dict):
        raise UnusableLogin(f"has no entry for {provider}")
    if entry.get("type") != "oauth":
        return Login(data=_encode({provider: entry}))
    if provider == _COPILOT:
        # Here `refresh` holds the GitHub token that goes with every request, and is never exchanged.
        return Login(data=_encode({provider: entry}), hosts=("api.githubcopilot.com",), is_subscription=True)
    _access_token(entry, "access")
    return Login(
        data=_encode({provider: _without_refresh_tokens(entry, blank="")}),  # OpenCode requires the field
        expires=_expiry_at(entry, "expires") or None,
        hosts=("chatgpt.com",) if provider == "openai" else (),
        is_subscription=True,
    )


def of_any_agent(data: bytes, provider: str) -> Login:
    """A file that is not a JSON object, or has no field named like a refresh token, is copied as it is."""
    try:
        stored = _parse(data)
    except UnusableLogin:
        return Login(data=data)
    copy = _without_refresh_tokens(stored, blank="")
    return Login(data=data if copy == stored else _encode(copy))


def _parse(data: bytes) -> dict[str, Any]:
    try:
        stored = json.loads(data)
    except ValueError:
        raise UnusableLogin("is not JSON") from None
    if not isinstance(stored, dict):
        raise UnusableLogin("is not a JSON object")
    return stored


def _encode(stored: Any) -> bytes:
    return json.dumps(stored).encode()


def _without_refresh_tokens(stored: Any, *, blank: str | None) -> Any:
    if isinstance(stored, list):
        return [_without_refresh_tokens(item, blank=blank) for item in stored]
    if not isinstance(stored, dict):
        return stored
    copy: dict[str, Any] = {}
    for name, value in stored.items():
        is_token = isinstance(value, str) and _REFRESH_TOKEN.fullmatch(name)
        copy[name] = blank if is_token else _without_refresh_tokens(value, blank=blank)
    return copy


def _access_token(account: Any, name: str) -> str:
    """Raises UnusableLogin if there is none."""
    token = account.get(name) if isinstance(account, dict) else None
    if not token or not isinstance(token, str):
        raise UnusableLogin("has no access token")
    return token


def _expiry_at(account: Any, name: str) -> float | None:
    milliseconds = account.get(name)
    return milliseconds / _MILLISECONDS_PER_SECOND if isinstance(milliseconds, int | float) else None


def _expiry_of_jwt(token: str) -> float | None:
    """Returns None for a token of another kind."""
    try:
        payload = token.split(".")[1]
        return float(json.loads(base64.urlsafe_b64decode(f"{payload}=="))["exp"])
    except (ValueError, LookupError, TypeError):
        return None
