import pytest
from support.marks import slow
from support.model_server import Call, Say, Shell, tool_names
from support.shop import FIX, PRICE

from sol_kernel.domain.config import Model
from sol_kernel.domain.rounds import Usage
from sol_kernel.workers.pricing import priced

EDIT = Call(
    "edit", {"path": PRICE, "old": "(lines):\n    return sum(price", "new": "(lines):\n    return sum(price * qty"}
)


@pytest.mark.parametrize(
    ("api", "effort_in"),
    [("openai-chat", "reasoning_effort"), slow("openai-responses", "reasoning"), slow("anthropic", "output_config")],
)
async def test_each_protocol_gives_the_same_work_and_totals(quick, server, monkeypatch, api, effort_in):
    monkeypatch.setenv("MY_ACCESS", "key-in-the-kernel-77")
    url = server.origin if api == "anthropic" else server.url
    quick.models({"any/coder": server.entry(api=api, base_url=url, key_env="MY_ACCESS", effort="high")})
    server.steps = [Call("search", {"pattern": "def total"}), Call("read", {"path": PRICE}), Shell("env"), EDIT]
    _, packet = await quick.run()
    assert packet.blockers == [], packet
    last = str(server.requests[-1])
    assert f"./{PRICE}:1:def total" in last
    assert "CURRENCY" in last
    assert "GIT_TERMINAL_PROMPT" in last
    assert "MY_ACCESS" not in last
    assert "key-in-the-kernel-77" in str(server.headers[-1])
    assert "high" in str(server.requests[-1][effort_in])
    assert packet.facts["effort"] == {"asked": "high", "in_force": "high"}
    assert packet.facts["usage"]["input"] == 4000
    assert packet.facts["usage"]["cache_read"] == 1000
    assert packet.facts["usage"]["output"] == 250
    assert packet.facts["cost"] == pytest.approx(5 * 0.0014)


async def test_a_providers_usual_key_is_not_sent_elsewhere(quick, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "real-key-9913")
    quick.models({"openai/coder": server.entry()})
    await quick.run()
    assert server.headers
    assert "real-key" not in str(server.headers)


async def test_tools_stay_inside_and_mistakes_come_back_as_text(quick, server, backend):
    (quick.outside / "private").write_text("onyx")
    quick.models({"any/coder": server.entry()})
    server.steps = [
        Shell(f"ln -s {quick.outside}/private link"),
        Call("read", {"path": "link"}),
        Call("edit", {"path": "link", "new": "x"}),
        Call("edit", {"path": PRICE, "old": "price", "new": "x"}),
        Call("read", {"file": 1}),
        Call("migrate"),
    ]
    await quick.run()
    results = [message["content"] for message in server.requests[-1]["messages"] if message["role"] == "tool"]
    assert "onyx" not in str(results)
    assert (quick.outside / "private").read_text() == "onyx"
    assert [text[:6] for text in results[3:]] == ["Error:"] * 3


@pytest.mark.slow
@pytest.mark.parametrize("tools", [True, False])
async def test_an_edit_keeps_line_ends_and_the_byte_order_mark(quick, server, tools):
    text = quick.read()
    quick.write({PRICE: "\ufeff" + text.replace("\n", "\r\n")})
    fixed = text.replace("price for", "price * qty for")
    quick.models({"any/coder": server.entry(tools=tools)})
    server.steps = [EDIT if tools else Say(f"Here:\n```python\n{fixed}```\nUse it so:\n```\ntotal([])\n```")]
    episode, _ = await quick.run()
    await episode.close("ship")
    assert (quick.root / PRICE).read_bytes() == ("\ufeff" + fixed.replace("\n", "\r\n")).encode()
    assert len(server.requests) == (2 if tools else 1)
    assert tool_names(server.requests[0]) == (["read", "search", "edit", "shell"] if tools else [])


async def test_a_rewrite_touches_only_owned_files(quick, server):
    quick.models({"any/coder": server.entry(tools=False)})
    server.steps = [Say("**src/new.py**\n```\nX = 1\n```\nREADME.md\n```\nhi\n```"), Say("No code here.")]
    episode, packet = await quick.run(owns=[PRICE, "src/new.py"])
    assert packet.judgement.files == ("src/new.py",)
    assert (await (await episode.correct("Again.")).wait()).blockers == ["worker-unfinished"]


@pytest.mark.parametrize(
    ("served", "wrong"), [("coder-2027-01-01", False), ("org/Coder", False), ("alias", False), ("coder-mini", True)]
)
@pytest.mark.slow
async def test_the_served_model_is_recorded_and_compared(quick, server, served, wrong):
    quick.models({"any/coder": server.entry(served_as=["alias"])})
    server.steps = [Shell(FIX), Say("Done.", served)]
    episode, packet = await quick.run()
    assert episode.record.worked.reply.served == served
    assert ("wrong-model" in packet.blockers) == wrong


async def test_a_reply_without_usage_makes_the_cost_unknown(quick, server):
    quick.models({"any/coder": server.entry()})
    server.steps = [Shell(FIX), Say("Done.", usage=False)]
    _, packet = await quick.run()
    assert packet.facts["cost"] is None
    assert packet.facts["usage"]["input"] is None
    assert "cost-unknown" in packet.degradations


def test_published_prices_count_cached_tokens_once():
    cached = Usage(input=0, output=0, cache_read=1000)
    fresh = Usage(input=1000, output=0, cache_read=0)
    assert 0 < priced("openai/gpt-5-mini", Model(), cached).cost < priced("openai/gpt-5-mini", Model(), fresh).cost
    assert priced("openai/no-such-model", Model(), fresh).cost is None


async def test_a_runaway_ends_at_the_turn_limit(quick, server):
    quick.models({"any/coder": server.entry()})
    quick.configure(limits={"turns": 3})
    server.decide = lambda _: Shell(FIX)
    _, packet = await quick.run()
    assert packet.facts["worker"]["ending"] == "turn-limit"
    assert len(server.requests) == 3
    assert packet.diff


@pytest.mark.slow
@pytest.mark.parametrize("arguments", [{"old_str": "price for", "new": "x"}, {"new": "x"}, {"old": None, "new": "x"}])
async def test_an_edit_without_old_never_replaces_a_file(quick, server, arguments):
    quick.models({"any/coder": server.entry()})
    server.steps = [Call("edit", {"path": PRICE, **arguments}), Call("edit", {"path": "src/new.py", "new": "X = 1"})]
    _, packet = await quick.run(owns="src")
    mistake, creation = (message["content"] for message in server.requests[-1]["messages"] if message["role"] == "tool")
    assert mistake.startswith("Error:")
    assert creation == "Written."
    assert packet.judgement.files == ("src/new.py",)
