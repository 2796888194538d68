"""Calls that outlast the caller's patience before there is a running episode to wait for."""

import asyncio
import threading

import pytest

from sol_kernel.base.advice import Voice
from sol_kernel.base.refusal import bad_input
from sol_kernel.serving import desk as desks
from sol_kernel.serving.replies import Reply
from sol_kernel.serving.status import Status


class Slow:
    """A desk whose calls, except `wait`, are held until the test lets them go on."""

    def __init__(self, folder):
        self.desk = desks.Desk(folder, Voice.TOOLS, handler=self.handle)
        self.released = threading.Event()
        self.calls = []

    async def handle(self, call):
        self.calls.append(call.name)
        if call.name == "wait":
            return Reply(text=f"{call['id']} as it is now", facts={})
        await asyncio.to_thread(self.released.wait, 60)
        if call["fails"]:
            raise bad_input("It does not merge.", "Correct it.")
        return Reply(text=f"result {len(self.calls)}", facts={"episode": "ep-abc"})

    async def start(self, name, **values):
        reply = await self.desk.serve(name, values, patience=0)
        assert reply.status is Status.RUNNING
        return reply

    async def finish(self):
        self.released.set()
        await self.desk.until_idle()


@pytest.fixture
def slow(quick, monkeypatch):
    monkeypatch.setattr(desks, "_LEAST_TO_ANSWER_SECONDS", 0)
    held = Slow(quick.root)
    yield held
    held.released.set()


async def test_a_repeat_joins_a_running_call_and_never_gets_an_ended_ones_result(slow):
    first = await slow.start("delegate", task="A")
    ticket = first.facts["call"]
    assert f"wait(id='{ticket}')" in first.text
    assert (await slow.start("delegate", task="A")).facts["call"] == ticket
    assert (await slow.start("wait")).facts["call"] == ticket
    await slow.finish()
    assert slow.calls == ["delegate"]
    assert (await slow.desk.serve("delegate", {"task": "A"})).text == "result 2"
    assert (await slow.desk.serve("wait", {"id": ticket})).text == "ep-abc as it is now"
    assert (await slow.desk.serve("wait", {"id": ticket})).status is Status.REFUSED


async def test_a_wait_on_an_episode_waits_for_its_ship_and_tells_of_a_refusal(quick, slow):
    episode, _ = await quick.run()
    await slow.start("verdict", id=episode.id[:8], fails=True)
    assert "verdict is still running" in (await slow.start("wait", id=episode.id)).text
    await slow.finish()
    refused = await slow.desk.serve("wait", {"id": episode.id})
    assert refused.status is Status.REFUSED
    assert "does not merge" in refused.text
    assert (await slow.desk.serve("wait", {"id": episode.id})).text == f"{episode.id} as it is now"
