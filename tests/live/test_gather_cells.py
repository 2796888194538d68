"""Code from the cells of a real kernel, gathered and then loaded apart from them."""

# ruff: noqa: E501 - each string is one cell

import ast

import pytest
from support.kernel import Kernel

pytestmark = pytest.mark.slow

HARNESS = """
import pathlib, sys, tempfile
from sol_kernel.live.gather.handover import hand_over
from sol_kernel.live.guest import loading

def both(namespace, name, arguments, **more):
    folder = pathlib.Path(tempfile.mkdtemp(dir="."))
    handover = hand_over({name: namespace[name]}, {"call": arguments}, folder, checkout=pathlib.Path.cwd(), **more)
    (folder / "cell.py").write_text(handover.source)
    module = loading.load_module(folder, folder / "cell.py", "cell")
    new = getattr(module, handover.name)(*loading.load_value(folder, "call", vars(module)))
    old = namespace[name](*arguments)
    print((repr(old), repr(new), handover.source, sorted(handover.variables), str(handover.origin)))
"""


@pytest.fixture(scope="module")
def notebook(tmp_path_factory):
    folder = tmp_path_factory.mktemp("notebook")
    (folder / "harness.py").write_text(HARNESS)
    with Kernel(folder, IPYTHONDIR=str(folder / ".ipython")) as kernel:
        kernel.run("import gc; gc.collect = lambda: 0  # a reset would spend most of its time there")
        yield kernel


def gathered(kernel, cells, arguments="()"):
    """Return the source and the variables' names, once `f` has given the same from both."""
    for cell in ["%reset -f\nget_ipython().compile.reset_compiler_flags()", *cells]:
        kernel.run(cell)
    printed = kernel.run(f"__import__('harness').both(globals(), 'f', {arguments})")
    old, new, source, variables, origin = ast.literal_eval(printed.strip().splitlines()[-1])
    assert new == old, source
    assert origin == "None"
    return source, variables


def test_the_source_reads_as_the_user_typed_it(notebook):
    cells = [
        "import os.path\nimport decimal as dec\nimport re, json\nfrom math import pi",
        "%env A=1\nRATE = dec.Decimal('0.2')  # VAT\nWORD = re.compile(r'\\w+')\nUNUSED = 3\nTAU = 2 * pi",
        "import asyncio\nawait asyncio.sleep(0)\ndef tax(x):\n    return x * RATE",
        "if True:\n    # Adds it up.\n    def f(x):\n        return tax(x), WORD, TAU, os.path.basename('a/b')  # all",
    ]
    source, variables = gathered(notebook, cells, "(10,)")
    assert variables == []
    assert source == (
        "import decimal as dec\nimport os.path\nimport re\nfrom math import pi\n\n"
        "WORD = re.compile(r'\\w+')\nTAU = 2 * pi\nRATE = dec.Decimal('0.2')  # VAT\n\n\n"
        "def tax(x):\n    return x * RATE\n\n\n"
        "# Adds it up.\ndef f(x):\n    return tax(x), WORD, TAU, os.path.basename('a/b')  # all\n"
    )


