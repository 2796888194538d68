"""The real Prime Agent, with scripted models. Opt in with SOL_TEST_PRIME_AGENT=/path/to/prime-agent.

The host builds its own Python environment with uv, and installs the skill there. UV_* variables are passed on.
"""

import json
import os
import re
import subprocess

import pytest
from support.model_server import Call, Say
from support.shop import FIX, PRICE

from sol_kernel.cli import skill

PROGRAM = os.environ.get("SOL_TEST_PRIME_AGENT")
CELLS = {
    "await": [
        f"sol = sol_delegate.attach('.')\nepisode = await sol.delegate('Multiply.', owns=['{PRICE}'])",
        "print(await episode.wait())",
        "episode = await episode.correct('Really multiply.')\nprint(await episode.wait())",
        "print(await episode.close('ship'))",
    ],
    "magic": [f"%%delegate --owns {PRICE}\nMultiply.", "%correct Really multiply.", "%verdict ship"],
}


@pytest.mark.slow
@pytest.mark.skipif(not PROGRAM, reason="SOL_TEST_PRIME_AGENT does not name an installed Prime Agent")
@pytest.mark.parametrize("style", CELLS)
def test_delegate_correct_and_ship_through_the_skill(shop, server, tmp_path, style):
    agent = tmp_path / "user/.prime/agent"
    agent.mkdir(parents=True)
    price = {"input": 1, "output": 10, "cacheRead": 0.5, "cacheWrite": 0}
    models = [{"id": name, "reasoning": True, "cost": price} for name in ("parent", "coder")]
    provider = {"baseUrl": server.url, "api": "openai-completions", "apiKey": "dummy", "models": models}
    (agent / "models.json").write_text(json.dumps({"providers": {"scripted": provider}}))
    skill.install(agent)
    shop.models({"scripted/coder": {"effort": "low"}})
    shop.configure(min_effort="medium")
    cells = list(CELLS[style])
    scripts = [f"echo '# half' >> {PRICE}", FIX]

    def decide(request):
        if request["model"] == "parent":
            return Call("ipython", {"code": cells.pop(0)}) if cells else Say("Finished.")
        if request["messages"][-1]["role"] == "tool":
            return Say("DONE")
        folder = re.search(r"copy of the project: (/[^\\]+)", json.dumps(request["messages"]))[1]
        return Call(
            "ipython", {"code": f"import subprocess; subprocess.run({scripts.pop(0)!r}, shell=True, cwd={folder!r})"}
        )

    server.decide = decide
    env = {name: value for name, value in os.environ.items() if name in ("PATH", "SOL_HOME") or name.startswith("UV_")}
    env |= {"HOME": str(tmp_path / "user"), "PI_OFFLINE": "1", "PRIME_AGENT_TELEMETRY": "0"}
    # In a PID namespace, so that its daemon ends with it.
    own_processes = ["bwrap", "--dev-bind", "/", "/", "--unshare-pid", "--proc", "/proc", "--die-with-parent"]
    argv = [*own_processes, PROGRAM, "--mode", "json", "--model", "scripted/parent", "--thinking", "high", "Go."]
    done = subprocess.run(
        argv, cwd=shop.root, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=400
    )

    heard = [request for request in server.requests if request["model"] == "parent"]
    assert heard, done.stderr
    seen = "\n".join(str(message["content"]) for message in heard[-1]["messages"] if message["role"] == "tool")
    assert "sol-delegate" in str(heard[0]["messages"][0])
    assert shop.fixed, seen
    assert "tests-still-failing" in seen, seen
    assert seen.index("tests-still-failing") < seen.index("no blockers") < seen.index("Shipped")
    (episode,) = shop.sol.episodes()
    facts = episode.packet.facts
    assert facts["outcome"] == "ship"
    assert facts["round"] == 2
    assert facts["effort"]["in_force"] == "low"
    assert facts["cost"] == pytest.approx(4 * 0.0014)
    assert [name for name in facts["degradations"] if not name.startswith("sandbox-")] == ["unconfined"]
