"""The command when it is interrupted, killed, cut off from its streams, or run twice at once."""

import json
import os
import signal
import subprocess

import pytest
from support.command import COMMAND, Screen, facts, sol_kernel, started
from support.shop import PRICE, TASK, command, processes_with, until

pytestmark = pytest.mark.slow


def running_episode(shop):
    ledger = shop.sol.services.ledger
    return lambda: until(lambda: ledger.open_ids("running", shop.root))[0]


def test_ctrl_c_leaves_paid_work_running_and_another_process_stops_its_escalation(shop):
    gate = shop.gate()
    shop.models({"local/a": command(gate.wait), "local/b": command("fix")})
    mark = f"{TASK} {shop.root}"
    opened = running_episode(shop)
    with Screen([*COMMAND, "delegate", mark, "--owns", PRICE, "--escalate"], shop.root) as screen:
        episode = opened()
        screen.type("\x03")
        assert f"`sol-kernel cancel {episode}`" in screen.read()
        assert screen.process.wait() == 130
    assert processes_with(mark)
    assert facts(shop, "cancel", episode)["outcome"] == "abandon"
    until(lambda: not processes_with(mark))
    assert len(shop.events("opened")) == 1
    assert not list((shop.home / "data/locks").iterdir())


def test_two_commands_at_once_pay_once_and_a_third_waits_through_the_escalation(shop):
    gate = shop.gate()
    shop.models({"local/a": command(f"{gate.wait}; exit 1"), "local/b": command("fix")})
    twins = [started(shop, "delegate", TASK, "--owns", PRICE, "--escalate", "--bg", "--json") for _ in range(2)]
    (episode,) = {json.loads(twin.communicate(timeout=60)[0])["episode"] for twin in twins}
    waiting = started(shop, "wait", episode, "--json")
    gate.open()
    assert json.loads(waiting.communicate(timeout=60)[0])["model"] == "local/b"
    assert len(shop.events("opened")) == 2


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGHUP, signal.SIGKILL])
def test_a_judgement_ends_with_its_command(shop, number):
    gate = shop.gate()
    shop.check(["sh", "-c", gate.wait])
    shop.sh("save; fix")
    opened = running_episode(shop)
    judging = started(shop, "judge", "--json", "--task", shop.root)
    episode = opened()
    until(lambda: processes_with(gate.wait))
    judging.send_signal(number)
    out, _ = judging.communicate(timeout=60)
    assert judging.returncode == (130 if number is signal.SIGINT else -number)
    assert json.loads(out) == {"episode": episode, "running": False, "interrupted": True}
    assert shop.sol.episode(episode).outcome == "abandon"
    until(lambda: not processes_with(gate.wait))


def test_a_later_command_adopts_the_work_of_a_killed_process_and_pays_nothing(shop):
    gate = shop.gate()
    shop.worker(f"fix; sh -c '{gate.wait}' {shop.root}-$((1+1))")
    mark = f"{TASK} {shop.root}"
    delegating = started(shop, "delegate", mark, "--owns", PRICE, "--json")
    until(lambda: processes_with(f"{shop.root}-2"))
    (detached,) = [process for process in processes_with(mark) if process.pid != delegating.pid]
    detached.kill()
    out, _ = delegating.communicate(timeout=60)
    assert delegating.returncode == 2
    assert json.loads(out)["refusal"]["code"] == "crashed"
    adopted = facts(shop, "wait", status=1)
    assert adopted["worker"]["ending"] == "interrupted"
    assert adopted["files_changed"] == 1


def test_closed_streams_do_not_change_the_status(shop):
    shop.check(["false"])
    shop.sh("save; fix")
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing) as nobody_reads:
        judging = started(shop, "judge", stdout=nobody_reads)
    assert judging.communicate(timeout=60)[1] == ""
    assert judging.returncode == 1
    closed = subprocess.run(["sh", "-c", '"$@" wait <&- >&- 2>&-', "sh", *COMMAND], cwd=shop.root, check=False)
    assert closed.returncode == 1


def test_other_processes_know_the_tasks_of_a_batch_that_have_not_started(shop):
    gate = shop.gate()
    shop.write({f"notes/{name}.txt": "old\n" for name in "abc"})
    shop.worker(f'{gate.wait}; echo new >> $(grep -o "notes/..txt" "$SOL_PROMPT_FILE" | head -1)')
    words = ["batch", "Add to {path}.", "--each", "notes/*", "--concurrency", 1, "--check", "none", "--bg"]
    batch = facts(shop, *words)["batch"]
    assert facts(shop, "wait", batch, "--timeout", 0, status=3)["tasks"] == 3
    assert sol_kernel(shop, "cancel", batch).stdout.count("not run") >= 2
    assert len(shop.events("opened")) <= 1

    batch = facts(shop, *words, "--again")["batch"]
    shipping = started(shop, "verdict", "ship", batch)
    gate.open()
    assert "Shipped 3 of 3" in shipping.communicate(timeout=60)[0]
