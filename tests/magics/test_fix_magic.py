import pytest
from support.fixing import PRIVATE, SET_UP, blockers_in, editing
from support.shop import command

pytestmark = pytest.mark.slow

HELPER = 'RATE = 2\n\ndef units(frame):\n    return frame["qty"].astype(float) * RATE'
CELL = "%%time\n%matplotlib inline\ndf = df.rename(columns=str.lower)\ndf['units'] = units(df)\ndisplay(df)"


def test_a_column_that_is_no_number_and_run_all(shop, kernel):
    coercing = ('frame["qty"].astype(float)', 'pd.to_numeric(frame["qty"], errors="coerce")')
    shop.worker(editing(shop, *coercing))

    def run_all():
        kernel.run(SET_UP)
        kernel.run(HELPER)
        kernel.attempt(CELL)
        assert "unknown flag" in kernel.attempt("%fix --shar").text
        return kernel.run("%fix why is it not a number?"), kernel.attempt("%verdict ship").added

    card, added = run_all()
    assert "confirmed, no blockers" in card
    assert "already changed" in card
    magic, _, code = added.split("\n", 2)
    assert magic == "%%time"
    assert code == HELPER.partition("\n\n")[2].replace(*coercing) + "\n\n\n" + CELL.partition("\n")[2]
    kernel.run(added)
    assert PRIVATE not in repr(shop.sol.episodes()[0].record.spec)

    kernel.restart()
    card, added = run_all()
    assert "This is a replay" in card
    assert added is None
    assert len(shop.sol.episodes()) == 1


def test_errors_as_people_meet_them(shop, kernel):
    kernel.run("import asyncio, csv\nprices = [3, 4]\nasync def load():\n    return 3\nopen('sales.csv', 'w').close()")
    kernel.attempt("print(price)")
    kernel.run("%load_ext sol_kernel")
    shop.worker(editing(shop, "(price)", "(prices)"))
    assert "confirmed, no blockers" in kernel.run("%fix")

    for cell, edit in [
        ("for price in prices\n    print(price)", ("in prices", "in prices:")),
        ("n = load() + 1", ("load() + 1", "await load() + 1")),
        ("n = asyncio.run(load())", ("asyncio.run(load())", "await load()")),
        ("\n!echo it's\n%time n = math.fsum(prices)", ("n = math", "import math\nn = math")),
        ("with open('sale.csv') as file:\n    rows = list(csv.reader(file))", ("sale.csv", "sales.csv")),
    ]:
        shop.worker(editing(shop, *edit))
        assert not kernel.attempt(cell).ok
        assert "confirmed, no blockers" in kernel.run("%fix --out episode"), cell
        assert kernel.attempt(kernel.run("print(episode.source)")).ok


def test_escalating_past_a_model_that_hides_the_error(shop, kernel):
    line = "return sum(xs) / count"
    hiding = editing(shop, line, f"try:\n        {line}\n    except NameError:\n        pass") + " || true"
    honest = editing(shop, "/ count", "/ len(xs)")
    shop.models({"local/hasty": command(hiding), "local/careful": command(honest)})
    kernel.run(f"%load_ext sol_kernel\ndef mean(xs):\n    {line}")
    assert "no error to fix" in kernel.attempt("%fix").text
    kernel.attempt("m = mean([1, 2])")
    assert blockers_in(kernel.run("%fix --model local/hasty")) == ["swallowed-error"]
    assert "confirmed, no blockers" in kernel.run("%fix --escalate")

    kernel.attempt("%run missing_script.py")
    assert "came from a magic" in kernel.attempt("%fix").text
    kernel.attempt("later")
    kernel.run("later = 1")
    kernel.run("later")
    assert "no error to fix" in kernel.attempt("%fix").text
