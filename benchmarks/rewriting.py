"""Measure what `sol.rewrite` adds to the functions' own time, and to the kernel's memory, on a large frame.

Each row runs in a process of its own, so that no earlier one has raised its memory.
"""

from __future__ import annotations

import argparse
import asyncio
import os
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

import sol_kernel
from sol_kernel.scratch import make_project, scripted

PAUSE_SECONDS = 0.2  # in the old functions, so that there is something to gain
RIGHT = "swap 'time.sleep(.*)' pass cell.py"
WRONG = f"{RIGHT}; swap '. 2)' '* 3)' cell.py"
ROWS = {  # the frame's kind, the function, what the worker does to it, and `faster`
    "Numbers in, a summary out": ("numbers", "summary", RIGHT, None),
    "Numbers in and out": ("numbers", "doubled", RIGHT, None),
    "Text and numbers in and out": ("text", "doubled", RIGHT, None),
    "The same, with a wrong result": ("text", "doubled", WRONG, None),
    "Numbers in, a summary out, timed": ("numbers", "summary", RIGHT, 2),
}


def summary(frame):
    time.sleep(PAUSE_SECONDS)
    return frame["amount"].describe()


def doubled(frame):
    time.sleep(PAUSE_SECONDS)
    return frame.assign(amount=frame["amount"] * 2)


def make_frame(kind: str, megabytes: int) -> pd.DataFrame:
    random = np.random.default_rng(1)
    if kind == "numbers":
        columns = ["amount", *(f"measure_{number}" for number in range(9))]
        return pd.DataFrame(random.random((megabytes * 12_500, 10)), columns=columns, copy=False)
    sample = _with_text(random, 100_000)  # its size depends on whether pyarrow is installed
    return _with_text(random, int(megabytes * 1e6 * len(sample) / sample.memory_usage(deep=True).sum()))


def _with_text(random: np.random.Generator, rows: int) -> pd.DataFrame:
    frame = pd.DataFrame(random.random((rows, 4)), columns=["amount", "tax", "weight", "score"])
    frame["customer"] = [f"customer {number % 100_000}" for number in range(rows)]
    return frame


class PeakMemory:
    def __init__(self) -> None:
        self._process = psutil.Process()
        self._before = self._peak = self._process.memory_info().rss
        threading.Thread(target=self._watch, daemon=True).start()

    def _watch(self) -> None:
        while True:
            self._peak = max(self._peak, self._process.memory_info().rss)
            time.sleep(0.005)

    @property
    def added(self) -> int:
        return self._peak - self._before


async def measure(row: str, megabytes: int, root: Path) -> None:
    kind, name, script, faster = ROWS[row]
    scratch = make_project(root, {"local/script": scripted(script)})
    os.environ["SOL_HOME"] = str(scratch.home)
    sol = sol_kernel.attach(scratch.project)
    await sol.preflight("none")  # the sandbox is proved once for each machine
    function = globals()[name]
    frame = make_frame(kind, megabytes)
    size = frame.memory_usage(deep=True).sum()
    began = time.perf_counter()
    function(frame)
    of_old = time.perf_counter() - began
    of_new = of_old - PAUSE_SECONDS

    memory = PeakMemory()
    began = time.perf_counter()
    packet = await (await sol.rewrite(function, "Make it fast.", same_on=[(frame,)], faster=faster)).wait()
    seconds = time.perf_counter() - began
    # Only what must be waited for: the old code's two runs are side by side, and a timing has two rounds at least.
    own = of_old + of_new + (2 * (of_old + of_new) if faster else 0)
    cells = [row, f"{size / 1e6:.0f} MB", packet.grade, f"{seconds - own:.1f} s", f"{memory.added / size:.2f}"]
    print(f"| {' | '.join(cells)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=100)
    parser.add_argument("--row", choices=ROWS)
    options = parser.parse_args()
    if options.row:
        with tempfile.TemporaryDirectory() as root:
            asyncio.run(measure(options.row, options.megabytes, Path(root).resolve()))
        return
    print("| Case | Frame | Grade | Added time | Added memory, in frames |\n|---|---|---|---|---|", flush=True)
    for row in ROWS:
        subprocess.run([sys.executable, __file__, "--megabytes", str(options.megabytes), "--row", row], check=True)


if __name__ == "__main__":
    main()
