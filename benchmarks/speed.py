"""Measures sol-kernel's own cost in time, memory and disk. See docs/benchmarks.md."""

from __future__ import annotations

import argparse
import asyncio
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from statistics import median

import psutil
import tomli_w
from jupyter_client.manager import start_new_kernel

import sol_kernel
from sol_kernel.base import disk
from sol_kernel.base.places import Places
from sol_kernel.ledger.episodes import Ledger

APPEND = "echo line >> README"
WHOLE_TREE = 10**6
RUNS_BY_SIZE = {1000: 15, 15_000: 5, WHOLE_TREE: 3}


def sh(script: str, cwd: Path) -> str:
    env = {**os.environ, "GIT_CONFIG_GLOBAL": os.devnull}
    return subprocess.run(["sh", "-ec", script], cwd=cwd, env=env, check=True, capture_output=True, text=True).stdout


def report(what: str, result: str) -> None:
    print(f"| {what} | {result} |", flush=True)


async def timed(work: Awaitable[object]) -> float:
    began = time.perf_counter()
    await work
    return time.perf_counter() - began


class Bench:
    def __init__(self, scratch: Path, source: Path) -> None:
        self.scratch = scratch
        self.source = source
        self.files = sorted(
            str(p.relative_to(source)) for p in source.rglob("*") if not p.is_dir() and p.name != ".gitignore"
        )

    def tree(self, size: int) -> Path:
        """A repository of the source's first files, in path order."""
        root = self.scratch / f"tree-{size}"
        if not root.exists():
            for name in self.files[:size]:
                (root / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(self.source / name, root / name, follow_symlinks=False)
            (root / "README").write_text("start\n")
            (root / "sol.toml").write_text('[checks.nothing]\nargv = ["true"]\n')
            sh(
                "git init -q; git add -A; git -c user.name=b -c user.email=b@localhost -c gc.auto=0 commit -qm start",
                root,
            )
            sh("git gc -q; sync; sleep 2; git status", root)
        sh("git checkout -q README sol.toml", root)
        return root

    def fresh(self, root: Path, worker: str = APPEND, backend: str = "bubblewrap") -> sol_kernel.Sol:
        home = Path(tempfile.mkdtemp(prefix="home-", dir=self.scratch))
        models = {"local/script": {"worker": "command", "argv": ["sh", "-c", worker], "price": {"round": 0.01}}}
        config = {"allowlist": list(models), "models": models, "sandbox": {"backend": backend}}
        (home / "config.toml").write_text(tomli_w.dumps(config))
        os.environ["SOL_HOME"] = str(home)
        return sol_kernel.attach(root)

    @staticmethod
    async def cycle(sol: sol_kernel.Sol) -> sol_kernel.Episode:
        episode = await sol.delegate("Append a line.", owns="README")
        await episode.wait()
        await episode.close("ship")
        return episode

    async def overhead(self, size: int) -> None:
        root = self.tree(size)
        runs = RUNS_BY_SIZE[size]
        theirs = f"git worktree add -q --detach ../w; cd ../w; {APPEND}; git diff > ../p; cd {root}; git apply ../p"
        worktree = []
        for _ in range(runs):
            sh("git checkout -q README; sync", root)
            worktree.append(await timed(asyncio.to_thread(sh, f"{theirs}; git worktree remove --force ../w", root)))
        label = f"{min(size, len(self.files)):,} files"
        report(f"{label}: `git worktree` cycle", f"{median(worktree) * 1000:,.0f} ms")
        for backend in ("bubblewrap", "landlock"):
            sol = self.fresh(root, backend=backend)
            sh("sync", root)
            cold = await timed(self.cycle(sol))
            for _ in range(2):
                await self.cycle(sol)
            sh("sync; sleep 2", root)
            warm = median([await timed(self.cycle(sol)) for _ in range(max(5, runs))])
            cycle = median(worktree)
            report(
                f"{label}: {backend}",
                f"{warm * 1000:,.0f} ms, {cycle / warm:.1f}x faster; cold {cold:.1f} s, {cold / cycle:.1f} cycles",
            )
            sol.close()
            disk.remove(Path(os.environ["SOL_HOME"]))

    async def small(self) -> None:
        await self.overhead(1000)

    async def medium(self) -> None:
        await self.overhead(15_000)

    async def large(self) -> None:
        await self.overhead(WHOLE_TREE)

    async def concurrent(self) -> None:
        root = self.tree(15_000)
        sol = self.fresh(root, 'sleep 5; head -1 "$SOL_PROMPT_FILE" >> README')

        async def packet(number: int) -> None:
            assert not (await (await sol.delegate(f"Task {number}.", owns="README")).wait()).blockers

        async def used(folder: Path, after: float = 0) -> int:
            await asyncio.sleep(after)
            return int((await asyncio.to_thread(sh, "du -sk --exclude=./.git . || true", folder)).split()[0])

        await packet(0)
        one = await timed(packet(1))
        state = asyncio.ensure_future(used(sol.services.places.data.parent, after=4))
        many = await timed(asyncio.gather(*map(packet, range(2, 34))))
        disk_use = await state / await used(root)
        report(
            "32 workers that wait 5 s",
            f"{many:.1f} s, {many / one:.2f}x one worker's time; disk {disk_use:.2f}x the checkout",
        )

    async def latency(self) -> None:
        sol = self.fresh(self.tree(1000), f"sleep 0.2; {APPEND}; date +%s.%N")
        gaps = []
        for _ in range(9):
            record = (await self.cycle(sol)).record
            assert record.worked
            ((admitted,),) = sol.services.ledger.query("SELECT MAX(at) FROM events WHERE kind = 'admitted'")
            gaps.append(admitted - float(record.worked.reply.text))
        report("A worker's last output to its check's admission", f"{median(gaps) * 1000:.0f} ms")

    async def load(self) -> None:
        def once() -> tuple[float, float]:
            began = time.perf_counter()
            manager, client = start_new_kernel(stderr=subprocess.DEVNULL)
            client.execute_interactive("pass")
            ready = time.perf_counter()
            assert client.execute_interactive("%load_ext sol_kernel")["content"]["status"] == "ok"
            loaded = time.perf_counter()
            client.stop_channels()
            manager.shutdown_kernel(now=True)
            return ready - began, loaded - ready

        start, load = map(median, zip(*[await asyncio.to_thread(once) for _ in range(5)], strict=True))
        report("`%load_ext sol_kernel`", f"{load * 1000:.0f} ms, {load / start:.0%} of the kernel's start-up")

    async def ledger(self) -> None:
        """Each size is measured in fresh processes, on copies of one real episode's events."""
        code = (
            "import time\n"
            "from sol_kernel.api.sol import attach\n"
            "from sol_kernel.domain.config_files import read_config\n"
            "from sol_kernel.domain.spec import Spec\n"
            "a = time.perf_counter(); sol = attach(); b = time.perf_counter()\n"
            "config = read_config(sol.services.places.config); "
            "sol.services.router.route(config, Spec(task='', owns=()), config.allowlist)\n"
            "c = time.perf_counter(); [e.outcome for e in sol.episodes(20)], sol.corpus(limit=20)\n"
            "print(b - a, c - b, time.perf_counter() - c)"
        )
        root = self.tree(1000)
        sol = self.fresh(root)
        episode = await self.cycle(sol)
        times = {}
        for first, last in ((1, 1000), (1000, 100_000)):
            multiply(sol.services.ledger, episode.id, first, last)
            runs = [
                map(float, subprocess.check_output([sys.executable, "-c", code], cwd=root).split()) for _ in range(9)
            ]
            times[last] = [median(column) for column in zip(*runs, strict=True)]
        pairs = zip(("open", "route", "list"), times[1000], times[100_000], strict=True)
        report(
            "100,000 episodes against 1,000",
            "; ".join(f"{name} {b * 1000:.1f} ms, {b / a:.1f}x" for name, a, b in pairs),
        )

    async def soak(self) -> None:
        sol = self.fresh(self.tree(1000), "date +%s%N > README")
        me = psutil.Process()
        for done in range(1, 1001):
            await self.cycle(sol)
            if done in (250, 500, 1000):
                cache, data = (
                    int(sh("du -sk .", folder).split()[0]) / 1000
                    for folder in (Places.current().cache, Places.current().data)
                )
                usage = f"{me.memory_info().rss / 1e6:.0f} MB, {me.num_threads()} threads, {me.num_fds()} descriptors"
                report(f"After {done:,} delegations", f"{usage}; cache {cache:.1f} MB, records {data:.1f} MB")

    async def floods(self) -> None:
        root = self.tree(1000)
        await self.cycle(self.fresh(root))
        for what, worker, check in (
            ("A check that prints 1 GB", APPEND, "yes | head -c 1000000000"),
            ("A worker that writes 100,000 files", "mkdir m; cd m; seq 100000 | xargs touch", "true"),
            ("A worker that writes a 2 GB file", "head -c 2000000000 /dev/zero > big", "true"),
        ):
            (root / "sol.toml").write_text(tomli_w.dumps({"checks": {"it": {"argv": ["sh", "-c", check]}}}))
            episode = await self.fresh(root, worker).delegate("Flood.", owns=".")
            peak = _watch_memory()
            seconds = await timed(episode.wait())
            assert episode.packet
            blockers = ", ".join(episode.packet.blockers) or "no blocker"
            judged = seconds - episode.packet.facts["seconds"]
            report(what, f"{peak() / 1e6:.0f} MB added; {blockers}, {judged:.1f} s after the worker's end")

    async def dependencies(self) -> None:
        root = self.scratch / "science"
        disk.remove(root)
        root.mkdir()
        sh(f"{sys.executable} -m venv .venv; .venv/bin/python -m pip install -q numpy pandas scipy; sync", root)
        dependencies = self.fresh(root).services.workbench.dependencies
        first, *repeats = [
            await timed(asyncio.to_thread(dependencies.snapshot, root / ".venv", root, {})) for _ in range(6)
        ]
        result = f"first {first:.2f} s; repeat {median(repeats) * 1000:.0f} ms, {median(repeats) / first:.1%}"
        report(f"Snapshot of numpy, pandas and scipy ({sh('du -sm .venv', root).split()[0]} MB)", result)


def multiply(ledger: Ledger, episode: str, first: int, last: int) -> None:
    numbers = f"WITH RECURSIVE n(i) AS (SELECT {first} UNION ALL SELECT i + 1 FROM n WHERE i + 1 < {last})"
    ledger.query(
        f"{numbers} INSERT INTO events SELECT NULL, 'ep-' || i, kind, version, at, key || i, data, hash"
        " FROM n CROSS JOIN events WHERE episode = ?",
        episode,
    )
    ledger.query(
        f"{numbers} INSERT INTO episodes SELECT NULL, 'ep-' || i, checkout, 'ep-' || i, state, revision + i,"
        " replace(summary, id, 'ep-' || i) FROM n CROSS JOIN episodes WHERE id = ?",
        episode,
    )
    ledger.query("PRAGMA wal_checkpoint(TRUNCATE)")


def _watch_memory() -> Callable[[], int]:
    me = psutil.Process()
    done = threading.Event()
    samples = [me.memory_info().rss]

    def sample() -> None:
        while not done.wait(0.005):
            samples.append(me.memory_info().rss)

    def peak() -> int:
        done.set()
        return max(samples) - samples[0]

    threading.Thread(target=sample, daemon=True).start()
    return peak


def main() -> None:
    parts = ["floods", "soak", "small", "medium", "large", "concurrent", "latency", "load", "ledger", "dependencies"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="a large source tree, such as Debian's linux-source, unpacked")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--scratch", type=Path, help="keep the trees here between runs")
    args = parser.parse_args()
    scratch = args.scratch or Path(tempfile.mkdtemp(prefix="sol-bench-"))
    bench = Bench(scratch.resolve(), args.source)
    try:
        for part in args.only:
            asyncio.run(getattr(bench, part)())
    finally:
        for folder in scratch.glob("home-*") if args.scratch else [scratch]:
            disk.remove(folder)


if __name__ == "__main__":
    main()
