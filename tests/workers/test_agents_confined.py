"""What a coding agent needs of its sandbox."""

import sys
from pathlib import Path

import psutil
import pytest
from support.agents import SELECTORS, use_agent
from support.model_server import Say, Shell
from support.shop import FIX

TINY_AGENT = str(Path(__file__).parents[1] / "support/tiny_agent.py")


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["landlock"], indirect=True)
@pytest.mark.parametrize("agent", SELECTORS)
async def test_shell_commands_work_under_landlock(quick, server, backend, agent):
    if [name for name, interface in psutil.net_if_stats().items() if interface.isup] != ["lo"]:
        pytest.skip("real agents run under Landlock only where there is no network; see .ci/run")
    use_agent(quick, server, agent)
    quick.configure(sandbox={"backend": backend})
    server.steps = [Shell(f"{FIX}; echo $((6 * 7))nd"), Say("Done.")]
    _, packet = await quick.run()
    assert "42nd" in str(server.requests[-1]), str(server.requests[-1])[-1500:]
    assert packet.blockers == [], packet


@pytest.mark.slow
async def test_an_agent_reaches_the_operators_ports(quick, backend, server):
    reach = f"import socket; socket.create_connection(('127.0.0.1', {server.server_port}))"
    script = f'{quick.python} -c "{reach}" && {FIX}'
    quick.models({"tiny/coder": {"worker": "acp", "argv": [sys.executable, TINY_AGENT, script]}})
    quick.configure(sandbox={"backend": backend, "ports": [server.server_port]})
    _, packet = await quick.run()
    assert packet.blockers == [], packet
