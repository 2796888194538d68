"""What each coding agent needs in order to run quietly, on one exact model, with a home of its own."""

from __future__ import annotations

import json
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sol_kernel.domain.config import Model
from sol_kernel.workers.acp import logins

_CLAUDES_TOKEN = "CLAUDE_CODE_OAUTH_TOKEN"
_GOOGLE_PROJECT_VARIABLES = ("GOOGLE_CLOUD_PROJECT", "GOOGLE_CLOUD_PROJECT_ID")


@dataclass(frozen=True, kw_only=True)
class Wanted:
    """What an agent is to be set up for."""

    provider: str
    model: str
    base_url: str | None
    key: str | None
    workspace: str
    api: str | None = None
    token: str | None = None  # a subscription's
    has_subscription_login: bool = False


@dataclass(frozen=True, kw_only=True)
class Setup:
    """How that is said to one agent."""

    env: dict[str, str] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)  # under its home
    arguments: tuple[str, ...] = ()
    meta: dict[str, Any] = field(default_factory=dict)  # of the session


@dataclass(frozen=True, kw_only=True)
class Profile:
    argv: tuple[str, ...] = ()
    setup: Callable[[Wanted], Setup] = lambda _: Setup()
    login: str | None = None  # under the user's home
    copy_login: logins.Copier = logins.of_any_agent
    how_to_log_in: str = ""
    token_variable: str | None = None  # holds a lasting token of a subscription
    litter: tuple[str, ...] = ()  # ignore patterns for what it leaves in a workspace
    full_selector: bool = False  # its model option takes provider/id
    echoes_model_alias: bool = False  # so its model option confirms nothing
    needs_title: bool = False  # else it pays a model to title the session
    cached_in_input: bool = True  # its input count includes cached tokens, as the protocol's schema has it
    partial_usage: bool = False  # it does not report all the tokens that it uses
    cost_restarts: bool = False  # its running total begins again in each process


def _opencode(wanted: Wanted) -> Setup:
    options = {"apiKey": wanted.key} if wanted.key else {}
    provider: dict[str, Any] = {"options": options, "models": {wanted.model: {}}}
    if wanted.base_url and wanted.api == "anthropic":
        provider["npm"] = "@ai-sdk/anthropic"
        options["baseURL"] = f"{wanted.base_url.rstrip('/')}/v1"
    elif wanted.base_url:
        provider["npm"] = "@ai-sdk/openai-compatible"
        options["baseURL"] = wanted.base_url
    selector = f"{wanted.provider}/{wanted.model}"
    config = {
        "model": selector,
        "small_model": selector,
        "provider": {wanted.provider: provider},
        "agent": {"title": {"disable": True}},
        "snapshot": False,
    }
    env = {"OPENCODE_CONFIG_CONTENT": json.dumps(config)}
    for feature in ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "PROJECT_CONFIG"):
        env[f"OPENCODE_DISABLE_{feature}"] = "1"
    if not wanted.has_subscription_login:  # which only its plugins can use
        env["OPENCODE_DISABLE_DEFAULT_PLUGINS"] = "1"
    return Setup(env=env)


def _codex(wanted: Wanted) -> Setup:
    lines = [f"model = {json.dumps(wanted.model)}", "check_for_update_on_startup = false"]
    env = {"INITIAL_AGENT_MODE": "agent-full-access", "CODEX_CONFIG": json.dumps({"model": wanted.model})}
    if wanted.base_url or wanted.key:
        env["OPENAI_API_KEY"] = wanted.key or "none"
        url = json.dumps(wanted.base_url or "https://api.openai.com/v1")
        lines += [
            'model_provider = "sol"',
            f'model_providers.sol = {{ name = "sol", base_url = {url}, env_key = "OPENAI_API_KEY" }}',
        ]
    lines += [
        "analytics.enabled = false",
        "feedback.enabled = false",
        "features = { plugins = false, apps = false }",
        f'projects.{json.dumps(wanted.workspace, ensure_ascii=False)}.trust_level = "untrusted"',
    ]
    return Setup(env=env, files={".codex/config.toml": "\n".join(lines) + "\n"})


