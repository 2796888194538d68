"""The one secret that lets a coding agent reach its model: a key, a subscription's token, or a login."""

from __future__ import annotations

import math
import os
import time
from dataclasses import dataclass
from pathlib import Path

from sol_kernel.domain.config import Model
from sol_kernel.workers.acp.logins import Login, UnusableLogin
from sol_kernel.workers.acp.profiles import login_of, profile_of
from sol_kernel.workers.endpoints import endpoint_of

_RENEWAL_SECONDS = 300  # agents try to renew a login this long before it expires
_SECONDS_PER_MINUTE = 60


class NoAccess(Exception):
    """Its message says what the user can do."""


@dataclass(frozen=True, kw_only=True)
class Access:
    key: str | None = None
    token: str | None = None  # a subscription's, from the profile's `token_variable`
    login: Login | None = None
    login_name: str = ""  # under the agent's home


def access_for(selector: str, model: Model, *, round_seconds: float = 0) -> Access:
    """Raises NoAccess if a known agent has no secret, or if its login will not last for a round of this length."""
    profile = profile_of(model)
    key = _key_for(selector, model)
    token = os.environ.get(profile.token_variable or "", "").strip()
    # Like a login, the token goes to a `base_url` only if it was named.
    is_token_named = model.key_env == profile.token_variable
    if token and (is_token_named or not (key or model.login or model.base_url)):
        return Access(token=token)

    path = login_of(model)
    if path and (model.login or not key):
        login = _copy_of(path, selector, model, round_seconds)
        return Access(key=key, login=login, login_name=profile.login or _name_in_home(path))
    if model.agent and not key and not model.base_url:
        raise NoAccess(f"{model.agent} has no login, and no key is set; {profile.how_to_log_in}")
    return Access(key=key)


def _key_for(selector: str, model: Model) -> str | None:
    """An agent that we know nothing about gets only a key that the operator named."""
    if model.key_env:
        return os.environ.get(model.key_env)
    endpoint = endpoint_of(selector, model)
    if model.agent and endpoint:
        return endpoint.key
    return None


def _copy_of(path: Path, selector: str, model: Model, round_seconds: float) -> Login:
    """Raises NoAccess."""
    profile = profile_of(model)
    try:
        login = profile.copy_login(path.read_bytes(), selector.partition("/")[0])
    except OSError as error:
        raise NoAccess(f"the login in {path} cannot be read: {error.strerror}") from error
    except UnusableLogin as error:
        raise NoAccess(f"the login in {path} {error}; {profile.how_to_log_in}") from error
    if login.expires is None:
        return login
    seconds_left = login.expires - time.time()
    if seconds_left <= 0:
        raise NoAccess(f"the login in {path} has expired; {profile.how_to_log_in}")
    if seconds_left < round_seconds + _RENEWAL_SECONDS:
        minutes_left = int(seconds_left / _SECONDS_PER_MINUTE)
        minutes_needed = math.ceil((round_seconds + _RENEWAL_SECONDS) / _SECONDS_PER_MINUTE)
        problem = f"the login in {path} expires in {minutes_left} min, and the round's timeout needs {minutes_needed}"
        raise NoAccess(f"{problem}; {profile.how_to_log_in}")
    return login


def _name_in_home(login: Path) -> str:
    """Returns where the agent finds a login file: as below the user's home, or else at the top."""
    if login.is_relative_to(Path.home()):
        return str(login.relative_to(Path.home()))
    return login.name
