import pytest
from support.seeded import seeds

from sol_kernel.checks.commands import trace
from sol_kernel.checks.linters import read_complaints

FILES = {"app/a.py", "app/b c.ts", "app/main.go", "app/src/lib.rs"}
FORMS = {
    "ruff": "F401 [*] {text}\n --> {path}:{line}:8\n  |\n{line} | import os\n  |        ^^\n  |\nhelp: Remove it\n",
    "concise": "{path}:{line}:8: E501 {text} ({line} > 88)",
    "mypy": "{path}:{line}: error: {text}  [misc]\n{path}:{line}: note: See the docs",
    "pyright": "/w/app/{path}\n  /w/app/{path}:{line}:5 - error: {text}",
    "tsc": "{path}({line},3): error TS2322: {text}\n  Types differ.",
    "eslint": "/w/app/{path}\n  {line}:7  error  {text}    no-unused-vars\n",
    "clippy": "warning: {text}\n --> {path}:{line}:1\n  |\n  = note: on by default\n",
}


def read(output):
    return read_complaints(output, root="/w", cwd="app", is_file=FILES.__contains__)


@seeds
@pytest.mark.parametrize("form", FORMS)
def test_moved_complaints_are_old_and_one_more_is_new(form, rng):
    def printed(complaints):
        lines = [FORMS[form].format(path=path, text=text, line=rng.randint(1, 999)) for path, text in complaints]
        return read("\n".join([*rng.sample(lines, len(lines)), f"Found {len(lines)} errors."]))

    texts = ["`os` is unused", "no such name: x", "wrong (very) type"]
    old = [(rng.choice(["a.py", "b c.ts"]), rng.choice(texts)) for _ in range(rng.randint(1, 30))]
    before = printed(old)
    assert len(before.listed) == len(old)
    assert not before.other_lines
    assert not printed(rng.sample(old, rng.randint(1, len(old)))).not_in(before)
    again = rng.choice(old)
    (new,) = printed([*old, again]).not_in(before)
    assert new.path == f"app/{again[0]}"
    assert again[1] in new.text


@pytest.mark.parametrize("line", ["Would reformat: a.py", "would reformat /w/app/a.py", "[warn] a.py"])
def test_formatters(line):
    assert [complaint.path for complaint in read(line).listed] == ["app/a.py"]


def test_what_is_no_complaint():
    found = read("Traceback:\n/usr/lib/x.py:3: boom\nFound 1 error (errors prevented further checking)")
    assert not found.listed
    assert len(found.other_lines) == 2
    assert found.stopped_short


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("ruff check", True),
        ("uv run python -m mypy src", True),
        ("npx tsc --noEmit", True),
        ("go vet ./...", True),
        ("cargo clippy", True),
        ("sh both.sh", False),
        ("sh own.sh", False),
        ("sh go.sh", False),
        ("go test ./...", False),
        ("true", False),
    ],
)
def test_only_lints(command, expected):
    files = {
        "both.sh": b"ruff check; pytest",
        "own.sh": b"ruff check; python verify.py",
        "verify.py": b"",
        "go.sh": b"go vet ./...; go test ./...",
    }
    assert trace(command.split(), files.get).only_lints is expected
