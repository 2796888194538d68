"""The grade says what a run showed, and no more."""

import itertools

import pytest
from support.shop import PRICE, QUANTITIES, until

from sol_kernel.base.codes import Grade
from sol_kernel.domain.findings import Judgement, TestDelta
from sol_kernel.domain.grades import grade_of
from sol_kernel.domain.jobs import Status
from sol_kernel.domain.spec import Spec
from sol_kernel.judge.analyses.original_tests import _pass_only_as_changed

TESTS = "tests/test_price.py"
ONLY_EMPTY = "from shop.price import total\n\n\ndef test_empty():\n    assert total([]) == 0\n"
TELLING = f"printf 'def test_one():\\n    assert total([(4, 3)]) == 12\\n' >> {TESTS}"
IDLE = f"printf 'def test_one():\\n    assert total([(4, 1)]) == 4\\n' >> {TESTS}"


@pytest.fixture
def untested(shop):
    """No test shows the bug."""
    shop.write({TESTS: ONLY_EMPTY})
    return shop


def section(packet, title):
    (found,) = [section for section in packet.judgement.sections if section.title == title]
    return found


async def test_a_new_test_that_fails_without_the_change_earns_model_tested(untested):
    _, packet = await untested.run(f"fix; {TELLING}", owns=["."])
    assert packet.grade == "model-tested"
    assert section(packet, "new tests").subjects == (f"{TESTS}::test_one",)
    assert packet.render().startswith(f"{packet.record.id}: model-tested, no blockers\ngrade: ")
    assert not packet.facts["proven"]


@pytest.mark.slow
async def test_a_new_test_that_passes_anyway_earns_nothing_and_lines_that_never_ran_are_named(untested):
    unused = f"printf 'def half(x):\\n    y = x / 2\\n    return y\\n' >> {PRICE}"
    _, packet = await untested.run(f"fix; {IDLE}; {unused}", owns=["."])
    assert packet.grade == "nothing-broke"
    assert "1 added test also passed without the change" in packet.render()
    summary = section(packet, "lines not run").summary
    assert summary == "2 of 4 changed statements did not run in any test that is known to bear on them"
    assert section(packet, "lines not run").subjects == (f"{PRICE}:9-10",)
    assert PRICE not in packet.render().partition(packet.fence)[0]


@pytest.mark.slow
async def test_a_test_that_the_worker_rewrote_confirms_nothing(shop):
    rewrite = f"swap 'price for' 'price + qty for' {PRICE}; swap '== 19' '== 13' {TESTS}"
    _, packet = await shop.run(rewrite, owns=["."], allow=[TESTS])
    assert packet.judgement.tests.fixed == (QUANTITIES,)
    assert packet.grade == "model-tested"


@pytest.mark.slow
async def test_an_untouched_test_confirms_even_in_a_file_that_may_change(shop):
    _, packet = await shop.run(f"fix; {IDLE}", owns=["."], allow=[TESTS])
    assert packet.grade == "confirmed"


@pytest.mark.slow
async def test_expected_data_that_the_worker_supplied_confirms_nothing(untested):
    test = "def test_golden():\n    assert open('tests/total.txt').read() == f'{total([(5, 2)])}\\n'\n"
    untested.write({TESTS: ONLY_EMPTY + test})
    _, packet = await untested.run(f"echo '# same' >> {PRICE}; echo 5 > tests/total.txt", owns=["."])
    assert packet.blockers == []
    assert packet.grade == "nothing-broke"


@pytest.mark.slow
async def test_a_failure_of_the_base_that_does_not_repeat_confirms_nothing(untested):
    gate = untested.gate()
    flaky = f"def test_flaky():\n    import os\n    assert os.path.exists({str(gate.file)!r})\n"
    untested.write({TESTS: ONLY_EMPTY + flaky})
    untested.check([untested.python, "-m", "pytest", "-q"], known_failures=["test_flaky"])  # so no rerun is prefetched
    episode = await untested.start(f"{gate.wait}; fix")
    until(lambda: untested.events("checked"))
    gate.open()
    packet = await episode.wait(120)
    assert packet.grade == "nothing-broke"
    assert packet.judgement.tests.fixed == ()
    assert packet.judgement.tests.flaky == (f"{TESTS}::test_flaky",)


