"""Rates, costs and the export."""

import json
from pathlib import Path

import pytest
from support.shop import PRICE, command, refused

from sol_kernel.api.corpus import Corpus
from sol_kernel.domain.summary import Summary


@pytest.mark.slow
async def test_the_corpus(quick, tmp_path):
    quick.models({"m/cheap": command("fix", 0.1), "m/best": command("fix", 1), "m/unpriced": command("fix")})
    for model, outcome in [
        ("best", "ship"),
        ("best", "ship"),
        ("cheap", "ship"),
        ("cheap", "rethink"),
        ("unpriced", "ship"),
    ]:
        episode, _ = await quick.run(model=f"m/{model}", domain="python" if model == "cheap" else None)
        await episode.close(outcome)
        quick.sh(f"git checkout -q {PRICE}")
    corpus = quick.sol.corpus(since="1d")
    assert [(g.name, g.ship_rate, g.first_try_rate, g.cost_per_ship) for g in corpus.summary()] == [
        ("m/best", 1, 1, 1),
        ("m/cheap", 0.5, 0.5, 0.2),
        ("m/unpriced", 1, 1, None),
    ]
    assert corpus.summary()[1].interval == pytest.approx((0.0945, 0.9055), abs=1e-4)
    assert "Estimate: $1.8000 less than always using m/best" in repr(corpus)
    assert len(quick.sol.corpus(domain="Python")) == 2
    assert len(quick.sol.corpus(until="2001-01-01")) == 0
    assert len(quick.sol.corpus(limit=3)) == 3
    rows = [json.loads(line) for line in corpus.to_jsonl(tmp_path / "out.jsonl").read_text().splitlines()]
    assert [(row["schema"], row["cost"]) for row in rows[-2:]] == [(1, 0.1), (1, None)]
    assert list(corpus.to_dataframe()["model"]) == [row["model"] for row in rows]
    documented = (Path(__file__).parents[2] / "docs/formats.md").read_text()
    assert [name for name in rows[0] if f"`{name}`" not in documented] == []


def row(name, line, outcome, reason="verdict", model="m/a", cost=0.05, **more):
    fields = {"ending": "finished", "blockers": () if outcome == "ship" else ("check-failed",), **more}
    return Summary(id=name, model=model, line=line, outcome=outcome, reason=outcome and reason, cost=cost, **fields)


def corrected_and_shipped(line):
    first = row(line, line, "fix-first", "superseded")
    return [first, row(f"{line}+", line, "ship", parent=line, link="correction", corrections=1)]


def test_rates_count_tasks_and_not_episodes():
    rows = [row(line, line, "ship") for line in "abc"]
    rows += [episode for line in "def" for episode in corrected_and_shipped(line)]
    rows += [row("g", "g", None), row("h", "h", "abandon", "cancelled", ending="cancelled")]
    (group,) = Corpus(rows=rows).summary()
    assert group.ship_rate == 1
    assert group.first_try_rate == 0.5
    assert group.cost_per_ship == pytest.approx(0.075)
    assert group.cost == pytest.approx(0.55)
    assert Corpus(rows=rows).estimated_savings() == ("m/a", 0)


def test_an_escalation_counts_against_the_model_and_not_against_the_task():
    rows = [
        row("a", "a", "fix-first", "superseded"),
        row("a+", "a", "ship", model="m/b", cost=1, parent="a", link="escalation"),
        row("b", "b", "ship"),
        row("b+", "b", "abandon", "race", model="m/b", cost=0.2, ending="cancelled", parent="b", link="race"),
    ]
    assert [group.ship_rate for group in Corpus(rows=rows).summary("model")] == [0.5, 1]
    assert [group.ship_rate for group in Corpus(rows=rows).summary("domain")] == [1]
    assert Corpus(rows=rows).estimated_savings() == ("m/b", pytest.approx(2 - 1.3))


@pytest.mark.parametrize("text", ["def vat(): ...\n", "", '{"id": 1, "schema": 1}\n'])
def test_an_export_replaces_only_an_earlier_export(tmp_path, text):
    corpus = Corpus(rows=[row("a", "a", "ship")])
    (tmp_path / "tax.py").write_text(text)
    with refused("bad-input", "not an earlier export"):
        corpus.to_jsonl(tmp_path / "tax.py")
    assert (tmp_path / "tax.py").read_text() == text
    for _ in range(2):
        assert len(corpus.to_jsonl(tmp_path / "out.jsonl").read_text().splitlines()) == 1
