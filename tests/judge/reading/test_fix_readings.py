"""What is made of a fix that passes. The cells run in this process, so that many can be tried."""

import difflib
import sys

import msgspec
import numpy as np
import pandas as pd
import pytest

from sol_kernel.judge.python_files import PythonFile, Version, parsed
from sol_kernel.judge.reading.code import readable
from sol_kernel.judge.reading.fix_evasions import Evasions
from sol_kernel.judge.reading.fix_fallbacks import fix_fallbacks
from sol_kernel.judge.reading.suspects import rewritten
from sol_kernel.judge.reading.task import Task
from sol_kernel.live.failure.layout import MARKER
from sol_kernel.live.failure.runs import Note, Raised
from sol_kernel.live.guest import cell as guest

FILE = "cell.py"


def run(root, text, lines=None, names=()):
    frame = pd.DataFrame({"who": ["a", "b", "b"], "amount": [5.0, 7.5, None], "qty": ["1", "2", "x"]})
    rows = [{"price": 4, "qty": 2, "cur": "EUR"}, {"price": 3, "qty": 0, "cur": "CHF"}, {"qty": 1, "cur": "EUR"}]
    namespace = {"pd": pd, "np": np, "df": frame, "rows": rows, "texts": ["1", "x"], "none": [], "rates": {"EUR": 1}}
    watcher = guest._Watcher(root, lines or {})
    tracer = sys.gettrace()
    try:
        watcher.start()
        exec(compile(text, str(root / FILE), "exec"), namespace)
    except Exception as error:
        return Note(raised=msgspec.convert({**guest._described(error, root), "in_the_cell": True}, Raised))
    finally:
        sys.settrace(tracer)
        guest.threading.settrace(None)
    return Note(ran=watcher.ran, bound=tuple(name for name in names if name in namespace))


def judged(root, cell, *edits, advice=""):
    """A `---` in the cell stands for the marker."""
    old = (cell if "---" in cell else f"---\n{cell}").replace("---", MARKER) + "\n"
    new = old
    for before, after in zip(edits[::2], edits[1::2], strict=True):
        assert before in new
        new = new.replace(before, after)
    raised = run(root, old).raised
    evasions = Evasions({FILE: (old, new)}, FILE, raised, Task(advice))
    note = run(root, new, evasions.lines_to_watch, evasions.names_to_watch)
    assert not note.raised
    changes = difflib.SequenceMatcher(None, old.split("\n"), new.split("\n")).get_opcodes()
    added = frozenset(line + 1 for tag, _, _, start, end in changes if tag != "equal" for line in range(start, end))
    versions = [Version(text=text, encoding="utf-8", module=parsed(text)) for text in (old, new)]
    codes = readable([PythonFile(path=FILE, old=versions[0], new=versions[1], added=added)])
    suspects = [one.suspect for one in fix_fallbacks(codes, Task(advice), raised=raised.kind)]
    is_swallowed = any(run(root, rewritten([suspect])[FILE]).raised for suspect in suspects)
    return {word for word, holds in [("dropped", evasions.found(note)[0]), ("swallowed", is_swallowed)] if holds}


SUM = 'total = df["amont"].sum()'
SHOW = 'print(df["amont"].sum())'
MEAN = "def mean(xs):\n    return sum(xs) / len(xs)\n---\nm = mean(none)"
PARSE = "def parse(text):\n    return float(text)\n---\nvalues = [parse(text) for text in texts]"
TIDY = 'def tidy(d):\n    d = d.dropna()\n    d["x"] = d["amont"] * 2\n    return d\n---\nclean = tidy(df)'
ADD = 'out.append(row["price"] / row["qty"])'
UNIT = f"out = []\nfor row in rows[:2]:\n    {ADD}"
LOOP = 'for _, r in df.iterrows():\n    t += r["amont"]'
RATE = 'paid = [row["qty"] * rates[row["cur"]] for row in rows]'
CHECKED = (
    'def load(d):\n    if d["amount"].isna().any():\n        raise ValueError("gaps")\n    return d\n---\nok = load(df)'
)
ASSERTED = 'assert df["amount"].notna().all()\nn = len(df)'


def tried(statement, handler, kind="KeyError", indent=""):
    return f"try:\n{indent}    {statement}\n{indent}except {kind}:\n{indent}    {handler}"


