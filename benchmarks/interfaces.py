"""Times each step of a task through the API, the magics, the command and the MCP server. See docs/benchmarks.md."""

from __future__ import annotations

import argparse
import json
import os
import shlex
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from typing import Any

from command import COMMAND
from jupyter_client.manager import start_new_kernel
from speed import Bench, multiply

from sol_kernel import Sol
from sol_kernel.base import disk, runtime

SIZES = {1000: 20, 15_000: 5000}  # files, and episodes in the ledger
RUNS = 5
WORKER = "date +%s%N >> README"


@dataclass(frozen=True)
class Step:
    command: str
    python: str  # the same through the API
    words: tuple[str, ...] = ()  # of the command, and of the magic
    arguments: dict[str, object] = field(default_factory=dict)  # of the server's tool


Take = Callable[[Step], None]


def steps(sol: Sol) -> Iterator[Step]:
    """Each is taken before the next is made."""
    task = f"Append line {time.time_ns()}."
    delegating = f"await (await sol.delegate({task!r}, owns='README')).wait()"
    yield Step("delegate", delegating, (task, "--owns", "README"), {"task": task, "owns": ["README"]})
    id = sol.episodes(1)[0].id
    correcting = f"await (await sol.episode({id!r}).correct('More.')).wait()"
    yield Step("correct", correcting, (id, "More."), {"id": id, "text": "More."})
    id = sol.episodes(1)[0].id
    episode = f"sol.episode({id!r})"
    yield Step("wait", f"await {episode}.wait()", (id,), {"id": id})
    yield Step("amend", f"await {episode}.amend(owns='.')", (id, "--owns", "."), {"id": id, "owns": ["."]})
    yield Step("verdict", f"await {episode}.close('ship')", ("ship", id), {"outcome": "ship", "id": id})
    yield Step("judge", "await (await sol.judge()).wait()")
    runtime.block(sol.episodes(1)[0].close("abandon"))
    yield Step("undo", f"await {episode}.undo()", (id,), {"id": id})
    yield Step("episodes", "sol.corpus(here=True)")


@contextmanager
def kernel() -> Iterator[Callable[[str], None]]:
    manager, client = start_new_kernel(stderr=subprocess.DEVNULL)

    def run(cell: str) -> None:
        reply = client.execute_interactive(cell, output_hook=lambda _: None)["content"]
        assert reply["status"] == "ok", (cell, reply.get("evalue"))

    try:
        yield run
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


@contextmanager
def api() -> Iterator[Take]:
    """In a kernel, like the magics. Each result is turned into text."""
    with kernel() as run:
        run("import sol_kernel; sol = sol_kernel.attach()")
        yield lambda step: run(f"text = repr({step.python})")


@contextmanager
def magics() -> Iterator[Take]:
    with kernel() as run:
        run("%load_ext sol_kernel")
        yield lambda step: run(f"%{step.command.replace('wait', 'evidence')} {shlex.join(step.words)}")


@contextmanager
def command() -> Iterator[Take]:
    def take(step: Step) -> None:
        subprocess.run([COMMAND, step.command, *step.words], check=True, stdin=subprocess.DEVNULL, capture_output=True)

    yield take


@contextmanager
def server() -> Iterator[Take]:
    with subprocess.Popen([COMMAND, "mcp"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

        def send(**message: object) -> None:
            print(json.dumps({"jsonrpc": "2.0", **message}), file=process.stdin, flush=True)

        def request(method: str, **params: object) -> Any:
            assert process.stdout
            send(id=time.monotonic_ns(), method=method, params=params)
            return next(message for message in map(json.loads, process.stdout) if "id" in message)["result"]

        def take(step: Step) -> None:
            result = request("tools/call", name=step.command, arguments=step.arguments)
            assert not result.get("isError"), result

        request("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo={"name": "b", "version": "1"})
        send(method="notifications/initialized")
        yield take


INTERFACES = {"API": api, "Magics": magics, "Command": command, "Server": server}


def time_each_step(take: Take, sol: Sol) -> dict[str, str]:
    """Return each step's median time, and in brackets its first."""
    times = defaultdict(list)
    for _ in range(1 + RUNS):
        for step in steps(sol):
            began = time.perf_counter()
            take(step)
            times[step.command].append((time.perf_counter() - began) * 1000)
    return {name: f"{median(later):,.0f} ({first:,.0f})" for name, (first, *later) in times.items()}


def measure(bench: Bench, files: int, episodes: int) -> None:
    """The check does nothing, and the ledger holds copies of one real episode."""
    root = bench.tree(files)
    sol = bench.fresh(root, WORKER)
    os.chdir(root)
    try:
        multiply(sol.services.ledger, runtime.block(bench.cycle(sol)).id, 1, episodes)
        columns = []
        for interface in INTERFACES.values():
            with interface() as take:
                columns.append(time_each_step(take, sol))
    finally:
        sol.close()
        disk.remove(Path(os.environ["SOL_HOME"]))
    print(f"\n| {files:,} files, {episodes:,} episodes: ms | {' | '.join(INTERFACES)} |\n|---|---|---|---|---|")
    for name in columns[0]:
        print(f"| `{name}` | {' | '.join(column[name] for column in columns)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="a large source tree, such as Debian's linux-source, unpacked")
    parser.add_argument("--scratch", type=Path, help="keep the trees here between runs")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        bench = Bench((args.scratch or Path(temporary)).resolve(), args.source.resolve())
        for files, episodes in SIZES.items():
            measure(bench, files, episodes)


if __name__ == "__main__":
    main()
