"""The parts of trying a candidate that need no sandbox."""

import base64
import json
import struct
import zlib
from pathlib import Path
from types import SimpleNamespace

import msgspec
import pandas as pd
import polars as pl
import pytest

from sol_kernel.api.tried import SideBySide, Tried
from sol_kernel.base.masking import Masker
from sol_kernel.checks.commands import trace
from sol_kernel.domain.config import Check
from sol_kernel.domain.tried import CellRun, CellStatus, Side
from sol_kernel.lifecycle.trying import stage
from sol_kernel.lifecycle.trying.pictures import verified_png
from sol_kernel.lifecycle.trying.replies import TEXT_BYTES, Reply, shown
from sol_kernel.live.session_guest.outputs import Outputs

SECRET = "q7Lm2Xw9Rt4Vb8Nz3Kp6Hs1D"


def chunk(kind, body):
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


def png(width=2, height=2, rows=None, extra=b"", interlaced=0):
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, interlaced))
    pixels = chunk(b"IDAT", zlib.compress(bytes((width + 1) * height if rows is None else rows)))
    return b"\x89PNG\r\n\x1a\n" + header + extra + pixels + chunk(b"IEND", b"")


def stream(text):
    return "stream", {"text": text}


def display(**forms):
    kinds = {"plain": "text/plain", "html": "text/html", "png": "image/png", "svg": "image/svg+xml"}
    return "display_data", {"data": {kinds[form]: value for form, value in forms.items()}}


def result_of(*messages, side=Side.CANDIDATE):
    gathered = Outputs()
    for kind, content in messages:
        gathered.take(kind, content)
    reply = msgspec.json.decode(json.dumps({"number": 1, "status": "ok", **gathered.as_data()}), type=Reply)
    outputs, notes = shown([reply], Masker([SECRET], {}))
    return CellRun(episode="ep-1", side=side, round=1, status=CellStatus.OK, outputs=tuple(outputs), notes=tuple(notes))


def html_of(run):
    return Tried(run)._repr_mimebundle_()["text/html"]


def test_a_png_keeps_only_its_picture():
    assert verified_png(png(extra=chunk(b"tEXt", b"key\0value")) + b"<script>") == png()
    assert verified_png(png(rows=7, interlaced=1))


@pytest.mark.parametrize(
    "data",
    [b"", b"<svg/>", png()[:-5], png().replace(b"IDAT", b"IDAU"), png(rows=5), png(rows=10**7), png(10**5, 10**5, 1)],
    ids=["empty", "svg", "cut", "checksum", "short", "bomb", "huge"],
)
def test_an_unsound_png_is_left_out(data):
    run = result_of(display(plain="<Figure>", png=base64.b64encode(data).decode() or "!"))
    assert Tried(run).images == []
    assert "Left out: 1 image" in run.notes[0]


@pytest.mark.parametrize("rng", range(3), indirect=True)
def test_a_damaged_png_never_raises(rng):
    for _ in range(300):
        data = bytearray(png())
        data[rng.randrange(len(data))] ^= 1 << rng.randrange(8)
        assert verified_png(bytes(data)) is None


def test_no_markup_of_the_candidates_is_live():
    table = "<table onclick='go()'><tr><td>&lt;b&gt;<script>go()</script><img src=x onerror=go()></td></tr></table>"
    run = result_of(
        stream("<script>go()</script>"),
        display(plain="<HTML object>", html=table),
        display(plain="<HTML object>", html="<iframe src=x>"),
        display(plain="<SVG object>", svg="<svg onload=go()>"),
    )
    bundle = Tried(run)._repr_mimebundle_()
    assert set(bundle) == {"text/plain", "text/html"}
    for markup in ("<script", "<img", "<iframe", "<svg", "<b>", "onclick"):
        assert markup not in bundle["text/html"]
    assert ">&lt;b&gt;</td>" in bundle["text/html"].partition("sol-model-text")[2]


