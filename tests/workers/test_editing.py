"""What `read` shows of a file, and what `edit` makes of it. Neither needs a sandbox here."""

import codecs
import json
import textwrap

import nbformat
import pytest
from support.seeded import seeds

from sol_kernel.base.masking import Masker
from sol_kernel.workers.builtin import editing
from sol_kernel.workers.builtin.files import ToolError
from sol_kernel.workers.builtin.reading import SHOWN, page_of

KEY = "dummy-5521-fig-lantern-qrs"
MASKER = Masker([KEY], environ={})
CODE = b"class Cart:\n    def total(self):\n        if self.lines:\n            return 1\n        return 0\n"


def edit(data, old, new, path="a.txt", everywhere=False):
    return editing.edit(path, data, old=old, new=new, everywhere=everywhere, masker=MASKER)


def read(data, start=1, lines=500, path="a.txt"):
    return page_of(path, data, range(start, start + lines), MASKER)


def without_numbers(page):
    return [line.partition("\t")[2] for line in page.split("\n") if line[0].isdigit()]


def nested_lines(rng, count):
    """Each line's depth and its own words."""
    depth = 0
    lines = []
    for number in range(count):
        lines.append((depth, f"step_{number}_{rng.choice('abc')}()"))
        depth = rng.randint(0, depth + 1)
    return lines


@seeds
def test_an_edit_of_what_was_read_keeps_every_other_byte(rng):
    for _ in range(150):
        encoding, mark, odd = rng.choice(
            [
                ("utf-8", b"", "é\x0c\u2028"),
                ("utf-8", codecs.BOM_UTF8, "é"),
                ("utf-8", b"", "é\udcff"),
                ("latin-1", b"", "é "),
                ("utf-16-le", codecs.BOM_UTF16_LE, "é字"),
            ]
        )
        ends = rng.choice([["\n"], ["\r\n"], ["\n", "\r\n"]])
        lines = [f"{'  ' * depth}{words} #{odd}{rng.choice(ends)}" for depth, words in nested_lines(rng, 8)]
        if rng.random() < 0.5:
            lines[-1] = lines[-1].rstrip("\r\n")
        data = mark + "".join(lines).encode(encoding, "surrogateescape")
        first = rng.randrange(8)
        quoted = without_numbers(read(data))[first : first + rng.randint(1, 3)]
        written = [*quoted[:-1], quoted[-1].replace("step", "leap")]
        last = first + len(quoted) - 1
        lines[last] = lines[last].replace("step", "leap")
        edited = edit(data, "\n".join(quoted), "\n".join(written))
        assert edited.data == mark + "".join(lines).encode(encoding, "surrogateescape")


@seeds
def test_a_quote_with_other_indentation_gives_the_edit_in_the_files_own(rng):
    def spelled(lines, unit, shift=0):
        return "\n".join(unit * (depth + shift) + words for depth, words in lines)

    for _ in range(300):
        lines = nested_lines(rng, 10)
        first = rng.randrange(8)
        after = rng.randint(first + 2, 10)
        quoted = lines[first:after]
        depths = [depth for depth, _ in quoted]
        ours = rng.choice(["    ", "  ", "\t"])
        theirs = rng.choice(["    ", "  ", "\t"]) if len(set(depths)) > 1 else ours
        shift = rng.randint(-min(depths), 2)
        added = [(rng.randint(min(depths), max(depths) + 1), "added()")]
        written = [*quoted, *added]
        if ours == "\t" and not max(depths):  # nothing in the quote shows how this file indents
            continue
        edited = edit(spelled(lines, ours).encode(), spelled(quoted, theirs, shift), spelled(written, theirs, shift))
        if not edited.report.endswith("indentation.") and spelled(quoted, theirs, shift) != spelled(quoted, ours):
            continue  # it was found as it is, from the middle of its first line
        assert edited.data.decode() == spelled([*lines[:after], *added, *lines[after:]], ours)


@seeds
def test_a_quote_is_replaced_only_where_it_is_the_one_match_or_all_are_asked_for(rng):
    for _ in range(300):
        text = "".join(rng.choices("ab\n", k=12))
        start = rng.randrange(10)
        old = text[start : start + rng.randint(1, 4)]
        assert edit(text.encode(), old, "X", everywhere=True).data.decode() == text.replace(old, "X")
        if text.find(old) == text.rfind(old):
            assert edit(text.encode(), old, "X").data.decode() == text.replace(old, "X")
        else:
            with pytest.raises(ToolError, match="matches at lines"):
                edit(text.encode(), old, "X")


def test_indentation_is_not_forgiven_where_two_places_fit_or_the_nesting_differs():
    twice = b"if a:\n    x()\n    y()\nif b:\n        x()\n        y()\n"
    with pytest.raises(ToolError, match="lines 2, 5"):
        edit(twice, "x()\ny()", "z()")
    assert edit(twice, "x()\ny()", "z()", everywhere=True).data == b"if a:\n    z()\nif b:\n        z()\n"
    with pytest.raises(ToolError, match="not found"):
        edit(CODE, "return 1\nreturn 0", "return 2\nreturn 3")


def test_one_line_without_its_indentation_is_moved_if_it_would_not_parse():
    edited = edit(CODE, "return 0", "zero = 0\nreturn zero", path="a.py")
    assert edited.data.endswith(b"return 1\n        zero = 0\n        return zero\n")
    assert edited.syntax_error is None


def test_lines_that_are_deleted_leave_no_blank_one():
    assert (
        edit(CODE, "if self.lines:\n  return 1\n", "").data == b"class Cart:\n    def total(self):\n        return 0\n"
    )


