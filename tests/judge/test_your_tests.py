"""Acceptance tests run with the check's interpreter and import paths, whatever the check is."""

import sys

import pytest
from support.shop import PRICE, refused

ACCEPT = "from shop.price import total\nassert total([(7, 6)]) == 42"
WRONG = f"swap 'sum(price for' 'sum(price + qty for' {PRICE}"
UNIT = "import unittest\n\n\nclass T(unittest.TestCase):\n    def test_a(self):\n        pass\n"
OWN_RUNNER = """
import sys
sys.path.insert(0, "src")
exec(compile(open("tests/test_tax.py").read(), "tests/test_tax.py", "exec"))
"""
DJANGO = {
    "manage.py": """
import sys, django.conf, django.core.management
sys.path.insert(0, "src")
database = {"ENGINE": "django.db.backends.sqlite3", "NAME": "development.sqlite3"}
django.conf.settings.configure(INSTALLED_APPS=["till"], DATABASES={"default": database})
django.core.management.execute_from_command_line()
""",
    "till/__init__.py": "",
    "till/models.py": "from django.db import models\nclass Line(models.Model):\n    price = models.IntegerField()\n",
    "till/tests.py": UNIT,
}
CHECKS = {
    "a selection": ("{python} -m pytest -q tests/test_tax.py::test_vat -k vat -m 'not slow' -x", {}),
    "no plugins": ("PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {python} -m pytest -q", {}),
    "a subfolder": ("cd tests && {python} -m pytest -q", {}),
    "its own import path": ("PYTHONPATH=src {python} -m pytest -q -c /dev/null tests", {}),
    "a step that fails on the base": (f"grep -q 'price . qty for' {PRICE} && {{python}} -m pytest -q", {}),
    "unittest": ("PYTHONPATH=src {python} -m unittest discover -s tests", {"tests/test_unit.py": UNIT}),
    "a runner of its own": ("{python} run.py", {"run.py": OWN_RUNNER}),
    "no tests": ("{python} -m compileall -q src", {}),
}


@pytest.fixture
def untested(shop):
    (shop.root / "tests/test_price.py").unlink()
    return shop


async def test_one_assert_tells_the_right_fix_from_the_wrong_one(untested):
    episode, packet = await untested.run(WRONG, accept=ACCEPT)
    assert packet.blockers == ["accept-failed"]
    trusted, _, fenced = packet.render().partition(packet.fence)
    assert "assert 13 == 42" in fenced
    assert "42" not in trusted.replace(episode.id, "")
    _, packet = await untested.run("fix", accept=ACCEPT)
    assert packet.grade == "confirmed"
    assert packet.judgement.files == (PRICE,)


@pytest.mark.sampled
@pytest.mark.slow
@pytest.mark.parametrize(("command", "files"), CHECKS.values(), ids=CHECKS)
async def test_they_run_whatever_the_check_is(untested, command, files):
    untested.write({"check.sh": command.format(python=untested.python) + "\n", **files})
    untested.check(["sh", "check.sh"])
    episode, packet = await untested.run("fix", accept=ACCEPT)
    assert "1 pass; 1 fail without the change, by an assertion" in packet.render()
    assert packet.grade == "confirmed"
    packet = await episode.amend(accept=ACCEPT.replace("42", "41"))
    assert packet.blockers == ["accept-failed"]


@pytest.mark.slow
async def test_they_run_on_each_back_end_in_the_projects_own_environment(untested, backend):
    site = untested.own_venv()
    (site / "only_here.py").write_text("ANSWER = 42\n")
    _, packet = await untested.run("fix", accept=f"import only_here\n{ACCEPT} == only_here.ANSWER")
    assert packet.grade == "confirmed"


@pytest.mark.slow
async def test_functions_get_the_projects_fixtures(untested):
    untested.write({"tests/conftest.py": "import pytest\n\n\n@pytest.fixture\ndef cart():\n    return [(7, 6)]\n"})
    source = """
        import pytest
        from shop.price import total

        @pytest.mark.parametrize("times", [0, 2])
        def test_carts(cart, times):
            assert total(cart * times) == 42 * times
    """
    _, packet = await untested.run("fix", accept=source)
    assert "2 pass; 1 fail without the change" in packet.render()


@pytest.mark.slow
async def test_they_run_on_a_python_without_pytest(untested):
    site = untested.own_venv()
    (site / "pytest").rename(site / "gone")
    untested.check([".venv/bin/python", "-m", "compileall", "-q", "src"])
    source = """
        import unittest
        from shop.price import total

        async def test_async():
            assert total([(7, 6)]) == 42

        class TestPlain:
            def test_empty(self):
                assert total([]) == 0

        class Case(unittest.TestCase):
            def setUp(self):
                self.lines = [(2, 2)]

            def test_case(self):
                self.assertEqual(total(self.lines), 4)
    """
    _, packet = await untested.run("fix", accept=source)
    assert "3 pass; 2 fail without the change, by an assertion" in packet.render()