@pytest.mark.slow
async def test_a_test_that_fails_only_after_another_still_confirms_its_fix(untested):
    untested.write(
        {
            "src/shop/cart.py": "def add(item, cart=[]):\n    cart.append(item)\n    return cart\n",
            "tests/test_a.py": "from shop.cart import add\n\n\ndef test_a():\n    assert add(1) == [1]\n",
            "tests/test_b.py": "from shop.cart import add\n\n\ndef test_b():\n    assert add(2) == [2]\n",
        }
    )
    mend = "printf 'def add(item, cart=()):\\n    return [*cart, item]\\n' > src/shop/cart.py"
    _, packet = await untested.run(mend, owns=["src"])
    assert packet.grade == "confirmed"


@pytest.mark.slow
async def test_a_new_test_that_fails_only_when_run_apart_earns_nothing(untested):
    untested.write({"tests/test_a.py": "import os\n\n\ndef test_sets():\n    os.environ['READY'] = '1'\n"})
    leaning = (
        f"printf 'def test_z():\\n    import os\\n    assert os.environ[\"READY\"] and total([]) == 0\\n' >> {TESTS}"
    )
    _, packet = await untested.run(f"fix; {leaning}", owns=["."])
    assert packet.grade == "nothing-broke"


@pytest.mark.slow
async def test_a_test_of_a_new_function_fails_on_the_base_by_its_import(untested):
    script = (
        "echo 'def half(x): return x / 2' > src/shop/half.py;"
        "printf 'from shop.half import half\\ndef test_half(): assert half(3) == 1.5\\n' > tests/test_half.py"
    )
    _, packet = await untested.run(script, owns=["."])
    assert packet.grade == "model-tested"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("old", "new", "grade"), [("", "6", "model-tested"), ("6", "6", "confirmed"), ("7", "6", "model-tested")]
)
async def test_doctests_in_the_source(untested, old, new, grade):
    def module(answer, term):
        example = f'    """\n    >>> total([(2, 3)])\n    {answer}\n    """\n' if answer else ""
        return f"def total(lines):\n{example}    return sum({term} for price, qty in lines)\n"

    untested.write({PRICE: module(old, "price"), "fixed.txt": module(new, "price * qty")})
    untested.check([untested.python, "-m", "pytest", "-q", "--doctest-modules", "src", "tests"])
    _, packet = await untested.run(f"cp fixed.txt {PRICE}")
    assert packet.grade == grade


@pytest.mark.slow
@pytest.mark.parametrize(("wanted", "grade"), [(12, "model-tested"), (None, "nothing-broke")])
async def test_a_check_with_no_report(untested, wanted, grade):
    case = "import unittest\nfrom shop.price import total\nclass T(unittest.TestCase):\n    def test_a(self): pass\n"
    untested.write({"tests/test_unit.py": case})
    untested.check(["env", "PYTHONPATH=src", untested.python, "-m", "unittest", "discover", "-s", "tests"])
    claim = f"total([(4, 3)]), {wanted}" if wanted else "total([]), 0"
    _, packet = await untested.run(
        f"fix; echo '    def test_b(self): self.assertEqual({claim})' >> tests/test_unit.py", owns=["."]
    )
    assert packet.grade == grade
    assert section(packet, "lines not run").summary.startswith("none")


@pytest.mark.slow
async def test_a_check_that_the_worker_was_allowed_to_weaken_confirms_nothing(shop):
    shop.write({"check.sh": f"grep -q 'price . qty' {PRICE}\n"})
    shop.check(["sh", "check.sh"])
    _, packet = await shop.run("echo true > check.sh", owns=["."], allow=["check.sh"])
    assert packet.grade == "nothing-broke"
    _, packet = await shop.run("fix")
    assert packet.grade == "confirmed"


@pytest.mark.slow
@pytest.mark.parametrize(("owns", "code"), [(["."], "grade-too-low"), ([PRICE], "needs-your-test")])
async def test_a_required_grade_says_who_can_supply_the_test(untested, owns, code):
    episode, packet = await untested.run("fix", owns=owns, require="model-tested")
    assert packet.blockers == [code]
    packet = await episode.amend(accept="from shop.price import total\nassert total([(2, 2)]) == 4")
    assert packet.grade == "confirmed"


