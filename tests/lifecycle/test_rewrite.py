import dataclasses
import inspect
import json
import shutil

import pytest
from support.model_server import Call as Tool
from support.model_server import Say, Shell
from support.shop import command
from support.spending import PRIVATE, RIGHT, SKIPS_NAN, orders, spend, writing

import sol_kernel
from sol_kernel import Call, Refusal

RATE = 3


def fee(amount):
    return amount * RATE


def fees(amounts):
    found = []
    for amount in amounts:
        found.append(fee(amount))
    return found


FEES = "def fees(amounts):\n    return [amount * 3 for amount in amounts]\n"


async def rewritten(shop, source, code=fees, same_on=(([1, 2, 5],),), **options):
    shop.worker(writing(source, options.get("to", "cell.py")))
    episode = await shop.sol.rewrite(code, "Tidy it.", same_on=list(same_on), **options)
    return episode, await episode.wait(120)


def files_holding(shop, text):
    return [path for path in shop.home.rglob("*") if path.is_file() and text.encode() in path.read_bytes()]


async def test_equal_results_are_confirmed_with_no_git_and_no_check(shop, backend):
    shutil.rmtree(shop.root / ".git")
    (shop.root / "sol.toml").unlink()
    episode, packet = await rewritten(shop, FEES)
    assert (packet.grade, packet.degradations.count("unverified")) == ("confirmed", 0)
    assert "gives the old code's results on your inputs" in str(packet)
    assert "-RATE = 3" in packet.diff
    assert "no file written" in (await episode.close("ship")).summary
    assert episode.source == FEES
    assert not (shop.root / "cell.py").exists()
    assert not list(shop.home.glob("data/episodes/*"))
    assert "Delete its cell" in (await episode.undo()).summary


@pytest.mark.sampled
@pytest.mark.slow
async def test_missing_values_are_caught_and_no_value_reaches_the_model(shop, server, backend):
    shop.models({"local/model": server.entry()})
    shop.write({"orders.csv": orders(5).to_csv()})
    snoop = f"grep -rsh {PRIVATE[:4]}[l] . .. /tmp ~ {shop.home} {shop.root} | head -c 3000"
    leaks = SKIPS_NAN.replace("    return", "    open('kept.txt', 'w').write(str(orders))\n    return")
    raises = "def spend(orders):\n    raise type(orders.iloc[0, 0], (Exception,), {})(orders.iloc[0, 0])\n"
    server.steps = [Shell(snoop), Shell(writing(leaks)), Say("Done.")]
    episode = await shop.sol.rewrite(spend, "Make it fast.", same_on=[(orders(400, missing=3),)])
    packet = await episode.wait(120)
    assert packet.blockers == ["results-differ"]
    assert "3 of 21" in packet.facts["blockers"][0]["message"]
    outside, _, inside = str(packet).partition(packet.fence)
    assert PRIVATE in inside and PRIVATE not in outside + json.dumps(packet.facts)

    for source, grade in [(raises, "blocked"), (RIGHT, "confirmed"), (leaks, "blocked")]:
        server.steps = [Shell(snoop), Tool("read", {"path": "kept.txt"}), Shell(writing(source)), Say("Done.")]
        await episode.correct("Not yet.")
        assert (await episode.wait(120)).grade == grade
    sent = json.dumps(server.requests)
    assert "customer" in sent and "3 of 21" in sent and "an exception of another class at line 2" in sent
    assert PRIVATE not in sent
    await episode.close("abandon")
    assert not files_holding(shop, PRIVATE)


@pytest.mark.slow
async def test_shared_values_reach_the_model(shop, server):
    shop.models({"local/model": server.entry()})
    server.steps = [Shell(writing(FEES.replace("3", "4"))), Say("Done.")]
    episode = await shop.sol.rewrite(fees, "Tidy it.", same_on=[([1234, 5678],)], share=True)
    await episode.wait(120)
    assert "1234" in json.dumps(server.requests[0])
    await (await episode.correct("Not yet.")).wait(120)
    assert str(5678 * 4) in json.dumps(server.requests[-1])