def test_tables_keep_their_columns_in_line():
    frame = pd.DataFrame({"a": ["x", "x"], "b": [1, 2], "c": [7, 8]}).set_index(["a", "b"])
    (output,) = result_of(display(plain=repr(frame), html=frame._repr_html_())).outputs
    assert output.table.rows == (("", "", "c"), ("a", "b", ""), ("x", "1", "7"), ("", "2", "8"))
    assert output.table.headings == 2
    assert output.text == repr(frame)
    (output,) = result_of(display(html=pl.DataFrame({"n": [5]})._repr_html_())).outputs
    assert output.table.rows == (("n",), ("i64",), ("5",))
    assert output.table.caption == "shape: (1, 1)"


def test_secrets_are_masked_in_every_form():
    coloured = f"{SECRET[:8]}\x1b[31m{SECRET[8:]}"
    error = ("error", {"traceback": [coloured]})
    run = result_of(stream(SECRET[:5]), stream(SECRET[5:]), display(html=f"<table><tr><td>{SECRET}"), error)
    assert SECRET[8:] not in html_of(run) + run.text
    assert "\x1b" not in run.text


def test_a_flood_keeps_its_start_and_its_error():
    flood = [message for _ in range(200) for message in (stream("x y\n" * 300), display(plain="z"))]
    run = result_of(stream("first\n" + "long\n" * 50_000), *flood, ("error", {"traceback": ["KeyError: 1"]}))
    assert run.text.startswith("first\n")
    assert run.text.endswith("KeyError: 1")
    assert len(run.text) < TEXT_BYTES + 100
    assert len(str(Tried(run))) < 9000
    assert "outputs after the first" in run.notes[0]


def test_updates_and_clearing_leave_what_a_notebook_would_show():
    shown_as = {"transient": {"display_id": "d"}}
    first = ("display_data", {"data": {"text/plain": "0%"}, **shown_as})
    update = ("update_display_data", {"data": {"text/plain": "100%"}, **shown_as})
    run = result_of(stream("old"), ("clear_output", {"wait": True}), first, stream("1\r2\udc80"), update)
    assert run.text == "100%\n2\\udc80"


def test_each_side_has_its_own_fence_and_frame():
    both = SideBySide(result_of(stream("2"), side=Side.BASE), result_of(stream("6")))
    assert [part.split("\n")[1] for part in str(both).split(both.fence)[1:]] == ["2", "6"]
    assert both._repr_mimebundle_()["text/html"].count("sol-model-text") == 2


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("pyproject.toml", '[tool.pytest.ini_options]\npythonpath = ["a", "b c"]', ["a", "b c"]),
        ("pyproject.toml", '[tool.pytest]\npythonpath = "a b"', ["a", "b"]),
        ("pytest.ini", "\ufeff[pytest]\r\npythonpath =\r\n  a\r\n  b\r\n", ["a", "b"]),
        ("setup.cfg", "[tool:pytest]\npythonpath = a", ["a"]),
        ("pyproject.toml", "[tool.pytest]\npythonpath = 3", []),
        ("pyproject.toml", "[tool", []),
        ("tox.ini", "no section", []),
    ],
)
def test_pytests_own_import_path_is_read(name, text, expected):
    store = SimpleNamespace(contents=lambda _, path: text.encode() if path == f"api/{name}" else None)
    assert stage._pytest_path(store, "tree", "api") == [f"api/{entry}" for entry in expected]


@pytest.mark.parametrize(
    ("argv", "expected"),
    [
        (["env/bin/python", "-m", "pytest"], "env/bin/python"),
        (["env/bin/pytest"], "env/bin/python"),
        (["sh", "-c", "ruff check && env/bin/python -m pytest"], "env/bin/python"),
        (["tox", "-e", "py"], ".tox/py/bin/python"),
        (["npm", "test"], None),
    ],
)
def test_the_python_is_the_checks(tmp_path, argv, expected):
    for program in ("env/bin/python", "env/bin/pytest", ".tox/py/bin/python", ".tox/py/pyvenv.cfg"):
        (tmp_path / program).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / program).touch(0o755)
    files = {"tox.ini": b"[testenv]\ncommands = pytest\n"}
    found = stage._python_of(Check(argv=tuple(argv)), trace(argv, files.get), tmp_path, search="")
    assert Path(found) == (tmp_path / expected if expected else Path("python3"))
