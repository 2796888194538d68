"""A shard spends nothing on making the tests of another, and yet the same tests run."""

import pytest
from support.guest import run_check

from sol_kernel.checks import costs
from sol_kernel.domain.jobs import Result, Shard, Status

PASSING = "def test_it():\n    pass\n"
PLACED = {"a/test_a.py": 0, "b/test_b.py": 1}
EVERY_OTHER = "def pytest_collection_modifyitems(items):\n    del items[::2]\n"


def test_a_file_costs_its_tests_the_work_around_them_and_their_making():
    result = Result(
        tests={f"a.py::test[{number}]": Status.PASSED for number in range(1000)},
        timings={"a.py": 100},
        observed={"milliseconds to collect": ("30 a.py", "2000 all deselected.py", "soon a.py")},
    )
    assert costs.to_run(result) == {"a.py": 500}
    assert costs.to_its_shard(result) == {"a.py": 530, "all deselected.py": 2000}


@pytest.mark.slow
def test_a_shard_does_not_make_the_tests_of_another(tmp_path):
    telling = "def pytest_generate_tests(metafunc):\n    open('made', 'w').close()\n"
    asking = "import os\n\ndef test_it():\n    assert not os.path.exists('made')\n"
    files = {"a/test_a.py": telling + PASSING, "b/test_b.py": asking}
    result = run_check(tmp_path, files, "PY -m pytest", shard=Shard(index=1, count=2, placed=PLACED))
    assert result.tests == {"b/test_b.py::test_it": Status.PASSED}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("path", "options"), [("conftest.py", ""), ("b/conftest.py", ""), ("chooser.py", "-p chooser")]
)
def test_a_hook_that_chooses_among_the_tests_sees_them_all(tmp_path, path, options):
    files = {"a/test_a.py": PASSING, "b/test_b.py": PASSING, path: EVERY_OTHER}
    result = run_check(tmp_path, files, f"PY -m pytest {options}", shard=Shard(index=1, count=2, placed=PLACED))
    assert result.tests == {"b/test_b.py::test_it": Status.PASSED}
