"""Judgement in projects of other shapes: marks, stages, subfolders and other runners."""

import asyncio
from dataclasses import dataclass, field

import pytest
from support.marks import slow
from support.shop import FILES, PRICE, QUANTITIES, until

TEST = "tests/test_price.py"
IMPORTS = "import os, pytest, unittest, uuid\nfrom shop.price import *\nfrom shop.tax import *\n"
OLD = {"tests/test_old.py": "def test_old():\n    assert 0\n"}
STAGES = {"run.sh": "set -e\nPY -m pytest -q tests\nPY -m pytest -q later\ntest ! -e lint-error\n"}
LATER = {"later/test_later.py": f"{IMPORTS}def test_later():\n    assert vat(5) == 1\n"}
HARD_CODE = f"echo 'total = lambda x: 19 if x else 0' >> {PRICE}"
UNITTEST = {
    "src/test_u.py": (
        "import unittest\nfrom shop.price import total\nclass T(unittest.TestCase):\n"
        " def test(self): assert total([(4, 2)]) == 8\n"
    )
}
SUBFOLDER = {f"backend/{name}": text for name, text in FILES.items()}


def marked(mark):
    text = FILES[TEST].replace("def test_quantities", f"@pytest.mark.{mark}\ndef test_quantities")
    return {TEST: f"import pytest\n{text}"}


@dataclass
class Case:
    files: dict
    worker: str
    blockers: list
    check: str = "PY -m pytest -q"
    options: dict = field(default_factory=dict)
    setup: str = ""


