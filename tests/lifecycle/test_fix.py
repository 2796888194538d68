import importlib
import json
import shutil
import sys
import threading

import pytest
from support.fixing import PRIVATE, editing
from support.model_server import Say, Shell
from support.shop import PRICE, refused

CELL = 'total = sum(row["amont"] for row in rows)\nprint(total)'


def failing(cell, **variables):
    """The arguments of `fix`, once the cell has run."""
    namespace = {"__name__": "__main__", "rows": [{"amount": 4, "who": PRIVATE}], **variables}
    with pytest.raises(BaseException) as caught:
        exec(cell, namespace)
    return {"error": caught.value, "cell": cell, "namespace": namespace}


async def fixed(shop, script, failure, **options):
    shop.worker(script)
    episode = await shop.sol.fix(**failure, **options)
    return episode, await episode.wait(120)


async def test_a_typo_is_confirmed_with_no_git_and_no_check(shop):
    shutil.rmtree(shop.root / ".git")
    (shop.root / "sol.toml").unlink()
    episode, packet = await fixed(shop, editing(shop, "amont", "amount"), failing(f"\n\n{CELL}"))
    assert packet.grade == "confirmed"
    assert episode.source == CELL.replace("amont", "amount") + "\n"
    await episode.close("ship")
    assert not (shop.root / "cell.py").exists()
    assert not list(shop.home.glob("data/episodes/*"))


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["import sys; sys.exit(0)", "import os; os._exit(0)", "while True: pass"])
async def test_a_cell_must_reach_its_end(shop, ending):
    _, packet = await fixed(shop, editing(shop, "total = ", f"{ending}\ntotal = "), failing(CELL), timeout=4)
    assert packet.blockers == ["cell-fails"]


@pytest.mark.slow
async def test_a_dropped_statement_can_be_waived(shop):
    episode, packet = await fixed(shop, editing(shop, CELL, "total = 0\nprint(total)"), failing(CELL))
    assert packet.blockers == ["code-dropped"]
    await episode.amend(waive=["code-dropped"])
    assert not (await episode.wait(120)).blockers


@pytest.mark.slow
async def test_a_fix_may_use_what_the_advice_names_and_what_the_notebook_imported(shop):
    # `database` looks like the missing name, and cannot be pickled.
    failure = failing("text = str(data)", json=json, database=threading.Lock())
    _, packet = await fixed(shop, editing(shop, "str(data)", "json.dumps(rows)"), failure, advice="I meant rows.")
    assert packet.grade == "confirmed"


@pytest.mark.slow
async def test_an_error_that_does_not_reproduce_costs_nothing(shop):
    outside = shop.outside / "rates.txt"
    outside.write_text("x")
    cases = [
        (failing("rows.pop()\nrows[0]", rows=[1]), "another statement", "already changed rows"),
        (failing("rows.pop()\n1 / (len(rows) - 1)", rows=[1, 2]), "the cell passes", "already changed rows"),
        (failing(f"int(open({str(outside)!r}).close())"), "another exception than TypeError", "files of the project"),
        (failing("rows.amont\nn = input()"), "does not reproduce", "input()"),
        (failing("raise KeyboardInterrupt"), "interrupted", "too slow"),
        ({**failing(CELL), "error": "KeyError"}, "must be an exception", "raised"),
    ]
    for failure, what, why in cases:
        with refused("bad-input", what, why):
            await shop.sol.fix(**failure)
    assert not shop.sol.episodes()
    assert not list(shop.home.glob("data/episodes/*"))


@pytest.fixture
def price(shop, monkeypatch):
    monkeypatch.syspath_prepend(shop.root / "src")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield importlib.import_module("shop.price")
    del sys.modules["shop.price"], sys.modules["shop"]


@pytest.mark.slow
async def test_a_file_in_the_traceback_is_owned_and_checked(shop, price):
    failure = failing("due = total(lines)", total=price.total, lines=[(5, 2, "note")])
    line = "return sum(price for price, qty in lines)"
    hiding = f"try:\n        {line}\n    except ValueError:\n        return 0"
    _, packet = await fixed(shop, editing(shop, line, hiding, file=PRICE), failure)
    assert packet.blockers == ["swallowed-error"]
    _, packet = await fixed(shop, editing(shop, "sum(", "max(", "price, qty", "price, *_", file=PRICE), failure)
    assert packet.blockers == ["tests-broken"]

    episode, packet = await fixed(shop, editing(shop, "price, qty", "price, *_", file=PRICE), failure)
    assert packet.grade == "confirmed"
    assert episode.record.spec.owns == ("cell.py", PRICE)
    await episode.close("ship")
    assert "price, *_" in shop.read()
    assert not (shop.root / "cell.py").exists()


def files_holding(shop, text):
    return [path for path in shop.home.rglob("*") if path.is_file() and text.encode() in path.read_bytes()]


@pytest.mark.slow
async def test_no_value_reaches_the_model_or_the_ledger(shop, server):
    shop.models({"local/model": server.entry()})
    failure = failing('total = sum(float(row["who"]) for row in rows)')
    server.steps = [Shell(editing(shop, 'float(row["who"])', 'row[row["who"]]')), Say("Done.")]
    episode = await shop.sol.fix(**failure)
    packet = await episode.wait(120)
    assert packet.blockers == ["cell-fails"]
    assert PRIVATE in str(packet).partition(packet.fence)[2]
    assert PRIVATE not in json.dumps(packet.facts)

    server.steps = [Shell(editing(shop, 'row[row["who"]]', 'row["amount"]')), Say("Done.")]
    await episode.correct("Not yet.")
    assert (await episode.wait(120)).grade == "confirmed"
    sent = json.dumps(server.requests, ensure_ascii=False)
    assert "could not convert string to float: '…'" in sent
    assert "KeyError: '…'" in sent
    assert PRIVATE not in sent
    await episode.close("abandon")
    assert not files_holding(shop, PRIVATE)

    server.steps = [Say("Done.")]
    await (await shop.sol.fix(**failure, share=True)).wait(120)
    assert f"to float: '{PRIVATE}'" in json.dumps(server.requests[-1])
