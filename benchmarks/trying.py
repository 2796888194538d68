"""Measures how long `episode.run` takes beyond the cell's own work. See docs/benchmarks.md."""

from __future__ import annotations

import asyncio
import os
import sys
import tempfile
import time
import venv
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd
import tomli_w

import sol_kernel
from sol_kernel.base import disk

CELL = "from shop.price import total\nprint(total([(2, 3)]))"
FIRST_RUNS = 5
LATER_RUNS = 50
FRAME_MEGABYTES = 100


def report(what: str, seconds: list[float]) -> None:
    print(f"| {what} | {median(seconds) * 1000:,.0f} ms | {max(seconds) * 1000:,.0f} ms |", flush=True)


async def episode_in(scratch: Path, backend: str, python: str) -> tuple[sol_kernel.Sol, sol_kernel.Episode]:
    """Undecided work on a new project, whose check runs on this Python."""
    folder = Path(tempfile.mkdtemp(dir=scratch))
    package = folder / "project/src/shop"
    package.mkdir(parents=True)
    (package / "price.py").write_text("def total(lines):\n    return sum(price for price, qty in lines)\n")
    (folder / "project/sol.toml").write_text(tomli_w.dumps({"checks": {"unit": {"argv": [python, "-c", "pass"]}}}))
    fix = ["sed", "-i", "s/(price for/(price * qty for/", "src/shop/price.py"]
    models = {"local/script": {"worker": "command", "argv": fix}}
    config = {"allowlist": list(models), "models": models, "sandbox": {"backend": backend}}
    (folder / "home").mkdir()
    (folder / "home/config.toml").write_text(tomli_w.dumps(config))
    os.environ["SOL_HOME"] = str(folder / "home")
    sol = sol_kernel.attach(folder / "project")
    episode = await sol.delegate("Multiply each price by its quantity.", owns="src")
    await episode.wait()
    return sol, episode


async def timed(episode: sol_kernel.Episode, **variables: object) -> float:
    began = time.perf_counter()
    result = await episode.run(CELL, variables=variables)
    seconds = time.perf_counter() - began
    assert result.text == "6", result
    return seconds


async def measure(scratch: Path) -> None:
    venv.create(scratch / "bare", symlinks=True)
    pythons = {"its own ipykernel": sys.executable, "ours lent": str(scratch / "bare/bin/python")}
    print("| Run | Median | Slowest |\n|---|---|---|")
    for backend in ("bubblewrap", "landlock"):
        for label, python in pythons.items():
            sol, episode = await episode_in(scratch, backend, python)
            first = []
            for _ in range(FIRST_RUNS):
                sol.close()
                first.append(await timed(episode))
            report(f"{backend}, {label}: the first", first)
            report(f"{backend}, {label}: later ones", [await timed(episode) for _ in range(LATER_RUNS)])
            if python == sys.executable:
                frame = pd.DataFrame(np.random.default_rng(0).random((FRAME_MEGABYTES * 10**6 // 80, 10)))
                with_frame = [await timed(episode, df=frame) for _ in range(FIRST_RUNS)]
                report(f"{backend}, {label}: with a frame of {FRAME_MEGABYTES} MB", with_frame)
            sol.close()


def main() -> None:
    scratch = Path(tempfile.mkdtemp(prefix="sol-bench-")).resolve()
    try:
        asyncio.run(measure(scratch))
    finally:
        disk.remove(scratch)


if __name__ == "__main__":
    main()
