"""unittest and Django's runner report each test, however they are started."""

import functools

import pytest
from support.guest import Files, run_check
from support.marks import slow

from sol_kernel.checks.commands import trace_in
from sol_kernel.domain.jobs import Errand
from sol_kernel.judge.guest_notes import unless_cut_short, without_gatherers

CASE = "import unittest\nclass T(unittest.TestCase):\n    def test_a(self): pass\n"
TWO = CASE + "    def test_b(self): self.fail()\n"
OF_TWO = {"tests/test_two.py::T::test_a": "passed", "tests/test_two.py::T::test_b": "failed"}
SMALL = {"tests/__init__.py": "", "tests/test_two.py": TWO + "if __name__ == '__main__': unittest.main()\n"}
OWN_RUNNER = """
    import sys, unittest
    class Result(unittest.TextTestResult):
        def addSuccess(self, test): print("fine")
    suite = unittest.defaultTestLoader.discover("tests", top_level_dir=".")
    sys.exit(not unittest.TextTestRunner(resultclass=Result, failfast=True).run(suite).wasSuccessful())
"""
EVERY_OUTCOME = {
    "lib.py": '''
        import unittest
        def give_up(): raise unittest.SkipTest("from the source")
        def double(x):
            """
            >>> double(2)
            4
            """
            return 2 * x
    ''',
    "tests/__init__.py": "",
    "tests/test_all.py": r"""
        import doctest, unittest, lib
        class Plain(unittest.TestCase):
            def test_error(self): raise OSError("<a> & \0 \udc80 é")
            @unittest.skip("marked")
            def test_marked(self): pass
            def test_own_skip(self): self.skipTest("own")
            def test_diverted(self): lib.give_up()
            @unittest.expectedFailure
            def test_expected(self): self.fail()
            @unittest.expectedFailure
            def test_unexpected(self): pass
            def test_failing_part(self):
                for number in range(3):
                    with self.subTest(number=number): self.assertNotEqual(number, 1)
            def test_skipped_part(self):
                with self.subTest("part"): self.skipTest("part")
        class BadSetUp(unittest.TestCase):
            @classmethod
            def setUpClass(cls): raise OSError
            def test_a(self): pass
            def test_b(self): pass
        class SkippedSetUp(unittest.TestCase):
            @classmethod
            def setUpClass(cls): raise unittest.SkipTest("whole class")
            def test_a(self): pass
        class BadTearDown(unittest.TestCase):
            @classmethod
            def tearDownClass(cls): raise OSError
            def test_a(self): pass
            def test_b(self): pass
        def load_tests(loader, tests, pattern):
            tests.addTests(doctest.DocTestSuite(lib))
            tests.addTest(BadSetUp("test_a"))
            return tests
    """,
    "tests/test_bad_module.py": CASE + "def setUpModule(): raise OSError\n",
    "tests/test_broken.py": "import absent\n",
    "tests/test_skipped.py": "import unittest\nraise unittest.SkipTest('all')\n",
    "tests/deep/__init__.py": "import absent\n",
    "tests/deep/test_inside.py": CASE,
    "tests/deep/test_tools.py": "",
}
DJANGO = {
    "manage.py": """
        import os, sys
        # Do not use pytest here.
        if __name__ == "__main__":
            os.environ["DJANGO_SETTINGS_MODULE"] = "test_settings"
            from django.core.management import execute_from_command_line
            execute_from_command_line(sys.argv)
    """,
    "test_settings.py": """
        SECRET_KEY = "x"
        INSTALLED_APPS = ["till"]
        DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "db.sqlite3"}}
        TEST_RUNNER = "till.running.Runner"
    """,
    "till/__init__.py": "",
    "till/running.py": "from django.test.runner import DiscoverRunner\nclass Runner(DiscoverRunner): pass\n",
    "till/models.py": "from django.db import models\nclass Line(models.Model): pass\n",
    "till/tests.py": """
        from django.test import TestCase, skipUnlessDBFeature
        from till.models import Line
        class A(TestCase):
            def test_saves(self): Line.objects.create()
            @skipUnlessDBFeature("has_select_for_update")
            def test_locks(self): pass
        class B(TestCase):
            def test_parts(self):
                with self.subTest(1): self.skipTest("no")
    """,
}
OF_DJANGO = {
    "till/tests.py::A::test_saves": "passed",
    "till/tests.py::A::test_locks": "skipped",
    "till/tests.py::B::test_parts": "passed",
}


@pytest.fixture
def run(tmp_path):
    return functools.partial(run_check, tmp_path)


