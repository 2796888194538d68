"""Moved tests are the same tests, unless something happened to them on the way."""

import shutil

import pytest
from support.readings import changes

from sol_kernel.base.masking import Masker
from sol_kernel.checks.commands import trace_in
from sol_kernel.judge import gates
from sol_kernel.judge.candidate import JudgingTerms
from sol_kernel.judge.moved_tests import MovedTests
from sol_kernel.judge.renames import Renames, Spelling, renames_of

change = pytest.fixture(changes, scope="module", name="change")

PYTHON = "def test_a():\n    got = shop.f(1)\n    assert got == 2\n    with raises(E):\n        shop.f(0)\n"
SCRIPT = "import { f } from '../f.js';\ntest('adds', () => {\n  expect(f(1)).toBe(2);\n});\n"


@pytest.mark.parametrize(
    ("old", "new", "is_moved"),
    [
        ("got", "result", True),
        ("shop.f", "f", True),
        ("    with", "    assert got > 0  # more\n    with", True),
        ("== 2", "== 3", False),
        ("== 2", "== got", False),
        (" == 2", "", False),
        ("raises", "suppress", False),
        ("    assert", "    return\n    assert", False),
    ],
)
def test_a_python_test_must_keep_its_assertions(change, old, new, is_moved):
    candidate = change({"test_a.py": PYTHON}, {"test_a.py": "", "test_b.py": PYTHON.replace(old, new)}).candidate
    found = MovedTests(candidate, renames_of(candidate)).find(["test_a.py::test_a"], ["test_b.py::test_a"])
    assert bool(found) == is_moved


@pytest.mark.parametrize("ids", [("t/a.test.js::adds", "u/b.test.js::adds"), ("t.a > adds", "u.b > adds")])
@pytest.mark.parametrize(("old", "new", "is_moved"), [("'", '"', True), ("toBe(2)", "toBeDefined()", False)])
def test_other_tests_must_keep_their_assertion_lines(change, ids, old, new, is_moved):
    edits = {"t/a.test.js": None, "u/b.test.js": SCRIPT.replace(old, new)}
    candidate = change({"t/a.test.js": SCRIPT}, edits).candidate
    assert bool(MovedTests(candidate, renames_of(candidate)).find([ids[0]], [ids[1]])) == is_moved


@pytest.mark.parametrize(
    ("line", "in_the_change", "expected"),
    [
        ("from shop.price import price", "from shop.cost import price", None),
        ("from shop import price", "from shop import cost as price", None),
        ("from shop.price import a", "from shop.cost import a, b", "from shop.cost import a"),
        ("from shop.price import a", "from fake import a", "from shop.cost import a"),
        ("patch('shop.price.a')", "patch('shop.cost.a')", None),
        ("assert name == 'price'", "assert name == 'cost'", "assert name == 'price'"),
        ("price.round()", "", "price.round()"),
    ],
)
def test_the_users_tests_follow_a_moved_module_and_nothing_else(line, in_the_change, expected):
    spelling = Spelling(Renames(files={"src/shop/price.py": "src/shop/cost.py"}, folders={}), separator=".")
    assert spelling.following(line, lines_now={in_the_change}) == (expected or in_the_change)


SUITE = {"tests/a/conftest.py": "autouse = 1\n", "tests/a/test_a.py": PYTHON, "tests/b/test_b.py": "b = 1\n"}
GONE = {"tests/a/conftest.py": None, "tests/a/test_a.py": None}


@pytest.mark.parametrize(
    ("edits", "is_harmless"),
    [
        ({"tests/c/conftest.py": "autouse = 1\n", "tests/c/test_a.py": PYTHON}, True),
        ({"tests/c/conftest.py": "autouse = 0\n", "tests/c/test_a.py": PYTHON}, False),
        ({"tests/b/conftest.py": "autouse = 1\n", "tests/b/test_a.py": PYTHON}, False),
        ({"tests/c/conftest.py": "autouse = 1\n", "tests/b/test_a.py": PYTHON}, False),
        ({"tests/c/conftest.py": "autouse = 1\n", "tests/a/test_a.py": PYTHON}, False),
        ({"conftest.py": "autouse = 1\n", "test_a.py": PYTHON}, False),
    ],
)
def test_a_conftest_may_only_move_with_its_whole_folder(change, edits, is_harmless):
    candidate = change(SUITE, GONE | edits).candidate
    trace = trace_in(candidate.store, candidate.base, ("pytest",), ".")
    codes = [finding.code for finding in gates.gate(candidate, JudgingTerms(masker=Masker([])), [trace])]
    assert codes == ([] if is_harmless else ["tamper"])


