"""Cards and review notebooks."""

import asyncio
import json

import nbformat
import pytest
from support.notebooks import execute
from support.shop import PRICE, refused


@pytest.mark.slow
def test_a_review_notebook_holds_model_text_only_in_outputs_and_ships_nothing(quick):
    episode, _ = asyncio.run(quick.run(f"fix; echo '# ONYX <img src=x>' | tee -a {PRICE} 'src/<ONYX>'", owns="src"))
    notebook = nbformat.read(quick.sol.review(out=quick.outside / "review.ipynb"), 4)
    nbformat.validate(notebook)
    assert "ONYX" not in "".join(cell.source for cell in notebook.cells)
    html = "".join(output.data["text/html"] for cell in notebook.cells for output in cell.get("outputs", ()))
    page = quick.sol.review(episode.id, out=quick.outside / "review.HTML").read_text()
    for text in (html, page):
        assert "ONYX &lt;img" in text
        assert "<img" not in text
        assert "Routing" in text
    assert "no blockers" in execute(notebook, quick.root)
    assert episode.outcome is None
    assert quick.fixed is False
    with refused("bad-input", "File exists"):
        quick.sol.review(out=quick.outside / "review.ipynb")


@pytest.mark.slow
async def test_a_card_shows_cells_and_rounds_and_stays_small(quick):
    def notebook(source):
        return json.dumps({"cells": [{"cell_type": "code", "source": source, "outputs": []}]})

    quick.write({"plot.ipynb": notebook("draw(1)")})
    episode, _ = await quick.run(
        f"swap 'draw(1)' 'draw(2)' plot.ipynb; printf '# \\342\\200\\256\\n' >> {PRICE}", owns="."
    )
    quick.worker("fix; for n in $(seq 100); do seq 5000 > big$n; done")
    html = episode._repr_mimebundle_()["text/html"]
    assert "by cells" in html
    assert "[code cell]" in html
    assert "cell_type" not in html
    assert "\\u202e" in html
    packet = await (await episode.correct("More.")).wait()
    html = packet._repr_mimebundle_()["text/html"]
    assert "What changed since the last round" in html
    assert "changed lines not shown" in html
    assert len(html) < 300_000
    assert len(packet.diff) > 2_000_000
    assert len(packet.render().encode()) <= 8000
    assert "big1" not in json.dumps(packet.facts)
    assert "big1" not in packet.render().partition(packet.fence)[0]
    assert "big1" not in html.partition("sol-model-text")[0]


async def test_a_judged_card_does_not_advise_a_correction(quick):
    quick.sh("save")
    quick.write({"README.md": "# shop!\n"})
    episode = await quick.sol.judge()
    card = (await episode.wait(120)).card()
    assert "check-failed" in card and ">%judge</span> it again" in card
    assert "%correct" not in card and "`" not in card
