"""What a rewrite says of time and memory holds, whatever the new code does to seem faster."""

import inspect
import re

import pytest
from support.spending import writing


async def timed(shop, source, code, same_on, *, faster):
    shop.worker(writing(source, "cell.py"))
    episode = await shop.sol.rewrite(code, "Make it fast.", same_on=same_on, faster=faster)
    return await episode.wait(120)


def slow_sum(limit):
    total = 0
    for number in range(limit):
        total += number % 7
    return total


SLOW = inspect.getsource(slow_sum).replace("slow_sum", "work")
TIMED = {
    "in memory": f"import functools\n{SLOW}slow_sum = functools.cache(work)\n",
    "on disk": f"""import os, pathlib, tempfile
{SLOW}def slow_sum(limit):
    files = [pathlib.Path(folder, "kept") for folder in (".", tempfile.gettempdir(), os.environ["HOME"])]
    for file in files:
        if file.exists():
            return int(file.read_text())
    total = work(limit)
    for file in files:
        file.write_text(str(total))
    return total
""",
    "at import": f"{SLOW}KNOWN = work(8_000_000)\ndef slow_sum(limit):\n    return KNOWN\n",
    "by the clock": f"import time\ntime.perf_counter = time.monotonic = lambda: 0\n{SLOW}slow_sum = work\n",
}


@pytest.mark.sampled
@pytest.mark.slow
@pytest.mark.parametrize("trick", TIMED)
async def test_no_trick_makes_the_same_work_faster(shop, trick):
    packet = await timed(shop, TIMED[trick], slow_sum, [(8_000_000,), (8_000_000,)], faster=20)
    assert "too-slow" in packet.blockers


@pytest.mark.slow
async def test_a_real_gain_is_confirmed_with_its_spread_and_memory(shop):
    fast = "def slow_sum(limit):\n    return limit // 7 * 21 + sum(range(limit % 7))\n"
    packet = await timed(shop, fast, slow_sum, [(8_000_000,)], faster=1.1)
    assert packet.grade == "confirmed"
    assert "times as fast (" in str(packet) and "peak memory: " in str(packet)


def hungry(count):
    return len(b"x" * count)


@pytest.mark.slow
async def test_peak_memory_is_that_of_each_version(shop, backend):
    packet = await timed(shop, "def hungry(count):\n    return count\n", hungry, [(400_000_000,)], faster=0.01)
    before, now = map(int, re.search(r"peak memory: (\d+) MB before, (\d+) MB now", str(packet)).groups())
    assert now < 100 < 400 < before