def test_every_outcome(run):
    result = run(EVERY_OUTCOME, "PY -W error -m unittest --failfast")
    assert {test.removeprefix("tests/test_all.py::"): status for test, status in result.tests.items()} == {
        "Plain::test_error": "failed",
        "Plain::test_marked": "skipped",
        "Plain::test_own_skip": "skipped",
        "Plain::test_diverted": "diverted",
        "Plain::test_expected": "xfailed",
        "Plain::test_unexpected": "xpassed",
        "Plain::test_failing_part": "failed",
        "Plain::test_skipped_part": "passed",
        "BadSetUp::test_a": "failed",
        "BadSetUp::test_a[2]": "failed",
        "BadSetUp::test_b": "failed",
        "SkippedSetUp::test_a": "skipped",
        "BadTearDown::test_a": "passed",
        "BadTearDown::test_b": "failed",
        "lib.py::lib.double": "passed",
        "tests/test_bad_module.py::T::test_a": "failed",
        "tests/test_broken.py": "unloadable",
        "tests/test_skipped.py": "file-skipped",
        "tests/deep/test_inside.py": "unloadable",
    }
    assert "sol_guest" not in result.output


@pytest.mark.parametrize(
    ("command", "script"),
    [
        ("PY runtests.py", ""),
        slow("PY tests/test_two.py", ""),
        slow("PY -m unittest tests.test_two", ""),
        slow("PY -m unittest discover -s tests -b", ""),
        slow("sh check.sh", "cd tests && $PY -m unittest"),
        slow("sh check.sh", 'PYTHONPATH="$PWD:tests" $PY -m unittest'),
        slow("env PYTHONPATH=. PY -m unittest", ""),
    ],
)
def test_however_it_is_started(run, command, script):
    result = run({**SMALL, "runtests.py": OWN_RUNNER, "check.sh": script}, command)
    assert result.tests == OF_TWO, result.output
    assert result.status == 1


@pytest.mark.slow
@pytest.mark.parametrize("name", ["tests.test_two", "tests.test_two.T.test_a", "tests/test_two.py"])
@pytest.mark.parametrize("broken", ["tests/test_two.py", "tests/__init__.py"])
def test_a_named_module_that_does_not_load(run, name, broken):
    result = run({**SMALL, broken: "import absent"}, f"PY -m unittest {name}")
    assert result.tests == {"tests/test_two.py": "unloadable"}


@pytest.mark.slow
def test_a_named_class_that_is_missing_stands_for_its_file(run):
    assert run(SMALL, "PY -m unittest tests.test_two.Absent").tests == {"tests/test_two.py": "unloadable"}


@pytest.mark.slow
def test_lines_are_seen_to_run_though_another_tracer_starts(run):
    files = {**SMALL, "go.py": "import sys, unittest\nsys.settrace(None)\nunittest.main('tests.test_two')"}
    errand = Errand(observers={"lines": {"statements": {"tests/test_two.py": [[2, 2]]}, "seconds": None}})
    assert "tests/test_two.py:2" in run(files, "PY go.py", errand=errand).observed["lines"]


@pytest.mark.slow
def test_a_suite_may_hold_any_callable(run):
    loading = "def load_tests(_, tests, __):\n    tests.addTest(lambda result: None)\n    return tests\n"
    assert run({"test_a.py": CASE + loading}, "PY -m unittest").tests == {"test_a.py::T::test_a": "passed"}


@pytest.mark.slow
def test_a_module_that_only_gathers_doctests_is_not_lost_once_it_loads(run):
    files = {"test_docs.py": "import doctest, lib\ndef load_tests(*_): return doctest.DocTestSuite(lib)\n"}
    base = run({**files, "lib.py": "import absent"}, "PY -m unittest")
    assert base.tests == {"test_docs.py": "unloadable"}
    assert without_gatherers(base, run({**files, "lib.py": "'>>> 1\\n1'"}, "PY -m unittest")).tests == {}
    assert without_gatherers(base, run({**files, **SMALL, "lib.py": ""}, "PY -m unittest")).tests == base.tests


@pytest.mark.parametrize(
    "leaving",
    [
        "import os; os._exit(0)",
        slow("import sys; sys.exit(0)"),
        slow(CASE + "    def test_b(self): import os; os._exit(0)"),
        slow(CASE + "def tearDownModule(): raise SystemExit(0)"),
    ],
)
def test_a_run_that_exits_early_is_no_pass(run, leaving):
    script = "$PY -m unittest test_a && $PY -m unittest test_b"
    result = run({"test_a.py": CASE, "test_b.py": leaving, "check.sh": script}, "sh check.sh")
    assert result.status == 0
    assert unless_cut_short(result).tests is None


