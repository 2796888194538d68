"""The real server, behind the SDK's client or a bare pipe."""

import asyncio
import json
import subprocess
import sys

import psutil
import pytest
from mcp_types import Implementation
from support.command import COMMAND
from support.shop import PRICE, TASK, processes_with, until
from support.tools import served, text_of

from sol_kernel.api.commands import TOOLS

ACCEPT = "from shop.price import total\nassert total([(7, 3)]) == 21"


@pytest.mark.slow
async def test_delegate_correct_ship_and_undo(shop):
    shop.worker(f"if grep -q first {PRICE}; then fix; else echo '# first' >> {PRICE}; fi")
    async with served(shop.root / "src") as tools:
        assert [tool.name for tool in (await tools.client.list_tools()).tools] == list(TOOLS)
        blocked = await tools.settled("delegate", task=TASK, owns=PRICE, accept=ACCEPT, model="", budget=None)
        assert blocked.structured_content["grade"] == "blocked"
        first = blocked.structured_content["episode"]
        assert "[blocked]" in await tools.refusal("verdict", outcome="ship", id=first)

        clean = await tools.settled("correct", id=first, text="Multiply.")
        episode = clean.structured_content["episode"]
        assert clean.structured_content == shop.sol.episode(episode).packet.facts
        assert clean.structured_content["grade"] == "confirmed"
        assert "price * qty" in text_of(clean).partition("BEGIN MODEL TEXT")[2]
        diff = await tools("wait", id=episode, show="diff")
        assert diff.structured_content is None
        assert "price * qty" in text_of(diff)
        assert episode in text_of(await tools("episodes"))

        await tools.settled("verdict", outcome="ship", episode=episode)
        assert shop.fixed
        await tools.settled("undo", id=episode)
        assert not shop.fixed
        assert "Did you mean 'owns'?" in await tools.refusal("delegate", task=TASK, own=PRICE)
        assert "local/script" in await tools.refusal("delegate", task=TASK, owns=PRICE, model="other/dear")


@pytest.mark.slow
async def test_long_work_reports_returns_and_outlasts_a_cancellation(quick):
    gate = quick.gate()
    quick.worker(f"{gate.wait}; fix")
    is_working = asyncio.Event()

    async def on_progress(_progress, _total, message):
        if message.startswith("ep-"):
            is_working.set()

    async with served(quick.outside, "--project", quick.root, "--patience", 3) as tools:
        arguments = {"task": TASK, "owns": [PRICE]}
        episode = (await tools("delegate", **arguments, bg=True)).structured_content
        while "episode" not in episode:
            episode = (await tools("wait", id=episode["call"])).structured_content
        running = await tools.client.call_tool("wait", {"id": episode["episode"]}, progress_callback=on_progress)
        assert running.structured_content["running"]
        assert is_working.is_set()

        is_working.clear()
        waiting = asyncio.create_task(tools.client.call_tool("delegate", arguments, progress_callback=on_progress))
        await is_working.wait()
        assert (await tools("episodes")).structured_content["open"] == 1
        waiting.cancel()
        await asyncio.wait([waiting])
        gate.open()
        assert (await tools.settled("wait", id=episode["episode"])).structured_content["blockers"] == []


@pytest.mark.slow
async def test_a_slow_ship_is_waited_for_and_its_work_cannot_change(shop):
    gate = shop.gate()
    shop.check(["sh", "-c", f"if [ -e newer ]; then {gate.wait}; fi; grep -q '\\* qty' {PRICE}"])
    episode, _ = await shop.run()
    shop.write({"newer": "so the merged files are checked again"})
    async with served(shop.root, "--patience", 1) as tools:
        assert (await tools("verdict", outcome="ship", id=episode.id)).structured_content["running"]
        assert "verdict is still running" in text_of(await tools("wait", id=episode.id))
        assert "being written" in await tools.refusal("correct", id=episode.id, text="Also this.")
        gate.open()
        assert (await tools.settled("wait", id=episode.id)).structured_content["outcome"] == "ship"
    assert shop.fixed


@pytest.mark.slow
async def test_a_folder_that_is_no_project_is_refused_at_a_call(shop):
    async with served(shop.outside, client_info=Implementation(name="claude-code", version="1")) as tools:
        result = await tools.client.call_tool("episodes", {})
        assert result.is_error
        assert "--project" in text_of(result)
        assert result.structured_content is None  # this client would show it in place of the text


def request(server, number, method, params):
    server.stdin.write(json.dumps({"jsonrpc": "2.0", "id": number, "method": method, "params": params}) + "\n")
    server.stdin.flush()
    return json.loads(server.stdout.readline())["result"]


@pytest.mark.slow
@pytest.mark.parametrize("way", ["closes", "terminates", "closes-and-kills"])
def test_work_is_finished_when_the_client_goes(quick, way):
    gate = quick.gate()
    quick.worker(f"{gate.wait}; fix")
    argv = [*COMMAND, "mcp", "--project", str(quick.root)]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(argv, text=True, **pipes) as server:
        client = {"name": "pipe", "version": "1"}
        request(server, 1, "initialize", {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client})
        server.stdin.write('{"jsonrpc": "2.0", "method": "notifications/initialized"}\n')
        call = {"name": "delegate", "arguments": {"task": TASK, "owns": [PRICE], "bg": True}}
        episode = request(server, 2, "tools/call", call)["structuredContent"]["episode"]
        descendants = psutil.Process(server.pid).children(recursive=True)
        if way == "terminates":
            server.terminate()
        else:
            server.stdin.close()
        if way == "closes-and-kills":
            server.kill()
            for process in descendants:
                process.kill()
        assert server.stdout.read() == ""
        assert server.stderr.read() == ""
        server.wait()
        gate.open()
        until(lambda: not processes_with(str(quick.root)))
    packet = quick.sol.episode(episode).packet
    assert packet.blockers == [], packet
    assert packet.facts["worker"]["ending"] == "finished"


def test_without_the_sdk_it_names_the_extra(tmp_path):
    code = "import sys; sys.modules['mcp'] = None; from sol_kernel import cli; exit(cli.main(['mcp']))"
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, input="", capture_output=True, text=True)
    assert done.returncode == 2
    assert done.stdout == ""
    assert "pip install 'sol-kernel[mcp]'" in done.stderr
