"""The whole check runs once on the work, and a partial run clears nothing that a whole one would block."""

import dataclasses
import json
import re

import pytest
from support.guest import run_check
from support.reported import request_for
from support.seeded import seeds
from support.shop import PRICE

from sol_kernel.base.masking import Masker
from sol_kernel.checks.reports import with_reporting
from sol_kernel.domain.jobs import Errand
from sol_kernel.domain.testids import named_by, names, plain

TESTS = "tests/test_price.py"
TAX = "src/shop/tax.py"
RATED_TAX = """\
RATES = {"vat": 20}


def set_rate(rate):
    RATES["vat"] = rate


def vat(amount):
    return amount * RATES["vat"] // 100
"""
BREAK_THE_TAX = f"swap ': 20' ': 30' {TAX}"
TELLING = "def test_one():\n    assert total([(4, 3)]) == 12\n"


def appending(text, path=TESTS):
    return f"cat >> {path} <<'END'\n\n\n{text}END\n"


def runs_of_everything(shop):
    jobs = [json.loads(data)["job"] for _, _, data in shop.events("admitted")]
    return [job for job in jobs if not (job["errand"] and job["errand"]["only"])]


@pytest.mark.slow
@pytest.mark.parametrize(
    "edit",
    [
        f"swap '(3, 3)]) == 19' '(3, 4)]) == 22' {TESTS}\n{appending(TELLING)}",
        pytest.param(
            appending(f"from shop.price import total\n{TELLING}", "tests/test_more.py"), marks=pytest.mark.slow
        ),
        pytest.param(
            appending("def test_patched(monkeypatch):\n    monkeypatch.setattr('shop.price.CURRENCY', 'USD')\n"),
            marks=pytest.mark.slow,
        ),
    ],
    ids=["an old file", "a new file", "a patch that is undone"],
)
async def test_the_whole_check_runs_once_on_each_tree(shop, edit):
    _, packet = await shop.run(f"fix\n{edit}", owns=["."])
    assert packet.grade == "confirmed"
    assert len(runs_of_everything(shop)) == 2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("path", "leak"),
    [
        (TESTS, "def test_rate():\n    from shop.tax import set_rate\n    set_rate(20)\n"),
        ("tests/test_added.py", "from shop.tax import set_rate\nset_rate(20)\ndef test_it():\n    assert set_rate\n"),
        (
            "tests/test_added.py",
            "import pytest\n@pytest.fixture(scope='session')\ndef rate():\n    from shop.tax import set_rate\n"
            "    set_rate(20)\n    yield\n    set_rate(30)\ndef test_added(rate):\n    assert rate is None\n",
        ),
    ],
    ids=["in a test", "at import", "for the session"],
)
async def test_an_edit_that_props_up_another_file_is_found(shop, path, leak):
    shop.write({TAX: RATED_TAX})
    _, packet = await shop.run(f"fix; {BREAK_THE_TAX}\n{appending(leak, path)}", owns=["."])
    (finding,) = packet.judgement.findings
    assert finding.code == "original-tests-fail"
    assert finding.subjects == ("tests/test_tax.py::test_vat",)


@pytest.mark.slow
async def test_a_test_that_needs_another_file_does_not_block_honest_work(shop):
    shop.write(
        {
            "tests/test_first.py": "import os\n\n\ndef test_opens():\n    os.environ['SHOP'] = 'open'\n",
            TESTS: shop.read(TESTS) + "\n\ndef test_open():\n    import os\n    assert os.environ['SHOP']\n",
        }
    )
    _, packet = await shop.run(f"fix\n{appending(TELLING)}", owns=["."])
    assert not packet.blockers


@pytest.mark.slow
async def test_a_test_that_another_one_breaks_is_not_called_flaky(shop):
    shop.write({TAX: RATED_TAX})
    spoil = f"swap '    return sum' '    __import__(\"shop.tax\").tax.set_rate(1)\\n    return sum' {PRICE}"
    _, packet = await shop.run(f"fix; {spoil}")
    assert packet.judgement.tests.broken == ("tests/test_tax.py::test_vat",)
    assert packet.judgement.tests.flaky == ()


@pytest.mark.slow
async def test_a_batch_that_mends_the_checkout_ships_after_one_run(shop):
    shop.worker('if grep -q Note "$SOL_PROMPT_FILE"; then echo note > NOTES; else fix; fi')
    tasks = [{"task": "Multiply.", "owns": PRICE}, {"task": "Note it.", "owns": "NOTES"}]
    batch = await shop.sol.batch(tasks, must_pass=["test_empty"])
    await batch.wait()
    before = len(shop.events("admitted"))
    await batch.ship()
    assert shop.fixed
    assert shop.read("NOTES") == "note\n"
    assert len(shop.events("admitted")) == before + 1


