"""Measures what the `sol-kernel` command adds on a small project, each figure beside its baseline."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

RUNS = 9
COMMAND = str(Path(sys.executable).with_name("sol-kernel"))
PYTHON_ALONE = [sys.executable, "-c", "pass"]
CHECK = ["sleep", "0.5"]
COMMIT = "git init -q; git add -A; git -c user.name=b -c user.email=b@localhost commit -qm start"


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


def main() -> None:
    with tempfile.TemporaryDirectory() as temporary:
        os.environ["SOL_HOME"] = str(Path(temporary, "home"))
        project = Path(temporary, "project")
        project.mkdir()
        os.chdir(project)
        measure()


if __name__ == "__main__":
    main()
