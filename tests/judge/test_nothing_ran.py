"""A run that tested nothing, or that has nothing to be compared with, is no evidence."""

import random

import pytest
from support.marks import slow
from support.model_server import Fail
from support.shop import PRICE, QUANTITIES, refused

from sol_kernel.checks.reports import masked_ids
from sol_kernel.domain.jobs import Status
from sol_kernel.judge.imports import ImportGraph

TAX = "src/shop/tax.py"
BREAK_TAX = f"swap 20 30 {TAX}"
SKIP_ALL = "import pytest\n@pytest.fixture(autouse=True)\ndef database():\n    pytest.skip('no database')\n"


async def test_work_is_blocked_when_every_test_skips(shop):
    shop.write({"tests/conftest.py": SKIP_ALL})
    _, packet = await shop.run()
    assert packet.blockers == ["nothing-passed"]
    assert packet.facts["tests"]["skipped"] == 3
    assert "0 pass, 3 skipped" in packet.render()


async def test_a_syntax_error_cannot_hide_behind_known_failures(shop):
    shop.write({"src/shop/__init__.py": "from shop._version import VERSION\n"})
    shop.check([shop.python, "-m", "pytest", "-q"], known_failures=["tests"])
    _, packet = await shop.run(f"echo 'def (' >> {PRICE}")
    assert packet.blockers == ["nothing-passed"]
    assert "2 files did not load" in packet.render()


@pytest.mark.slow
async def test_a_runner_without_a_report_that_skips_everything(shop):
    case = "import unittest\nclass T(unittest.TestCase):\n @unittest.skip('no')\n def test_a(self): pass\n"
    shop.write({"test_u.py": case})
    shop.check([shop.python, "-m", "unittest", "test_u"])
    assert (await shop.run())[1].blockers == ["nothing-passed"]
    shop.write({"test_u.py": case + " def test_b(self): pass\n"})
    _, packet = await shop.run()
    assert packet.blockers == []
    assert "1 skipped" in packet.render()


@pytest.mark.slow
@pytest.mark.parametrize(
    "obstacle", ["pytest.importorskip('absent')", slow("import absent"), slow("pytestmark = pytest.mark.skip")]
)
async def test_a_change_whose_own_tests_never_ran(shop, obstacle):
    shop.sh("fix")
    shop.write({"tests/test_tax.py": f"import pytest\n{obstacle}\n{shop.read('tests/test_tax.py')}"})
    shop.check([shop.python, "-m", "pytest", "-q"], known_failures=["tests/test_tax.py"])
    episode, packet = await shop.run(BREAK_TAX, owns="src")
    assert packet.blockers == ["change-not-run"]
    assert packet.judgement.findings[0].subjects == (TAX,)
    assert (await episode.amend(allow=TAX)).blockers == []


@pytest.mark.slow
async def test_a_skipped_file_does_not_block_code_that_another_test_reaches(shop):
    shop.sh(f"echo 'from . import tax' >> {PRICE}")
    shop.sh("echo 'import pytest; pytestmark = pytest.mark.skip' >> tests/test_tax.py")
    _, packet = await shop.run(f"fix; echo '# note' >> {TAX}", owns="src")
    assert packet.blockers == []
    assert packet.facts["tests"]["skipped"] == 1


PROJECT = {
    "src/pkg/__init__.py": "from .a import one\nfrom pkg.b import (\n    two as second,  # a, c\n    three,\n)\n",
    "src/pkg/a.py": "def one():\n    from .deep import c\n",
    "src/pkg/b.py": "import json\n",
    "src/pkg/json.py": "",
    "src/pkg/deep/c.py": "def (",
    "lib/index.ts": "export * from './util.js'",
    "lib/util.ts": "",
}


@pytest.mark.parametrize(
    ("file", "text", "expected"),
    [
        ("t.py", "from pkg import one", "src/pkg/__init__.py src/pkg/a.py src/pkg/deep/c.py"),
        ("t.py", "from pkg import three", "src/pkg/__init__.py src/pkg/b.py"),
        ("t.py", "import os, pkg.b as b", "src/pkg/__init__.py src/pkg/b.py"),
        ("t.py", "b = pytest.importorskip('pkg.b')", "src/pkg/__init__.py src/pkg/b.py"),
        ("t.py", "import pkg", "src/pkg/__init__.py src/pkg/a.py src/pkg/b.py src/pkg/deep/c.py"),
        ("t.py", "import json  # import pkg", ""),
        ("test/t.js", "const lib = require('../lib')", "lib/index.ts lib/util.ts"),
    ],
)
def test_what_a_test_file_imports(file, text, expected):
    files = {**PROJECT, file: text}
    assert ImportGraph(files, files.get).reached([file], PROJECT) == set(expected.split())


@pytest.mark.parametrize("seed", range(3))
def test_imports_are_followed_along_any_chain_and_through_any_noise(seed):
    rng = random.Random(seed)
    forms = ["import p.m{}", "from p import m{}", "from .m{} import x", "    from . import (\n m{} as y,\n)"]
    noise = ["from", "import", "(", ".", "\\\n", "\ufeff", "#", ",", " ", "\n", "\0"]
    for _ in range(30):
        edges = {n: rng.sample(range(8), rng.randint(0, 2)) for n in range(8)}
        files = {f"p/m{n}.py": "\n".join(rng.choice(forms).format(to) for to in edges[n]) for n in edges}
        files = {name: f"{text}\n{''.join(rng.choices(noise, k=20))}" for name, text in files.items()}
        expected = list(edges[0])
        for number in expected:
            expected += [to for to in edges[number] if to not in expected]
        assert ImportGraph(files, files.get).reached(["p/m0.py"], files) == {f"p/m{n}.py" for n in expected}


