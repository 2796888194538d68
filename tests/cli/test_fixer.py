"""The demo's real worker."""

import subprocess

import pytest

from sol_kernel.scratch import FIXER


def run_fixer(folder):
    python, *arguments = FIXER["argv"]
    # Without `site`, nothing but the standard library can be imported.
    return subprocess.check_output([python, "-S", *arguments], cwd=folder, text=True)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("raise NotImplemented\n", "raise NotImplementedError\n"),
        ("raise NotImplemented('why') from None", "raise NotImplementedError('why') from None"),
        ("raise NotImplemented; raise NotImplemented\n", "raise NotImplementedError; raise NotImplementedError\n"),
        ("\ufeffé = 1; raise NotImplemented\r\n", "\ufeffé = 1; raise NotImplementedError\r\n"),
        ("raise (\n    NotImplemented\n)\n", "raise (\n    NotImplementedError\n)\n"),
    ],
)
def test_it_corrects_the_name_and_keeps_every_other_byte(tmp_path, before, after):
    file = tmp_path / "any/name.py"
    file.parent.mkdir()
    file.write_bytes(before.encode())
    assert "any/name.py: now raises" in run_fixer(tmp_path)
    assert file.read_bytes() == after.encode()


def test_it_leaves_alone_what_is_right_hidden_or_not_python(tmp_path):
    files = {
        "right.py": "def f():\n    'raise NotImplemented'\n    return NotImplemented  # raise NotImplemented\nraise\n",
        "broken.py": "raise NotImplemented(\n",
        ".hidden.py": "raise NotImplemented\n",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    said = run_fixer(tmp_path)
    assert "broken.py: skipped" in said
    assert "Corrections made: 0." in said
    for name, text in files.items():
        assert (tmp_path / name).read_text() == text
