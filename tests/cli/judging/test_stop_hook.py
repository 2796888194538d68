"""The stop hook in examples/, with events as agents send them, and with the agents themselves."""

import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
from support.command import COMMAND
from support.recipes import BREAK, EXAMPLES, MEND, outcomes, path_with_the_command, publish, shell
from support.shop import HELPERS, until

from sol_kernel.base import disk
from sol_kernel.cli import main
from sol_kernel.cli.judging.once import is_time_to_sweep
from sol_kernel.cli.judging.stop_hook import MOST_RETURNS

HOOKS = EXAMPLES / "stop-hook/hooks.json"
BARE = "sol-kernel judge --hook"


def send(shop, name="Stop", *, command=None, **fields):
    command = command or json.loads(HOOKS.read_text())["hooks"][name][0]["hooks"][0]["command"]
    event = {"hook_event_name": name, "session_id": "../one", "cwd": str(shop.root), "stop_hook_active": False}
    return json.loads(shell(shop, command, cwd=shop.outside, stdin=json.dumps(event | fields)) or "{}")


@pytest.mark.slow
def test_blocked_work_goes_back_until_it_is_mended(shop):
    publish(shop)
    assert send(shop, "SessionStart", source="startup") == {}
    assert send(shop) == {}
    assert outcomes(shop) == []

    shop.sh(f"{BREAK}; save")
    answer = send(shop)
    assert answer["decision"] == "block"
    assert "test_vat" in answer["reason"].partition("BEGIN MODEL TEXT")[2]
    unchanged = send(shop, stop_hook_active=True)
    assert "decision" not in unchanged
    assert "still blocked" in unchanged["systemMessage"]

    shop.sh(MEND)
    assert "nothing-broke" in send(shop)["systemMessage"]
    assert send(shop) == {}
    assert outcomes(shop) == ["abandon"] * 2


@pytest.mark.slow
def test_an_agent_is_sent_back_only_so_often_and_learns_no_way_round(quick):
    quick.sh("save")
    answers = []
    for attempt in range(MOST_RETURNS + 2):
        quick.sh(f"echo '# {attempt}' >> sol.toml; {'save' if attempt else 'true'}")
        answers.append(send(quick, command=BARE, stop_hook_active=0 < attempt <= MOST_RETURNS))
    assert [answer.get("decision") for answer in answers] == ["block"] * MOST_RETURNS + [None, None]
    assert "tamper" in answers[0]["reason"]
    assert not any(word in answers[0]["reason"] for word in ("allow", "waive", "amend"))
    assert "still blocked" in answers[-2]["systemMessage"]
    assert "only with --base" in answers[-1]["systemMessage"]


@pytest.mark.slow
def test_what_the_agent_cannot_mend_goes_to_the_user(shop):
    assert "Unknown ref 'origin/main'" in send(shop)["systemMessage"]
    assert "not judged" in json.loads(shell(shop, BARE, stdin="[1]"))["systemMessage"]
    shop.write({"tests/conftest.py": "def pytest_runtest_setup():\n    import pytest\n    pytest.skip()\n"})
    shop.sh("save; fix")
    answer = send(shop, command=BARE)
    assert "decision" not in answer
    assert "nothing-passed" in answer["systemMessage"]


def test_a_mistyped_flag_does_not_send_the_agent_back(capsys):
    assert main(["judge", "--hook", "--bsae", "main"]) == 1
    assert "--bsae" in capsys.readouterr().err


@pytest.mark.slow
def test_a_hook_that_timed_out_leaves_nothing_open(shop):
    shop.check(["sh", "-c", shop.gate().wait])
    shop.sh("save; fix")
    with subprocess.Popen([*COMMAND, "judge", "--hook"], cwd=shop.root, stdin=subprocess.DEVNULL) as hook:
        until(lambda: shop.events("admitted"))
        hook.kill()
    assert until(lambda: outcomes(shop) == ["abandon"])


def test_the_cache_is_swept_once_a_day(shop):
    shop.sol.places.create()
    assert not is_time_to_sweep()
    disk.save(shop.sol.places.data / "swept.json", time.time() - 2 * 24 * 60 * 60)
    assert is_time_to_sweep()
    assert not is_time_to_sweep()


# Runs in a network of its own, so the endpoint starts there too.
SESSION = """
import json, subprocess, sys
from support.model_server import ModelServer, Say, Shell
agent, first, second = sys.argv[1:]
with ModelServer() as server:
    server.steps = [Shell(first), Say("Done."), Shell(second), Say("Mended.")]
    provider = f'model_providers.sol={{name="sol",base_url="{server.url}",env_key="OPENAI_API_KEY"}}'
    argv = {
        "claude": ["env", f"ANTHROPIC_BASE_URL={server.origin}", "claude", "--model", "claude-sonnet-4-5",
                   "--dangerously-skip-permissions", "-p"],
        "codex": ["codex", "exec", "-m", "gpt-5.5", "-c", "model_provider=sol", "-c", provider,
                  "--dangerously-bypass-approvals-and-sandbox", "--dangerously-bypass-hook-trust"],
    }[agent]
    subprocess.run([*argv, "Tidy up vat()."], stdin=subprocess.DEVNULL, stdout=sys.stderr, check=True, timeout=150)
    print(json.dumps(["they are blocked: tests-broken" in str(request) for request in server.requests]))
"""
SETTINGS = {"claude": ".claude/settings.json", "codex": ".codex/hooks.json"}


@pytest.mark.slow
@pytest.mark.parametrize("agent", SETTINGS)
def test_a_real_agent_breaks_a_test_and_mends_it(shop, agent):
    for program in (agent, "bwrap"):
        if not shutil.which(program):
            pytest.skip(f"{program} is not installed")
    publish(shop)
    home = shop.outside / "home"
    (home / SETTINGS[agent]).parent.mkdir(parents=True)
    shutil.copy(HOOKS, home / SETTINGS[agent])
    env = {"PATH": path_with_the_command(shop), "HOME": str(home), "SOL_HOME": str(shop.home), "IS_SANDBOX": "1"}
    env |= {"ANTHROPIC_API_KEY": "none", "OPENAI_API_KEY": "none", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
    env["PYTHONPATH"] = str(Path(__file__).parents[2])
    offline = ["bwrap", "--dev-bind", "/", "/", "--unshare-net"]
    argv = [*offline, sys.executable, "-c", SESSION, agent, HELPERS + BREAK, HELPERS + MEND]
    done = subprocess.run(argv, cwd=shop.root, env=env, capture_output=True, text=True, timeout=200, check=False)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == [False, False, True, True], done.stderr
    assert sorted(episode.packet.grade for episode in shop.sol.episodes()) == ["blocked", "nothing-broke"]
