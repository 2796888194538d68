"""Changed files that no test loads must still compile."""

import pytest
from support.readings import changes

from sol_kernel.judge.reading.compiling import find_doubts
from sol_kernel.judge.reading.damage import damaged_files
from sol_kernel.judge.reading.unbound import undefined_names

change = pytest.fixture(changes, scope="module", name="change")

PATH = "geo/cli.py"
OLD = "import os\n\ndef main():\n    return os.getcwd()\n"


@pytest.mark.parametrize(
    ("edits", "lines"),
    [
        ({PATH: OLD + "=======\n"}, [5]),
        ({PATH: OLD + "return 1\n"}, [5]),
        ({PATH: OLD.encode() + b"x = '\xff'\n"}, [5]),
        ({"geo/new.py": "```python\nx = 1\n```\n"}, [1]),
        ({PATH: OLD + "match os:\n    case 1: pass\n"}, [None]),
        ({PATH: "\ufeff" + OLD.replace("\n", "\r\n")}, []),
        ({PATH: b"# coding: latin-1\nx = '\xe9\\d'\n"}, []),
        ({PATH: None}, []),
        ({"geo/templates/app.py": "def (:\n"}, []),
        ({"geo/starter.py": "class {{ name }}:\n    pass\n"}, []),
        ({"tests/cases/bad.py": "def (:\n"}, []),
    ],
)
def test_which_files_are_put_to_the_checks_python(change, edits, lines):
    assert [doubt.line for doubt in find_doubts(change({PATH: OLD}, edits))] == lines


@pytest.mark.parametrize(
    ("path", "old", "new", "is_damaged"),
    [
        ("a.js", "f();\n", "<<<<<<< HEAD\nf();\n=======\ng();\n>>>>>>> topic\n", True),
        ("a.go", "package a\n", "```go\npackage a\n```\n", True),
        ("a.sh", "ls\n", "ls\n>>>>>>> REPLACE\nls\n", True),
        ("a.json", '{"a": 1}', '{"a": 1,}', True),
        ("a.toml", "a = 1\n", "a = 1\na = 2\n", True),
        ("a.js", "f();\n", "f(`\n<<<<<<< HEAD\n`);\n", False),
        ("a.sh", "ls\n", "cat <<END\n<<<<<<< HEAD\nEND\n", False),
        ("a.md", "A\n", "<<<<<<< HEAD\n", False),
        ("a.json", '{"a": 1}', '\ufeff{"a": 2}', False),
        ("a.json", "{a}", "{b}", False),
        ("tsconfig.json", "{}", '{"a": 1,}', False),
        ("tests/a.json", "{}", "{", False),
    ],
)
def test_other_languages_and_data(change, path, old, new, is_damaged):
    assert bool(list(damaged_files(change({path: old}, {path: new})))) == is_damaged


@pytest.mark.parametrize(
    ("new", "lost", "unknown"),
    [
        (OLD.replace("import os", ""), (f"{PATH}:4: os",), ()),
        (OLD.replace("os.getcwd", "json.dumps"), (f"{PATH}:4: json",), ()),
        (OLD.replace("os.getcwd", "injected"), (), (f"{PATH}:4: injected",)),
        (OLD.replace("import os", "from compat import *"), (), ()),
        (OLD + "try:\n    unicode\nexcept NameError:\n    pass\n", (), ()),
        (OLD + "def start():\n    global json\n    import json\ndef use():\n    return json\n", (), ()),
        (OLD + "NAMES = [code for code in os.environ if (site := code)]\nprint(site)\n", (), ()),
    ],
)
def test_names_that_nothing_defines(change, new, lost, unknown):
    assert undefined_names(change({PATH: OLD}, {PATH: new})) == (lost, unknown)


@pytest.mark.slow
async def test_the_checks_python_confirms_a_fault_and_passes_over_an_old_one(shop):
    shop.write({"src/shop/till.py": "x = 1\n", "src/shop/older.py": "print 'a'\n"})
    script = "fix; echo 'if x' >> src/shop/till.py; echo 'print 2' >> src/shop/older.py"
    _, packet = await shop.run(script, owns=["src"])
    assert packet.blockers == ["does-not-compile"], packet
    assert "the check's Python could not compile it" in packet.render()
    assert "src/shop/till.py:2: if x" in packet.render()
    assert "older.py:1" not in packet.render()