@pytest.mark.slow
@pytest.mark.parametrize("command", ["PY test_outer.py", "PY -m unittest test_outer", "PY -m pytest test_outer.py"])
def test_only_the_outer_run_counts(run, command):
    outer = """
        import os, subprocess, sys, unittest
        EARLY = dict(os.environ)
        class T(unittest.TestCase):
            def test_a(self):
                unittest.main("tests.test_two", argv=["inner"], exit=False)
                subprocess.run([sys.executable, "-m", "unittest", "tests.test_two"])
                subprocess.run([sys.executable, "-m", "pytest", "tests"])
                if "pytest" not in sys.modules:
                    subprocess.run([sys.executable, "-m", "unittest", "tests.test_two"], env=EARLY)
        if __name__ == "__main__": unittest.main()
    """
    result = run({**SMALL, "test_outer.py": outer, "check.sh": command.replace("PY", "$PY")}, "sh check.sh")
    assert unless_cut_short(result).tests == {"test_outer.py::T::test_a": "passed"}, result.output


@pytest.mark.slow
@pytest.mark.parametrize(
    ("job", "tests"),
    [
        ({"errand": Errand(only=("tests/test_two.py::T::test_a",))}, {"tests/test_two.py::T::test_a": "passed"}),
        ({"errand": Errand(only=("test_one.py",))}, {"test_one.py::T::test_a": "passed"}),
        ({"leave_out": (*OF_TWO, "test_one.py::T::test_a")}, {}),
        ({"list_only": True}, dict.fromkeys([*OF_TWO, "test_one.py::T::test_a"], "passed")),
    ],
)
def test_selection(run, job, tests):
    result = run({**SMALL, "test_one.py": CASE}, "PY -m unittest", **job)
    assert result.tests == tests
    assert result.status == 0


@pytest.mark.slow
def test_the_checks_folder_import_path_and_start_up_file_hold(run):
    test = (
        "import sitecustomize, sys\nassert sitecustomize.OURS\nassert not any('guest' in path for path in sys.path)\n"
    )
    files = {"api/lib/sitecustomize.py": "OURS = True", "api/test_a.py": test + CASE, "test_a.py": ""}
    result = run(files, "PY -m unittest", cwd="api", env={"PYTHONPATH": "lib"})
    assert result.tests == {"api/test_a.py::T::test_a": "passed"}, result.output


@pytest.mark.slow
@pytest.mark.parametrize(
    "command", ["PY manage.py test", "PY manage.py test --parallel 2", "PY -m django test --settings=test_settings"]
)
def test_django(run, command):
    result = run(DJANGO, command)
    assert unless_cut_short(result).tests == OF_DJANGO, result.output
    assert result.status == 0
    assert len(result.observed["subtests skipped"]) == 1
    one = "till/tests.py::B::test_parts"
    assert run(DJANGO, command, errand=Errand(only=(one,))).tests == {one: "passed"}
    assert run(DJANGO, command, list_only=True).tests.keys() == OF_DJANGO.keys()


@pytest.mark.slow
def test_acceptance_tests_wait_until_django_has_its_settings(run):
    accept = "from till.models import Line\ndef test_it(): Line.objects.create()\n"
    result = run(DJANGO, "PY manage.py test", errand=Errand(accept=accept))
    assert result.observed["acceptance"][-1].split("\t")[1] == "passed", result.output


@pytest.mark.parametrize(
    ("command", "is_direct"),
    [
        ("python3 -m unittest discover", True),
        ("coverage run --source app -m unittest", True),
        ("./manage.py test", True),
        (".venv/bin/python -Wa manage.py test app", True),
        ("python -m django test", True),
        ("django-admin test", True),
        ("python -I -m unittest", False),
        ("env -i python -m unittest", False),
        ("make unittest", False),
        ("python manage.py check", False),
        ("mypy django test", False),
    ],
)
def test_commands_that_are_sure_to_report(command, is_direct):
    assert trace_in(Files({}), "", command.split()).direct is is_direct


def test_the_runner_that_django_is_told_to_load_is_known():
    assert "till.running" in trace_in(Files(DJANGO), "", ["python", "manage.py", "test"]).plugins
    assert "qa.run" in trace_in(Files({}), "", ["django-admin", "test", "--testrunner=qa.run.Runner"]).plugins


def test_coverage_is_followed_past_its_options():
    trace = trace_in(Files({"go.py": OWN_RUNNER}), "", ["coverage", "run", "--source=app", "--branch", "go.py"])
    assert trace.scripts == {"go.py"}
    assert trace.can_select_tests
