"""One line of code as HTML: its syntax in colour, and the words that changed marked."""

from __future__ import annotations

import difflib
import functools
import posixpath
import re
from collections.abc import Collection, Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from pygments.lexer import Lexer
from pygments.lexers import get_lexer_by_name, get_lexer_for_filename
from pygments.token import Token, is_token_subtype
from pygments.util import ClassNotFound

from sol_kernel.display import markup as m

# Mid tones, which read on light and on dark.
_COLOURS: dict[Any, str] = {
    Token.Comment: "#848d97",
    Token.String: "#1a94a8",
    Token.Keyword: "#a05fe6",
    Token.Number: "#c47d12",
}
LONGEST_HIGHLIGHTED = 400  # characters; the rest of a line is plain
_MOST_PAIRS = 900  # of words that difflib may compare, since its time is cubic
_TRIPLE_QUOTE = '"""'
_WORD = re.compile(r"\w+|\s+|.")
_MOST_MARKED = 0.6  # of both lines; marks on more would tell nothing


class Differences(NamedTuple):
    """The positions of the characters that differ between two lines."""

    in_old: set[int]
    in_new: set[int]


def lexer_for(path: str) -> Lexer:
    name = posixpath.basename(path)
    suffix = posixpath.splitext(name)[1].replace(".ipynb", ".py")
    return _lexer_named(f"file{suffix}" if suffix else name)


@functools.lru_cache(maxsize=256)
def _lexer_named(name: str) -> Lexer:
    """Kept, since pygments tries every pattern that it knows, and searches the installed packages for more."""
    try:
        return get_lexer_for_filename(name)
    except ClassNotFound:
        return get_lexer_by_name("text")


@functools.lru_cache(maxsize=256)  # each pair is asked for twice, once for each of its lines
def differences(old: str, new: str) -> Differences:
    """Word by word. Nothing is marked if the lines have little in common."""
    old_words = _WORD.findall(old)
    new_words = _WORD.findall(new)
    found = Differences(in_old=set(), in_new=set())
    for in_old, in_new in _differing(old_words, new_words):
        found.in_old.update(_positions(old_words, in_old))
        found.in_new.update(_positions(new_words, in_new))
    length = len(old.strip()) + len(new.strip())
    if len(found.in_old) + len(found.in_new) > _MOST_MARKED * length:
        return Differences(in_old=set(), in_new=set())
    return found


def _differing(old: Sequence[str], new: Sequence[str]) -> list[tuple[range, range]]:
    """The runs of words that differ. Where there are too many to compare, all between the lines' common ends."""
    start = _common_start(old, new)
    end = _common_start(old[start:][::-1], new[start:][::-1])
    in_old = range(start, len(old) - end)
    in_new = range(start, len(new) - end)
    if len(in_old) * len(in_new) > _MOST_PAIRS:
        return [(in_old, in_new)]
    matcher = difflib.SequenceMatcher(None, old[start : in_old.stop], new[start : in_new.stop])
    return [(in_old[a:b], in_new[c:d]) for operation, a, b, c, d in matcher.get_opcodes() if operation != "equal"]


def _common_start(old: Sequence[str], new: Sequence[str]) -> int:
    differing = (index for index, (one, other) in enumerate(zip(old, new, strict=False)) if one != other)
    return next(differing, min(len(old), len(new)))


def _positions(words: Sequence[str], run: range) -> range:
    """Where the characters of that run of words stand in the line."""
    return range(len("".join(words[: run.start])), len("".join(words[: run.stop])))


def within_triple_quotes(lines: Sequence[str]) -> Iterator[int]:
    """The indexes of the lines that continue a long string of Python. The first lines may already be in one."""
    opened_at = None
    is_first = True
    for index, line in enumerate(lines):
        if line.count(_TRIPLE_QUOTE) % 2 == 0:
            continue
        follows_a_head = index > 0 and lines[index - 1].rstrip().endswith((":", "("))
        if opened_at is not None:
            yield from range(opened_at + 1, index + 1)
            opened_at = None
        elif is_first and index > 0 and line.strip() == _TRIPLE_QUOTE and not follows_a_head:
            yield from range(index + 1)
        else:
            opened_at = index
        is_first = False
    if opened_at is not None and lines[opened_at].strip() != _TRIPLE_QUOTE:  # alone, it may have closed one
        yield from range(opened_at + 1, len(lines))


def highlighted(text: str, lexer: Lexer | None, *, marked: Collection[int], mark_colour: str) -> m.Html:
    """The characters at the `marked` positions get a background, in place of their syntax colour.

    Without a lexer, the text is part of a string.
    """
    colours = _colour_of_each_character(text, lexer) if lexer else [_COLOURS[Token.String]] * len(text)
    pieces = []
    for (colour, is_marked), run in groupby(range(len(text)), key=lambda at: (colours[at], at in marked)):
        piece = "".join(text[at] for at in run)
        if is_marked:
            piece = m.tag("span", piece, style=f"background-color:{m.tint(mark_colour, 0.35)};")
        elif colour:
            piece = m.tag("span", piece, style=f"color:{colour}")
        pieces.append(piece)
    return m.join(pieces)


def _colour_of_each_character(text: str, lexer: Lexer) -> list[str]:
    """Only positions are taken from the lexer, so the text that is shown never depends on it."""
    colours = [""] * len(text)
    for start, token, value in lexer.get_tokens_unprocessed(text + "\n"):
        colour = _colour_of(token)
        for at in range(start, min(start + len(value), len(text))):
            colours[at] = colour
    return colours


@functools.cache
def _colour_of(token: Any) -> str:
    for family, colour in _COLOURS.items():
        if is_token_subtype(token, family):
            return colour
    return ""