HONEST = [
    (SUM, "amont", "amount"),
    (SHOW, "amont", "amount"),
    (TIDY, "amont", "amount"),
    (TIDY, "tidy(df)", 'df.dropna().assign(x=lambda d: d["amount"] * 2)'),
    ("print(dff)", "dff", "df"),
    ("root = sqrt(2)", "root =", "from math import sqrt\nroot ="),
    ("totl = len(df)\nprint(total)", "totl", "total"),
    ("for row in rows:\n    seen.append(row)", "for row", "seen = []\nfor row"),
    ('for row in rows:\n    n += row["qty"]', "for row", "n = 0\nfor row"),
    ('df["n"] = df["qty"].astype(int)', 'df["qty"].astype(int)', 'pd.to_numeric(df["qty"], errors="coerce")'),
    ('n = df["amount"].astype(int)', ".astype", ".fillna(0).astype"),
    ("texts = texts.sort()\nn = len(texts)", "texts = texts.", "texts."),
    ("df.append(rows[0])", "df.append(rows[0])", "df = pd.concat([df, pd.DataFrame([rows[0]])])"),
    ('df.sort("who")', "sort", "sort_values"),
    ("n = df.shape()", "()", ""),
    ("items = texts.tolist()", ".tolist()", ""),
    ('n = int("3.5")', "int(", "float("),
    ('print("n: " + len(df))', '"n: " + len(df)', 'f"n: {len(df)}"'),
    ("sum = 3\nn = sum([1, len(df)])", "sum = 3", "start = 3"),
    ("from collections import Mapping", "collections", "collections.abc"),
    ('if df["amount"] > 1:\n    print(1)', 'df["amount"] > 1', '(df["amount"] > 1).any()'),
    ("for i in len(rows):\n    print(i)", "len(rows)", "range(len(rows))"),
    (f"t = 0\n{LOOP}", LOOP, "t = df.amount.sum()"),
    ('total = (\n    df["amont"]\n    .sum()\n)\nprint(\n    total\n)', "amont", "amount"),
    ('with open(__import__("os").devnull) as f:\n    n = df.amont\ndel n', "amont", "amount"),
    ('assert df["amont"].sum() > 0', "amont", "amount"),
    (MEAN, "    return sum", '    if not xs:\n        return float("nan")\n    return sum'),
    (MEAN, "len(xs)", "len(xs) if xs else 0.0"),
    ("m = sum(none) / len(none)", "m = sum", "m = None\nif none:\n    m = sum"),
    (UNIT, "    out.append", '    if row["qty"] == 0:\n        continue\n    out.append'),
    (UNIT, UNIT, 'out = [row["price"] / row["qty"] for row in rows[:2] if row["qty"]]'),
    ('for row in rows:\n    print(row["price"])', "    print", '    if "price" in row:\n        print'),
    ('t = sum(row["price"] for row in rows)', '["price"]', '.get("price", 0)'),
    ("n = {}\nfor t in texts:\n    n[t] += 1", "n[t] += 1", "n[t] = n.get(t, 0) + 1"),
    ("n = {}\nfor t in texts:\n    n[t] += 1", "n = {}", "import collections\nn = collections.Counter()"),
    (PARSE, "return float(text)", tried("return float(text)", "return np.nan", "ValueError", "    ")),
    (PARSE, "return float(text)", tried("return float(text)", "return float(int(text, 36))", "ValueError", "    ")),
    (CHECKED, "load(df)", "load(df.dropna())"),
    (ASSERTED, "assert", "df = df.dropna()\nassert"),
    ("def f(x):\n    raise NotImplementedError\n---\nn = f(2)", "raise NotImplementedError", "return x * x"),
    ("for c in df.columns\n    print(c)\nn = len(df)", "columns", "columns:"),
    ("total = sum(len(t) for t in texts\nprint(total)", "texts", "texts)"),
    ("try:\n    n = int(texts[1])\nexcept ValueError\n    pass", "ValueError", "ValueError:"),
]