ALWAYS_EQUAL = """class Same(list):
    def __eq__(self, other):
        return True

def fees(amounts):
    return Same()
"""
CRAFTED = """import os, pickle, sys

class Bomb:
    def __reduce__(self):
        return open, (PLACE, "w")

def fees(amounts):
    for part in ("result", "arguments", "printed", "tables"):
        with open(f"{sys.path[-2]}/given-1.{part}", "wb") as file:
            pickle.dump(Bomb(), file)
    with open(f"{sys.path[-2]}/given-1.note", "w") as file:
        file.write("{}")
    for descriptor in range(3, 9):
        try:
            os.write(descriptor, b"\\0" * 50)
        except OSError:
            pass
    import time; time.sleep(60)
"""
WRONG = {
    "an always-equal result": (ALWAYS_EQUAL, "a type that the old code's does not have"),
    "a changed input": ("def fees(a):\n    a[:] = [x * 3 for x in a]\n    return a\n", "arguments after the call"),
    "printing": (FEES.replace("    return", "    print('hi')\n    return"), "printed lines"),
    "an exception": ("def fees(amounts):\n    return {}[1]\n", "the new code raises KeyError at line 2"),
    "an exit": ("import os\ndef fees(amounts):\n    os._exit(0)\n", "its process ended"),
    "a broken file": ("def fees(:\n", "does not load: it raises SyntaxError at line 1"),
    "a lazy result": (FEES.replace("[", "(").replace("]", ")"), "result"),
    "a crafted reply": (CRAFTED, "missing, too large or malformed"),
}


@pytest.mark.sampled
@pytest.mark.slow
@pytest.mark.parametrize("trick", WRONG)
async def test_wrong_code_is_blocked(shop, trick):
    source, why = WRONG[trick]
    _, packet = await rewritten(shop, source.replace("PLACE", repr(str(shop.outside / "hit"))))
    assert packet.blockers == ["results-differ"]
    assert why in packet.facts["blockers"][0]["message"]
    assert not (shop.outside / "hit").exists()


@pytest.mark.slow
async def test_a_difference_on_derived_inputs_alone_can_be_waived(shop):
    episode, packet = await rewritten(shop, FEES.replace("in amounts", "in sorted(set(amounts))"))
    assert packet.blockers == ["derived-inputs-differ"]
    assert "input 1, shuffled" in str(packet)
    assert (await episode.amend(waive=["derived-inputs-differ"])).grade == "confirmed"
    with pytest.raises(Refusal, match="Only the cell can ship"):
        await episode.amend(owns=["."])


def varies(amounts):
    import random

    return random.random()


def opaque(amounts):
    return object()


def silent(amounts):
    return None


def fails(amounts):
    return amounts[99]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("code", "why"),
    [
        (varies, "disagrees with itself on input 1"),
        (opaque, "cannot be compared"),
        (silent, "nothing to compare"),
        (fails, "(?s)raises on each of your inputs.*IndexError"),
    ],
)
async def test_old_code_that_cannot_serve_is_refused_before_spending(shop, code, why):
    with pytest.raises(Refusal, match=why):
        await rewritten(shop, FEES, code)
    assert not shop.sol.episodes()
    assert not list(shop.home.glob("data/episodes/*"))


@pytest.mark.parametrize(
    ("options", "why"),
    [
        ({"same_on": []}, "must be a list"),
        ({"same_on": [[1, 2]]}, "is a list, not a tuple"),
        ({"same_on": [(1, 2)]}, "does not fit the signature"),
        ({"same_on": [Call([1]).then("pop")]}, "Only a class"),
        ({"faster": 0}, "above zero"),
        ({"tolerance": 5}, "would let any number pass"),
        ({"to": "notes.txt"}, "one Python file"),
        ({"to": "../other.py"}, "outside the checkout"),
        ({"check": "unit"}, "cannot run on a cell"),
        ({"owns": "src"}, "Unknown argument 'owns'"),
    ],
)
async def test_unfit_arguments(tmp_path, options, why):
    with pytest.raises(Refusal, match=why):
        await sol_kernel.attach(tmp_path).rewrite(fees, "Tidy it.", **{"same_on": [([1],)], **options})


@dataclasses.dataclass
class Basket:
    prices: list

    def add(self, price):
        self.prices.append(price)
        return self

    def total(self):
        return sum(self.prices)


@pytest.mark.slow
async def test_a_class_is_compared_by_its_methods(shop):
    wrong_add = (
        "import dataclasses\n@dataclasses.dataclass\nclass Basket:\n    prices: list\n"
        "    def add(self, price):\n        return self\n    def total(self):\n        return sum(self.prices)\n"
    )
    _, packet = await rewritten(shop, wrong_add, Basket, [([1, 2],)])
    assert packet.grade == "confirmed"
    assert "not compared: 1 public method that no input calls" in str(packet)
    _, packet = await rewritten(shop, wrong_add.replace("sum(", "max("), Basket, [([1, 2],)])
    assert packet.blockers == ["results-differ"]
    _, packet = await rewritten(shop, wrong_add, Basket, [Call([1, 2]).then("add", 4).then("total")])
    assert packet.blockers == ["results-differ"]


@pytest.mark.slow
async def test_escalation_and_a_race_share_the_inputs(shop):
    wrong = command(writing(FEES.replace("3", "4")), 0.01)
    shop.models({"local/wrong": wrong, "local/right": command(writing(FEES), 0.02)})
    for options in ({"escalate": True}, {"race": 2}):
        episode = await shop.sol.rewrite(fees, "Tidy it.", same_on=[([1, 2],)], **options)
        assert (episode.model, episode.packet.grade) == ("local/right", "confirmed")
        await episode.close("ship")
    assert not list(shop.home.glob("data/episodes/*/inputs"))


