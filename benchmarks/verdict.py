"""Measures the time to a verdict, against a plain warm run of the same suite. See docs/benchmarks.md.

PROJECTS holds clones under the names that `SUITES` lists, and is only read. VENV has pytest,
wcag-contrast-ratio for the tests of Pygments, and any release of click, whose tests read its version.
The clones of JavaScript projects need their node_modules, and go and cargo must be on the PATH.
"""

from __future__ import annotations

import argparse
import asyncio
import os
import subprocess
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median

import tomli_w

import sol_kernel
from sol_kernel.base import disk

WORKER = "local/script"
BATCH_TASKS = 20
FEWER_TASKS = 5  # for a long suite, since each task has a run of its own before the ship that is timed
POLL_SECONDS = 0.01
SYNTHETIC = "synthetic"
SYNTHETIC_FILES = 40
SYNTHETIC_MODULE = """\
def total(count):
    result = 0
    for number in range(count):
        result += number
    return result
"""
SYNTHETIC_TESTS = """\
import pytest

from app.part_{number} import total


@pytest.mark.parametrize("count", range(1_250_000, 1_250_010))
def test_total(count):
    assert total(count) == count * (count - 1) // 2
"""
# The tests do not reach the last line, so that the changed lines are watched to the end.
SYNTHETIC_CHANGE = """\
sed -i 's/^    result = 0/    if count < 0:\\n        raise ValueError(count)\\n&/' app/part_25.py
printf '\\n\\ndef mean(count):\\n    return total(count) / count\\n' >> app/part_25.py
sed -i 's/250_010/250_011/' tests/test_part_25.py
printf '\\n\\ndef test_below():\\n    with pytest.raises(ValueError):\\n        total(-1)\\n' >> tests/test_part_25.py
"""
GIT = "git -c user.name=benchmark -c user.email=benchmark@localhost"
TARGETS = {"default": "1.2", "shards": "0.7", "failure": "0.25", "batch": "one run"}


@dataclass(frozen=True, kw_only=True)
class Suite:
    name: str
    commit: str  # it changes one source file, and an old file of tests, to which it adds some
    source: str
    origin: str = ""
    check: str = ""  # if it is not pytest
    batch_tasks: int = BATCH_TASKS


SUITES = (
    Suite(name=SYNTHETIC, commit="main", source="app/part_25.py", batch_tasks=FEWER_TASKS),
    Suite(
        name="pygments",
        commit="76c405cdb",
        source="pygments/lexers/ruby.py",
        origin="pygments/pygments",
        batch_tasks=FEWER_TASKS,
    ),
    Suite(name="click", commit="f316d5cb", source="src/click/_termui_impl.py", origin="pallets/click"),
    Suite(name="boltons", commit="5df2659", source="boltons/strutils.py", origin="mahmoud/boltons"),
    Suite(name="sqlparse", commit="f66d12c", source="sqlparse/sql.py", origin="andialbrecht/sqlparse"),
    Suite(
        name="commander",
        commit="672e3806",
        source="lib/help.js",
        origin="tj/commander.js",
        check="npx jest",
        batch_tasks=FEWER_TASKS,
    ),
    Suite(name="ufo", commit="6cd1fcd", source="src/utils.ts", origin="unjs/ufo", check="npx vitest run"),
    Suite(name="semver", commit="ee95afb", source="constraints.go", origin="Masterminds/semver", check="go test ./..."),
    Suite(name="strsim", commit="605c81c", source="src/lib.rs", origin="rapidfuzz/strsim-rs", check="cargo test"),
)


def sh(script: str, cwd: Path) -> str:
    env = {**os.environ, "GIT_CONFIG_GLOBAL": os.devnull}
    return subprocess.run(["sh", "-ec", script], cwd=cwd, env=env, check=True, capture_output=True, text=True).stdout


def write_synthetic(root: Path) -> None:
    for folder in ("app", "tests"):
        (root / folder).mkdir(parents=True)
    (root / "app/__init__.py").touch()
    (root / ".gitignore").write_text("__pycache__\n")
    for number in range(SYNTHETIC_FILES):
        (root / f"app/part_{number}.py").write_text(SYNTHETIC_MODULE)
        (root / f"tests/test_part_{number}.py").write_text(SYNTHETIC_TESTS.format(number=number))
    sh(
        f"git init -q -b main; git add -A; {GIT} commit -qm start\n{SYNTHETIC_CHANGE}{GIT} commit -qam 'Refuse it'",
        root,
    )


