"""Measures checks on local Dask nodes: a batch on 8 against 1, the bytes sent, and what a job costs.

See docs/cluster.md. Run it with `uv run --group cluster python benchmarks/cluster.py`.
"""

from __future__ import annotations

import argparse
import asyncio
import os
import sys
import tempfile
import time
import venv
from pathlib import Path

import psutil
import tomli_w

import sol_kernel
from sol_kernel.base import runtime
from sol_kernel.lifecycle.trial import Trial

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.cluster import Cluster, Relay

NODES = 8
TASKS = 16
JOBS = 40
WAITING_JOBS = 8
WAITING_SECONDS = 10
IDLE_SECONDS = 4
# The worker appends a line to the one file that its task names.
WORKER = ["sh", "-c", 'echo "$$ $(date +%N)" >> "$(grep -o "part-[0-9]*.txt" "$SOL_PROMPT_FILE" | head -n 1)"']


def project(folder: Path, check: list[str], cluster: dict[str, object]) -> sol_kernel.Sol:
    """A project with a file for each task and a virtual environment with pip, which each node must be sent."""
    root = folder / "project"
    if not root.exists():
        venv.create(root / ".venv", symlinks=True, with_pip=True)
        (root / ".gitignore").write_text(".venv/\n")
        for number in range(TASKS):
            (root / f"part-{number}.txt").write_text("start\n")
    (root / "sol.toml").write_text(tomli_w.dumps({"checks": {"unit": {"argv": check}}}))
    models = {"local/script": {"worker": "command", "argv": WORKER}}
    config = {"allowlist": list(models), "models": models, "cluster": cluster}
    (folder / "home").mkdir(exist_ok=True)
    (folder / "home/config.toml").write_text(tomli_w.dumps(config))
    os.environ["SOL_HOME"] = str(folder / "home")
    return sol_kernel.attach(root)


async def delegate(sol: sol_kernel.Sol, number: int) -> None:
    episode = await sol.delegate(f"Add a line to part-{number}.txt.", owns=f"part-{number}.txt")
    packet = await episode.wait()
    assert not packet.blockers, packet


async def run_jobs(sol: sol_kernel.Sol, count: int) -> None:
    """Run the check that many times at once, with no worker and no judging."""
    report = await sol.preflight()
    (run,) = Trial(sol.services.workbench, sol.services.ledger, report).runners
    jobs = runtime.each(run(run.base, attempt=attempt) for attempt in range(1, count + 1))
    results = await asyncio.wrap_future(runtime.submit(jobs))
    assert all(result.status == 0 for result in results), results


async def batch_seconds(sol: sol_kernel.Sol) -> float:
    await delegate(sol, 0)  # so that the base is on record
    tasks = [{"task": f"Add a line to part-{n}.txt.", "owns": [f"part-{n}.txt"]} for n in range(TASKS)]
    began = time.perf_counter()
    batch = await (await sol.batch(tasks, concurrency=TASKS, again=True)).wait()
    seconds = time.perf_counter() - began
    assert all(sol.services.ledger.record(episode.id).grade == "nothing-broke" for episode in batch.episodes), batch
    return seconds


def cpu_seconds(cluster: Cluster) -> dict[str, float]:
    def of(pid: int) -> float:
        times = psutil.Process(pid).cpu_times()
        return times.user + times.system + times.children_user + times.children_system

    nodes = [process.pid for name, process in cluster.processes.items() if name != "scheduler"]
    return {
        "kernel": of(os.getpid()),
        "scheduler": of(cluster.processes["scheduler"].pid),
        "nodes": sum(map(of, nodes)),
    }


def report_cost(what: str, before: dict[str, float], after: dict[str, float], count: float) -> None:
    shares = [f"{name} {(after[name] - before[name]) / count * 1000:,.1f} ms" for name in before]
    print(f"| {what} | {', '.join(shares)} |", flush=True)


async def measure(folder: Path, *, suite_seconds: float, tls: bool) -> None:
    waiting = ["sleep", str(suite_seconds)]
    names = [f"node-{number}" for number in range(NODES)]
    print("| Measure | Result |\n|---|---|")
    with Cluster(folder / "cluster", tls=tls) as cluster, Relay(cluster.port) as relay:
        cluster.start_nodes(names[0])
        sol = project(folder, ["true"], cluster.settings(through=relay))
        before = cpu_seconds(cluster)
        await delegate(sol, 0)
        first = relay.sent
        report_cost("CPU for the first delegation, with imports and the probe", before, cpu_seconds(cluster), 1)
        await delegate(sol, 1)
        second = relay.sent - first
        print(f"| Bytes sent: first delegation, second | {first:,}, {second:,}: {second / first:.2%} (target 1%) |")
        sol.close()

        sol = project(folder, waiting, cluster.settings())
        on_one = await batch_seconds(sol)
        cluster.start_nodes(*names[1:])
        await run_jobs(project(folder, ["sleep", "1"], cluster.settings()), NODES)  # fills each node's cache
        sol = project(folder, waiting, cluster.settings())
        on_all = await batch_seconds(sol)
        what = f"{TASKS} tasks with a suite that waits {suite_seconds:g} s: 1 node, {NODES} nodes"
        print(f"| {what} | {on_one:.1f} s, {on_all:.1f} s: {on_one / on_all:.1f}× (target 6×) |", flush=True)  # noqa: RUF001

        sol = project(folder, ["true"], cluster.settings())
        await run_jobs(sol, NODES)
        before = cpu_seconds(cluster)
        await run_jobs(sol, JOBS)
        report_cost("CPU for a job", before, cpu_seconds(cluster), JOBS)
        before = cpu_seconds(cluster)
        await batch_seconds(sol)
        report_cost("CPU for a whole task, with one job", before, cpu_seconds(cluster), TASKS + 1)

        sol = project(folder, ["sleep", str(WAITING_SECONDS)], cluster.settings())
        await run_jobs(sol, 0)
        before = cpu_seconds(cluster)
        await asyncio.sleep(IDLE_SECONDS)
        report_cost("CPU for each second of an idle node", before, cpu_seconds(cluster), NODES * IDLE_SECONDS)
        before = cpu_seconds(cluster)
        await run_jobs(sol, WAITING_JOBS)
        what = "CPU for each second of a node that runs a job"
        report_cost(what, before, cpu_seconds(cluster), WAITING_JOBS * WAITING_SECONDS)

        megabytes = 200
        (folder / "project/.venv/large.bin").write_bytes(os.urandom(megabytes << 20))
        sol = project(folder, ["true"], cluster.settings())
        await run_jobs(sol, 0)
        before = cpu_seconds(cluster)
        await run_jobs(sol, 1)
        report_cost("CPU for each MB sent", before, cpu_seconds(cluster), megabytes)
        sol.close()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suite-seconds", type=float, default=5)
    parser.add_argument("--no-tls", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(measure(Path(scratch).resolve(), suite_seconds=options.suite_seconds, tls=not options.no_tls))
