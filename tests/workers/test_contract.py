"""What every kind of worker owes the lifecycle."""

import asyncio
import shutil

import pytest
from support.agents import use_agent
from support.host import Host
from support.model_server import Fail, Garbage, Hang, Say, Shell
from support.shop import FIX, PRICE, command, processes_with

from sol_kernel.workers.builtin import tools

HALF = f"echo '# half' >> {PRICE}"


class Worker:
    """Plays a script through a kind of worker. A command has no model, so it plays the script itself."""

    def __init__(self, kind, shop, server):
        self.kind = kind
        self.shop = shop
        self.server = server

    def plays(self, steps, script):
        self.server.steps = steps
        if self.kind == "command":
            self.shop.models({"local/script": command(script, price=0.01)})

    async def until_it_hangs(self, episode):
        async with asyncio.timeout(60):
            while not self._hangs_after_an_edit(episode):
                assert not episode.packet, episode.packet
                await asyncio.sleep(0.05)

    def _hangs_after_an_edit(self, episode):
        has_edited = PRICE in episode.progress().files
        return has_edited and (self.kind == "command" or self.server.hanging.is_set())


# A real agent takes seconds to start.
@pytest.fixture(params=["command", "builtin", pytest.param("acp", marks=pytest.mark.slow), "rlm"])
async def worker(request, quick, server, tmp_path, monkeypatch):
    if request.param == "builtin":
        quick.models({"scripted/coder": server.entry()})
    elif request.param == "acp":
        use_agent(quick, server, "opencode")
    elif request.param == "rlm":
        Host(tmp_path, server).serve_repl(monkeypatch)
        quick.models({"hosted/coder": {}})
    return Worker(request.param, quick, server)


async def test_success(worker):
    worker.plays([Shell(FIX), Say("Fixed it.")], "fix; echo Fixed it.")
    episode, packet = await worker.shop.run()
    assert packet.blockers == [], packet
    assert "Fixed it." in packet.render().partition(packet.fence)[2]
    assert packet.facts["cost"] > 0
    assert not worker.shop.fixed
    await episode.close("ship")
    assert worker.shop.fixed


async def test_correction(worker):
    worker.plays(
        [Shell(HALF), Say("First try."), Shell(FIX)], f"if grep -q Multiply $SOL_PROMPT_FILE; then fix; else {HALF}; fi"
    )
    first, packet = await worker.shop.run()
    assert packet.blockers == ["check-failed"]
    assert packet.verdict == "fix-first"
    live = await first.correct("Multiply, please.")
    packet = await live.wait(120)
    assert packet.blockers == [], packet
    assert "# half" in packet.diff
    assert packet.facts["corrections"] == 1
    if worker.kind == "command":
        assert first.outcome == "fix-first"
        assert packet.facts["parent"] == first.id
        assert "restart-only-corrections" in packet.degradations
    else:
        assert live == first
        conversation = str(worker.server.requests[-1]["messages"])
        assert "must multiply each price" in conversation
        assert "Multiply, please." in conversation


@pytest.mark.slow
@pytest.mark.parametrize(("status", "exit_status", "ending"), [(400, 69, "provider-error"), (429, 75, "rate-limited")])
async def test_provider_failure_is_typed_and_keeps_the_work(worker, status, exit_status, ending):
    worker.plays([Shell(FIX), Fail(status)], f"fix; exit {exit_status}")
    episode, packet = await worker.shop.run()
    assert packet.blockers == ["worker-unfinished"], packet
    assert packet.facts["worker"]["ending"] == ending, packet
    assert "price * qty" in packet.diff
    assert episode.outcome is None


@pytest.mark.slow
async def test_hang_ends_at_the_timeout(worker):
    worker.plays([Hang()], "sleep 600")
    episode, packet = await worker.shop.run(timeout=6 if worker.kind == "acp" else 1)
    assert episode.outcome == "abandon"
    assert packet.facts["worker"]["ending"] == "timeout"
    assert not processes_with(f"runs/{episode.id}")


async def test_cancel_keeps_partial_work(worker):
    worker.plays([Shell(HALF), Hang()], f"{HALF}; sleep 600")
    episode = await worker.shop.start()
    await worker.until_it_hangs(episode)
    await episode.cancel()
    assert episode.outcome == "abandon"
    assert episode.packet.facts["worker"]["ending"] == "cancelled"
    assert "# half" in episode.packet.diff
    assert not processes_with(f"runs/{episode.id}")


async def test_crash(worker, monkeypatch):
    die = {"acp": "kill -9 $PPID", "builtin": "true"}.get(worker.kind, "kill -9 $$")
    worker.plays([Shell(f"{FIX}; {die}")], f"fix; {die}")
    if worker.kind == "builtin":  # it has no process of its own, so its crash is an exception
        real = tools.call

        async def breaks(*arguments):
            raise MemoryError(await real(*arguments))

        monkeypatch.setattr(tools, "call", breaks)
    _, packet = await worker.shop.run()
    assert packet.blockers == ["worker-unfinished"], packet
    assert "price * qty" in packet.diff


async def test_malformed_reply(worker):
    worker.plays([Garbage()], r"printf '\377\000\033[2J{oops'; exit 3")
    _, packet = await worker.shop.run()
    assert packet.blockers == ["worker-unfinished", "empty-change"], packet
    assert "\033" not in packet.render()


async def test_a_command_that_sounds_like_the_sandbox_has_still_run(quick):
    _, packet = await quick.run("echo 'bwrap: No permissions to create a new namespace'; exit 1")
    assert packet.facts["worker"]["ending"] == "failed"


@pytest.mark.parametrize("backend", ["bubblewrap"], indirect=True)
async def test_a_command_whose_sandbox_cannot_be_set_up_did_not_start(quick, backend, tmp_path, monkeypatch):
    # The real bubblewrap, with a mount that fails for the worker alone, so that the probe passes.
    real = shutil.which("bwrap")
    wrapper = tmp_path / "bin/bwrap"
    wrapper.parent.mkdir()
    wrapper.write_text(f'#!/bin/sh\nexec {real} ${{SOL_MODEL:+--bind {tmp_path}/missing /missing}} "$@"\n')
    wrapper.chmod(0o755)
    monkeypatch.setenv("PATH", str(wrapper.parent), prepend=":")
    _, packet = await quick.run("fix")
    assert packet.facts["worker"]["ending"] == "spawn-failed"