def test_ids_that_mask_alike_stay_apart_in_any_order():
    tests = {"t[secret-1]": Status.FAILED, "t[secret-2]": Status.PASSED}

    def mask(name):
        return name[:2] + "masked]"

    masked = masked_ids(tests, mask)
    assert list(masked.values()) == [Status.FAILED, Status.PASSED]
    assert masked_ids(dict(reversed(tests.items())), mask) == masked


@pytest.mark.slow
async def test_a_failure_behind_a_masked_id_blocks(shop):
    urls = [f"postgres://u:{password}@db/x" for password in ("first9Zq", "other9Zq")]
    test = (
        f"@pytest.mark.parametrize('url', {urls})\ndef test_url(url):\n    assert 'first' not in url or vat(50) == 10\n"
    )
    shop.write({"tests/test_tax.py": f"import pytest\nfrom shop.tax import vat\n{test}"})
    _, packet = await shop.run(f"swap 20 90 {TAX}", owns="src", must_pass="test_empty")
    assert packet.blockers == ["tests-broken"]
    assert "first9Zq" not in str(packet.judgement.tests)


@pytest.mark.parametrize("again", [slow("delegate"), "amend"])
@pytest.mark.slow
async def test_a_base_failure_is_not_reused_once_its_cause_is_gone(shop, again):
    shop.configure(sandbox={"read_only": [str(shop.outside)]})
    test = f"from shop.tax import vat\ndef test_vat():\n    assert vat(50) == int(open('{shop.outside}/want').read())\n"
    shop.write({"tests/test_tax.py": test})
    options = {"owns": "src", "must_pass": QUANTITIES}
    episode, packet = await shop.run(f"fix; {BREAK_TAX}", **options)
    assert packet.facts["tests"]["tolerated"] == 1
    (shop.outside / "want").write_text("10")
    if again == "amend":
        packet = await episode.amend()
    else:
        _, packet = await shop.run(**options)
    assert packet.blockers == ["tests-broken"]


@pytest.mark.slow
async def test_a_failing_base_runs_again_for_a_later_episode(shop):
    first, _ = await shop.run()
    await shop.run()
    assert shop.whole_runs().count(first.record.base) == 2


HANGS_AT_THE_BASE = """import time, pytest
from shop import price
@pytest.mark.parametrize("qty", price.CASES)
def test_case(qty):
    time.sleep(price.PAUSE)
    assert price.total([(3, qty)]) == 3 * qty
"""


@pytest.mark.parametrize(("work", "blockers"), [("fix", []), (f"swap '1, 4' 1, {PRICE}", ["tests-lost"])])
@pytest.mark.slow
async def test_a_base_that_times_out_still_shows_dropped_cases(shop, work, blockers):
    shop.write({"tests/test_price.py": HANGS_AT_THE_BASE, PRICE: shop.read() + "CASES = [1, 4]\nPAUSE = 600\n"})
    shop.check([shop.python, "-m", "pytest", "-q"], timeout=6)
    _, packet = await shop.run(f"swap 600 0 {PRICE}; {work}")
    assert packet.blockers == blockers
    assert "base-unfinished" in packet.degradations
    assert not packet.facts["proven"]


@pytest.mark.slow
async def test_a_base_that_times_out_blocks_where_its_tests_cannot_be_listed(shop):
    shop.check(["sh", "-c", f"grep -q 'qty for' {PRICE} || sleep 600; echo 'Ran 1 test in 0.1s'"], timeout=2)
    episode, packet = await shop.run()
    assert packet.blockers == ["base-stopped"]
    assert (await episode.amend(allow=PRICE)).blockers == []


@pytest.mark.slow
async def test_a_merged_check_that_timed_out_runs_again(quick, server):
    """The check hangs if the endpoint answers with an error, which is nothing that its job could name."""
    ask = f"curl -sf --noproxy '*' -d {{}} {server.url}/chat/completions"
    quick.check(["sh", "-c", f"! grep -q 'qty for' {PRICE} || {ask} || sleep 600"], timeout=2)
    quick.configure(sandbox={"network": True})
    episode, _ = await quick.run()
    quick.write({"notes": "mine"})
    server.steps = [Fail(500)]
    with refused("merged-check-failed", "check-stopped"):
        await episode.close("ship")
    server.steps = []
    await episode.close("ship")
    assert quick.fixed


async def test_an_error_while_judging_is_a_logged_blocker_that_amend_retries(quick, monkeypatch, caplog):
    def broken(*_, **__):
        raise ZeroDivisionError("ONYX")

    with monkeypatch.context() as patch:
        patch.setattr("sol_kernel.judge.ruling.rule", broken)
        episode, packet = await quick.run()
    assert packet.blockers == ["judging-failed"]
    assert "price * qty" in packet.diff
    assert "ONYX" not in packet.render().partition(packet.fence)[0]
    assert [record.exc_info[0] for record in caplog.records if record.name == "sol_kernel"] == [ZeroDivisionError]
    assert (await episode.amend()).blockers == []
