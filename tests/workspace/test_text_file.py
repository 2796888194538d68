import pytest
from support.seeded import seeds
from support.shop import refused

from sol_kernel.workspace.text_file import TextFile

BOM = b"\xef\xbb\xbf"
LATIN = b"# coding: latin-1\n"


@pytest.mark.parametrize(
    ("content", "number", "text", "expected"),
    [
        (b"a\nb\n", 1, "x\ny", b"x\ny\nb\n"),
        (b"a\nb\n", 1, "x\n", b"x\nb\n"),
        (b"a\nb\n", 1, "", b"\nb\n"),
        (b"a\nb\n", 2, None, b"a\n"),
        (b"a\r\nb\n", 1, "x\ny", b"x\r\ny\r\nb\n"),
        (b"a\nb\n", 1, "x\r\ny", b"x\ny\nb\n"),
        (b"a\r\nb", 2, "x\ny", b"a\r\nx\r\ny"),
        (b"a\x0cb\rc\nd\n", 2, "x", b"a\x0cb\rc\nx\n"),
        (BOM + b"a\nb\n", 1, "é", BOM + b"\xc3\xa9\nb\n"),
        (BOM + b"a\nb\n", 1, None, BOM + b"b\n"),
        (LATIN + b"a\n", 2, "é", LATIN + b"\xe9\n"),
        (b"\xe9\na\n", 2, "x", b"\xe9\nx\n"),
    ],
)
def test_only_the_line_changes(content, number, text, expected):
    assert TextFile("a.py", content).with_line(number, text) == expected


@seeds
def test_writing_a_line_as_it_was_read_changes_nothing(rng):
    for _ in range(200):
        lines = [rng.choice(["", " ", "é", "a\tb", "\u2028"]) + rng.choice(["\n", "\r\n"]) for _ in range(4)]
        content = rng.choice([b"", BOM]) + "".join([*lines, rng.choice(["", "end"])]).encode()
        file = TextFile("a.txt", content)
        number = rng.randint(1, len(lines))
        assert file.with_line(number, file.line(number)) == content
        assert file.text[file.offset_of(number) :].startswith(lines[number - 1])


@pytest.mark.parametrize(
    ("content", "number", "text", "why"),
    [
        (b"a\0\n", 1, "x", "binary"),
        (b"a\n", 2, "x", "no line 2"),
        (b"", 1, "x", "no line 1"),
        (b"a\n", 1, "\0", "NUL"),
        (b"a\n", 1, "\ud800", "encoding"),
        (LATIN + b"a\n", 2, "€", "encoding"),
        (b"\xe9\na\n", 2, "é", "encoding"),
    ],
)
def test_what_cannot_be_edited(content, number, text, why):
    with refused("bad-input", why):
        TextFile("a.py", content).with_line(number, text)