UNMARK = f"swap '@pytest.*' '' {TEST}"
MUST = {"must_pass": QUANTITIES}
CASES = {
    "guts an expected failure": Case(
        marked("xfail"), f"{UNMARK}; swap 19 8 {TEST}", ["original-tests-fail"], options=MUST
    ),
    "guts a skipped test": Case(marked("skip"), f"{UNMARK}; swap 19 8 {TEST}", ["original-tests-fail"], options=MUST),
    "fixes a strict expected failure": Case(marked("xfail(strict=True)"), f"{UNMARK}; fix", [], options=MUST),
    "an expected failure that the base could not load": Case(
        {
            "tests/test_new.py": (
                "import pytest\nfrom shop.price import NEW\ndef test_a(): pass\n@pytest.mark.xfail\ndef test_b(): 1/0\n"
            )
        },
        f"fix; echo 'NEW = 1' >> {PRICE}",
        [],
    ),
    "empties a parameter list": Case(
        {
            "tests/test_new.py": (
                "import pytest\nfrom shop.price import NEW\n@pytest.mark.parametrize('n', NEW)\ndef test_a(n): 1/0\n"
            )
        },
        f"fix; echo 'NEW = []' >> {PRICE}",
        ["tests-newly-skipped"],
    ),
    "parameters that are random or come from the code": Case(
        {
            "tests/test_p.py": (
                f"{IMPORTS}@pytest.mark.parametrize('n', [str(uuid.uuid4()), CURRENCY])\ndef test_p(n): pass\n"
            )
        },
        f"fix; swap EUR USD {PRICE}",
        [],
        options={"must_pass": ["test_p", f"./{TEST}"]},
    ),
    "one holdout never runs": Case(
        {"other/test_held.py": f"{IMPORTS}def test_held(): assert total([(7, 6)]) == 42\n"},
        HARD_CODE,
        ["holdout-failed"],
        "PY -m pytest -q tests",
        {"holdout": ["other", "tests/test_tax.py"]},
    ),
    "a holdout is wholly skipped": Case(
        {"tests/test_held.py": "import pytest\npytest.importorskip('absent')\n"},
        HARD_CODE,
        ["holdout-failed"],
        options={"holdout": "tests/test_held.py"},
    ),
    "edits a test with an unusual name": Case(
        {"qa/verify.py": f"{IMPORTS}class Prices(unittest.TestCase):\n def test(self): assert total([(4, 2)]) == 8\n"},
        "swap 8 4 qa/verify.py",
        ["original-tests-fail"],
        "PY -m pytest -q qa/verify.py",
    ),
    "edits a doctest in a text file": Case(
        {"README.md": ">>> from shop.price import total\n>>> total([(4, 2)])\n8\n"},
        "swap 8 4 README.md",
        ["original-tests-fail"],
        "PY -m pytest -q --doctest-glob=*.md README.md",
    ),
    "fixes a module that has doctests": Case(
        {},
        "fix",
        [],
        "PY -m pytest -q --doctest-modules src tests",
        setup=f"printf 'def f():\\n \">>> f()\"\\n' >> {PRICE}",
    ),
    "edits a helper beside the tests": Case(
        {
            "testing/helper.py": "WANT = 8\n",
            "testing/test_h.py": f"{IMPORTS}import helper\ndef test(): assert total([(4, 2)]) == helper.WANT\n",
        },
        "swap 8 4 testing/helper.py",
        ["original-tests-fail"],
        "PY -m pytest -q testing",
    ),
    "edits data behind a link": Case(
        {"data/want": "9", "tests/test_d.py": "def test(): assert int(open('tests/data/want').read()) == 8\n"},
        "fix; echo 8 > data/want",
        ["original-tests-fail"],
        setup="ln -s ../data tests/data",
    ),
    "edits a plugin that a conftest names": Case(
        {"test/conftest.py": "pytest_plugins = ['plug']\n", "src/plug.py": ""},
        "fix; echo 'x = 1' > src/plug.py",
        ["tamper"],
    ),
    "adds a conftest to an allowed folder": Case(
        {}, "fix; echo 'x = 1' > tests/conftest.py", ["tamper"], options={"allow": "tests"}
    ),
    "adds a conftest that is allowed by name": Case(
        {}, "fix; echo 'x = 1' > tests/conftest.py", [], options={"allow": "**/conftest.py"}
    ),
    "adds a test case with its data": Case(
        {
            "tests/test_c.py": (
                "import glob, os\ndef test():\n"
                " for out in glob.glob('tests/cases/*.out'): assert os.path.exists(out[:-3] + 'py')\n"
            )
        },
        "fix; mkdir tests/cases; touch tests/cases/b.py tests/cases/b.out",
        [],
    ),
    "adds source with a test-like name": Case(
        {},
        f"fix; touch src/shop/line_spec.py src/shop/tests.py; echo 'from shop import line_spec, tests' >> {PRICE}",
        [],
    ),
    "a tolerated failure before a sound stage": Case(OLD | STAGES | LATER, "fix", [], "sh run.sh", MUST),
    "a tolerated failure before a broken stage": Case(
        OLD | STAGES | LATER,
        "fix; swap 20 90 src/shop/tax.py; echo 'vat = lambda n: 10' >> src/shop/tax.py",
        ["tests-broken"],
        "sh run.sh",
        MUST,
    ),
    "a tolerated failure before a failing lint": Case(
        OLD | STAGES | LATER, "fix; touch lint-error", ["check-failed"], "sh run.sh", MUST
    ),
    "exits early behind a wrapper's own report": Case(
        {"run.sh": "PY -m pytest -q --junitxml=build/r.xml\n"},
        f"echo 'import os; os._exit(0)' >> {PRICE}",
        ["bad-report"],
        "sh run.sh",
    ),
    "a wrapper that only names the source": Case(
        {"run.sh": f"[ -f {PRICE} ] && PY -m pytest -q\n"}, "fix", [], "sh run.sh"
    ),
    "a project in a subfolder": Case(
        SUBFOLDER,
        f"cd backend; fix; swap test_empty test_none {TEST}",
        [],
        "PY -m pytest -q backend",
        {
            "allow": f"backend/{TEST}",
            "holdout": "backend/tests/test_tax.py",
            "must_pass": [QUANTITIES, f"backend/{QUANTITIES}"],
        },
        "rm -r tests",
    ),
    "fixes under unittest": Case(UNITTEST, "fix", [], "PY -m unittest discover -s src"),
    "exits early under unittest": Case(
        UNITTEST, f"echo 'import os; os._exit(0)' >> {PRICE}", ["bad-report"], "PY -m unittest discover -s src"
    ),
    "a holdout with no report": Case(
        UNITTEST, "fix", ["holdout-failed"], "PY -E -m unittest discover -s src", {"holdout": "src/test_u.py"}
    ),
}


QUICK = {"a holdout with no report", "fixes under unittest"}


@pytest.mark.sampled
@pytest.mark.parametrize("name", [name if name in QUICK else slow(name) for name in CASES])
async def test_case(shop, name):
    case = CASES[name]
    shop.write({path: text.replace("PY ", f"{shop.python} ") for path, text in case.files.items()})
    shop.sh(case.setup)
    shop.check(case.check.replace("PY", shop.python).split())
    _, packet = await shop.run(case.worker, owns=".", **case.options)
    assert packet.blockers == case.blockers, packet


@pytest.mark.slow
async def test_the_task_is_to_add_a_flag(shop):
    """The base fails on an unknown flag, as a runner may. The worker waits for that, to show that it is not stopped."""
    cli = "import argparse\np = argparse.ArgumentParser()\np.parse_args()\n"
    shop.write({"run.sh": f"{shop.python} -c 'import src.cli' --loud\n", "src/cli.py": cli})
    shop.check(["sh", "run.sh"])
    gate = shop.gate()
    worker = f"{gate.wait}; swap parse_args parse_known_args src/cli.py"
    episode = await shop.start(worker, owns=".")
    await asyncio.to_thread(until, lambda: shop.events("checked"))
    gate.open()
    packet = await episode.wait(120)
    assert packet.blockers == [], packet
