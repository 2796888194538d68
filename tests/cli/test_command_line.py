"""How the command reads its words, its stdin and its files."""

import json
import os
import sys

import pytest

from sol_kernel.api.commands import SUBCOMMANDS
from sol_kernel.base.refusal import Refusal
from sol_kernel.cli import inputs, main
from sol_kernel.cli.parsing import parse
from sol_kernel.cli.subfolders import anchor_paths

ID = "ep-12ab34cd"


@pytest.fixture
def stdin(monkeypatch):
    """The writing end of a pipe that stands for stdin."""
    reading, writing = os.pipe()
    with open(reading) as reader, open(writing, "wb", buffering=0) as writer:
        monkeypatch.setattr(sys, "stdin", reader)
        yield writer


def read(*words):
    args = parse(words)
    inputs.read_into(args, SUBCOMMANDS[args.command])
    return args


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["verdict", ID, "--json", "ship"], {"outcome": "ship", "id": ID, "json": True}),
        (["verdict", "--json", "ship", ID], {"outcome": "ship", "id": ID}),
        (["correct", ID, "--bg", "Use qty."], {"id": ID, "text": "Use qty."}),
        (["correct", "Use qty.", ID], {"id": ID, "text": "Use qty."}),
        (["correct", "Use qty."], {"id": None, "text": "Use qty."}),
        (["ask", "--verbose is broken. Why?"], {"question": "--verbose is broken. Why?"}),
        (["ask", "--level=2 is broken"], {"question": "--level=2 is broken"}),
        (["ask", "-\tone\n-\ttwo"], {"question": "-\tone\n-\ttwo"}),
        (["delegate", "--owns", "a", "b", "--", "--json"], {"task": "--json", "owns": ["a", "b"], "json": False}),
        (["delegate", "--owns=a", "Fix it.", "--owns", "b"], {"task": "Fix it.", "owns": ["a", "b"]}),
        (["amend", ID, "--waive"], {"waive": []}),
        (["amend", ID, "--edit", "a.py:1", ""], {"edit": ["a.py:1", ""]}),
    ],
)
def test_words_come_in_any_order(words, expected):
    assert vars(parse(words)).items() >= expected.items()


@pytest.mark.parametrize(
    ("words", "told"),
    [
        (["delegate", "x", "--own", "a"], "Did you mean --owns?"),
        (["delegate", "--owns", "a.py", "Fix the total."], "--owns takes every word"),
        (["amend", "--owns", "a.py", ID], "The id is missing"),
        (["ask", "Where", "is", "it?"], "in quotes"),
        (["verdict", ID], "also needs an outcome"),
        (["wait", "--timeout", "-1"], "0 or more"),
        (["wait", "--timeout"], "expected one argument"),
        (["evidence"], "Did you mean 'wait'?"),
    ],
)
def test_a_usage_error_is_one_json_document(words, told, capsys):
    with pytest.raises(SystemExit) as exited:
        main([*words, "--json"])
    assert exited.value.code == 2
    out, err = capsys.readouterr()
    assert json.loads(out)["refusal"]["code"] == "bad-input"
    assert told in err


def test_the_help_lists_every_subcommand_with_the_everyday_ones_first(capsys):
    with pytest.raises(SystemExit):
        main(["--help"])
    lines = capsys.readouterr().out.splitlines()
    names = [line.split()[0] for line in lines if line.startswith("  ") and not line.startswith("   ")]
    assert names[0] == "delegate"
    assert sorted(names) == sorted(SUBCOMMANDS)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("pointer", [[], ["-"]])
def test_a_task_comes_on_stdin(stdin, encoding, pointer):
    stdin.write("Fix é.\r\nNow.\r\n".encode(encoding))
    stdin.close()
    assert read("delegate", *pointer, "--owns", "a").task == "Fix é.\nNow."


def test_an_idle_pipe_is_given_up_on(stdin, monkeypatch, capsys):
    monkeypatch.setattr(inputs, "_QUIET_SECONDS", 0)
    monkeypatch.setattr(inputs, "_PATIENCE_SECONDS", 0)
    with pytest.raises(Refusal, match="The question is missing"):
        read("ask")
    assert "Waiting for the question on stdin" in capsys.readouterr().err


def test_accept_takes_a_file_or_source_or_a_draft(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "test_a.py").write_bytes(b"\xef\xbb\xbfassert 1\r\n")
    assert read("amend", ID, "--accept", "test_a.py").accept == "assert 1\n"
    assert read("amend", ID, "--accept", "import a; assert a.b").accept == "import a; assert a.b"
    assert read("amend", ID, "--accept", "12AB34").accept == "ep-12ab34"
    with pytest.raises(Refusal, match=r"Did you mean 'test_a.py'"):
        read("amend", ID, "--accept", "test_b.py")
    for name in ("my tests/assert (1).py", "checks", "."):
        with pytest.raises(Refusal):
            read("amend", ID, "--accept", name)
    with pytest.raises(Refusal, match="Only one of"):
        read("delegate", "-", "--accept", "-")


def test_paths_start_from_the_current_folder_unless_only_the_root_has_them(tmp_path, monkeypatch):
    root = tmp_path.resolve()
    here = root / "lib"
    here.mkdir()
    for name in ("sol.toml", "notes.md", "lib/notes.md", "lib/test_a.py"):
        (root / name).touch()
    monkeypatch.chdir(here)
    paths = ["notes.md", "new.py", ".", "*.py", "../notes.md", "lib/new.py", "sol.toml"]
    args = parse(["delegate", "x", "--owns", *paths, "--must-pass", "test_a.py::test_b"])
    anchor_paths(args, SUBCOMMANDS["delegate"])
    found = [os.path.relpath(root / path, root) for path in args.owns]
    assert found == ["lib/notes.md", "lib/new.py", "lib", "lib/*.py", "notes.md", "lib/new.py", "sol.toml"]
    assert args.must_pass == ["lib/test_a.py::test_b"]