CODE = {
    "lambda": ["k = 2\nf = lambda x=3: g(x) * k", "h, g = (lambda x: x - 1), (lambda x: x + 1)"],
    "cache": ["import functools\n@functools.lru_cache\ndef f(n=9):\n    return n if n < 2 else f(n - 1) + f(n - 2)"],
    "bare decorator": [
        "STEP = 2\ndef more(fn):\n    n = STEP\n    def call():\n        return fn() + n\n    return call",
        "@more\n@more\ndef f():\n    return 1",
    ],
    "wrapped later": ["from functools import cache\ndef f():\n    return 1", "f = cache(f)"],
    "wrapped apart": ["from functools import cache\ndef g():\n    return 1\nh = cache(g)\ndef f():\n    return h(), g()"],
    "unwrapped": ["from functools import cache\n@cache\ndef g():\n    pass", "h = g.__wrapped__\nf = lambda: type(h)"],
    "partial": ["from functools import partial\ndef g(a, b):\n    return a - b\nf = partial(g, 5, b=1)"],
    "partial since changed": ["import functools\nn = 1\nf = functools.partial(lambda a: a, n)", "n = 2"],
    "dispatch": [
        "from functools import singledispatch\n@singledispatch\ndef g(x):\n    return 0",
        "@g.register\ndef _(x: int):\n    return 1\n@g.register\ndef _(x: str):\n    return 2",
        "def f():\n    return g(1), g(''), g(None)",
    ],
    "redefined": ["def f():\n    return 1\nold = f", "def f():\n    return old() + 1"],
    "alias": ["def g():\n    return 1", "f = g\ndel g"],
    "default since changed": ["n = 1\ndef f(x=n):\n    return x, n", "n = 2"],
    "run again": [
        "from dataclasses import dataclass",
        "@dataclass(order=True)\nclass P:\n    x: int = 1",
        "@dataclass\nclass P:\n    x: int = 1",
        "@dataclass(order=True)\nclass P:\n    x: int = 1",
        "def f():\n    return P() < P(2)",
    ],
    "never ran": ["import enum\nclass C(enum.Enum):\n    A = 1", "if 0:\n    class C(enum.Enum):\n        A = 2", "f = lambda: C.A"],
    "bases": [
        "import abc, typing\nT = typing.TypeVar('T')\nclass A(abc.ABC, typing.Generic[T]):\n    size = 2",
        "size = 5\nclass B(A[int]):\n    size = size\n    def get(self) -> 'B':\n        return super().size, self.size",
        "def f():\n    return B().get()",
    ],
    "named tuples": [
        "import collections, typing\nP = collections.namedtuple('P', 'x y')\nclass Q(typing.NamedTuple):\n    p: P = P(1, 2)",
        "def f():\n    return Q()",
    ],
    "timed": ["%%time\n%env A=1\nK = 3\nclass A:\n    pass\ndef f():\n    return K, A.__name__"],
    "attribute": ["def f():\n    return f.seen\nf.seen = {}"],
    "shadowed builtin": ["def make():\n    len = 3\n    return lambda: len\ng = make()\ndef f():\n    return g(), len('a')"],
    "lazy annotations": ["from __future__ import annotations", "def f(x: Later = 1) -> Later:\n    return x"],
    "table of functions": ["def a():\n    return 1\nDO = {'a': a, 'b': lambda: a() + 1}\nf = lambda: DO['b']()"],
    "display": ["def f():\n    return callable(display)"],
}  # fmt: skip


@pytest.mark.parametrize("cells", CODE.values(), ids=CODE)
def test_code_needs_no_variables(notebook, cells):
    _, variables = gathered(notebook, cells)
    assert variables == []


DATA = {
    "computed": ("X = sum(map(int, ['70000', '7123']))", "()"),
    "from data": ("R = list(map(int, ['77123']))\nX = R[0] + 0", "()"),
    "changed": ("X = []\nX.append(77123)", "()"),
    "added to": ("X = 77123\nX += 1", "()"),
    "an input": ("X = [(77123, 'a')]", "(X,)"),
    "holds an input": ("X = {'rows': [77123]}", "(X['rows'],)"),
    "large": (f"X = {[77123] * 400}", "()"),
    "a password": ("X = 'postgres://app:h7Gq77123xLp@db/shop'", "()"),
    "the environment": ("import os\nos.environ['B'] = '77123'\nX = os.environ['B']", "()"),
}


@pytest.mark.parametrize(("cell", "arguments"), DATA.values(), ids=DATA)
def test_data_stays_out_of_the_source(notebook, cell, arguments):
    source, variables = gathered(notebook, [cell, "def f(*_):\n    return X"], arguments)
    assert variables == ["X"]
    assert "77123" not in source


def test_classes_in_values_come_along_with_what_they_read(notebook):
    cells = [
        "import enum, dataclasses\nclass Size(enum.Enum):\n    BIG = 1\nfactor = hash(3)",
        "@dataclasses.dataclass\nclass Line:\n    size: object\n    class Note:\n        n = 4\n"
        "    def total(self):\n        return factor",
        "usual = Line(Line.Note())",
        "def f(line, key, other=usual):\n    return line.total(), key(line.size), other.size.n, type(line) is type(other)",
    ]
    _, variables = gathered(notebook, cells, "(Line(Size.BIG), lambda size: size.name)")
    assert variables == ["factor", "usual"]


def test_frames_and_queries(notebook):
    cells = [
        "import numpy as np\nimport pandas as pd\nfrom pandas import Series",
        "df = pd.DataFrame({'x': [1, 77123]})\nmean = df.x.mean()\nLEAST = 0\nbins = np.array([1, 2])",
        "@np.vectorize\ndef twice(x):\n    return 2 * x",
        "def f(d: pd.DataFrame):\n    top = 9e9\n    return Series(twice(d.query('@LEAST < @mean < x < @top').x)), bins",
    ]
    source, variables = gathered(notebook, cells, "(df,)")
    assert variables == ["bins", "mean"]
    assert source.startswith("import numpy as np\nimport pandas as pd\nfrom pandas import Series\n\nLEAST = 0\n")
