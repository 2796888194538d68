"""What a coding agent gets of the user's login. Every login here is made up."""

import base64
import json
import sys
import time
from pathlib import Path

import pytest
from support.agents import SELECTORS, use_agent
from support.model_server import Say, Shell
from support.shop import FIX

from sol_kernel import Refusal
from sol_kernel.domain.config import Model
from sol_kernel.domain.rounds import Usage
from sol_kernel.workers.acp import logins
from sol_kernel.workers.acp.access import NoAccess, access_for
from sol_kernel.workers.acp.profiles import PROFILES, Wanted
from sol_kernel.workers.acp.totals import priced_as_total
from sol_kernel.workers.pricing import priced

TINY_AGENT = str(Path(__file__).parents[1] / "support/tiny_agent.py")
HOUR = 3600
ACCESS = "made-up-access-4471"
REFRESH = "made-up-refresh-9023"
TOKEN = "made-up-lasting-6158"
MODELS = {**SELECTORS, "opencode": "openai/gpt-5.5"}
COMMANDS = {"codex": "codex login", "claude": "claude auth login", "gemini": "/auth", "opencode": "opencode auth login"}


def jwt(**claims):
    payload = base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip("=")
    return f"e30.{payload}.{ACCESS}"


def login_text(agent, seconds_left):
    expires = int(time.time() + seconds_left)
    in_milliseconds = expires * 1000
    codex = {"id_token": jwt(), "access_token": jwt(exp=expires), "refresh_token": REFRESH, "account_id": "one"}
    claude = {"accessToken": ACCESS, "refreshToken": REFRESH, "expiresAt": in_milliseconds}
    shapes = {
        "codex": {"OPENAI_API_KEY": None, "tokens": codex, "last_refresh": "2026-01-01T00:00:00Z"},
        "claude": {"claudeAiOauth": {**claude, "scopes": ["user:inference"]}, "mcpOAuth": {"accessToken": "unrelated"}},
        "gemini": {"access_token": ACCESS, "refresh_token": REFRESH, "expiry_date": in_milliseconds},
        "opencode": {
            "openai": {"type": "oauth", "access": ACCESS, "refresh": REFRESH, "expires": in_milliseconds},
            "anthropic": {"type": "api", "key": "unrelated"},
        },
    }
    return json.dumps(shapes[agent])


@pytest.fixture(autouse=True)
def no_keys(monkeypatch):
    for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def log_in(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))

    def write(agent, text):
        path = tmp_path / PROFILES[agent].login
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)

    return write


@pytest.mark.parametrize("agent", MODELS)
def test_the_copy_has_the_access_token_alone(log_in, agent):
    log_in(agent, login_text(agent, HOUR))
    copy = access_for(MODELS[agent], Model(agent=agent)).login.data.decode()
    assert ACCESS in copy
    assert REFRESH not in copy
    assert "unrelated" not in copy


@pytest.mark.parametrize("agent", MODELS)
@pytest.mark.parametrize(("seconds_left", "words"), [(-1, "has expired"), (HOUR + 100, "expires in 61 min")])
def test_a_login_must_outlast_the_round(log_in, agent, seconds_left, words):
    log_in(agent, login_text(agent, seconds_left))
    with pytest.raises(NoAccess, match=f"{words}.*{COMMANDS[agent]}"):
        access_for(MODELS[agent], Model(agent=agent), round_seconds=HOUR)


@pytest.mark.parametrize("agent", MODELS)
@pytest.mark.parametrize("text", [f'{{"refresh_token": "{REFRESH}', "[]", '{"tokens": 1, "claudeAiOauth": 1}'])
def test_a_damaged_login_is_neither_copied_nor_quoted(log_in, agent, text):
    log_in(agent, text)
    with pytest.raises(NoAccess, match=COMMANDS[agent]) as caught:
        access_for(MODELS[agent], Model(agent=agent))
    assert REFRESH not in str(caught.value)


@pytest.mark.parametrize(
    ("copy", "stored"),
    [
        (logins.of_codex, {"OPENAI_API_KEY": ACCESS, "tokens": None}),
        (logins.of_opencode, {"github-copilot": {"type": "api", "key": ACCESS}}),
        (logins.of_opencode, {"github-copilot": {"type": "oauth", "access": TOKEN, "refresh": TOKEN, "expires": 0}}),
    ],
)
def test_a_secret_that_is_never_exchanged_is_kept(copy, stored):
    login = copy(json.dumps(stored).encode(), "github-copilot")
    assert json.loads(login.data) == stored
    assert login.expires is None


