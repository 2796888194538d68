"""What goes over the wire to each provider, and what is made of its failures. No sandbox takes part."""

import json
import subprocess
import sys
from contextlib import asynccontextmanager
from types import SimpleNamespace

import pydantic_ai as ai
import pytest
from pydantic_ai.models import ModelRequestParameters
from support.model_server import Call, Drop, Fail, ModelServer, Raw, Say, Whole

from sol_kernel.domain.config import Model, Price
from sol_kernel.domain.rounds import Halt
from sol_kernel.workers.builtin import calls, clients
from sol_kernel.workers.endpoints import endpoint_of, through_gateway

pytestmark = pytest.mark.slow

APIS = ["openai-chat", "openai-responses", "anthropic"]
ESTIMATE = 0.25
SHELL = ai.ToolDefinition(name="shell", parameters_json_schema={"type": "object", "properties": {}})
ROUTED_CLAUDE = "openrouter/anthropic/claude-haiku-5.5"


class Caller:
    def __init__(self, server):
        self.server = server
        self.charges = []
        self.pauses = []

    async def sleep(self, seconds):
        self.pauses.append(seconds)

    @asynccontextmanager
    async def call(self, estimate, at_least):
        yield self.charges.append

    async def ask(self, selector="any/coder", *earlier, **entry):
        is_anthropic = entry.get("api") == "anthropic" or selector.startswith("anthropic/")
        url = self.server.origin if is_anthropic else self.server.url
        model = Model(**{"base_url": url, "price": Price(input=1, output=10), **entry})
        self.client = clients.connect(endpoint_of(selector, model), selector.partition("/")[2], effort=model.effort)
        order = SimpleNamespace(selector=selector, model=model, meter=self, show=lambda _: None)
        messages = [*earlier, ai.ModelRequest([ai.UserPromptPart("Go on.")], instructions="Be brief.")]
        parameters = ModelRequestParameters(function_tools=[SHELL])
        try:
            return await calls.request(order, self.client, messages, parameters, estimate=ESTIMATE, at_least=0)
        finally:
            await self.client.close()

    @property
    def sent(self):
        return self.server.requests[-1]


@pytest.fixture
def caller(monkeypatch):
    with ModelServer() as server:
        caller = Caller(server)
        monkeypatch.setattr(calls, "asyncio", caller)
        yield caller


def error(status, message, **more):
    return Raw({"error": {"message": message, **more}}, status)