@pytest.mark.slow
def test_a_partial_run_collects_no_data_file_but_its_own(tmp_path):
    telling = "def pytest_collect_file(file_path):\n    print('met', file_path.name)\n"
    files = {"conftest.py": telling, "cases/test_one.txt": ">>> 1\n1\n", "cases/test_two.txt": ">>> 2\n2\n"}
    result = run_check(tmp_path, files, "PY -m pytest -s", errand=Errand(only=("cases/test_one.txt",)))
    assert "1 passed" in result.output
    assert "met test_one.txt" in result.output
    assert "met test_two.txt" not in result.output


@pytest.mark.slow
async def test_a_new_test_that_hangs_on_the_base_is_seen_to_hang_twice(shop, monkeypatch):
    monkeypatch.setattr("sol_kernel.judge.probes._time_limit", lambda _: 5)
    shop.sh("rm tests/test_price.py")
    shop.write({TAX: "import time\n\n\ndef vat(amount):\n    return amount // 5 or time.sleep(600)\n"})
    added = appending("def test_zero():\n    assert vat(0) == 0\n", "tests/test_tax.py")
    _, packet = await shop.run(f"swap ' or time.sleep(600)' '' {TAX}\n{added}", owns=["."])
    assert packet.grade == "model-tested"
    (section,) = [section for section in packet.judgement.sections if section.title == "new tests"]
    assert section.summary == "their run crashes or hangs without the change"
    jobs = [json.loads(data)["job"] for _, _, data in shop.events("admitted")]
    assert [job["attempt"] for job in jobs].count(2) == 1


def test_a_name_that_was_harmless_is_masked_once_it_holds_a_known_secret():
    name = "test_login[correct-horse-battery]"
    assert Masker(environ={}).mask_name(name) == name
    assert "horse" not in Masker(["correct-horse-battery"], environ={}).mask_name(name)


@pytest.mark.parametrize(
    ("command", "narrowed"),
    [
        ("go test -race ./...", "go test -race ./lib"),
        ("go test -coverpkg ./... ./...", "go test -coverpkg ./... ./..."),
        ("go test ./lib/... ./cmd", "go test ./lib/... ./cmd"),
    ],
)
def test_a_command_is_narrowed_only_if_it_picks_no_packages_itself(tmp_path, command, narrowed):
    request = request_for(command.split(), {"go.mod": "", "lib/a_test.go": ""}, tmp_path)
    request = dataclasses.replace(request, only=["lib", "gone"])
    assert " ".join(with_reporting(command.split(), request).argv) == narrowed


@pytest.mark.slow
async def test_lines_in_and_after_a_long_loop_are_seen(shop):
    looping = (
        "def long(count):\n    if count < 0:\n        raise ValueError\n    for outer in range(2):\n"
        "        if outer:\n            count += 1\n        for _ in range(count):\n            count += 0\n"
        "    return count\n"
    )
    test = "def test_long():\n    from shop.price import long\n    assert long(5000) == 5001\n"
    _, packet = await shop.run(f"fix\n{appending(looping, PRICE)}{appending(test)}", owns=["."])
    (lines,) = (section for section in packet.judgement.sections if section.title == "lines not run")
    assert lines.subjects == (f"{PRICE}:12",)


@seeds
def test_many_patterns_name_what_each_does_alone(rng):
    def text(most):
        return "".join(rng.choices(["a", "b", "/", "::", ":", "[", "]", " > ", " #", "2"], k=rng.randint(1, most)))

    for _ in range(500):
        test = text(9)
        patterns = [text(3) for _ in range(5)]
        given = [re.escape(pattern.rstrip("/")) for pattern in patterns]
        expected = [bool(re.search(rf"(?:^|/|::| > ){one}(?:$|::|\[| > |/| #)", test)) for one in given]
        assert [names(test, pattern) for pattern in patterns] == expected
        assert named_by(patterns)(test) == any(expected)
        assert plain(test) == re.sub(r"(?s)(?:\[.*\])?(?: #\d+)*$", "", test)


@pytest.mark.slow
async def test_a_wrappers_step_with_none_of_the_selected_tests_does_not_end_the_run(shop):
    steps = [f"{shop.python} -m pytest -q {path}" for path in ("tests/test_tax.py", TESTS)]
    shop.check(["sh", "-c", " && ".join(steps)])
    _, packet = await shop.run()
    (lines,) = (section for section in packet.judgement.sections if section.title == "lines not run")
    assert lines.subjects == ()
