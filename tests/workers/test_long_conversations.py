"""Compaction, and replies that are cut off. The provider is a function here, so nothing is sent."""

import itertools

import pydantic_ai as ai
import pytest
from support.seeded import seeds

from sol_kernel.base.codes import Ending
from sol_kernel.base.masking import Masker
from sol_kernel.domain.config import Model, Price
from sol_kernel.domain.rounds import Halt
from sol_kernel.workers.builtin import chat, compaction, conversation
from sol_kernel.workers.builtin.calls import Overflow
from sol_kernel.workers.builtin.clients import Client
from sol_kernel.workers.protocol import WorkOrder, can_resume

TOOLS = [{"name": "shell", "inputSchema": {"type": "object"}}]


class Provider:
    def __init__(self, memory):
        self.memory = memory
        self.limit = float("inf")  # characters
        self.replies = []
        self.accepted = []
        self.overflows = 0

    async def request(self, _order, _client, messages, _parameters, **_):
        require_well_formed(messages)
        if compaction.size_of(messages) > self.limit:
            self.overflows += 1
            raise Overflow(Ending.PROVIDER_ERROR, "too long")
        self.accepted.append(list(messages))
        call = ai.ToolCallPart("shell", {"command": f"step {len(self.accepted)}"})
        return self.replies.pop(0) if self.replies else ai.ModelResponse([call])

    def chat(self, window=None):
        self.order = WorkOrder(
            name="ep",
            selector="any/coder",
            model=Model(price=Price(input=1, output=1)),
            prompt="",
            sandbox=None,
            sandbox_spec=None,
            memory=self.memory,
            meter=None,
            masker=Masker(environ={}),
            turns=1,
            show=print,
        )
        client = Client(model=None, settings={}, context_window=window, close=None)
        return chat.Chat(self.order, client, instructions="Work.")


@pytest.fixture
def provider(tmp_path, monkeypatch):
    provider = Provider(tmp_path)
    monkeypatch.setattr(chat, "request", provider.request)
    monkeypatch.setattr("os.fsync", lambda _: None)
    return provider


def require_well_formed(messages):
    assert isinstance(messages[0], ai.ModelRequest)
    assert messages[-1].instructions == "Work."
    waiting = set()
    for message in messages:
        assert {part.tool_call_id for part in message.parts if isinstance(part, ai.ToolReturnPart)} == waiting
        waiting = {part.tool_call_id for part in message.parts if isinstance(part, ai.ToolCallPart)}


def words_in(messages):
    return "\n".join(str(getattr(part, "content", "")) for message in messages for part in message.parts)


async def work(talk, sizes):
    for size in sizes:
        (call,) = (await talk.ask(TOOLS)).tool_calls
        talk.add(ai.ToolReturnPart("shell", "output\n" * (size // 7), call.tool_call_id))


async def test_a_known_window_is_never_overflowed_and_the_cache_is_seldom_broken(provider):
    provider.limit = 16_000 * 4
    talk = provider.chat(window=16_000)
    talk.say("THE TASK")
    await work(talk, [3000] * 40)
    sent = provider.accepted
    breaks = [later for earlier, later in itertools.pairwise(sent) if later[: len(earlier)] != earlier]
    assert provider.overflows == 0
    assert 1 <= len(breaks) <= 3
    assert words_in(sent[-1]).count("THE TASK") == 1
    assert '"step 20"' in words_in(sent[-1])


async def test_a_small_window_keeps_room_for_the_task_and_the_latest_result(provider):
    provider.limit = 4096 * 4
    talk = provider.chat(window=4096)
    talk.say("THE TASK", preface="guide " * 2000)
    await work(talk, [10_000, 6000, 10])
    assert provider.overflows == 0
    assert "THE TASK" in words_in(provider.accepted[-1])
    assert len(words_in(provider.accepted[-1][-1:])) > 5900


@seeds
async def test_after_an_overflow_the_task_and_each_correction_stay(provider, rng):
    provider.limit = rng.choice([9000, 30_000])
    said = []
    for number in range(4):
        talk = provider.chat()  # as each round makes its own
        said.append(f"<request {number}>")
        talk.say(said[-1])
        await work(talk, rng.choices([50, 2000, 10_000], k=8))
        assert [words_in(provider.accepted[-1]).count(text) for text in said] == [1] * len(said)
    assert provider.overflows


async def test_a_preface_that_does_not_fit_is_given_up_and_a_task_that_does_not_is_not_resumed(provider):
    provider.limit = 1000
    talk = provider.chat()
    talk.say("THE TASK", preface="guide " * 500)
    await work(talk, [10])
    assert words_in(provider.accepted[0]) == "THE TASK"
    assert can_resume(provider.memory)
    talk.say("long " * 500)
    with pytest.raises(Overflow):
        await talk.ask(TOOLS)
    assert not can_resume(provider.memory)


async def test_half_a_call_is_not_made_and_the_model_goes_on(provider):
    provider.replies = [ai.ModelResponse([ai.ToolCallPart("shell", '{"command": "rm')], finish_reason="length")]
    talk = provider.chat()
    talk.say("THE TASK")
    (call,) = (await talk.ask(TOOLS)).tool_calls
    assert call.args == {"command": "step 2"}
    assert "none of its calls was made" in words_in(provider.accepted[-1])


async def test_a_reply_that_is_always_cut_off_fails_and_can_be_corrected(provider):
    provider.replies = [ai.ModelResponse([ai.TextPart(word)], finish_reason="length") for word in "abc"]
    talk = provider.chat()
    talk.say("THE TASK")
    with pytest.raises(Halt, match="cut off"):
        await talk.ask(TOOLS)
    assert provider.order.text == "abc"
    talk = provider.chat()
    talk.say("Shorter.")
    assert (await talk.ask(TOOLS)).tool_calls


@pytest.mark.parametrize("sequel", ["2\n```", "```python\n2\n```", "Again:\na.py\n```python\nx = 1\ny = 2\n```"])
def test_a_rewritten_file_is_whole_however_the_model_goes_on(sequel):
    reply = conversation._joined("a.py\n```python\nx = 1\ny = ", sequel)
    assert conversation._files_in(reply, owned=["a.py", "b.py"]) == {"a.py": "x = 1\ny = 2\n"}
