"""pytest in a folder of its own, and the subtests of both Python runners."""

import functools

import pytest
from support.guest import run_check
from support.marks import slow

from sol_kernel.domain.jobs import Errand
from sol_kernel.judge.guest_notes import with_new_subtest_skips

TWO = "import pytest\ndef test_a(): pass\ndef test_b(): pytest.skip()\ndef test_c(): assert 0\n"
TWINS = {"tests/test_a.py": TWO, "api/tests/test_a.py": TWO, "web/tests/test_a.py": TWO}
BODY = """
        assert "stop" not in lib.PARTS
        for name, part in zip("abc", lib.PARTS):
            with {subtest}(name=name):
                if part == "skip": {skip}("no")
                if part == "divert": lib.give_up()
                assert part != "fail"
"""
AS_A_CASE = "import unittest, lib\nclass T(unittest.TestCase):\n    def test_a(self):"
AS_A_FUNCTION = "import pytest, lib\nclass TestT:\n    def test_a(self, subtests):"
RUNNERS = {
    "unittest": ("unittest", AS_A_CASE + BODY.format(subtest="self.subTest", skip="self.skipTest")),
    "pytest": ("pytest", AS_A_CASE + BODY.format(subtest="self.subTest", skip="self.skipTest")),
    "fixture": ("pytest", AS_A_FUNCTION + BODY.format(subtest="subtests.test", skip="pytest.skip")),
}


@pytest.fixture
def run(tmp_path):
    return functools.partial(run_check, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("configuration", ["pytest.ini", "api/pytest.ini"])
def test_ids_are_paths_in_the_tree_wherever_pytests_root_is(run, configuration):
    files = {**TWINS, configuration: ""}
    result = run(files, "PY -m pytest", cwd="api", env={"PYTEST_ADDOPTS": "-k 'not test_c'"})
    assert result.tests == {"api/tests/test_a.py::test_a": "passed", "api/tests/test_a.py::test_b": "skipped"}
    one = "api/tests/test_a.py::test_c"
    assert run(files, "PY -m pytest", cwd="api", errand=Errand(only=(one,))).tests == {one: "failed"}
    assert run(files, "PY -m pytest", cwd="api", leave_out=(one,)).status == 0


@pytest.mark.slow
def test_acceptance_tests_have_the_fixtures_and_variables_of_the_checks_folder(run):
    files = {
        **TWINS,
        "api/lib/rates.py": "VAT = 20",
        "api/tests/conftest.py": "import pytest\n@pytest.fixture\ndef vat(): return 20",
    }
    accept = "import rates\ndef test_it(vat): assert rates.VAT == vat\n"
    result = run(files, "PY -m pytest", cwd="api", env={"PYTHONPATH": "lib"}, errand=Errand(accept=accept))
    assert result.observed["acceptance"][-1].split("\t")[1] == "passed", result.output


@pytest.mark.slow
def test_plain_pytest_passes_nothing_of_ours_on_to_its_tests(run):
    result = run({"test_a.py": "import os\ndef test_a(): assert 'PYTHONPATH' not in os.environ"}, "PY -m pytest")
    assert result.status == 0


@pytest.mark.sampled
@pytest.mark.parametrize("runner", ["unittest", slow("pytest"), slow("fixture")])
@pytest.mark.parametrize(
    ("before", "after", "passes"),
    [
        ("skip fail", "skip pass", True),
        slow("skip stop", "skip pass", True),
        slow("skip pass", "pass pass", True),
        slow("skip fail", "skip skip", False),
        slow("skip fail", "pass skip", False),
        slow("skip pass pass", "skip pass divert", False),
        slow("pass pass", "pass skip", False),
    ],
)
def test_only_a_subtest_that_is_newly_skipped_counts_against_its_test(run, runner, before, after, passes):
    module, test = RUNNERS[runner]

    def result_with(parts):
        lib = f"import unittest\nPARTS = {parts.split()}\ndef give_up(): raise unittest.SkipTest('no')"
        return run({"test_a.py": test, "lib.py": lib}, f"PY -m {module}")

    work = result_with(after)
    [status] = with_new_subtest_skips(result_with(before), work).tests.values()
    assert status.skipped is not passes, work.output
    assert not status.failing
