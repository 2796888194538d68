"""Several checks for one task, and checks that run in a folder or with variables of their own."""

import asyncio
import shutil
import sys
from pathlib import Path

import pytest
import tomli_w
from support.shop import PRICE, QUANTITIES, refused, until

RUFF = shutil.which("ruff", path=Path(sys.executable).parent)
PASS = {"argv": ["true"]}
UNUSED = "printf 'import os\\n' >> "


def configure(shop, checks, **project):
    shop.write({"sol.toml": tomli_w.dumps({**project, "checks": checks})})


def unit(shop, *paths):
    return {"argv": [shop.python, "-m", "pytest", "-q", *paths]}


@pytest.fixture
def lint(shop):
    shop.configure(sandbox={"read_only": [str(shop.venv), RUFF]})
    return {"argv": [RUFF, "check", "--no-cache", "--select", "F"]}


async def test_each_is_named_and_any_blocks(shop):
    checks = {"style": {"argv": ["sh", "-c", f"! grep -n TODO {PRICE}"]}, "other": PASS, "unused": {"argv": ["false"]}}
    configure(shop, checks, default=["other", "Style "])
    _, packet = await shop.run(f"fix; echo '# TODO' >> {PRICE}")
    assert packet.blockers == ["check-failed"]
    assert [(check["name"], check["status"]) for check in packet.facts["checks"]] == [("other", 0), ("style", 1)]
    assert "The check failed (in style; exit status 1)" in packet.render()
    assert "check: style, exit status 1 (0 without the change)" in packet.render()
    assert "# TODO" in packet.output


async def test_choosing(shop):
    configure(shop, {"a": PASS, "b": PASS, "c": PASS})
    for typed in (["b", "A"], "b,a", ("b", "a", "b")):
        assert (await shop.sol.plan(check=typed)).spec.check == ("b", "a")
    assert (await shop.sol.plan(check=["c"])).spec.check == "c"
    for typed in (None, [], ["a", "none"], ["a", "d"], [1], ","):
        with refused("bad-input"):
            await shop.sol.plan(check=typed)


async def test_they_run_side_by_side(shop):
    gate = shop.gate()
    configure(shop, {name: {"argv": ["sh", "-c", f": {name}; {gate.wait}"]} for name in "ab"}, default=["a", "b"])
    episode = await shop.start("fix")
    await asyncio.to_thread(until, lambda: len(shop.events("admitted")) == 2)
    gate.open()
    assert not (await episode.wait(120)).blockers


async def test_folder_and_variables(shop, backend):
    script = 'test "$MODE" = "a b" && test -f price.py && grep -q "price \\* qty" price.py'
    configure(shop, {"unit": {"argv": ["sh", "-c", script], "cwd": "./src/shop/", "env": {"MODE": "a b"}}})
    _, packet = await shop.run()
    assert packet.grade == "confirmed"
    configure(shop, {"unit": {**PASS, "cwd": "build"}})
    with refused("check-cannot-start", "'build'"):
        await shop.start()


@pytest.mark.slow
async def test_named_tests_may_lie_in_any_check(shop):
    checks = {"tax": unit(shop, "tests/test_tax.py"), "price": unit(shop, "tests/test_price.py"), "other": PASS}
    configure(shop, checks, default=list(checks))
    episode, packet = await shop.run(must_pass=[QUANTITIES, "test_vat"], holdout=["tests/test_price.py"])
    assert packet.grade == "confirmed"
    assert packet.facts["tests"]["passed"] == 3
    packet = await episode.amend(must_pass=["test_absent"])
    assert set(packet.blockers) == {"must-pass"}


@pytest.mark.slow
async def test_each_guards_its_files_and_runs_at_ship(shop, lint):
    configure(shop, {"lint": lint, "unit": unit(shop)}, default=["lint", "unit"])
    _, packet = await shop.run("fix; touch ruff.toml conftest.py", owns=["."])
    assert set(packet.judgement.findings[0].subjects) == {"conftest.py", "ruff.toml"}
    shop.write({PRICE: "import os\n\nSEP = os.sep\n\n\n" + shop.read() + "\n\n\nEND = os.linesep\n"})
    episode, packet = await shop.run("fix; swap os.sep 1 " + PRICE)
    assert packet.grade == "confirmed"
    shop.sh(f"swap os.linesep 2 {PRICE}")
    with refused("merged-check-failed", "F401"):
        await episode.close("ship")


async def test_a_failing_linter_blocks_only_on_new_complaints(shop, lint, backend):
    shop.write({PRICE: "import sys\n" + shop.read()})
    configure(shop, {"lint": lint})
    _, packet = await shop.run(f"fix; swap 'import sys' '\\n\\nimport sys' {PRICE}")
    assert packet.grade == "nothing-broke"
    assert "0 new complaints, 1 as before, 0 gone" in packet.render()
    assert "old-complaints" in packet.degradations
    _, packet = await shop.run(f"swap 'import sys' 'import os' {PRICE}")
    assert packet.blockers == ["new-complaints"]
    assert "`os` imported but unused" in packet.judgement.findings[0].subjects[0]


@pytest.mark.slow
@pytest.mark.parametrize(("name", "blockers"), [("py-lint", []), ("unit", ["check-failed"])])
async def test_an_unknown_linter_is_known_by_its_name(shop, name, blockers):
    configure(shop, {name: {"argv": ["sh", "-c", "! grep -Hn EUR src/shop/*.py | sed 's/CURRENCY/ no/' | grep ."]}})
    assert (await shop.run())[1].blockers == blockers


@pytest.mark.slow
async def test_old_complaints_do_not_cover_another_step(shop, lint):
    shop.write({PRICE: "import sys\n" + shop.read()})
    script = f"{RUFF} check --no-cache; grep -q EUR {PRICE} || echo no currency; exit 1"
    configure(shop, {"lint": {"argv": ["sh", "-c", script]}})
    _, packet = await shop.run(f"swap EUR USD {PRICE}")
    assert packet.blockers == ["check-failed"]


@pytest.mark.slow
async def test_beside_tests_a_mended_linter_confirms_nothing(shop, lint):
    shop.sh("fix")
    shop.write({PRICE: "import sys\n" + shop.read()})
    configure(shop, {"lint": lint, "unit": unit(shop)})
    _, packet = await shop.run(f"swap 'import sys' '' {PRICE}", check=["lint", "unit"])
    assert packet.grade == "nothing-broke"
    assert "no-test-report" not in packet.degradations


@pytest.mark.slow
@pytest.mark.parametrize("order", ["{lint} && {tests}", "{tests} && {lint}"])
async def test_a_failing_step_is_no_bad_report(shop, lint, order):
    script = order.format(lint=f"{RUFF} check --no-cache", tests=f"{shop.python} -m pytest -q")
    shop.check(["sh", "-c", script])
    _, packet = await shop.run(f"fix; {UNUSED}{PRICE}")
    assert packet.blockers == ["check-failed"]
