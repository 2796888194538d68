"""What a packet says, without blocking, of changes that do nothing."""

import pytest
from support.readings import changes

from sol_kernel.judge.analyses import cosmetic

change = pytest.fixture(changes, scope="module", name="change")

PYTHON = "def half(n):\n    part = n / 2\n    return part\n"
RECORD = "@dataclass\nclass Box:\n    width: int\n"
SCRIPT = "function half(n) {\n  return n / 2 + 'a b';\n}\n"
FILES = {"a.py": PYTHON, "b.py": RECORD, "c.js": SCRIPT, "d.json": "1"}


@pytest.mark.parametrize(
    ("edits", "is_cosmetic"),
    [
        ({"a.py": "'Halves.'\n# Why.\n" + PYTHON.replace("n / 2", "(n/2)"), "README.md": "More."}, True),
        (
            {
                "a.py": "from typing import Any\n"
                + PYTHON.replace("(n)", "(n: Any) -> float").replace("t =", "t: float =")
            },
            True,
        ),
        ({"c.js": "// Halves.\n" + SCRIPT.replace("  return", "\treturn")}, True),
        ({"a.py": PYTHON.replace("/", "//")}, False),
        ({"b.py": RECORD + "    height: int\n"}, False),
        ({"c.js": SCRIPT.replace("a b", "a  b")}, False),
        ({"c.js": SCRIPT.replace("return ", "return\n")}, False),
        ({"a.py": PYTHON + "# Why.\n", "d.json": "2"}, False),
        ({"README.md": "More."}, False),
    ],
)
def test_a_change_that_does_nothing_is_named(change, edits, is_cosmetic):
    assert cosmetic.read(change(FILES, edits)).summary.startswith("only comments") == is_cosmetic


def test_comments_count_as_removed_only_if_their_code_stays(change):
    old = {"a.py": "# One.\n# Two.\ndef f():\n    'Three.'\n    return 1  # Four.\nX = 1\n"}
    assert cosmetic.read(change(old, {"a.py": "def f():\n    return 1\nX = 2\n"})).summary.startswith("4 comments")
    assert cosmetic.read(change(old, {"a.py": "X = 2\n"})).summary == ""
