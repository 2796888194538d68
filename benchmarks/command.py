"""Measures what the `sol-kernel` command and its MCP server add, each figure beside its baseline."""

from __future__ import annotations

import argparse
import asyncio
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import median
from typing import Any

import psutil
from speed import Bench, multiply

from sol_kernel import Sol
from sol_kernel.base import disk
from sol_kernel.sandbox.launcher import linux

RUNS = 9
COMMAND = str(Path(sys.executable).with_name("sol-kernel"))
PYTHON_ALONE = [sys.executable, "-c", "pass"]
CHECK = ["sleep", "0.5"]
COMMIT = "git init -q; git add -A; git -c user.name=b -c user.email=b@localhost commit -qm start"
LARGE_FILES = 15_000
LARGE_EPISODES = 5000
LARGE_RUNS = 5
PR_SET_CHILD_SUBREAPER = 36

Ask = Callable[..., object]  # takes the words of a command, and the same as the arguments of a tool


def seconds(argv: list[str]) -> float:
    began = time.perf_counter()
    subprocess.run(argv, check=True, stdin=subprocess.DEVNULL, capture_output=True)
    return time.perf_counter() - began


def report(what: str, times: list[float], baseline: list[str], its_name: str) -> None:
    theirs = median(seconds(baseline) for _ in range(RUNS))
    print(f"| `{what}` | {median(times) * 1000:.0f} ms | {its_name}: {theirs * 1000:.0f} ms |", flush=True)


def judged(number: int) -> float:
    """A new change each time, so that its check is not on record. That of the base is, after the first."""
    Path("README").write_text(f"change {number}\n")
    return seconds([COMMAND, "judge"])


def measure() -> None:
    Path("README").write_text("start\n")
    Path("sol.toml").write_text(f"[checks.unit]\nargv = {json.dumps(CHECK)}\n")
    subprocess.run(["sh", "-ec", COMMIT], check=True)
    print("| Command | Time | Baseline |\n|---|---|---|")
    report("--help", [seconds([COMMAND, "--help"]) for _ in range(RUNS)], PYTHON_ALONE, "Python alone")
    report("judge, the first time", [judged(0)], CHECK, "the check alone")
    report("judge", [judged(number + 1) for number in range(RUNS)], CHECK, "the check alone")
    for name in ("wait", "episodes"):
        report(name, [seconds([COMMAND, name]) for _ in range(RUNS)], PYTHON_ALONE, "Python alone")
    episodes = json.loads(subprocess.check_output([COMMAND, "episodes", "--json"]))["episodes"]
    times = [seconds([COMMAND, "verdict", "abandon", episode["id"]]) for episode in episodes]
    report("verdict abandon", times, PYTHON_ALONE, "Python alone")


def processor_seconds() -> float:
    """The time of all the processes below this one, whether they have ended or not."""
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    ours = os.times()
    total = ours.children_user + ours.children_system
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            times = process.cpu_times()
            total += times.user + times.system + times.children_user + times.children_system
    return total


def ask_the_command(*words: str, **_arguments: object) -> None:
    subprocess.run([COMMAND, *words], check=True, stdin=subprocess.DEVNULL, capture_output=True)


@contextmanager
def server() -> Iterator[Ask]:
    with subprocess.Popen([COMMAND, "mcp"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

        def send(**message: object) -> None:
            print(json.dumps({"jsonrpc": "2.0", **message}), file=process.stdin, flush=True)

        def request(method: str, **params: object) -> Any:
            assert process.stdout
            send(id=time.monotonic_ns(), method=method, params=params)
            return next(message for message in map(json.loads, process.stdout) if "id" in message)["result"]

        def ask(tool: str, *_words: str, **arguments: object) -> None:
            result = request("tools/call", name=tool, arguments=arguments)
            assert not result.get("isError"), result

        request("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo={"name": "b", "version": "1"})
        send(method="notifications/initialized")
        yield ask


def time_each_call(ask: Ask, sol: Sol) -> dict[str, str]:
    """Return each call's median times. The first round only warms the caches."""
    walls = defaultdict(list)
    processors = defaultdict(list)

    def timed(*words: str, **arguments: object) -> None:
        used = processor_seconds()
        began = time.perf_counter()
        ask(*words, **arguments)
        walls[words[0]].append(time.perf_counter() - began)
        processors[words[0]].append(processor_seconds() - used)

    for _ in range(LARGE_RUNS + 1):
        task = f"Append line {time.time_ns()}."
        timed("delegate", task, "--owns", "README", task=task, owns=["README"])
        (delegated,) = sol.episodes(1)
        timed("wait", delegated.id, id=delegated.id)
        timed("verdict", "ship", delegated.id, outcome="ship", id=delegated.id)
        timed("judge")
        (judgement,) = sol.episodes(1)
        ask("verdict", "abandon", judgement.id, outcome="abandon", id=judgement.id)
        timed("episodes")
    return {
        name: f"{median(walls[name][1:]) * 1000:,.0f} ms; {median(processors[name][1:]) * 1000:,.0f} ms of CPU"
        for name in walls
    }


async def measure_large(bench: Bench) -> None:
    """The check does nothing, and the ledger holds copies of one real episode."""
    root = bench.tree(LARGE_FILES)
    sol = bench.fresh(root)
    episode = await bench.cycle(sol)
    multiply(sol.services.ledger, episode.id, 1, LARGE_EPISODES)
    sol.close()
    os.chdir(root)
    linux.prctl(PR_SET_CHILD_SUBREAPER, 1)  # the work is done in a detached process, whose time must count
    by_command = time_each_call(ask_the_command, sol)
    with server() as ask:
        by_server = time_each_call(ask, sol)
    print(f"\n| {LARGE_FILES:,} files and {LARGE_EPISODES:,} episodes | The command | The server |\n|---|---|---|")
    for name in by_command:
        print(f"| `{name}` | {by_command[name]} | {by_server[name]} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, nargs="?", help="a large source tree, to time the calls on it instead")
    parser.add_argument("--scratch", type=Path, help="keep the large project here between runs")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        os.environ["SOL_HOME"] = str(Path(temporary, "home"))
        if args.source:
            scratch = args.scratch or Path(temporary)
            try:
                asyncio.run(measure_large(Bench(scratch.resolve(), args.source)))
            finally:
                disk.remove(Path(os.environ["SOL_HOME"]))
        else:
            project = Path(temporary, "project")
            project.mkdir()
            os.chdir(project)
            measure()


if __name__ == "__main__":
    main()