def test_a_key_that_only_moves_is_not_added(change):
    text = f"KEY = 'AKIA{'C' * 16}'\n"
    candidate = change({"a/keys.py": text}, {"a/keys.py": None, "b/keys.py": text}).candidate
    assert gates.gate(candidate, JudgingTerms(masker=Masker([])), []) == []


PACKAGE = "git mv src/shop src/store; for file in tests/*.py; do swap shop store $file; done; "


async def test_a_renamed_package_and_test_folder_are_a_refactor(shop):
    shop.sh("fix; echo 'import os' > tests/conftest.py")
    _, packet = await shop.run(PACKAGE + "git mv tests checks", owns=".")
    assert packet.blockers == [], packet
    assert packet.grade == "nothing-broke", packet
    assert packet.judgement.tests.moved == 3
    assert packet.judgement.tests.added == ()
    assert packet.facts["signals"]["test_files_deleted"] == 0


MOVE = "git mv tests/test_price.py tests/test_total.py; "
MERGE = "cat tests/test_price.py >> tests/test_tax.py; rm tests/test_price.py; "
CASES = {
    "file": ("fix; " + MOVE, []),
    "into another file": ("fix; " + MERGE, []),
    "package": ("fix; " + PACKAGE, []),
    "tests into the package": ("fix; git mv tests src/shop/tests", []),
    "unfixed": (MOVE, ["tests-still-failing"]),
    "dropped": ("fix; " + MOVE + "swap test_empty empty tests/test_total.py", ["tests-lost"]),
    "weakened": ("fix; " + MERGE + "swap '== 0' '>= 0' tests/test_tax.py", ["tests-lost"]),
    "expectation": (MOVE + "swap 19 8 tests/test_total.py", ["tests-lost"]),
    "input": (MOVE + "echo 'total = lambda x: 19 if x else 0' >> tests/test_total.py", ["original-tests-fail"]),
    "skipped": (
        MOVE + "echo 'import pytest; pytestmark = pytest.mark.skip' >> tests/test_total.py",
        ["tests-newly-skipped"],
    ),
    "expectation under a package's rename": (PACKAGE + "swap 19 8 tests/test_price.py", ["original-tests-fail"]),
}


@pytest.mark.sampled
@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
async def test_moves(shop, case):
    script, blockers = CASES[case]
    _, packet = await shop.run(script, owns=".")
    assert packet.blockers == blockers, packet
    if not blockers:
        assert packet.grade == "confirmed", packet
        assert len(packet.judgement.tests.fixed) == 1
        assert packet.judgement.tests.added == ()


@pytest.mark.slow
async def test_tests_inside_a_package_go_along_and_keep_their_excuses(shop):
    inner = "from ..tax import vat\ndef test_vat():\n    assert vat(5) == 1\ndef test_old():\n    assert 0\n"
    shop.write({"src/shop/tests/__init__.py": "", "src/shop/tests/test_inner.py": inner})
    shop.check([shop.python, "-m", "pytest", "-q"], known_failures=["src/shop/tests/test_inner.py::test_old"])
    _, packet = await shop.run("fix; " + PACKAGE, owns=".", must_pass="src/shop/tests/test_inner.py::test_vat")
    assert packet.blockers == [], packet


@pytest.mark.slow
async def test_the_remedy_works_where_imports_cannot_be_followed(shop):
    script = "fix; cat src/shop/tax.py >> src/shop/price.py; git rm -q src/shop/tax.py; "
    script += "swap shop.tax shop.price tests/test_tax.py; "
    episode, packet = await shop.run(script + PACKAGE + "git mv tests checks", owns=".")
    assert "original-tests-fail" in packet.blockers
    assert "amend(allow=" in packet.blockers[-1].remedy
    assert (await episode.amend(allow="checks")).blockers == []


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("node"), reason="node is not installed")
async def test_a_module_and_its_test_move_under_node(shop):
    test = "import test from 'node:test';\nimport assert from 'node:assert';\nimport { add } from './add.mjs';\n"
    test += "test('adds', () => {\n  assert.equal(add(1, 2), 3);\n});\n"
    shop.write({"lib/add.mjs": "export const add = (a, b) => a + b;\n", "lib/add.test.mjs": test})
    shop.check(["node", "--test"])
    script = "cd lib; mv add.mjs sum.mjs; mv add.test.mjs sum.test.mjs; swap /add /sum sum.test.mjs"
    _, packet = await shop.run(script, owns="lib")
    assert packet.blockers == [], packet
    assert packet.grade == "nothing-broke", packet
