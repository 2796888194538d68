"""Code, keys and headers go where the user's environment sends them, and nowhere else."""

import pytest
from support.agents import use_agent
from support.model_server import Shell
from support.shop import FIX, refused


@pytest.mark.parametrize(
    ("provider", "variable", "key"),
    [
        ("openai", "OPENAI_BASE_URL", "OPENAI_API_KEY"),
        ("anthropic", "ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY"),
        ("google", "GOOGLE_GEMINI_BASE_URL", "GEMINI_API_KEY"),
    ],
)
@pytest.mark.slow
async def test_a_gateway_gets_every_round(quick, server, monkeypatch, provider, variable, key):
    monkeypatch.setenv(variable, server.url if provider == "openai" else server.origin)
    monkeypatch.setenv(key, "dummy-gateway-4471")
    quick.models({f"{provider}/coder": {}})
    assert (await quick.sol.preflight()).models[f"{provider}/coder"].base_url.startswith(server.origin)
    server.steps = [Shell(FIX)]
    episode, packet = await quick.run()
    assert packet.blockers == []
    assert "dummy-gateway-4471" in str(server.headers[-1])
    assert episode.record.opened.terms.model.base_url.startswith(server.origin)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("agent", "provider"), [("opencode", "anthropic"), ("claude", "anthropic"), ("codex", "openai")]
)
async def test_a_coding_agent_goes_through_the_gateway(quick, server, monkeypatch, agent, provider):
    use_agent(quick, server, agent)
    selector = {"anthropic": "anthropic/claude-sonnet-4-5", "openai": "openai/gpt-5.5"}[provider]
    monkeypatch.setenv(f"{provider.upper()}_BASE_URL", server.url if provider == "openai" else server.origin)
    monkeypatch.setenv(f"{provider.upper()}_API_KEY", "dummy-gateway-4471")
    quick.models({selector: {"agent": agent}})
    assert (await quick.sol.preflight()).models[selector].base_url.startswith(server.origin)
    server.steps = [Shell(FIX)]
    _, packet = await quick.run()
    assert packet.blockers == [], packet
    assert "dummy-gateway-4471" in str(server.headers[-1])


async def test_a_mistyped_gateway_is_refused_and_not_passed_over(quick, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", "localhost:4000")
    monkeypatch.setenv("OPENAI_API_KEY", "dummy-gateway-4471")
    quick.models({"openai/coder": {}})
    with refused("no-usable-model", "OPENAI_BASE_URL"):
        await quick.sol.preflight()


@pytest.mark.slow
@pytest.mark.parametrize(("vendor", "api"), [("OPENAI", "openai-chat"), ("ANTHROPIC", "anthropic")])
async def test_custom_headers_reach_only_the_endpoint_that_they_are_for(quick, server, monkeypatch, vendor, api):
    url = server.origin if api == "anthropic" else server.url
    monkeypatch.setenv(f"{vendor}_CUSTOM_HEADERS", "X-Team: ONYX\nAuthorization: Bearer ONYX\nX-Api-Key: ONYX")
    monkeypatch.setenv("OPENAI_ORG_ID", "ONYX")
    monkeypatch.setenv("OWN_ACCESS", "dummy-own-4471")
    quick.models({"any/coder": server.entry(api=api, base_url=url, key_env="OWN_ACCESS")})
    await quick.run()
    assert "ONYX" not in str(server.headers)
    assert "dummy-own-4471" in str(server.headers[-1])
    monkeypatch.setenv(f"{vendor}_BASE_URL", url)
    await quick.run()
    assert "ONYX" in server.headers[-1].values()
    assert "x-team" in map(str.lower, server.headers[-1])
