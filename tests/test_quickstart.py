"""The quickstart ends on true cards, and running it again changes nothing."""

import os
import re
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import nbformat
import pytest
from support.kernel import Kernel
from support.notebooks import execute
from support.shop import refused

from sol_kernel import scratch

QUICKSTART = Path(__file__).parent.parent / "notebooks" / "1-quickstart.ipynb"
MODELS = {"scripted/careless": scratch.CARELESS}


def on_disk(temp):
    """The ledger's events, and each file of the project with the time of its last change."""
    (root,) = temp.glob("sol-tour-*")
    with closing(sqlite3.connect(root / "home" / "data" / "ledger.sqlite")) as db:
        events = db.execute("SELECT episode, kind FROM events ORDER BY seq").fetchall()
    files = [path for path in (root / "shop").rglob("*") if path.is_file()]
    return events, {path.relative_to(root): (path.read_bytes(), path.stat().st_ctime_ns) for path in files}


@pytest.mark.slow
def test_run_all_ends_on_true_cards_and_then_pays_and_writes_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    notebook = nbformat.read(QUICKSTART, 4)
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    execute(notebook, QUICKSTART.parent)
    first = on_disk(tmp_path)
    events, files = first
    assert [kind for _, kind in events].count("opened") == 2
    assert b"price * quantity" not in files[Path("shop/price.py")][0]
    assert b"> 50" in files[Path("shop/shipping.py")][0]

    shown = [output.get("data", {}) for cell in cells for output in cell.outputs]
    headlines = [data["text/plain"].splitlines()[0] for data in shown if "text/html" in data]
    cards = [line for line in headlines if re.match(r"ep-\w+: ", line)]
    assert [re.findall("undone|rethink", line) for line in cards] == [["undone"]] * 2 + [["rethink"]] * 3
    assert "accept-failed" in cells[-1].outputs[-1].data["text/html"]

    with Kernel(QUICKSTART.parent) as kernel:
        for _ in ("after a restart", "in the same kernel"):
            outputs = [kernel.run(cell.source) for cell in cells]
            assert on_disk(tmp_path) == first
            assert "rethink" in outputs[-1].splitlines()[0]


@pytest.fixture
def enter(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setenv("SOL_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)

    def entered(models=MODELS, **options):
        scratch.enter(models, **options)
        return Path.cwd()

    return entered


def test_only_the_same_call_returns_to_a_kept_project(enter):
    kept = enter(keep="a")
    (kept / "price.py").write_text("mine")
    others = {enter(), enter(), enter(keep="b"), enter({"scripted/cheat": scratch.CHEAT}, keep="a")}
    assert len(others - {kept}) == 4
    assert enter(keep="a") == kept
    assert (kept / "price.py").read_text() == "mine"
    assert Path(os.environ["SOL_HOME"]).parent == kept.parent


def test_a_kept_project_must_be_private_and_whole(enter):
    root = enter(keep="a").parent
    root.chmod(0o777)
    with refused("bad-input", "not a private folder"):
        enter(keep="a")
    root.chmod(0o700)
    (root / "home" / "config.toml").unlink()
    with refused("bad-input", "were removed"):
        enter(keep="a")