def _claude(wanted: Wanted) -> Setup:
    # Its helpers and subagents would otherwise pick models of their own.
    roles = ("ANTHROPIC_MODEL", "ANTHROPIC_SMALL_FAST_MODEL", "CLAUDE_CODE_SUBAGENT_MODEL")
    quiet = ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_TELEMETRY", "DISABLE_AUTOUPDATER", "IS_SANDBOX")
    env = dict.fromkeys(roles, wanted.model)
    env |= dict.fromkeys(quiet, "1")
    env |= _access(wanted, url_variable="ANTHROPIC_BASE_URL", key_variable="ANTHROPIC_API_KEY")
    if wanted.token:
        env[_CLAUDES_TOKEN] = wanted.token
    if not wanted.key and (wanted.token or wanted.has_subscription_login):
        env.pop("ANTHROPIC_API_KEY", None)  # the stand-in for a key would outrank them
    return Setup(env=env, meta={"claudeCode": {"options": {"settingSources": []}}})


def _gemini(wanted: Wanted) -> Setup:
    env = _access(wanted, url_variable="GOOGLE_GEMINI_BASE_URL", key_variable="GEMINI_API_KEY")
    settings = {
        "privacy": {"usageStatisticsEnabled": False},
        "general": {"enableAutoUpdate": False},
        "tools": {"shell": {"enableInteractiveShell": False}},  # so that its commands need no pseudo-terminal
        "security": {"auth": {"selectedType": "gemini-api-key" if env else "oauth-personal"}},
    }
    if wanted.has_subscription_login:  # a Code Assist licence belongs to a project
        env |= {name: os.environ[name] for name in _GOOGLE_PROJECT_VARIABLES if name in os.environ}
    return Setup(env=env, files={".gemini/settings.json": json.dumps(settings)}, arguments=("-m", wanted.model))


def _access(wanted: Wanted, *, url_variable: str, key_variable: str) -> dict[str, str]:
    if wanted.base_url:
        return {url_variable: wanted.base_url, key_variable: wanted.key or "none"}
    return {key_variable: wanted.key} if wanted.key else {}


PROFILES = {
    "opencode": Profile(
        argv=("opencode", "acp"),
        setup=_opencode,
        login=".local/share/opencode/auth.json",
        copy_login=logins.of_opencode,
        how_to_log_in="run `opencode auth login`",
        litter=("/.opencode/",),
        full_selector=True,
        cached_in_input=False,
        partial_usage=True,
    ),
    "codex": Profile(
        argv=("codex-acp",),
        setup=_codex,
        login=".codex/auth.json",
        copy_login=logins.of_codex,
        how_to_log_in="run `codex login` (a login in the system's keyring cannot be used)",
        litter=("/.codex/", "/.agents/"),
        needs_title=True,
        cached_in_input=False,
    ),
    "claude": Profile(
        argv=("claude-agent-acp",),
        setup=_claude,
        login=".claude/.credentials.json",
        copy_login=logins.of_claude,
        how_to_log_in=(
            f"run `claude auth login`, or run `claude setup-token` and set {_CLAUDES_TOKEN} "
            "(on a Mac only the second works, since the login is in the Keychain)"
        ),
        token_variable=_CLAUDES_TOKEN,
        litter=("/.claude/",),
        echoes_model_alias=True,
        needs_title=True,
        cached_in_input=False,
        cost_restarts=True,
    ),
    "gemini": Profile(
        argv=("gemini", "--acp"),
        setup=_gemini,
        login=".gemini/oauth_creds.json",
        copy_login=logins.of_gemini,
        how_to_log_in=(
            "set GEMINI_API_KEY, or run `gemini` and sign in with /auth "
            "(only with a Code Assist licence, since individual logins have ended)"
        ),
        litter=("/.gemini/",),
        partial_usage=True,
    ),
}


def profile_of(model: Model) -> Profile:
    """Returns the agent's profile, or an empty one for an agent that is named only by its `argv`."""
    return PROFILES[model.agent] if model.agent else Profile()


def login_of(model: Model) -> Path | None:
    """Returns the user's login file for an agent, if there is one. A `base_url` gets only one that was named."""
    name = model.login
    if not name and not model.base_url:
        name = profile_of(model).login
    if not name:
        return None
    path = Path.home() / Path(name).expanduser()
    return path if path.is_file() else None
