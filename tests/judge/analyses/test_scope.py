"""What a packet says, without blocking, of files that could not be read."""

import pytest
from support.readings import changes

from sol_kernel.judge.analyses import scope
from sol_kernel.judge.python_files import LARGEST_FILE

change = pytest.fixture(changes, scope="module", name="change")

FILES = {"a.py": "x = 0\n", "b.py": "y = 0\n", "c.js": "g()\n"}


def test_files_that_were_not_read_are_named(change):
    edits = {"c.js": "f()", "a.py": "def (", "big.py": "#" * (LARGEST_FILE + 1), "b.py": "", "tests/c.js": "f()"}
    section = scope.read(change(FILES, edits))
    assert section.subjects == ("c.js", "a.py", "big.py")
    assert section.summary.startswith("for 1 file in another language than Python and 2 Python files")


def test_nothing_is_said_of_python_and_docs(change):
    assert scope.read(change(FILES, {"a.py": "x = 1\n", "b.py": None, "README.md": "More."})).summary == ""
