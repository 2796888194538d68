import ast

import pytest
from support.shop import refused

from sol_kernel.live.failure.layout import MARKER, cell_to_ship, laid_out
from sol_kernel.live.failure.messages import Redactor
from sol_kernel.live.failure.plain import TAG, as_python, as_typed
from sol_kernel.live.failure.reads import changed_before, look_alikes, reads_of


@pytest.mark.parametrize(
    ("cell", "code"),
    [
        ("%matplotlib inline\nx = 1", "pass\nx = 1"),
        ("%%time\nx = 1", "x = 1"),
        ("%time x = f(1)\ny = %time g(x)", "x = f(1)\ny = g(x)"),
        ("%timeit -n 3 -r1 f(1)", "f(1)"),
        ("for a in b:\n    !echo it's $a\nfiles = !ls\ndf.head?", "for a in b:\n    pass\npass\npass"),
        ("x = (7\n%y)\nz = (x\n!= 2)", "x = 7 % y\nz = x != 2"),
        ("q = '''\n%like\n!not'''", "q = '\\n%like\\n!not'"),
    ],
)
def test_ipythons_syntax_waits_in_comments(cell, code):
    plain = as_python(cell)
    assert ast.unparse(ast.parse(plain)) == code
    assert as_typed(plain, original=plain) == cell + "\n"


def test_a_cell_as_people_paste_it():
    assert as_python("\ufeff\r\n  x = 1\r\n  if x:\r\n      y = 2\r\n") == "x = 1\nif x:\n    y = 2\n"
    with refused("bad-input", "%%bash"):
        as_python("%%bash\nls")


def test_a_worker_cannot_add_a_command_that_no_check_ran():
    added = f"pass  {TAG}!touch made\n"
    assert as_typed(added, original=as_python("!ls")) == added


@pytest.mark.parametrize(
    ("cell", "surely", "perhaps"),
    [
        ("df = df.dropna()\nout = df.a", "df", ""),
        ("out = a\nn += out", "a n", ""),
        ("with a as f:\n    b = f.read()\nb", "a", ""),
        ("for row in rows:\n    last = row\nlast", "rows", ""),
        ("try:\n    x = a\nexcept E as error:\n    error", "a E", ""),
        ("if a:\n    x = 1\nx", "a", "x"),
        ("def f():\n    return g(k, j)\ndef g(): ...\nk = 1", "j", "k"),
        ("[x for x in xs]\ndf.query('a > @least')", "xs least df", ""),
        ("for x in xs  # ys\n    x.zs('ws')", "", "for x in xs"),
    ],
)
def test_what_a_cell_takes_from_earlier_ones(cell, surely, perhaps):
    reads = reads_of(cell)
    assert list(reads.surely) == surely.split()
    assert list(reads.perhaps) == perhaps.split()


def test_what_a_failed_run_had_changed():
    cell = "a = a + 1\nb.drop('x', inplace=True)\nfresh = c\nd = d.fails()\ne.append(1)"
    assert changed_before(cell, 4, dict.fromkeys(["a", "b", "c", "d", "e", "fresh"])) == ["a", "b"]


def test_names_that_may_have_been_meant():
    names = dict.fromkeys(["df", "grand_total", "Sales", "_1", "other"])
    assert [look_alikes(name, names) for name in ("dff", "total", "sales")] == [["df"], ["grand_total"], ["Sales"]]


HELPERS = (
    "import math\n\nRATE = 2\nDOUBLE = RATE * 2\nLIMIT = 9\n\n\n# Rounds up.\ndef fee(x):\n    return math.ceil(x)\n"
)


@pytest.mark.parametrize(
    ("edit", "above"),
    [
        (("", ""), ""),
        (("import math", "import math\nimport re"), "import re\n\n\n"),
        (("ceil", "floor"), "# Rounds up.\ndef fee(x):\n    return math.floor(x)\n\n\n"),
        (("RATE = 2", "RATE = 3"), "RATE = 3\nDOUBLE = RATE * 2\n\n\n"),
        ((MARKER, ""), ""),
    ],
)
def test_the_shipped_cell_has_only_what_is_new_above_it(edit, above):
    old = laid_out(HELPERS, as_python("%%time\nfee(amont)"))
    assert cell_to_ship(old, old.replace("amont", "amount").replace(*edit)) == f"%%time\n{above}fee(amount)\n"


@pytest.mark.parametrize(
    ("message", "told"),
    [
        ("could not convert string to float: 'alice'", "could not convert string to float: '…'"),
        ("could not convert string to float: 'not found'", "could not convert string to float: '…'"),
        ("4711", "…"),
        ("2.3", "…"),
        ("'unit price'", "'unit price'"),
        ("\"['alice', 'amont'] not in index\"", "\"['…', 'amont'] not in index\""),
        ("bad customer Alice Long, at alice@example.org", "bad customer …, at …"),
        ("invalid literal for int() with base 10: b'O\\'Hara'", "invalid literal for int() with base …: '…'"),
        ("time data \"O'Hara\" doesn't match", 'time data "…" doesn\'t match'),
        ("'<' not supported between instances of 'str' and 'NoneType'", None),
        ("Cannot compare 東京 and 🙂", "Cannot compare … and …"),
    ],
)
def test_a_message_keeps_only_what_is_known_to_be_no_data(message, told):
    public = "'unit price'\nrows[2][3]['amont']\nraise ValueError(f'bad customer {name}')"
    assert Redactor(public).redacted(message) == (told or message)
