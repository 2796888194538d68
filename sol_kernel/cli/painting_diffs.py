"""A diff in colour: added and removed lines, the words that changed in them, and the syntax around them."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from itertools import groupby

from pygments.lexer import Lexer
from pygments.token import Token, is_token_subtype

from sol_kernel.cli.terminal import Span, Style
from sol_kernel.display.highlighting import LONGEST_HIGHLIGHTED, differences, lexer_for

_FILE_START = "diff --git "
_SYNTAX = {
    Token.Comment: Style.FAINT,
    Token.String: Style.CYAN,
    Token.Keyword: Style.MAGENTA,
    Token.Number: Style.YELLOW,
}
_CHANGED = {"+": Style.GREEN, "-": Style.RED}
_MARKED = {"+": Style.MARKED_GREEN, "-": Style.MARKED_RED}


def painted_diff(lines: Sequence[str]) -> list[list[Span]]:
    """Every line keeps its text. The lines may begin in the middle of a file, as on a later page."""
    marks = _changed_words(lines)
    painted = []
    lexer = None
    in_a_heading = False
    for number, line in enumerate(lines):
        if line.startswith(_FILE_START):
            in_a_heading = True
            lexer = lexer_for(line.rstrip('"'))  # it ends with the new name
        if line.startswith("@@"):
            in_a_heading = False
            painted.append([Span(line, Style.CYAN)])
        elif in_a_heading:
            painted.append([Span(line, Style.BOLD if line.startswith(_FILE_START) else Style.FAINT)])
        elif line[:1] in _CHANGED:
            painted.append(_changed(line, marks.get(number, ())))
        else:
            painted.append(_context(line, lexer))
    return painted


def _changed_words(lines: Sequence[str]) -> dict[int, Collection[int]]:
    """The positions that differ, after the sign, by line. Only lines that replace as many others are compared."""
    marks: dict[int, Collection[int]] = {}
    removed: list[int] = []
    for sign, run in groupby(range(len(lines)), key=lambda number: lines[number][:1]):
        numbers = list(run)
        if sign == "+" and len(numbers) == len(removed):
            for old, new in zip(removed, numbers, strict=True):
                found = differences(lines[old][1:LONGEST_HIGHLIGHTED], lines[new][1:LONGEST_HIGHLIGHTED])
                marks[old] = found.in_old
                marks[new] = found.in_new
        removed = numbers if sign == "-" else []
    return marks


def _changed(line: str, marked: Collection[int]) -> list[Span]:
    sign = line[0]
    spans = [Span(sign, _CHANGED[sign])]
    for position, character in enumerate(line[1:]):
        spans.append(Span(character, _MARKED[sign] if position in marked else _CHANGED[sign]))
    return spans


def _context(line: str, lexer: Lexer | None) -> list[Span]:
    """Only positions are taken from the lexer, so the text that is shown never depends on it."""
    if not lexer or len(line) > LONGEST_HIGHLIGHTED:
        return [Span(line)]
    styles = {}
    for start, token, value in lexer.get_tokens_unprocessed(line + "\n"):
        for family, style in _SYNTAX.items():
            if is_token_subtype(token, family):
                styles.update(dict.fromkeys(range(start, start + len(value)), style))
    return [Span(character, styles.get(position, Style.PLAIN)) for position, character in enumerate(line)]
