"""Each notebook of the tour runs, and shows what it promises."""

from pathlib import Path

import nbformat
import pytest
from support.notebooks import execute

TOUR = Path(__file__).parent.parent / "notebooks"
EXPECTED = {
    "0-your-own-code": ["results-differ", "times as fast", "no file written", "runs to its end", "1 does not"],
    "1-quickstart": ["1 fixed", "Shipped", "price * quantity for", "Undid", "nothing-broke", "blocker accept-failed"],
    "2-catching-a-cheat": ["original-tests-fail", "blocker tamper", "bad-report", "holdout-failed", "Shipped"],
    "3-batch-and-routing": ["(the strongest model", "8 of 8 finished", "Shipped 8 of 8", "(learned"],
    "4-the-corpus": ["Undid", "Cost against ship rate", "Undecided (2)", "Lineage", "Wrote review.ipynb"],
    "5-capability-packages": ["+def cart_total", "py-refactor/renamer", "Shipped"],
    "6-rules": ["no_migrations refuses", "by the rule money_to_the_careful", "print()", "rule-missing", "Shipped"],
}


@pytest.mark.slow
@pytest.mark.parametrize("path", sorted(TOUR.glob("*.ipynb")), ids=lambda path: path.stem)
def test_the_tour(path, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    notebook = nbformat.read(path, 4)
    assert "**scripted**" in notebook.cells[0].source
    shown = execute(notebook, TOUR)
    assert [words for words in EXPECTED[path.stem] if words not in shown] == [], shown
