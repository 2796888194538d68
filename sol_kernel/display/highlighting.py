"""One line of code as HTML: its syntax in colour, and the words that changed marked."""

from __future__ import annotations

import difflib
import re
from collections.abc import Collection, Sequence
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
_WORD = re.compile(r"\w+|\s+|.")
_LEAST_SIMILARITY = 0.4  # at or below this, marks would cover most of both lines


class Differences(NamedTuple):
    """The positions of the characters that differ between two lines."""

    in_old: set[int]
    in_new: set[int]


def lexer_for(path: str) -> Lexer:
    try:
        return get_lexer_for_filename(re.sub(r"\.ipynb$", ".py", path))
    except ClassNotFound:
        return get_lexer_by_name("text")


def differences(old: str, new: str) -> Differences:
    """Word by word. Nothing is marked if the lines have little in common."""
    old_words = _WORD.findall(old)
    new_words = _WORD.findall(new)
    matcher = difflib.SequenceMatcher(None, old_words, new_words)
    found = Differences(in_old=set(), in_new=set())
    if matcher.ratio() <= _LEAST_SIMILARITY:
        return found
    for operation, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        if operation != "equal":
            found.in_old.update(_positions(old_words, old_start, old_end))
            found.in_new.update(_positions(new_words, new_start, new_end))
    return found


def _positions(words: Sequence[str], start: int, end: int) -> range:
    """Where the characters of `words[start:end]` stand in the line."""
    return range(len("".join(words[:start])), len("".join(words[:end])))


def highlighted(text: str, lexer: Lexer, *, marked: Collection[int], mark_colour: str) -> m.Html:
    """The characters at the `marked` positions get a background, in place of their syntax colour."""
    colours = _colour_of_each_character(text, lexer)
    pieces = []
    for (colour, is_marked), run in groupby(range(len(text)), key=lambda at: (colours[at], at in marked)):
        piece = "".join(text[at] for at in run)
        if is_marked:
            piece = m.tag("span", piece, style=f"background-color:{m.tint(mark_colour, 0.35)};")
        elif colour:
            piece = m.tag("span", piece, style=f"color:{colour};")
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


def _colour_of(token: Any) -> str:
    for family, colour in _COLOURS.items():
        if is_token_subtype(token, family):
            return colour
    return ""
