"""The dashboard's charts say what the episodes say, and stay readable whatever those hold."""

import base64
import itertools
import random
import re
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import pytest
from support.corpora import DAY, HOSTILE_NAMES, START, history, row

from sol_kernel.api.corpus import Corpus
from sol_kernel.base.money import dollars
from sol_kernel.display.charts.drawing import width_of
from sol_kernel.display.charts.scales import linear_ticks, log_ticks
from sol_kernel.domain.fates import fates
from sol_kernel.domain.spending import spending

SHARE_BEFORE_ANCHOR = {"start": 0, "middle": 0.5, "end": 1}


class Page(HTMLParser):
    def __init__(self, rows, **options):
        super().__init__()
        bundle = Corpus(rows=rows, **options)._repr_mimebundle_()
        self.text = bundle["text/plain"]
        self.html = bundle["text/html"]
        self.tags = set()
        self.charts = []
        self.alts = []
        self.feed(self.html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        if tag == "img":
            attributes = dict(attrs)
            data = attributes["src"].removeprefix("data:image/svg+xml;base64,")
            self.charts.append(ElementTree.fromstring(base64.b64decode(data)))
            self.alts.append(attributes["alt"])


def shapes(chart, name):
    return chart.findall(f"{{*}}{name}")


def label(chart, text):
    return next(shape for shape in shapes(chart, "text") if shape.text == text)


def assert_labels_are_apart(chart):
    boxes = []
    for shape in shapes(chart, "text"):
        width = width_of(shape.text or "")
        left = float(shape.get("x")) - width * SHARE_BEFORE_ANCHOR[shape.get("text-anchor")]
        baseline = float(shape.get("y"))
        assert -1 <= left <= int(chart.get("width")) - width + 1, shape.text
        assert 10 <= baseline <= int(chart.get("height")) - 3, shape.text
        boxes.append((shape.text, left, left + width, baseline))
    for (text, left, right, y), (other, other_left, other_right, other_y) in itertools.combinations(boxes, 2):
        assert right <= other_left or other_right <= left or abs(y - other_y) >= 13, (text, other)


@pytest.mark.parametrize("days", [0.01, 2, 59, 200, 1095, 9000])
@pytest.mark.parametrize("models", [1, 2, 20])
@pytest.mark.parametrize("rng", range(2), indirect=True)
def test_labels_never_collide(rng, models, days):
    names = rng.sample([*HOSTILE_NAMES, *(f"provider/a-long-name-of-a-model-{n}" for n in range(10))], models)
    prices = {name: rng.choice([None, 0.0, 0.05, 0.05, 10 ** rng.uniform(-7, 4)]) for name in names}
    page = Page(history(rng, prices, episodes=60, days=days))
    assert len(page.charts) == 3
    for chart in page.charts:
        assert_labels_are_apart(chart)


def test_hostile_names_stay_text():
    rows = [
        row(f"{n}{outcome}", outcome, model=name, task=name)
        for n, name in enumerate(HOSTILE_NAMES)
        for outcome in ("ship", None)
    ]
    page = Page(rows, checkout=Path("/code/<script>"))
    assert page.tags <= {"div", "b", "span", "img", "details", "summary", "table", "tr", "th", "td"}
    assert len(page.charts) == 3
    assert {shape.tag.partition("}")[2] for chart in page.charts for shape in chart} <= {
        "text",
        "polyline",
        "circle",
        "rect",
    }
    assert not re.search("[\x00\x1b\u202e\udc80]", page.text + page.html)


def test_a_model_stands_at_its_cost_and_its_ship_rate():
    rows = [row("a", cost=0.01), row("b", "rethink", cost=0.01), row("c", model="m/b", cost=1)]
    page = Page([*rows, row("d", None, model="m/waiting")])
    chart = page.charts[0]
    dear, cheap = (dot for dot in shapes(chart, "circle") if dot.get("r") == "4")
    assert cheap.get("cx") == label(chart, "50%").get("x")
    assert dear.get("cx") == label(chart, "100%").get("x")
    assert float(cheap.get("cy")) == pytest.approx(float(label(chart, dollars(0.01)).get("y")), abs=4)
    assert float(dear.get("cy")) == pytest.approx(float(label(chart, dollars(1)).get("y")), abs=4)
    assert f"m/a: ship rate 50% (9% to 91%), cost of a task {dollars(0.01)}." in page.alts[0]
    assert "Not drawn: 1 model with no decided task." in page.html


def test_an_unknown_cost_is_not_drawn_as_zero():
    page = Page([row("a", cost=None), row("b", model="m/b", cost=None), row("c", model="m/b", cost=2)])
    assert "m/a: ship rate 100% (21% to 100%), cost of a task unknown." in page.alts[0]
    assert f"{dollars(2)} (1 unknown)" in page.alts[0]
    assert f"Total: at least {dollars(2)}." in page.alts[1]
    assert label(page.charts[1], "plus unknown costs") is not None


@pytest.mark.parametrize("value", [1e-9, 0.0001, 0.09999999999999999, 0.1, 0.30000000000000004, 5, 1e7])
def test_ticks_reach_the_value_and_differ_in_print(value):
    for ticks in (linear_ticks(value), log_ticks([value]), log_ticks([value, 0.003])):
        assert ticks[-1] >= value
        assert len(set(map(dollars, ticks))) == len(ticks) > 1


@pytest.mark.parametrize(("days", "unit"), [(0, "hour"), (30, "day"), (300, "week"), (1095, "month"), (4000, "year")])
def test_every_dollar_falls_in_one_period(days, unit):
    rows = history(random.Random(0), {"m/a": 1}, episodes=200, days=days)
    spent = spending([*rows, row("imported", opened_at=None)])
    assert spent.unit.name == unit
    assert spent.undated == 1
    assert sum(period.cost.known for period in spent.periods) == pytest.approx(sum(each.cost for each in rows))
    assert all(0 <= period.index < spent.length <= 60 for period in spent.periods)


def test_only_a_decision_counts_against_a_grade():
    rows = [
        row("kept", corrected_grade="nothing-broke"),
        row("undone", undone=True, edited_grade="nothing-broke"),
        row("turned-down", "rethink"),
        row("corrected", "fix-first", reason="superseded"),
        row("outrun", "abandon", reason="race"),
        row("cancelled", "abandon", reason="cancelled"),
        row("open", None),
    ]
    assert [(fate.grade, fate.kept, fate.undone, fate.rejected) for fate in fates(rows)] == [
        ("confirmed", 1, 1, 2),
        ("nothing-broke", 0, 0, 2),
    ]
    assert "confirmed: 2 rejected and 1 undone, of 4 decided." in Page(rows).alts[2]


def test_it_says_what_it_leaves_out_and_stays_small():
    rows = [row(f"ep-{n}", None, model=f"m/{n}", opened_at=START + n * DAY, task="x" * 200) for n in range(1000)]
    page = Page([*rows, row("ep-rival", None, model="m/0", line="ep-999")])
    for shown in (page.text, page.html):
        assert "Undecided (1,000), in 1,001 episodes" in shown
        assert len(re.findall(r"ep-\w+", shown)) == 41
        assert "Left out: 960 older tasks" in shown
        assert "Left out: 980 models" in shown
        assert len(shown) < 80_000


def test_the_card_words_its_advice_as_magics():
    page = Page([row("a", None, grade="nothing-broke")])
    assert "%amend ID --accept NAME" in page.html
    assert "amend(accept=" not in page.html


def test_no_data():
    assert repr(Corpus(rows=[])) == "No episodes yet."
    assert "%episodes --all" in repr(Corpus(rows=[], checkout=Path("/code/shop")))
    assert "passes the filters" in repr(Corpus(rows=[], filtered=True))
    assert Page([row("a", None, grade=None, stage="working", opened_at=None, cost=None)]).charts == []