class Bench:
    """One suite, in a checkout and a home of its own."""

    def __init__(self, suite: Suite, *, projects: Path, venv: Path, scratch: Path) -> None:
        self.suite = suite
        self.root = scratch / suite.name
        self.home = scratch / f"{suite.name}-home"
        self.home.mkdir()
        os.environ["SOL_HOME"] = str(self.home)
        if suite.name == SYNTHETIC:
            write_synthetic(self.root)
        else:
            sh(f"git clone -q '{projects / suite.name}' {suite.name}", scratch)
        if (projects / suite.name / "node_modules").exists():
            sh(f"cp -a '{projects / suite.name}/node_modules' .", self.root)
        self.commit = sh(f"git rev-parse {suite.commit}", self.root).strip()
        self.on_record: list[tuple[str, dict[str, int]]] = []
        self.parent = f"{self.commit}^"
        self.argv = suite.check.split() or [str(venv / "bin/python"), "-m", "pytest", "-q", "-p", "no:cacheprovider"]
        self.env = {"PYTHONPATH": "src"} if suite.source.startswith("src/") and not suite.check else {}

    def plain_run(self) -> float:
        """Return the seconds that the suite takes with the commit, after an edit of its source file."""
        sh(f"git checkout -qf --detach {self.commit}", self.root)
        comment = "#" if self.suite.source.endswith(".py") else "//"
        with (self.root / self.suite.source).open("a") as source:
            source.write(f"{comment} {time.time_ns()}\n")
        env = {**os.environ, **self.env, "PYTHONDONTWRITEBYTECODE": ""}
        began = time.perf_counter()
        subprocess.run(self.argv, cwd=self.root, env=env, check=True, capture_output=True)
        return time.perf_counter() - began

    def attach(self, worker: str) -> sol_kernel.Sol:
        models = {WORKER: {"worker": "command", "argv": ["sh", "-ec", worker]}}
        (self.home / "config.toml").write_text(tomli_w.dumps({"allowlist": [WORKER], "models": models}))
        return sol_kernel.attach(self.root)

    async def start_at(self, commit: str, **settings: int) -> None:
        """Check the commit out and put its run on record, as a worker that takes its time would find it."""
        sh(f"git checkout -qf --detach {commit}; git clean -qfd", self.root)
        check = {"argv": self.argv, "env": self.env, **settings}
        (self.root / "sol.toml").write_text(tomli_w.dumps({"checks": {"unit": check}}))
        if (commit, settings) in self.on_record:
            return
        self.on_record.append((commit, settings))
        episode = await self.attach("echo note > note.txt").delegate("Write a note.", owns=".")
        require_clean(await episode.wait())
        await episode.close("abandon")

    async def delegate(self, old: str, new: str, paths: str = ".") -> sol_kernel.Episode:
        patch = sh(f"git diff {old} {new} -- {paths}", self.root)
        task = sh(f"git log -1 --format=%s {self.commit}", self.root)
        sol = self.attach(f"git apply <<'END OF PATCH'\n{patch}END OF PATCH\n")
        return await sol.delegate(task, owns=".")

    def runs_so_far(self) -> tuple[int, int]:
        """Return how many runs were admitted, and how many of them were of the whole suite."""
        ledger = sol_kernel.attach(self.root).services.ledger
        bodies = [str(row[0]) for row in ledger.query("SELECT data FROM events WHERE kind = 'admitted'")]
        return len(bodies), sum(1 for body in bodies if '"only":["' not in body)

    def runs_since(self, before: tuple[int, int]) -> str:
        runs, whole = self.runs_so_far()
        return f"{runs - before[0]} runs, {whole - before[1]} whole"

    async def default(self, **settings: int) -> tuple[float, str]:
        await self.start_at(self.parent, **settings)
        before = self.runs_so_far()
        episode = await self.delegate(self.parent, self.commit)
        began = time.perf_counter()
        packet = await episode.wait()
        seconds = time.perf_counter() - began
        require_clean(packet)
        await episode.close("abandon")
        return seconds, f"{self.runs_since(before)}; {packet.grade}"

    async def shards(self) -> tuple[float, str]:
        return await self.default(shards=2)

    async def failure(self) -> tuple[float, str]:
        """The worker takes the commit's fix back, which breaks its tests."""
        await self.start_at(self.commit)
        episode = await self.delegate(self.commit, self.parent, self.suite.source)
        began = time.perf_counter()
        waiting = asyncio.ensure_future(episode.wait())
        while not waiting.done() and not episode.progress().first_failure:
            await asyncio.sleep(POLL_SECONDS)
        seconds = time.perf_counter() - began
        if not (await waiting).blockers:
            raise SystemExit(f"{self.suite.name}: the broken work passed.")
        until_the_packet = time.perf_counter() - began
        await episode.close("abandon")
        return seconds, f"the packet after {until_the_packet:.2f} s"

    async def batch(self) -> tuple[float, str]:
        await self.start_at(self.commit)
        sol = self.attach("""name=$(grep -o 'note-[0-9]*.txt' "$SOL_PROMPT_FILE" | head -1); echo "$name" > "$name" """)
        notes = [f"note-{number}.txt" for number in range(self.suite.batch_tasks)]
        batch = await sol.batch([{"task": f"Write {note}.", "owns": note} for note in notes])
        await batch.wait()
        before = self.runs_so_far()
        began = time.perf_counter()
        await batch.ship()
        seconds = time.perf_counter() - began
        if not all((self.root / note).exists() for note in notes):
            raise SystemExit(f"{self.suite.name}: the batch did not ship whole.\n{batch.render()}")
        return seconds, f"{len(notes)} tasks; {self.runs_since(before)}"