def test_a_miss_shows_the_nearest_lines_masked():
    with pytest.raises(ToolError) as caught:
        edit(f"one = 1\ntwo = 2\nlogin('{KEY}', retries=3)\n".encode(), f"login('{KEY}', retry=3)", "")
    assert str(caught.value).endswith("\n3\tlogin('[masked]', retries=3)")


def test_a_character_that_the_encoding_lacks_is_refused():
    with pytest.raises(ToolError, match="not UTF-8"):
        edit("café".encode("latin-1"), "café", "→")


@pytest.mark.parametrize(
    ("path", "data", "is_reported"),
    [
        ("a.py", b"x = [1]\n", True),
        ("a.PY", codecs.BOM_UTF8 + b"x = [1]\r\n", True),
        ("a.json", b'{"x": [1]}', True),
        ("a.toml", b"x = [1]\n", True),
        ("a.py", b"print 'two'\nx = [1]\n", False),
        ("a.json", b'// a comment\n{"x": [1]}', False),
        ("a.txt", b"x = [1]\n", False),
    ],
)
def test_only_a_new_syntax_error_is_reported(path, data, is_reported):
    assert ("syntax error" in edit(data, "[1]", "[1", path=path).told) is is_reported
    assert edit(data, "[1]", "[2]", path=path).told == "Edited."


@seeds
def test_following_reads_advice_gives_every_line_once(rng):
    lines = ["x" * rng.choice([0, 5, 80, 1500]) for _ in range(200)]
    data = "".join(f"{line}\n" for line in lines).encode()
    seen = []
    while len(seen) < len(lines):
        page = read(data, start=len(seen) + 1)
        assert len(page) < SHOWN + 100
        seen += without_numbers(page)
        assert page.endswith(f"start={len(seen) + 1}]") is (len(seen) < len(lines))
    assert seen == lines


def test_read_says_what_it_cannot_show():
    assert read(CODE, start=2, lines=1) == "2\t    def total(self):\n[5 lines in all; go on with start=3]"
    assert read(CODE, start=9) == "[it ends at line 5]"
    assert read(b"") == "[empty]"
    assert "has 50,000 characters" in read(b"y " * 25_000)
    assert KEY[:8] not in read(b"y " * 995 + KEY.encode())
    with pytest.raises(ToolError, match="binary"):
        read(b"\x89PNG\0\0")


def notebook():
    plot = nbformat.v4.new_output("display_data", data={"image/png": "iVBOR" * 9000, "text/plain": "<Figure>"})
    log = nbformat.v4.new_output("stream", text="cell = 1\n" * 900)
    cells = [
        nbformat.v4.new_markdown_cell("# Sales\n"),
        nbformat.v4.new_code_cell('cell = 1\nprint("é")', outputs=[plot, log], metadata={"tags": ["keep"]}),
        nbformat.v4.new_code_cell("%time cell + 1"),
    ]
    return (nbformat.writes(nbformat.v4.new_notebook(cells=cells)) + "\n").encode()


def cells_of(data):
    nbformat.validate(json.loads(data))
    return json.loads(data)["cells"]


def test_a_notebook_is_read_as_cells_without_its_bulk():
    page = read(notebook(), path="a.ipynb")
    assert '<<cell 2: code>>\n5\tcell = 1\n6\tprint("é")\n7\t<<out>> [image/png]' in page
    assert len(page) < 500


def test_an_edit_of_a_notebook_touches_only_its_sources():
    data = notebook()
    assert edit(data, 'print("é")', 'print("è")', path="a.ipynb").data == data.replace("é".encode(), "è".encode())
    renamed = cells_of(edit(data, "cell", "row", path="a.ipynb", everywhere=True).data)
    assert [cell["source"][0] for cell in renamed] == ["# Sales\n", "row = 1\n", "%time row + 1"]
    assert renamed[1]["outputs"] == cells_of(data)[1]["outputs"]
    assert "cell 2, line 1" in edit(data, "cell = 1", "cell = = 1", path="a.ipynb").told


def test_cells_are_added_and_removed_through_the_text_that_was_read():
    data = notebook()
    before = cells_of(data)
    added = cells_of(edit(data, "<<cell 2: code>>", "<<cell 2: code>>\nimport os\n<<cell 3: code>>", "a.ipynb").data)
    assert added[1]["source"] == ["import os"]
    assert added[1]["outputs"] == []
    assert [added[0], *added[2:]] == before
    second = "\n".join(without_numbers(read(data, path="a.ipynb"))[3:-2]) + "\n"
    assert cells_of(edit(data, second, "", path="a.ipynb").data) == [before[0], before[2]]
    with pytest.raises(ToolError, match="line of its own"):
        edit(data, "\n<<cell 3: code>>", " <<cell 3: code>>", path="a.ipynb")


def test_a_notebook_can_be_made_from_cells_and_may_quote_their_marks():
    text = """\
        <<cell: markdown>>
        Hello
        <<cell: code>>
        x = 1
    """
    made = json.loads(editing.write_whole("a.ipynb", b"", textwrap.dedent(text)).data)
    made["cells"][0]["source"] = "<<cell 1: code>>\n<<out>> kept"
    edited = cells_of(edit(json.dumps(made).encode(), "x = 1", "x = 2", path="a.ipynb").data)
    assert [cell["source"] for cell in edited] == ["<<cell 1: code>>\n<<out>> kept", ["x = 2"]]
    with pytest.raises(ToolError, match="not a notebook"):
        editing.write_whole("a.ipynb", notebook(), "x = 1")