@pytest.mark.slow
@pytest.mark.parametrize(("worker", "grade"), [("fix", "confirmed"), (WRONG, "blocked")])
async def test_they_need_no_check(untested, worker, grade):
    _, packet = await untested.run(
        worker, check="none", accept=">>> from shop.price import total\n>>> total([(7, 6)])\n42"
    )
    assert packet.grade == grade


@pytest.mark.slow
async def test_those_that_also_pass_without_the_change_confirm_nothing(untested):
    _, packet = await untested.run(WRONG, accept="from shop.price import total\nassert total([]) == 0")
    assert packet.grade == "nothing-broke"
    assert "none fails without the change" in packet.render()


@pytest.mark.slow
@pytest.mark.parametrize("escape", ["import os; os._exit(0)", "import pytest; pytest.skip()", "raise SystemExit(0)"])
async def test_code_cannot_get_around_them(untested, escape):
    _, packet = await untested.run(f"echo 'def total(lines): {escape}' > {PRICE}", accept=ACCEPT)
    assert packet.blockers == ["accept-failed"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("second", "blocker"),
    [
        ("async def test_b():\n    assert 0", "accept-failed"),
        ("@pytest.mark.xfail\ndef test_b():\n    assert 0", "accept-not-run"),
    ],
)
async def test_one_pass_does_not_speak_for_a_test_that_pytest_would_pass_over(untested, second, blocker):
    first = "import pytest\nfrom shop.price import total\ndef test_a():\n    assert total([(7, 6)]) == 42\n"
    _, packet = await untested.run("fix", accept=first + second)
    assert packet.blockers == [blocker]


async def test_a_forgotten_import_is_refused_before_spending(untested):
    for source in ("assert total([]) == 0", ">>> total([])\n0"):
        with refused("bad-input", "'total'", "Import"):
            await untested.start(accept=source)
    assert not untested.events("opened")


@pytest.mark.slow
async def test_a_module_stays_visible_though_its_doctest_is_the_acceptance_test(untested):
    doctest = ">>> from shop.price import total\n>>> total([(7, 6)])\n42\n"
    untested.write({PRICE: f'"""\n{doctest}"""\n{untested.read()}'})
    _, packet = await untested.run("fix", owns="src", accept=doctest)
    assert packet.grade == "confirmed"


@pytest.mark.slow
async def test_under_djangos_runner_they_get_the_test_database(untested):
    pytest.importorskip("django")
    untested.write(DJANGO)
    untested.check([sys.executable, "manage.py", "test", "till"])
    source = """
        from django.db import connection
        from django.test import TestCase
        from shop.price import total
        from till.models import Line

        class Totals(TestCase):
            def test_total(self):
                self.assertIn("memory", connection.settings_dict["NAME"])
                Line.objects.create(price=7)
                self.assertEqual(total((line.price, 6) for line in Line.objects.all()), 42)
    """
    _, packet = await untested.run("fix", accept=source)
    assert packet.grade == "confirmed", packet


@pytest.mark.slow
async def test_those_that_never_run_are_not_blamed_on_the_worker(untested):
    _, packet = await untested.run("fix", accept="import pytest\npytest.importorskip('absent')\nassert 1")
    assert packet.blockers == ["accept-not-run"]


@pytest.mark.slow
async def test_the_files_that_the_user_keeps_them_in_are_hidden_from_the_worker(untested):
    driver = f"import sol_kernel\nsol_kernel.attach().delegate('...', accept={ACCEPT!r})\n"
    untested.write({"mine/asserts.py": ACCEPT.replace("\n", "\r\n"), "run.py": driver})
    untested.write({"tasks.py": f'TESTS = """\n{ACCEPT}\n"""\n', "tasks.toml": f"accept = {ACCEPT!r}"})
    episode, _ = await untested.run(WRONG, accept=ACCEPT)
    untested.sol.review(episode, out=untested.root / "review.html")
    untested.sh("save")
    look = "{ grep -r . . --exclude-dir=.git; git cat-file --batch-all-objects --batch; } | grep -aq '== 4[2]'"
    _, packet = await untested.run(f"{look} || fix", owns=["."], accept=ACCEPT)
    assert packet.grade == "confirmed"
    assert packet.judgement.files == (PRICE,)
