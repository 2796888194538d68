"""Measures what a change to the dependencies adds to the cache, and what a run of a large suite adds to the ledger."""

from __future__ import annotations

import argparse
import json
import random
import shutil
import statistics
import sysconfig
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import msgspec

from sol_kernel.base import disk
from sol_kernel.checks.dependencies import Dependencies
from sol_kernel.domain.events import Checked
from sol_kernel.domain.jobs import Result, Status
from sol_kernel.ledger.log import Log

TESTS = 20_000
TESTS_IN_A_FILE = 40
RUNS = 10
READS = 15
MEGABYTE = 1e6


def cost_of(folder: Path, step: Callable[[], object]) -> str:
    """The time that a step takes, and what it adds to a folder."""
    before = disk.size_of(folder)
    began = time.perf_counter()
    cpu_began = time.process_time()
    step()
    seconds = f"{time.perf_counter() - began:.2f} s ({time.process_time() - cpu_began:.2f} s of CPU)"
    return f"{seconds}, {(disk.size_of(folder) - before) / MEGABYTE:.0f} MB"


def snapshots(root: Path, log: Log, packages: Path) -> None:
    source = root / "checkout/.venv"
    cache = root / "cache"
    shutil.copytree(packages, source, symlinks=True)
    dependencies = Dependencies(cache, log)

    def snapshot() -> None:
        dependencies.snapshot(source, source.parent, {})

    whole = cost_of(cache, snapshot)
    (source / "new.py").write_text("x = 1\n")
    size = disk.size_of(source) / MEGABYTE
    print(f"| One new file among {size:.0f} MB of packages | {cost_of(cache, snapshot)} | A whole copy: {whole} |")


def milliseconds(step: Callable[[], object]) -> float:
    times = []
    for _ in range(READS):
        began = time.process_time()
        step()
        times.append(time.process_time() - began)
    return 1000 * statistics.median(times)


def ledger_bytes(log: Log) -> int:
    return int(log.value("PRAGMA page_count") * log.value("PRAGMA page_size"))


def results(log: Log) -> None:
    rng = random.Random(0)
    words = [name.lower() for name in dir(Path) + dir(str) if not name.startswith("_")]

    def test_id(number: int) -> str:
        return f"tests/unit/test_part_{number // TESTS_IN_A_FILE}.py::test_{'_'.join(rng.sample(words, 5))}[{number}]"

    tests = dict.fromkeys(map(test_id, range(TESTS)), Status.PASSED)
    sizes = [ledger_bytes(log)]
    for _ in range(RUNS + 1):
        tests[test_id(rng.randrange(TESTS))] = Status.FAILED
        checked = Checked(result=Result(tests=tests))
        log.write("", checked, key="job")
        sizes.append(ledger_bytes(log))
    plain = disk.encode(checked)
    as_json = f"Plain JSON: {len(plain) / 1000:,.0f} KB"
    print(f"| The first result of {TESTS:,} tests | {(sizes[1] - sizes[0]) / 1000:,.0f} KB | {as_json} |")
    print(f"| A later one, with a new test | {(sizes[-1] - sizes[1]) / RUNS / 1000:,.0f} KB | {as_json} |")

    log.query("CREATE TABLE plain AS SELECT ? AS data", plain)
    ours = milliseconds(lambda: log.latest(Checked, "job"))
    baseline = milliseconds(lambda: msgspec.convert(json.loads(log.value("SELECT data FROM plain")), Checked))
    print(f"| Reading it | {ours:.1f} ms | Plain JSON: {baseline:.1f} ms |")

    def read_anew() -> None:
        with closing(Log(log.path)) as other:
            other.latest(Checked, "job")

    print(f"| A kernel's first reading | {milliseconds(read_anew):.1f} ms | Plain JSON: {baseline:.1f} ms |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--packages", type=Path, default=sysconfig.get_path("purelib"), help="the folder to snapshot")
    packages = parser.parse_args().packages
    print("| Measure | Result | Baseline |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        log = Log(Path(folder) / "ledger.sqlite")
        snapshots(Path(folder), log, packages)
        results(log)
        log.close()


if __name__ == "__main__":
    main()