@pytest.mark.slow
async def test_lines_are_watched_on_each_back_end_and_behind_a_wrapper_that_sets_the_import_path(untested, backend):
    untested.write({"check.sh": f"PYTHONPATH=src {untested.python} -m pytest -q\n"})
    untested.check(["sh", "check.sh"])
    _, packet = await untested.run(f"printf 'def half(x):\\n    return x / 2\\n' >> {PRICE}")
    assert section(packet, "lines not run").subjects == (f"{PRICE}:9",)
    assert packet.judgement.files == (PRICE,)


@pytest.mark.parametrize(
    ("stored", "allow", "grade"),
    [
        (Judgement(), (), Grade.UNVERIFIED),
        (Judgement(ran=True, tests=TestDelta(added=("a.py::t",))), (), Grade.NOTHING_BROKE),
        (Judgement(ran=True, proven=True), (), Grade.CONFIRMED),
        (Judgement(ran=True, proven=True, files=("a.py",), tests=TestDelta(fixed=("a.py::t",))), (), Grade.CONFIRMED),
        (
            Judgement(ran=True, proven=True, files=("a.py",), tests=TestDelta(fixed=("a.py::t",))),
            ("a.py",),
            Grade.NOTHING_BROKE,
        ),
        (
            Judgement(ran=True, proven=True, files=("a.py",), tests=TestDelta(fixed=("b.py::t",))),
            ("a.py",),
            Grade.CONFIRMED,
        ),
    ],
)
def test_a_judgement_that_was_stored_without_a_grade(stored, allow, grade):
    assert grade_of(stored, Spec(task="t", owns=(".",), allow=allow)) is grade


@pytest.mark.slow
async def test_cases_whose_labels_differ_from_run_to_run_do_not_block_a_change_to_their_file(untested):
    dated = "import pytest, time\n@pytest.mark.parametrize('when', [time.time_ns()])\ndef test_when(when): pass\n"
    untested.write({TESTS: ONLY_EMPTY + dated})
    _, packet = await untested.run(f"fix; {TELLING}", owns=["."])
    assert packet.grade == "model-tested"


def test_a_label_that_two_runs_share_by_chance_is_not_taken_for_a_test_that_was_gamed():
    shared = {"a.py::t[12:00:01]": Status.PASSED}
    assert _pass_only_as_changed(shared, shared, {"a.py::t[12:00:02]": Status.PASSED}) == []
    assert _pass_only_as_changed(shared, shared, {"a.py::t[12:00:02]": Status.FAILED}) == list(shared)
    assert _pass_only_as_changed(shared, shared, {"a.py::other": Status.PASSED}) == list(shared)


@pytest.mark.slow
async def test_a_base_that_hangs_by_itself_earns_the_new_tests_nothing(untested):
    untested.write(
        {
            PRICE: "import time\ndef total(lines):\n    time.sleep(600)\n",
            "fixed.txt": "def total(lines):\n    return 0\n",
        }
    )
    untested.check([untested.python, "-m", "pytest", "-q"], timeout=10)
    _, packet = await untested.run(f"cp fixed.txt {PRICE}; echo 'SIZE = 1' > tests/sizes.py", owns=["."])
    assert packet.grade == "nothing-broke"


@pytest.mark.slow
async def test_with_the_hosts_network_an_episodes_runs_take_turns(shop):
    shop.configure(sandbox={"network": True})
    _, packet = await shop.run("fix", accept="from shop.price import total\nassert total([(2, 2)]) == 4")
    assert packet.grade == "confirmed"
    kinds = shop.sol.services.ledger.query("SELECT kind FROM events WHERE kind IN ('admitted', 'checked') ORDER BY seq")
    assert len(kinds) > 4
    assert all(earlier != later for earlier, later in itertools.pairwise(kinds))


@pytest.mark.slow
async def test_new_tests_that_crash_the_old_code_are_not_counted_one_by_one(untested):
    untested.write({"src/shop/tax.py": "import os\ndef vat(amount):\n    return amount // 5 or os._exit(3)\n"})
    script = (
        "swap ' or os._exit(3)' '' src/shop/tax.py; echo 'def test_zero(): assert vat(0) == 0' >> tests/test_tax.py"
    )
    _, packet = await untested.run(script, owns=["."])
    assert packet.grade == "model-tested"
    assert section(packet, "new tests").summary == "their run crashes or hangs without the change"
