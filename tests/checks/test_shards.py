"""A run that is split by file has each test once, and passes only if each part does."""

import json

import pytest
from support.guest import run_check
from support.shop import PRICE, refused

from sol_kernel.checks.commands import trace
from sol_kernel.checks.runners.python_check import usual_check
from sol_kernel.checks.shards.balance import balanced, improved, shard_of
from sol_kernel.checks.shards.merging import merged
from sol_kernel.checks.shards.obstacles import why_not_split
from sol_kernel.checks.shards.splits import Splits
from sol_kernel.domain.config import Check, Confinement
from sol_kernel.domain.config_files import parse_project
from sol_kernel.domain.jobs import Result, Shard, Status

PASSING = "def test_it():\n    pass\n"
CASE = "import unittest\n\nclass Case(unittest.TestCase):\n    def test_it(self):\n        pass\n"


def part(status=0, met="1", **tests):
    return Result(
        status=status, tests={name: Status(word) for name, word in tests.items()}, observed={"files shared out": (met,)}
    )


def test_an_empty_shard_does_not_fail_the_run():
    whole = merged([part(a="passed"), part()], is_direct=True)
    assert whole.status == 0
    assert whole.tests == {"a": Status.PASSED}
    assert whole.shards == 2


@pytest.mark.parametrize(
    "other", [Result(status=0), Result(status=-9), Result(stopped="time limit"), part(met="2", b="passed")]
)
def test_a_shard_that_may_have_lost_tests_leaves_no_report(other):
    whole = merged([part(a="passed"), other], is_direct=True)
    assert whole.tests is None
    assert whole.status != 0


@pytest.mark.parametrize("other", [part(1, b="passed"), part(0, b="failed"), part(3, b="failed")])
def test_one_shards_failure_does_not_excuse_anothers_exit(other):
    assert merged([part(1, a="failed"), other], is_direct=True).bad_report


def test_balance(rng):
    weights = {f"tests/test_{number}.py": int(rng.expovariate(1 / 500)) for number in range(600)}
    split = balanced(weights, 4)
    loads = [sum(weight for file, weight in weights.items() if shard_of(file, split) == index) for index in range(4)]
    assert max(loads) < 1.02 * min(loads)
    assert len(split.placed) <= 200
    assert improved(split, weights) is split


@pytest.fixture
def splits(tmp_path):
    def make(episode="one", base="base"):
        check = Check(argv=("pytest",))
        return Splits(folder=tmp_path, check=check, base=base, episode=episode, count=2, test_files=list("abcd"))

    return make


def timed(status):
    return Result(status=status, tests={}, shards=2, timings={"a": 900, "b": 0, "c": 900, "d": 0})


def test_the_work_is_balanced_by_the_base_and_serves_as_the_next_one(splits):
    first = splits().of("base")
    splits().learn(timed(0))
    of_work = splits().of("work")
    assert shard_of("a", of_work) != shard_of("c", of_work)
    assert splits().of("base") == first
    assert splits("two", base="work").of("work") == of_work


def test_a_base_with_failures_is_split_as_the_work_is(splits):
    first = splits().of("base")
    splits().learn(timed(1))
    assert splits().of("base") == splits().of("work") != first


def test_work_that_has_begun_keeps_its_split(splits):
    first = splits().of("work")
    splits().learn(timed(1))
    assert splits().of("base") == splits().of("work") == first


def test_a_damaged_split_is_not_used(splits, tmp_path):
    first = splits().of("base")
    for file in tmp_path.iterdir():
        file.write_text(json.dumps({"index": 0, "count": 2, "placed": {"a": 7}}))
    assert splits().of("base") == first


@pytest.mark.parametrize(
    ("command", "settings", "why"),
    [
        ("python -m pytest", "fail_under = 90", None),
        ("python -m pytest --cov", "fail_under = 90", "coverage"),
        ("pytest", "addopts = '--cov=x --cov-fail-under=90'", "coverage"),
        ("pytest --cov", "# fail_under = 90", None),
        ("coverage run -m pytest && coverage report --fail-under=9", "", "coverage"),
        ("ruff check && uv run pytest", "", None),
        ("python manage.py test", "", None),
        ("pytest && go test ./...", "", "only pytest"),
        ("cargo test", "", "only pytest"),
        ("jest && vitest run", "", "only pytest"),
        ("jest && node --test", "", "only pytest"),
        ("c8 --check-coverage jest", "", "coverage threshold"),
    ],
)
def test_what_must_run_whole(command, settings, why):
    argv = ("sh", "-c", command) if "&&" in command else tuple(command.split())
    files = {"pyproject.toml": settings.encode(), "manage.py": b"import django.core.management"}
    found = trace(argv, files.get)
    reason = why_not_split(Check(argv=argv), found, Confinement(), lambda path: files.get(path, b"").decode())
    assert why in reason if why else reason is None


@pytest.mark.parametrize(("written", "read"), [("4", 4), ('"4"', 4), ('" Auto "', "auto")])
def test_values(written, read):
    project = parse_project(f"[checks.unit]\nargv = ['x']\nshards = {written}".encode(), "sol.toml")
    assert project.checks["unit"].shards == read