def test_an_unknown_agent_loses_fields_named_like_a_refresh_token():
    stored = {"accounts": [{"token": ACCESS, "oauthRefreshToken": REFRESH}], "last_refresh": "today"}
    copy = json.loads(logins.of_any_agent(json.dumps(stored).encode(), "tiny").data)
    assert copy == {"accounts": [{"token": ACCESS, "oauthRefreshToken": ""}], "last_refresh": "today"}


def test_a_key_outranks_claudes_token_which_outranks_its_login(log_in, monkeypatch):
    log_in("claude", login_text("claude", -HOUR))
    monkeypatch.setenv("CLAUDE_CODE_OAUTH_TOKEN", f" {TOKEN}\n")
    assert access_for(MODELS["claude"], Model(agent="claude")).token == TOKEN
    assert access_for(MODELS["claude"], Model(agent="claude", base_url="http://127.0.0.1:1")).token is None
    monkeypatch.setenv("ANTHROPIC_API_KEY", "made-up-key")
    assert access_for(MODELS["claude"], Model(agent="claude")).token is None


@pytest.mark.parametrize("subscribed", [True, False])
def test_opencode_has_its_plugins_only_for_a_subscription(subscribed):
    wanted = Wanted(
        provider="openai", model="any", base_url=None, key=None, workspace="/w", has_subscription_login=subscribed
    )
    assert ("OPENCODE_DISABLE_DEFAULT_PLUGINS" in PROFILES["opencode"].setup(wanted).env) != subscribed


def test_a_round_costs_what_its_requests_do():
    request = Usage(input=3000, output=700, cache_read=40_000, cache_write=0)
    total = priced_as_total("openai/gpt-5.5", Model(), Usage.total([request] * 25))
    assert total.cost == pytest.approx(25 * priced("openai/gpt-5.5", Model(), request).cost)
    assert priced_as_total("nobody/nothing", Model(), request).cost is None


def stand_in_for_codex(shop, server, script, seconds_left):
    login = shop.outside / "auth.json"
    login.write_text(login_text("codex", seconds_left))
    argv = [sys.executable, TINY_AGENT, script]
    shop.models({"tiny/coder": server.entry(agent="codex", argv=argv, login=str(login))})
    return login


async def test_an_expired_login_is_refused_before_anything_is_spent(quick, server):
    stand_in_for_codex(quick, server, FIX, -HOUR)
    with pytest.raises(Refusal, match="codex login"):
        await quick.run()


async def test_a_login_is_held_against_the_tasks_own_timeout(quick, server):
    stand_in_for_codex(quick, server, FIX, HOUR)
    with pytest.raises(Refusal, match="timeout needs 125"):
        await quick.run(timeout=2 * HOUR)


@pytest.mark.slow
async def test_the_sandbox_never_sees_the_refresh_token(quick, server):
    script = f"grep -q {ACCESS} ~/.codex/auth.json && ! grep -q {REFRESH} ~/.codex/auth.json && {FIX}"
    login = stand_in_for_codex(quick, server, script, 2 * HOUR)
    _, packet = await quick.run()
    assert packet.blockers == [], packet
    assert REFRESH in login.read_text()


@pytest.mark.slow
@pytest.mark.parametrize("secret", [ACCESS, TOKEN])
async def test_claude_works_on_a_subscription(quick, server, monkeypatch, secret):
    login = quick.outside / "credentials.json"
    login.write_text(login_text("claude", 2 * HOUR))
    monkeypatch.setenv("CLAUDE_CODE_OAUTH_TOKEN", TOKEN)
    named = {"key_env": "CLAUDE_CODE_OAUTH_TOKEN"} if secret == TOKEN else {"login": str(login)}
    use_agent(quick, server, "claude", **named)
    server.steps = [Shell(FIX), Say(f"Done with {secret}.")]
    _, packet = await quick.run()
    assert packet.blockers == [], packet
    assert f"Bearer {secret}" in server.headers[-1].values()
    assert secret not in packet.render()
