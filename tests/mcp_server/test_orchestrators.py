"""Real coding agents as the orchestrator, where they are installed. Each has loopback alone, and a dummy key."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.shop import PRICE

# Right only once it has been corrected.
WORKER = f"if grep -q first {PRICE}; then fix; else echo '# first' >> {PRICE}; fi"


@pytest.mark.slow
@pytest.mark.parametrize("agent", ["opencode", "claude", "codex"])
def test_an_agent_delegates_corrects_and_ships(shop, tmp_path, agent):
    for program in (agent, "bwrap"):
        if not shutil.which(program):
            pytest.skip(f"{program} is not installed")
    shop.worker(WORKER)
    home = tmp_path / "agent"
    home.mkdir()
    offline = ["bwrap", "--dev-bind", "/", "/", "--unshare-net", "--die-with-parent"]
    driver = [sys.executable, "-m", "support.orchestrators", agent, shutil.which(agent), shop.root, home]
    env = {"PATH": os.environ["PATH"], "SOL_HOME": str(shop.home), "PYTHONPATH": str(Path(__file__).parents[1])}
    done = subprocess.run([*offline, *driver], env=env, capture_output=True, text=True, timeout=300, check=False)
    assert done.returncode == 0, done.stderr
    (tmp_path / "shown.json").write_text(done.stdout)
    shown = json.loads(done.stdout)
    assert shown["status"] == 0, done.stderr
    assert shop.fixed, (shown["results"], done.stderr)
    blocked, confirmed, shipped = [result for result in shown["results"] if "For its result" not in result]
    assert "tests-still-failing" in blocked
    assert "Shipped" in shipped
    before, _, fenced = confirmed.partition("BEGIN MODEL TEXT")
    assert "price * qty" not in before
    assert confirmed.count("+    return sum(price * qty") == 1
    assert "END MODEL TEXT" in fenced
    assert '"grade"' not in confirmed  # it does not pay for the facts as well