def require_clean(packet: sol_kernel.Packet) -> None:
    if packet.blockers:
        raise SystemExit(packet.render())


async def measure(bench: Bench, rows: list[str], runs: int) -> None:
    """Each time stands beside a plain run of its own, since the speed of a machine drifts."""
    bench.plain_run()  # it fills the tool's caches
    for row in rows:
        plain = []
        ours = []
        for _ in range(1 if row == "batch" else runs):
            seconds, remark = await getattr(bench, row)()
            ours.append(seconds)
            plain.append(bench.plain_run())
        ratios = [one / other for one, other in zip(ours, plain, strict=True)]
        ratio = f"{median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
        cells = [bench.suite.name, row, f"{median(plain):.2f} s", f"{median(ours):.2f} s", ratio, TARGETS[row]]
        print(f"| {' | '.join(cells)} | {remark} |", flush=True)


def main() -> None:
    origins = ", ".join(f"github.com/{suite.origin}" for suite in SUITES if suite.origin)
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"The clones are of {origins}.")
    parser.add_argument("projects", type=Path)
    parser.add_argument("venv", type=Path)
    names = [suite.name for suite in SUITES]
    parser.add_argument("--only", nargs="+", default=[], choices=[*names, *TARGETS], help="these suites or rows alone")
    parser.add_argument("--full-batches", action="store_true", help=f"{BATCH_TASKS} tasks on the long suites too")
    parser.add_argument("--runs", type=int, default=3, help="of each row but the batch's")
    options = parser.parse_args()
    suites = [suite for suite in SUITES if suite.name in options.only] or list(SUITES)
    if options.full_batches:
        suites = [replace(suite, batch_tasks=BATCH_TASKS) for suite in suites]
    rows = [row for row in TARGETS if row in options.only] or list(TARGETS)
    print("| Suite | Case | Plain run | Time | In plain runs | Target | |\n|---|---|---|---|---|---|---|")
    scratch = Path(tempfile.mkdtemp(prefix="sol-verdict-"))
    try:
        for suite in suites:
            bench = Bench(suite, projects=options.projects.absolute(), venv=options.venv.absolute(), scratch=scratch)
            asyncio.run(measure(bench, rows, options.runs))
    finally:
        disk.remove(scratch)


if __name__ == "__main__":
    main()
