"""Measures the card of a diff of 5,000 lines in 100 files: the time to draw it, and what it adds to a notebook."""

from __future__ import annotations

import asyncio
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import nbformat

import sol_kernel

FILES = 100
FUNCTIONS = 25  # in each file; a line of each is replaced, which makes two lines of the diff
REDRAWS = 5
MOST_SECONDS = 0.5
MOST_BYTES = 300_000


def module(number: int, *, changed: bool) -> str:
    functions = []
    for index in range(FUNCTIONS):
        rate = f'rates.get("band {index}", 0.2)' if changed else f"0.{index + 1}"
        functions.append(
            f"def total_{number}_{index}(lines, rates):\n"
            f"    net = sum(line.price * line.count for line in lines)\n"
            f"    return round(net * (1 + {rate}), 2)  # with tax\n"
        )
    return "\n\n".join(functions)


def write_modules(checkout: Path, *, changed: bool) -> None:
    for number in range(FILES):
        (checkout / "shop" / f"totals_{number}.py").write_text(module(number, changed=changed))


def make_project(scratch: Path) -> Path:
    """A checkout whose working files differ from its one commit."""
    checkout = scratch / "checkout"
    (checkout / "shop").mkdir(parents=True)
    (checkout / "sol.toml").write_text(f"[checks.unit]\nargv = {json.dumps(['true'])}\n")
    write_modules(checkout, changed=False)
    commit = "git init -q && git add -A && git -c user.name=bench -c user.email=bench@example.invalid commit -qm base"
    subprocess.run(["sh", "-c", commit], cwd=checkout, env={**os.environ, "GIT_CONFIG_GLOBAL": os.devnull}, check=True)
    write_modules(checkout, changed=True)
    return checkout


def saved_bytes(bundle: dict[str, str]) -> int:
    """What the output adds to a notebook's file."""
    cell = nbformat.v4.new_code_cell("episode")
    notebook = nbformat.v4.new_notebook(cells=[cell])
    before = len(nbformat.writes(notebook).encode())
    cell.outputs.append(nbformat.v4.new_output("display_data", {kind: str(text) for kind, text in bundle.items()}))
    return len(nbformat.writes(notebook).encode()) - before


async def measure(scratch: Path) -> bool:
    """Print the figures, and return whether they are within the limits."""
    os.environ["SOL_HOME"] = str(scratch / "home")
    sol = sol_kernel.attach(make_project(scratch))
    episode = await sol.judge()
    packet = await episode.wait()
    seconds = []
    cpu_seconds = []
    sizes = []
    for _ in range(1 + REDRAWS):
        began = time.perf_counter()
        cpu_began = time.process_time()
        bundle = episode._repr_mimebundle_()
        seconds.append(time.perf_counter() - began)
        cpu_seconds.append(time.process_time() - cpu_began)
        sizes.append(saved_bytes(bundle))
    files = packet.reader.files
    sol.close()
    print(f"| Diff | {sum(file.changed for file in files):,} lines in {len(files)} files |")
    print(f"| First drawing, with its imports | {seconds[0] * 1000:.0f} ms ({cpu_seconds[0] * 1000:.0f} ms of CPU) |")
    print(f"| Redrawing, median of {REDRAWS} | {median(seconds[1:]) * 1000:.0f} ms |")
    print(f"| Added to the notebook, at most | {max(sizes) / 1000:.0f} KB |")
    return max(seconds) < MOST_SECONDS and max(sizes) < MOST_BYTES


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(0 if asyncio.run(measure(Path(folder).resolve())) else 1)
