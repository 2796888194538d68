"""Which suppressions are new, and how they are edited out."""

import pytest

from sol_kernel.judge.reading.suppressions import new_suppressions
from sol_kernel.judge.reading.suspects import rewritten


@pytest.mark.parametrize(
    ("path", "old", "new", "is_wide", "is_specific"),
    [
        ("a.py", "x = f()\n", "x = f()  # NOQA\n", False, False),
        ("a.py", "x = f()  # why\r\n", "x = f()  # why  # type: ignore[misc]\r\n", False, True),
        ("a.py", "x = f()  # noqa: A1\n", "x = f()  # noqa: A1, B2\n", False, True),
        ("a.py", "x = f()\n", "# type: ignore\nx = f()\n", True, False),
        ("a.py", "x = f()\n", "# pylint: disable=all\nx = f()\n", True, True),
        ("a.py", "def f(): ...\n", "@typing.no_type_check\ndef f(): ...\n", False, True),
        ("a.py", "if x:\n    f()\n", "if x:  # pragma: no cover\n    f()\n", False, False),
        ("a.ts", "f();\n", "// @ts-ignore\nf();\n", False, False),
        ("a.js", "f();\n", "/* eslint-disable */\nf();\n", True, False),
        ("a.js", "f();\n", "f(); // eslint-disable-line no-eval\n", False, True),
        ("a.rs", "fn f() {}\n", "#[allow(dead_code)]\nfn f() {}\n", False, True),
        ("a.rs", "fn f() {}\n", "#![allow(warnings)]\nfn f() {}\n", True, False),
        ("a.go", "f()\n", "f() //nolint:errcheck\n", False, True),
    ],
)
def test_a_suppression_is_edited_out(path, old, new, is_wide, is_specific):
    [found] = new_suppressions(path, old, new)
    assert rewritten([found.suspect]) == {path: old}
    assert found.on_old_code
    assert found.is_wide == is_wide
    assert found.is_specific == is_specific


@pytest.mark.parametrize(
    ("old", "new"), [("", "x = '# noqa'\n"), ("", '"""\n# noqa\n"""\n'), ("f(1)  # noqa\n", "g()\nf(2)  # noqa\n")]
)
def test_strings_and_old_suppressions_are_not_new_ones(old, new):
    assert new_suppressions("a.py", old, new) == []