@pytest.mark.parametrize("written", ["0", "-1", "100000", "true", "2.5", '"many"', "[2]"])
def test_bad_values(written):
    with refused("config-invalid", "shards"):
        parse_project(f"[checks.unit]\nargv = ['x']\nshards = {written}".encode(), "sol.toml")


@pytest.mark.parametrize(
    ("name", "text", "shards"),
    [
        ("pytest.ini", "[pytest]\naddopts = -q -n auto", "auto"),
        ("pyproject.toml", '[tool.pytest.ini_options]\naddopts = [\n  "-n",\n  "4",\n]', "auto"),
        ("requirements-dev.txt", "pytest-xdist>=3", "auto"),
        ("Makefile", "test:\n\tpytest -n4", "auto"),
        ("Makefile", "test:\n\tpytest | tail -n 4", 1),
        ("pytest.ini", "[pytest]\n# addopts = -n auto", 1),
    ],
)
def test_init_follows_xdist(tmp_path, name, text, shards):
    (tmp_path / "test_it.py").write_text(PASSING)
    (tmp_path / name).write_text(text)
    assert usual_check(tmp_path).shards == shards


MIXED = {
    "pytest.ini": "[pytest]\naddopts = -x --doctest-modules --doctest-glob=*.txt\n",
    "pkg/__init__.py": '"""\n>>> 1\n1\n"""\n',
    "notes.txt": ">>> 2\n3\n",
    "tests/test_broken.py": "import missing\n",
    "tests/test_a.py": PASSING,
    "tests/test_b.py": PASSING,
    "tests/test_c.py": CASE,
}
CASES = {"test_a.py": CASE, "test_b.py": CASE, "test_broken.py": "import missing\n"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("files", "command", "count"),
    [
        (MIXED, "PY -m pytest", 3),
        (MIXED, "PY -m pytest -n 2", 2),
        (MIXED, "PY -m pytest tests/test_a.py::test_it tests/test_b.py", 3),
        (MIXED, "PY -m pytest tests/test_a.py -k nothing", 2),
        (CASES, "PY -m unittest", 5),
    ],
)
def test_each_test_runs_in_one_shard(tmp_path, files, command, count):
    whole = run_check(tmp_path, files, command)
    parts = [run_check(tmp_path, files, command, shard=Shard(index=index, count=count)) for index in range(count)]
    assert sorted(test for one in parts for test in one.tests) == sorted(whole.tests)
    together = merged(parts, is_direct=True)
    assert together.tests == whole.tests
    assert together.status == whole.status
    assert together.bad_report is None


@pytest.mark.slow
async def test_a_sharded_delegation(shop, backend):
    shop.check([shop.python, "-m", "pytest", "-q"], shards=3)
    episode, packet = await shop.run()
    assert packet.grade == "confirmed"
    assert packet.facts["tests"]["passed"] == 3
    assert "3 shards" in packet.facts["degradations"]["sharded"]
    assert shop.whole_runs().count(episode.record.tree) == 3
    await episode.close("ship")
    await shop.run(f"echo '# more' >> {PRICE}")
    assert shop.whole_runs().count(episode.record.tree) == 3


@pytest.mark.slow
async def test_a_shard_that_leaves_early_blocks(shop):
    shop.check([shop.python, "-m", "pytest", "-q"], shards=2)
    _, packet = await shop.run(f"fix; echo 'import os; os._exit(0)' >> {PRICE}")
    assert "bad-report" in packet.blockers


@pytest.mark.slow
async def test_a_python_that_cannot_be_reached_runs_whole(shop):
    shop.check([shop.python, "-I", "-m", "pytest", "-q"], shards=2)
    episode, packet = await shop.run()
    assert packet.grade == "confirmed"
    assert "not-sharded" in packet.degradations
    assert shop.whole_runs().count(episode.record.tree) == 1


@pytest.mark.slow
def test_a_test_may_lean_on_what_another_shards_file_imports(tmp_path):
    leaning = "import sys\n\ndef test_it():\n    assert 'wave' in sys.modules\n"
    files = {"test_a.py": "import wave\n", "test_b.py": leaning}
    shard = Shard(index=1, count=2, placed={"test_a.py": 0, "test_b.py": 1})
    assert run_check(tmp_path, files, "PY -m pytest", shard=shard).tests == {"test_b.py::test_it": Status.PASSED}


@pytest.mark.slow
async def test_the_work_is_not_blamed_for_a_balance_that_parts_two_tests(shop, monkeypatch):
    shop.sh("rm tests/* && touch tests/test_b.py")
    shop.write(
        {
            "tests/test_a.py": "import sys\n\ndef test_sets():\n    sys.is_set = True\n",
            "tests/test_c.py": "import sys\n\ndef test_needs():\n    assert sys.is_set\n",
        }
    )
    apart = Shard(index=0, count=2, placed={"tests/test_a.py": 0, "tests/test_c.py": 1})
    monkeypatch.setattr("sol_kernel.checks.shards.splits.improved", lambda *_: apart)
    shop.check([shop.python, "-m", "pytest", "-q"], shards=2)
    episode, packet = await shop.run()
    assert not packet.blockers
    assert shop.whole_runs().count(episode.record.tree) == 4
    later, _ = await shop.run(f"echo '# more' >> {PRICE}")
    assert shop.whole_runs().count(later.record.tree) == 2