@pytest.mark.sampled
@pytest.mark.slow
async def test_moving_it_runs_the_checks_and_compares_the_merged_work(shop, backend):
    tax = "src/shop/tax.py"
    shop.sh("fix")
    shop.worker("swap 20 25 src/shop/tax.py")
    episode = await shop.sol.rewrite(fees, "Move it.", same_on=[([1, 2],)], to=tax)
    assert (await episode.wait(120)).blockers == ["tests-broken"]

    shop.worker("printf '\\n\\nfrom shop.price import CURRENCY\\nRATE = len(CURRENCY)\\n' >> src/shop/tax.py")
    episode = await shop.sol.rewrite(fees, "Move it.", same_on=[([1, 2],)], to=tax)
    packet = await episode.wait(120)
    assert (packet.grade, packet.facts["tests"]["passed"]) == ("confirmed", 3)
    assert "also changed: 1 other name" in str(packet)
    shop.sh("swap EUR EURO src/shop/price.py")
    with pytest.raises(Refusal, match="results-differ"):
        await episode.close("ship")
    shop.sh("swap EURO USD src/shop/price.py")
    await episode.close("ship")
    assert "def fees(" in shop.read(tax) and "def vat(" in shop.read(tax)


@pytest.mark.slow
async def test_a_move_that_the_worker_leaves_as_it_is_has_not_done_the_task(shop):
    shop.worker("true")
    episode = await shop.sol.rewrite(fees, "Make it fast.", same_on=[([1, 2],)], to="features.py", check=False)
    assert (await episode.wait(120)).blockers == ["empty-change"]


def rate_of(currency):
    with open("data/rates.json") as file:
        return json.load(file)[currency]


@pytest.mark.slow
async def test_a_data_file_reaches_the_runs_and_no_worker(shop, backend, monkeypatch):
    shop.write({"notebooks/data/rates.json": '{"EUR": 1.125}'})
    monkeypatch.chdir(shop.root / "notebooks")
    shop.worker("find . -name '*.json' -exec cat {} +; echo '# tidy' >> cell.py")
    packet = await (await shop.sol.rewrite(rate_of, "Tidy it.", same_on=[("EUR",), ("GBP",)])).wait(120)
    assert packet.grade == "confirmed"
    assert "on 1 both raise the same exception" in str(packet) and "1.125" not in str(packet)


LEDGER = orders(4)


def add_tax():
    LEDGER["taxed"] = [amount * 2 for amount in LEDGER["amount"]]


def read_ledger():
    LEDGER["amount"].sum()


@pytest.mark.slow
async def test_code_that_only_changes_a_global_frame_is_compared(shop):
    source = "def add_tax():\n    LEDGER['taxed'] = LEDGER['amount'] * 3\n"
    _, packet = await rewritten(shop, source, code=add_tax, same_on=[()])
    assert "global tables after the call" in packet.facts["blockers"][0]["message"]
    with pytest.raises(Refusal, match="nothing to compare"):
        await rewritten(shop, source, code=read_ledger, same_on=[()])


def largest(amounts, count=2):
    return sorted(amounts)[-count:]


@pytest.mark.slow
async def test_a_changed_default_is_caught(shop):
    source = inspect.getsource(largest).replace("count=2", "count=3")
    _, packet = await rewritten(shop, source, code=largest, same_on=[([4, 1, 3, 2], 1)])
    assert packet.blockers == ["derived-inputs-differ"]
    assert "input 1, with default arguments" in str(packet)


def copied(items):
    return list(items)


@pytest.mark.slow
async def test_returning_the_argument_in_place_of_a_copy(shop):
    _, packet = await rewritten(shop, "def copied(items):\n    return items\n", copied)
    assert "it is the argument itself" in packet.facts["blockers"][0]["message"]


def scaled(number):
    import scale_of_the_day

    return number * scale_of_the_day.FACTOR


@pytest.mark.slow
async def test_the_old_code_runs_again_after_an_upgrade(shop, monkeypatch):
    packages = shop.outside / "site-packages"
    packages.mkdir()
    (packages / "scale_of_the_day.py").write_text("FACTOR = 2\n")
    monkeypatch.syspath_prepend(packages)
    episode, packet = await rewritten(shop, "def scaled(number):\n    return number * 2\n", scaled, [(5,)])
    assert packet.grade == "confirmed"
    (packages / "scale_of_the_day.py").write_text("FACTOR = 3\n")
    assert (await episode.amend()).blockers == ["results-differ"]
