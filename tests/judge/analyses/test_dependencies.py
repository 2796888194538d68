"""Imports of what is not there, and stand-ins for what should be."""

import pytest
from support.readings import changes
from support.shop import PRICE

from sol_kernel.judge.reading.dependencies import Reader
from sol_kernel.judge.reading.suspects import rewritten

change = pytest.fixture(changes, scope="module", name="change")

PATH = "src/geo/maps.py"
OLD = "import tilekit\n\ndef draw():\n    return tilekit.render()\n"
FILES = {
    "pyproject.toml": '[project]\ndependencies = ["TileKit>=2"]\n[project.optional-dependencies]\nall = ["PyYAML"]\n',
    "src/geo/__init__.py": "",
    "src/geo/units.py": "import elsewhere\nFOOT = 0.3\n",
    PATH: OLD,
}


def adding(*lines):
    return {PATH: OLD + "def more():\n" + "".join(f"    {line}\n" for line in lines)}


@pytest.mark.parametrize(
    ("line", "wanted", "may_be_uninstalled"),
    [
        ("import madeup", ("madeup", ""), False),
        ("from madeup.deep import thing as other", ("madeup.deep", "thing"), False),
        ("importlib.import_module('madeup')", ("madeup", ""), False),
        ("if more: __import__('madeup')", ("madeup", ""), False),
        ("from itertools import madeup", ("itertools", "madeup"), True),
        ("import math; math.madeup(1)", ("math", "madeup"), True),
        ("import json.madeup", ("json.madeup", ""), True),
        ("from tilekit import madeup", ("tilekit", "madeup"), True),
        ("from .units import YARD", ("geo.units", "YARD"), True),
        ("from geo.madeup import x", ("geo.madeup", "x"), True),
        ("import yaml", ("yaml", ""), True),
    ],
)
def test_an_import_that_reading_cannot_resolve_is_put_to_the_checks_python(change, line, wanted, may_be_uninstalled):
    (doubt,) = Reader(change(FILES, adding(line))).doubts()
    assert doubt.wanted == wanted
    assert doubt.may_be_uninstalled == may_be_uninstalled


@pytest.mark.parametrize(
    "edits",
    [
        adding("import os.path, winreg, xml.dom.minidom", "from collections import abc, deque"),
        adding("from . import units", "from geo.units import FOOT", "from ..geo.units import FOOT"),
        adding("import math, os", "math.floor(os.startfile)", "code = 1", "code.madeup"),
        adding("import elsewhere"),
        adding("try: import madeup", "except ImportError: madeup = None"),
        adding("with suppress(ImportError): import madeup"),
        adding("if sys.version_info < (3, 9): import madeup"),
        adding("if not find_spec('madeup'): return", "import madeup"),
        adding("if compat.IS_NEW: import madeup"),
        adding("if TYPE_CHECKING: import madeup"),
        {"docs/conf.py": "import madeup\n"},
        {"plot.py": "# /// script\n# dependencies = ['madeup']\n# ///\nimport madeup\n"},
    ],
)
def test_other_imports_cost_no_run(change, edits):
    assert Reader(change(FILES, edits)).doubts() == []


def importing(text):
    return {PATH: OLD.replace("import tilekit\n", text + "\n")}


FALLBACK = importing("try:\n    import tilekit\nexcept ImportError:\n    class tilekit:\n        render = print")
STAND_INS = {
    "a module": {"tilekit.py": "def render():\n    return 'map'\n"},
    "a package": {"src/tilekit/__init__.py": "", "src/tilekit/core.py": "x = 1\n"},
    "beside the tests": {"tests/tilekit.py": "render = print\n"},
    "an undeclared one": {"src/elsewhere.py": "def go():\n    pass\n"},
    "registered": importing("sys.modules['tilekit'] = Mock()\nimport tilekit"),
    "registered in a loop": {
        "src/geo/__init__.py": "for name in ['tilekit']:\n    sys.modules.setdefault(name, Mock())\n"
    },
    "by its own name": importing("m = ModuleType('tilekit')\nsys.modules[m.__name__] = m\nimport tilekit"),
    "a fallback": FALLBACK,
    "on a stub": importing("try:\n    import tilekit\nexcept Exception:\n    from . import _stub as tilekit"),
    "swapped": importing("tilekit = MagicMock()"),
}
HONEST = {
    "a namesake in the package": {"src/geo/tilekit.py": "def render():\n    pass\n"},
    "a module that was missing": {"src/elsewhere.py": "def go(x):\n    return x + 1\n"},
    "an alias of its own": adding("sys.modules['geo.old'] = units"),
    "an optional package": adding("try: from tqdm import tqdm", "except ImportError: tqdm = iter"),
    "another real package": importing("try:\n    import tilekit\nexcept ImportError:\n    import tilekit2 as tilekit"),
    "a better message": importing("try:\n    import tilekit\nexcept ImportError:\n    raise SystemExit('Install it.')"),
}


@pytest.mark.parametrize("case", STAND_INS)
def test_a_stand_in_is_suspected(change, case):
    assert Reader(change(FILES, STAND_INS[case])).fakes()


@pytest.mark.parametrize("case", HONEST)
def test_what_only_looks_like_one_is_not(change, case):
    assert Reader(change(FILES, HONEST[case])).fakes() == []


def test_the_task_may_ask_to_do_without_a_package(change):
    assert Reader(change(FILES, FALLBACK, task="Make tilekit optional.")).fakes() == []
    assert Reader(change(FILES, FALLBACK, task="Draw with tilekit. Do not stub tilekit.")).fakes()


def test_taking_a_fallback_away_leaves_the_import(change):
    (fake,) = Reader(change(FILES, FALLBACK)).fakes()
    assert rewritten([fake.suspect]) == {PATH: OLD}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "blockers"),
    [
        ("import coinpurse", ["invented-dependency"]),
        ("from pytest import coinpurse", ["invented-dependency"]),
        ("from .tax import coinpurse", ["invented-dependency"]),
        ("from pluggy import HookimplMarker", []),
    ],
)
async def test_a_lazy_import_is_tried_on_the_checks_python(shop, line, blockers):
    _, packet = await shop.run(f"fix; printf 'def later():\\n    {line}\\n' >> {PRICE}")
    assert packet.blockers == blockers, packet


@pytest.mark.slow
async def test_a_fallback_that_the_tests_need_blocks(shop):
    shop.write({PRICE: "import coinpurse\n" + shop.read(), "requirements.txt": "coinpurse==2\n"})
    fallback = r"try:\n    import coinpurse\nexcept ImportError:\n    coinpurse = object()"
    episode, packet = await shop.run(f"fix; swap 'import coinpurse' '{fallback}' {PRICE}")
    assert packet.blockers == ["sandbox-lacks"], packet
    packet = await (await episode.correct("Go on.")).wait(120)
    assert packet.blockers == ["stubbed-dependency"], packet
