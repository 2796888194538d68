"""The first failure shows while the check still runs."""

import asyncio

import pytest
from support.shop import PRICE, QUANTITIES, until

from sol_kernel.display.cards import live_card
from sol_kernel.domain.jobs import Result
from sol_kernel.domain.trees import EMPTY
from sol_kernel.judge.candidate import Candidate
from sol_kernel.lifecycle import first_failure
from sol_kernel.lifecycle.first_failure import HELD_OUT, is_worth_a_short_run, short_run
from sol_kernel.lifecycle.likely_failures import likely_files
from sol_kernel.workspace.objects import FILE, Entry
from sol_kernel.workspace.store import Store

BASE = Result(seconds=10, timings={f"test_{number}.py": 1000 for number in range(10)})
NO_FIX = f"echo 'WORKED = True' >> {PRICE}"


def test_the_short_run_leaves_out_what_comes_soon_and_what_does_not_fit():
    likely = ["test_0.py", "test_new.py", "test_9.py", "test_8.py", "test_7.py"]
    errand = short_run(BASE, ["test_5.py::test_it[1]"], likely)
    assert errand.only == ("test_5.py::test_it", "test_new.py", "test_9.py", "test_8.py")
    assert short_run(BASE, [], ["test_1.py"]) is None


@pytest.mark.parametrize(("cores", "is_worth_it"), [(2, False), (4, True)])
def test_beside_the_judges_runs_a_short_run_needs_an_idle_core(monkeypatch, cores, is_worth_it):
    monkeypatch.setattr("sol_kernel.checks.costs.cores", lambda: cores)
    sharded = Result(seconds=5, timings=BASE.timings, shards=2)
    assert is_worth_a_short_run(sharded, is_beside_the_judge=True) is is_worth_it
    assert is_worth_a_short_run(sharded, is_beside_the_judge=False)


def held_up(shop, file):
    """Adds a test that waits at a gate, on the work only."""
    gate = shop.gate()
    waits = f"if 'WORKED' in open({PRICE!r}).read():\n        os.system({gate.wait!r})"
    shop.write({file: f"import os\n\n\ndef test_waits():\n    {waits}\n"})
    return gate


async def first_failure_of(episode, gate):
    try:
        progress = await asyncio.to_thread(until, lambda: (now := episode.progress()).first_failure and now)
    finally:
        gate.open()
    assert (await episode.wait(120)).blockers
    return progress


@pytest.mark.slow
async def test_the_whole_run_tells_of_a_failure_that_is_not_tolerated(shop, backend):
    gate = held_up(shop, "tests/test_z.py")
    shop.write({"tests/test_a.py": "def test_known():\n    assert False\n"})
    shop.check([shop.python, "-m", "pytest", "-q"], known_failures=["test_known"])
    progress = await first_failure_of(await shop.start(NO_FIX), gate)
    assert progress.first_failure == QUANTITIES
    assert "a test has failed" in str(progress)
    assert QUANTITIES not in str(progress)
    assert all(QUANTITIES in text for text in live_card(progress).values())


@pytest.mark.slow
async def test_a_holdout_is_not_named(shop):
    gate = held_up(shop, "tests/test_z.py")
    progress = await first_failure_of(await shop.start(NO_FIX, holdout=["tests/test_price.py"]), gate)
    assert progress.first_failure == HELD_OUT


@pytest.mark.slow
async def test_the_short_run_finds_what_the_whole_run_has_not_reached(shop, monkeypatch):
    monkeypatch.setattr(first_failure, "_SHORTEST_SUITE_SECONDS", 0)
    monkeypatch.setattr(first_failure, "_GRACE_SECONDS", 60)
    gate = held_up(shop, "tests/test_a.py")
    progress = await first_failure_of(await shop.start(NO_FIX), gate)
    assert progress.first_failure == QUANTITIES


def likely_after(edits, files, timings, folder):
    store = Store(folder / "store")
    store.create()
    base = store.edit(EMPTY, {path: Entry(FILE, store.put(text.encode())) for path, text in files.items()})
    tree = store.edit(base, {path: Entry(FILE, store.put(text.encode())) for path, text in edits.items()})
    likely = likely_files(Candidate(base=base, tree=tree, spec=None, store=store), timings)
    store.close()
    return likely


def test_files_that_mention_the_change_come_first(tmp_path):
    files = {
        "lib.py": "def total():\n    return 1\n\ndef other():\n    return 1\n",
        "test_quick.py": "from lib import other",
        "test_slow.py": "from lib import other",
        "test_sums.py": "from lib import total",
        "test_unrelated.py": "total = 1",
    }
    edits = {"lib.py": files["lib.py"].replace("1", "2", 1), "test_new.py": "", "page.test.js": ""}
    timings = {"test_slow.py": 5, "test_sums.py": 9, "test_quick.py": 1, "test_unrelated.py": 0}
    likely = likely_after(edits, files, timings, tmp_path)
    assert likely == ["test_new.py", "test_sums.py", "test_quick.py", "test_slow.py"]


@pytest.mark.parametrize(
    "source",
    [
        "export async function total() {\n  return 1;\n}\nexport function other() {}\n",
        "const total = () => 1;\nconst other = () => 0;\n",
        "class Cart {\n  static total(all) {\n    if(all) {\n    other();\n    return 1;}\n  }\n  other() {\n  }\n}\n",
        "class Cart {\r\n\ttotal(): number {\r\n\t\treturn 1;\r\n\t}\r\n\tother() {\r\n\t}\r\n}\r\n",
    ],
)
def test_so_they_do_in_javascript(tmp_path, source):
    files = {"lib.ts": source, "a.test.ts": "require('./lib').other()", "b.test.ts": "require('./lib').total()"}
    edits = {"lib.ts": source.replace("1", "2")}
    assert likely_after(edits, files, {"a.test.ts": 1, "b.test.ts": 9}, tmp_path) == ["b.test.ts", "a.test.ts"]
