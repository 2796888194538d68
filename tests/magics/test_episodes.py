"""Which projects `%episodes`, `sol.corpus()` and the export cover."""

import pytest
from support.corpora import row

from sol_kernel.base import disk
from sol_kernel.base.places import checkout_key
from sol_kernel.ledger import episodes


@pytest.fixture
def two_projects(quick):
    """Three episodes here and four elsewhere, in turns. The other path is not UTF-8."""
    with quick.sol.services.ledger.transaction() as db:
        for number in range(7):
            checkout = quick.sol.checkout if number % 2 else quick.outside / "caf\udce9"
            summary = row(f"ep-{number}", checkout=str(checkout), opened_at=1000.0 + number)
            listing = (summary.id, checkout_key(checkout), summary.id, disk.encode(summary))
            db.execute("INSERT INTO episodes VALUES (NULL, ?, ?, ?, 'closed', 0, ?)", listing)
    return quick


@pytest.mark.parametrize(
    ("options", "numbers"),
    [
        ({}, [0, 1, 2, 3, 4, 5, 6]),
        ({"limit": 3}, [4, 5, 6]),
        ({"here": True}, [1, 3, 5]),
        ({"here": True, "limit": 2}, [3, 5]),
        ({"here": True, "limit": 9, "model": "m/a"}, [1, 3, 5]),
    ],
)
def test_the_corpus_covers_every_checkout_unless_asked(two_projects, monkeypatch, options, numbers):
    monkeypatch.setattr(episodes, "_ROWS_AT_ONCE", 2)
    assert [each.id for each in two_projects.sol.corpus(**options).rows] == [f"ep-{number}" for number in numbers]


@pytest.mark.slow
def test_the_magic_shows_this_project_and_exports_all(two_projects, kernel):
    export = two_projects.outside / "episodes.jsonl"
    kernel.run("%load_ext sol_kernel")
    assert f"3 episodes in {two_projects.root.name}" in kernel.run("%episodes")
    assert "7 episodes in all projects" in kernel.run("%episodes --all")
    assert "every project" in kernel.run(f"%episodes --export {export}")
    assert len(export.read_text().splitlines()) == 7
    kernel.run(f"%episodes --here --export {export}")
    assert len(export.read_text().splitlines()) == 3
    assert "not both" in kernel.attempt("%episodes --all --here").text
