import ast

import pytest
from support.seeded import seeds
from support.shop import refused

from sol_kernel.domain.acceptance import as_test_module, cleaned

FORMS = {
    "asserts": "x = abs(-2)\nassert x == {}",
    "a loop": "for x in (2, -2):\n    assert abs(x) == {}",
    "a helper": "def check(x):\n    assert x == {}\ncheck(2)",
    "a long string": 'text = """a\nb"""\nassert len(text) - 1 == {}',
    "a star import": "from math import *\nassert floor(2.5) == {}",
    "a class": "class Two:\n    value = 2\nassert Two.value == {}",
    "a call": "import unittest\nunittest.TestCase().assertEqual(2, {})",
    "a doctest": ">>> 1 + 1\n{}",
    "a doctest with prose": "It's a sum:\n\n>>> print(1 + 1)\n{}",
    "a pasted docstring": '"""\n>>> 1 + 1\n{}\n"""',
    "a doctest with quotes": '>>> len("""\\\\a""")\n{}',
    "a function": "def test_it():\n    assert 2 == {}",
    "a prompt as data": "def test_it():\n    assert len('''\n>>> 1''') - 4 == {}",
    "a function and an assert": "def test_it():\n    assert 1\nassert 2 == {}",
}


def holds(source):
    namespace = {"__name__": "accepted"}
    try:
        exec(as_test_module(source), namespace)
        tests = [value for name, value in namespace.items() if name.startswith("test")]
        assert tests or pytest.fail("no test function")
        for test in tests:
            test()
    except AssertionError:
        return False
    return True


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_each_form_passes_when_true_and_fails_by_an_assertion_when_false(form):
    assert holds(cleaned(form.format(2)))
    assert not holds(cleaned(form.format(3)))


@seeds
@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_the_way_that_it_was_typed_or_saved_changes_nothing(rng, form):
    source = form.format(2)
    indent = rng.choice(["", "    ", "\t"])
    lines = [indent + line if line else line for line in source.split("\n")]
    typed = rng.choice(["", "\ufeff"]) + rng.choice(["\n", "\r\n"]).join(["", *lines, " " * rng.randrange(3)])
    assert cleaned(typed) == cleaned(source)
    assert ast.parse(as_test_module(cleaned(typed))).body


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("x = 1\nassert x ==", "line 2"),
        ("return 1\nassert 1", "outside function"),
        ("assert 1\0", "do not compile"),
        (">>> 1\n1\n>>> f(\n", "line 3"),
        (">>>1\n1", "lacks blank"),
        (">>> 1  # doctest: +SKIP\n2", "no example that runs"),
        ("total([]) == 0", "check nothing"),
        ("assert 0\n>>> 1\n1", "mix"),
        (">>> 1\n1\n\nassert 0", "mix"),
        ('def test_a():\n    """\n    >>> 1\n    2\n    """', "mix"),
        ("if __name__ == '__main__':\n    assert 0", "not run as a script"),
        ("assert 1\ndef tset_b():\n    assert 0", "Line 2"),
        ("assert 1\nclass PriceTests:\n    def test_a(self):\n        assert 0", "Line 2"),
        ("class TestA:\n    def test_a(self): pass\n    def tset_b(self):\n        assert 0", "Line 3"),
        ("def test_a():\n    assert 0\ndef test_a():\n    pass", "same name"),
        ("test_mine.py", "not a file's name"),
        ("assert (1 == 2, 'why')", "tuple"),
    ],
)
def test_source_that_cannot_judge_anything_is_refused(source, words):
    with refused("bad-input", words):
        cleaned(source)
