"""Real coding agents over ACP, with a scripted model."""

import json
import sys
from pathlib import Path

import pytest
from support.agents import SELECTORS, use_agent
from support.kernel import Kernel
from support.model_server import Fail, ModelServer, Say, Shell
from support.shop import FIX, PRICE

from sol_kernel.workers.acp.profiles import PROFILES

TINY_AGENT = str(Path(__file__).parents[1] / "support/tiny_agent.py")
# Answers a prompt with the JSON-RPC error in its first argument.
FAILING_AGENT = """
import json, sys
for line in sys.stdin:
    request = json.loads(line)
    fails = request["method"] == "session/prompt"
    reply = {"error": json.loads(sys.argv[1])} if fails else {"result": {"sessionId": "only"}}
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
"""


@pytest.mark.slow
@pytest.mark.parametrize("agent", SELECTORS)
async def test_delegate_correct_after_a_restart_and_ship(shop, server, agent):
    use_agent(shop, server, agent)
    server.steps = [Shell(f"echo '# first' >> {PRICE}"), Say("A first try."), Shell(FIX), Say("Now right.")]
    episode, packet = await shop.run()
    assert packet.blockers == ["tests-still-failing"], packet
    with Kernel(shop.root) as other:
        other.run(f"%load_ext sol_kernel\n%correct {episode.id} Multiply, please.")
    packet = await episode.wait()
    assert packet.blockers == [], packet
    assert packet.judgement.files == (PRICE,), packet
    assert "must multiply each price" in str(server.requests[-1])
    assert {request["model"] for request in server.requests} == {SELECTORS[agent].partition("/")[2]}
    assert ("model-unconfirmed" in packet.degradations) == (agent != "claude")
    calls = 2 if agent == "opencode" else 4  # it reports only the last call of each round
    assert packet.facts["usage"]["input"] == 800 * calls
    assert packet.facts["usage"]["cache_read"] == 200 * calls
    assert packet.facts["usage"]["output"] == 50 * calls
    assert ("usage-partial" in packet.degradations) == PROFILES[agent].partial_usage
    await episode.close("ship")
    assert shop.fixed


@pytest.mark.slow
@pytest.mark.parametrize("agent", ["codex", "claude", "gemini"])
async def test_provider_failure_is_not_success(quick, server, agent):
    use_agent(quick, server, agent)
    server.steps = [Shell(FIX), Fail(400)]
    _, packet = await quick.run()
    assert packet.facts["worker"]["ending"] == "provider-error", packet


@pytest.mark.slow
@pytest.mark.parametrize("agent", ["codex", "claude"])
async def test_effort_is_set_again_after_a_resume(quick, server, agent):
    use_agent(quick, server, agent, effort="low")
    if agent == "claude":
        quick.models({"anthropic/claude-opus-4-6": quick.settings["models"][SELECTORS[agent]]})
    episode, _ = await quick.run()
    packet = await (await episode.correct("Again.")).wait()
    assert packet.facts["effort"] == {"asked": "low", "in_force": "low"}, packet
    assert "'effort': 'low'" in str(server.requests[-1])


@pytest.mark.slow
async def test_another_served_model_blocks_claude(quick, server):
    use_agent(quick, server, "claude")
    server.steps = [Shell(FIX), Say("Done.", served="claude-haiku-4-5")]
    _, packet = await quick.run()
    assert "wrong-model" in packet.blockers, packet


def tiny(shop, *arguments, **more):
    shop.models({"tiny/coder": {"worker": "acp", "argv": [sys.executable, TINY_AGENT, *arguments], **more}})


@pytest.mark.slow
async def test_any_agent_by_argv_restarts_where_it_cannot_load(quick, backend):
    tiny(quick, FIX)
    first, packet = await quick.run()
    assert packet.blockers == [], packet
    packet = await (await first.correct("Once more.")).wait()
    assert first.outcome == "fix-first"
    assert {"restart-only-corrections", "cost-unknown", "model-unconfirmed"} <= set(packet.degradations)


@pytest.mark.slow
async def test_an_agent_that_keeps_another_model_gets_no_prompt(quick):
    tiny(quick, FIX, "stubborn")
    _, packet = await quick.run()
    assert {"wrong-model", "empty-change"} <= set(packet.blockers)


@pytest.mark.slow
async def test_an_agent_that_does_not_start_is_abandoned(quick):
    quick.models({"tiny/coder": {"worker": "acp", "argv": ["sh", "-c", "echo not json; echo no luck >&2; exit 4"]}})
    episode, packet = await quick.run()
    assert episode.outcome == "abandon"
    assert packet.facts["worker"]["ending"] == "spawn-failed"
    assert "no luck" in packet.render()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("code", "message", "ending"),
    [
        (-32003, "Come back tomorrow", "rate-limited"),
        (429, "Come back tomorrow", "rate-limited"),
        (-32603, "Too many requests", "rate-limited"),
        (-32603, "Come back tomorrow", "provider-error"),
    ],
)
async def test_a_rate_limit_is_known_by_its_code_or_else_its_words(quick, code, message, ending):
    error = json.dumps({"code": code, "message": message})
    quick.models({"tiny/coder": {"worker": "acp", "argv": [sys.executable, "-ISc", FAILING_AGENT, error]}})
    _, packet = await quick.run()
    assert packet.facts["worker"]["ending"] == ending


async def test_an_agent_has_its_own_secret_and_hosts_and_no_others(quick, server, backend, monkeypatch):
    monkeypatch.setenv("AGENT_KEY", "agent-key-8812")
    monkeypatch.setenv("OTHER_KEY", "other-key-5531")
    login = quick.outside / "login.json"
    login.write_text('{"access_token": "login-token-7719"}')
    with ModelServer() as stranger:
        ask = "curl -s -m 5 --noproxy '' -o /dev/null -w '%{http_code} ' -d {}"
        script = f"""{ask} {server.url}/chat/completions; {ask} {stranger.url}/chat/completions
            curl -s -m 5 --noproxy '*' -d {{}} {stranger.url}/chat/completions || echo refused
            echo "own=$AGENT_KEY other=$OTHER_KEY"; cat ~/login.json
            echo planted > ~/login.json; echo planted > {login}"""
        tiny(quick, script, base_url=server.url, key_env="AGENT_KEY", login=str(login))
        _, packet = await quick.run()
    assert len(server.requests) == 1
    assert stranger.requests == []
    assert '200 403 refused\nown=[masked] other=\n{"access_token": "[masked]"}' in packet.render()
    assert "login-token" in login.read_text()
    assert not list(quick.home.rglob("login.json"))