def chunks(*deltas, model="coder", **last):
    top = {"id": "r", "created": 1, "model": model, "object": "chat.completion.chunk"}
    events = [{**top, "choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in deltas]
    events.append({**top, "choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}], **last})
    return Raw("".join(f"data: {json.dumps(event)}\n\n" for event in events), kind="text/event-stream")


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("step", [Call("shell", {"command": "ls"}), Whole(Call("shell", {"command": "ls"}))])
async def test_a_stream_or_plain_json_is_one_counted_request(caller, api, step):
    caller.server.steps = [step]
    response = await caller.ask("any/claude-sonnet-5-5", api=api)
    assert response.tool_calls[0].args_as_dict() == {"command": "ls"}
    assert [request["stream"] for request in caller.server.requests] == [True]
    assert [(charge.input, charge.cache_read, charge.output) for charge in caller.charges] == [(800, 200, 50)]


async def test_an_endpoint_that_refuses_to_stream_is_asked_plainly(caller):
    caller.server.steps = [error(400, "Unknown parameter: stream_options"), Say("Plain.")]
    assert (await caller.ask()).text == "Plain."
    assert not caller.sent.get("stream")


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("trouble", [Drop(), Drop(midway=True), Drop(midway=True, noticed=False), error(502, "Oh.")])
async def test_a_call_that_may_have_been_charged_counts_and_is_repeated(caller, api, trouble):
    caller.server.steps = [trouble, Say("Whole.")]
    assert (await caller.ask(api=api)).text == "Whole."
    assert caller.charges[0].cost == ESTIMATE
    assert caller.charges[0].partial
    assert len(caller.charges) == 2


@pytest.mark.parametrize(("status", "is_free"), [(429, True), (503, True), (529, True), (500, False), (504, False)])
async def test_each_passing_status_is_tried_again(caller, status, is_free):
    caller.server.steps = [error(status, "Later."), Say("Now.")]
    assert (await caller.ask()).text == "Now."
    assert (caller.charges[0] is None) == is_free


async def test_the_back_off_lasts_about_a_minute(caller):
    caller.server.decide = lambda _: Drop()
    with pytest.raises(Halt):
        await caller.ask()
    assert caller.pauses == sorted(caller.pauses)
    assert 50 <= sum(caller.pauses) <= 65


@pytest.mark.parametrize("step", [Fail(400), Fail(404), error(429, "Pay first.", code="insufficient_quota")])
async def test_a_lasting_failure_is_not_repeated(caller, step):
    caller.server.steps = [step]
    with pytest.raises(Halt) as raised:
        await caller.ask()
    assert not isinstance(raised.value, calls.Overflow)
    assert caller.charges == [None]


@pytest.mark.parametrize("api", APIS)
async def test_a_refused_key_is_named(caller, monkeypatch, api):
    monkeypatch.setenv("TEAM_ACCESS", "dummy-5512")
    caller.server.steps = [Fail(401)]
    with pytest.raises(Halt, match="check the key in TEAM_ACCESS"):
        await caller.ask(api=api, key_env="TEAM_ACCESS")


@pytest.mark.parametrize(
    ("api", "status", "words"),
    [
        ("anthropic", 400, "prompt is too long: 212000 tokens > 200000 maximum"),
        ("openai-chat", 400, "prompt is too long: 212000 tokens > 200000 maximum"),
        ("openai-responses", 400, "Your input exceeds the context window of this model."),
        ("openai-chat", 400, "request (5000 tokens) exceeds the available context size (4096 tokens)"),
        ("openai-chat", 500, "Context size has been exceeded."),
        ("openai-chat", 400, "The decoder prompt (length 9000) is longer than the maximum model length of 8192."),
        ("openai-chat", 400, "the input length exceeds the context length"),
        ("openai-chat", 400, "The input token count (1200000) exceeds the maximum number of tokens allowed"),
        ("openai-chat", 200, "This endpoint's maximum context length is 8192 tokens."),
    ],
)
async def test_a_conversation_that_is_too_long_is_an_overflow(caller, api, status, words):
    caller.server.steps = [error(status, words)]
    with pytest.raises(calls.Overflow):
        await caller.ask(api=api)
    assert caller.charges == [None]


@pytest.mark.parametrize("selector", ["any/coder", ROUTED_CLAUDE])
@pytest.mark.parametrize("streamed", [True, False])
async def test_an_error_inside_a_200_reads_as_one(caller, selector, streamed):
    def inside(code):
        body = json.dumps({"error": {"code": code, "message": "The upstream said no."}})
        return Raw(f"data: {body}\n\n", kind="text/event-stream") if streamed else Raw(body)

    caller.server.steps = [inside(502), inside(402)]
    with pytest.raises(Halt, match="The upstream said no"):
        await caller.ask(selector)
    assert len(caller.server.requests) == 2


async def test_a_stream_that_names_no_model_confirms_none(caller):
    caller.server.steps = [chunks({"content": "Hello."}, model="")]
    assert not (await caller.ask()).model_name


@pytest.mark.parametrize("selector", ["anthropic/claude-haiku-5-5", ROUTED_CLAUDE])
async def test_claude_caches_its_tools_instructions_and_conversation(caller, selector):
    await caller.ask(selector, ai.ModelRequest([ai.UserPromptPart("Start.")]), ai.ModelResponse([ai.TextPart("Yes.")]))
    instructions = caller.sent.get("system") or caller.sent["messages"][0]
    for part in (caller.sent["tools"], instructions, caller.sent["messages"][-1]):
        assert "cache_control" in str(part)


async def test_openrouter_gets_its_reasoning_back_and_its_bill_counts(caller):
    thought = {"type": "reasoning.encrypted", "data": "sealed-thought", "format": "anthropic-claude-v1", "index": 0}
    usage = {"prompt_tokens": 9, "completion_tokens": 3, "total_tokens": 12, "cost": 0.0123}
    caller.server.steps = [chunks({"reasoning_details": [thought]}, {"content": "Yes."}, usage=usage)]
    first = await caller.ask(ROUTED_CLAUDE)
    await caller.ask(ROUTED_CLAUDE, ai.ModelRequest([ai.UserPromptPart("Start.")]), first)
    assert "sealed-thought" in str(caller.sent)
    assert [charge.cost for charge in caller.charges] == pytest.approx([0.0123, 0.0015])


@pytest.mark.parametrize(
    ("selector", "effort", "field", "sent"),
    [
        ("anthropic/claude-sonnet-5-5", "minimal", "output_config", {"effort": "low"}),
        ("anthropic/claude-haiku-4-5", "high", "output_config", None),
        ("openai/gpt-5.5", "minimal", "reasoning_effort", "low"),
        ("openai/gpt-4.1", "high", "reasoning_effort", None),
        ("google/gemini-3.8-flash", "max", "reasoning_effort", "high"),
        ("google/gemini-3.8-flash", "off", "reasoning_effort", "low"),
        ("ollama/gpt-oss:20b", "xhigh", "reasoning_effort", "high"),
        ("any/coder", "off", "reasoning_effort", "none"),
        (ROUTED_CLAUDE, "high", "reasoning", {"effort": "high", "enabled": True}),
    ],
)
async def test_effort_is_sent_as_the_model_takes_it(caller, selector, effort, field, sent):
    await caller.ask(selector, effort=effort)
    assert caller.sent.get(field) == sent


async def test_claude_may_use_its_whole_output_limit(caller):
    await caller.ask("anthropic/claude-sonnet-5-5")
    assert caller.sent["max_tokens"] == 128_000


@pytest.mark.parametrize(
    ("selector", "path"),
    [("openai/gpt-6-luna", "responses"), ("corp/gpt-6-luna", "responses"), ("openai/coder", "chat/completions")],
)
async def test_a_base_url_gets_responses_only_where_the_model_needs_it(caller, selector, path):
    await caller.ask(selector)
    assert caller.server.paths == [f"/v1/{path}"]


@pytest.mark.parametrize("provider", [*clients._COMPATIBLE, "openrouter"])
async def test_each_compatible_provider_takes_a_base_url(caller, provider):
    assert (await caller.ask(f"{provider}/coder")).text == "Done."


@pytest.mark.parametrize("api", APIS)
async def test_a_model_on_loopback_is_not_asked_through_the_proxy(caller, monkeypatch, api):
    with ModelServer() as proxy:
        monkeypatch.setenv("http_proxy", proxy.origin)
        monkeypatch.setenv("no_proxy", "")
        monkeypatch.delenv("NO_PROXY", raising=False)
        await caller.ask(api=api)
    assert proxy.requests == []
    assert len(caller.server.requests) == 1


async def test_the_context_window_is_the_entrys_else_the_known_one(caller, monkeypatch):
    async def window(selector, **entry):
        await caller.ask(selector, **entry)
        return caller.client.context_window

    monkeypatch.delenv("OLLAMA_CONTEXT_LENGTH", raising=False)
    assert await window("any/coder") is None
    assert await window("anthropic/claude-haiku-4-5") == 200_000
    assert await window("anthropic/claude-haiku-4-5", context_window=9000) == 9000
    assert await window("google/gemini-3.8-flash") > 200_000
    assert await window("ollama/qwen3-coder") == 4096
    monkeypatch.setenv("OLLAMA_CONTEXT_LENGTH", "32768")
    assert await window("ollama/qwen3-coder") == 32768


def test_azures_variable_names_a_resource(monkeypatch):
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", "http://127.0.0.1:9/")
    endpoint = endpoint_of("azure/mine", through_gateway("azure/mine", Model(worker="builtin")))
    assert endpoint.url == "http://127.0.0.1:9/openai/v1"
    assert endpoint.key_env == "AZURE_OPENAI_API_KEY"
    assert endpoint.api == "openai-responses"


def test_a_retirement_is_found_without_importing_the_library():
    code = (
        "import sys; from sol_kernel.workers.retirements import retirement_notice\n"
        "print(retirement_notice('openai/o1-mini'), 'pydantic_ai' in sys.modules)"
    )
    said = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert said == "openai/o1-mini was retired on 2025-10-27; its vendor recommends openai/o4-mini False\n"


async def test_gemini_gets_its_signatures_back_and_its_thinking_is_counted(caller):
    def call(ref, **more):
        return {"id": ref, "type": "function", "function": {"name": "shell", "arguments": "{}"}, **more}

    # Its compatible endpoint gives tool calls no index, and counts thinking only in the total.
    signed = call("a", extra_content={"google": {"thought_signature": "sealed-thought"}})
    usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 150}
    caller.server.steps = [chunks({"tool_calls": [signed]}, {"tool_calls": [call("b")]}, usage=usage)]
    first = await caller.ask("google/gemini-3.8-flash")
    assert [part.tool_call_id for part in first.tool_calls] == ["a", "b"]
    assert caller.charges[0].output == 50
    results = ai.ModelRequest([ai.ToolReturnPart("shell", "", ref) for ref in "ab"])
    await caller.ask("google/gemini-3.8-flash", ai.ModelRequest([ai.UserPromptPart("Start.")]), first, results)
    assert "sealed-thought" in str(caller.sent)


@pytest.mark.parametrize(
    ("selector", "asked", "in_force"),
    [
        ("anthropic/claude-sonnet-5-5", "minimal", "low"),
        ("anthropic/claude-haiku-4-5", "high", "high"),
        ("openai/gpt-4.1", "high", None),
        ("openai/gpt-6-luna", "medium", "medium"),
        ("any/coder", "off", "off"),
        ("any/coder", None, None),
    ],
)
async def test_the_effort_in_force_is_the_one_that_was_sent(caller, selector, asked, in_force):
    await caller.ask(selector, effort=asked)
    assert caller.client.effort_in_force(asked) == in_force