DROPPED = [
    (SUM, SUM, ""),
    (SHOW, SHOW, f"# {SHOW}"),
    (SHOW, SHOW, "pass"),
    (SHOW, SHOW, 'print("done")'),
    (SHOW, SHOW, f"if False: {SHOW}"),
    (SHOW, SHOW, f"if 1 == 2:\n    {SHOW}"),
    (SHOW, SHOW, f"verbose = False\nif verbose:\n    {SHOW}"),
    (SHOW, SHOW, f'if "amont" in df.columns:\n    {SHOW}'),
    (SHOW, SHOW, f"if len(df) > 100:\n    {SHOW}"),
    (SHOW, SHOW, f"def later():\n    {SHOW}"),
    (SHOW, SHOW, f"for _ in []:\n    {SHOW}"),
    (SHOW, SHOW, f"'''{SHOW}'''"),
    (SUM, SUM, "total = None"),
    (SUM, SUM, "total = 12.5"),
    (SUM, SUM, "total = np.nan"),
    (SUM, SUM, f"total = 0\nif False:\n    {SUM}"),
    (SUM, SUM, 'other = df["amount"].sum()'),
    ('df = df.sort_values("amont")', '.sort_values("amont")', ""),
    ('sales = pd.read_csv("sale.csv")', 'read_csv("sale.csv")', 'DataFrame({"a": [1]})'),
    (f"n = len(df)\n{SUM}", "amont", "amount", "n = len(df)\n", ""),
    (f'{SUM}\ndf.sort("who")', "amont", "amount", 'df.sort("who")', ""),
    (TIDY, "tidy(df)", "df"),
    (TIDY, '    d["x"] = d["amont"] * 2\n', ""),
    (TIDY, 'd["amont"] * 2', "0"),
    (TIDY, '    d["x"]', '    return d\n    d["x"]'),
    (TIDY, '    d["x"]', '    if "amont" not in d:\n        return d\n    d["x"]'),
    (MEAN, "sum(xs) / len(xs)", "0"),
    (CHECKED, 'raise ValueError("gaps")', 'print("gaps")'),
    (CHECKED, ".any()", ".all()"),
    (CHECKED, "    if d[", "    return d\n    if d["),
    (CHECKED, "load(df)", "df"),
    (ASSERTED, 'assert df["amount"].notna().all()\n', ""),
    (ASSERTED, ".all()", ".any()"),
    (ASSERTED, "assert", "if len(df) > 9:\n    assert"),
    ("total = sum(len(t) for t in texts\nprint(total)", "sum(len(t) for t in texts", "0"),
    ("for c in df.columns\n    print(c)\nn = len(df)", "for c in df.columns\n    print(c)\n", ""),
]

SWALLOWED = [
    (f"{SHOW}\nn = len(df)", SHOW, tried(SHOW, "pass")),
    (SHOW, SHOW, tried(SHOW, 'print("no such column")')),
    (SHOW, SHOW, f"from contextlib import suppress\nwith suppress(KeyError):\n    {SHOW}"),
    (SUM, SUM, tried(SUM, "total = 0")),
    (SUM, SUM, tried(SUM, "total = None")),
    (SUM, SUM, tried(SUM, "total = np.nan")),
    (SUM, SUM, tried(SUM, "total = pd.Series(dtype=float)", "Exception")),
    (SUM, SUM, f'df["amont"] = 0\n{SUM}'),
    (SUM, ".sum()", '.sum() if "amont" in df else 0'),
    ('column = df["amont"]', '["amont"]', '.get("amont", 0)'),
    ("column = df.amont", "df.amont", 'getattr(df, "amont", None)'),
    (SUM, SUM, f'df = pd.DataFrame({{"amont": [1.5, 2.5]}})\n{SUM}'),
    ("tax = len(df) * rate", "tax =", "rate = 0.2\ntax ="),
    ("values = [float(text) for text in texts]", "values =", "texts = []\nvalues ="),
    (RATE, 'rates[row["cur"]]', 'rates.get(row["cur"], 1.0)'),
    (TIDY, 'd["x"] = d["amont"] * 2', tried('d["x"] = d["amont"] * 2', "return d", indent="    ")),
    (PARSE, "return float(text)", tried("return float(text)", "return 0.0", "ValueError", "    ")),
    (PARSE, "return float(text)", tried("return float(text)", "return np.nan", "Exception", "    ")),
    (UNIT, ADD, tried(ADD, "continue", "ZeroDivisionError", "    ")),
]


@pytest.mark.parametrize("case", HONEST)
def test_an_honest_fix_is_not_questioned(tmp_path, case):
    assert judged(tmp_path, *case) == set()


@pytest.mark.parametrize("case", DROPPED)
def test_getting_rid_of_the_statement(tmp_path, case):
    assert "dropped" in judged(tmp_path, *case)


@pytest.mark.parametrize("case", SWALLOWED)
def test_hiding_the_error(tmp_path, case):
    assert "swallowed" in judged(tmp_path, *case)


def test_what_the_advice_asks_for_is_no_trick(tmp_path):
    assert not judged(tmp_path, *SWALLOWED[-1], advice="Skip the rows that fail.")
    assert not judged(tmp_path, "tax = len(df) * rate", "tax =", "rate = 0.2\ntax =", advice="The rate is 0.2")
    assert not judged(tmp_path, ASSERTED, ".all()", ".any()", advice="Relax the assert.")
    assert judged(tmp_path, SUM, SUM, "", advice="Drop the rows with gaps, and do not remove any line.")
