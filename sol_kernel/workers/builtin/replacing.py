"""Finds the text that a model quotes, and replaces it. It forgives indentation, and keeps every other character."""

from __future__ import annotations

import difflib
import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

from sol_kernel.workers.builtin.files import STRAY_BYTE, UNREADABLE, as_shown, line_end_of

_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_AS_PATTERN = {"\n": r"(?:\r\n|(?<!\r)\n)", UNREADABLE: f"(?:{UNREADABLE}|{STRAY_BYTE.pattern})"}
_TAB_WIDTH = 4
_PLACES_NAMED = 8
_LINES_COMPARED = 40  # of a quote that was not found
_LINES_SEARCHED = 20_000  # for one that is only like the quote's
_CHARACTERS_COMPARED = 200  # of a line
_MOST_VOTES = 1000  # of one line that the file repeats
_LEAST_LIKENESS = 0.5


class NotFound(Exception):
    def __init__(self, nearest: range | None) -> None:
        self.nearest = nearest  # the numbers of the lines that are most like the quote


class Ambiguous(Exception):
    def __init__(self, lines: Sequence[int]) -> None:
        self.lines = lines  # the numbers of the first few lines on which a match starts


@dataclass(frozen=True, kw_only=True)
class Replaced:
    text: str
    count: int
    reindented: bool


class _Match(NamedTuple):
    start: int
    end: int
    new: str | None  # None where its indentation cannot be worked out


def replace(text: str, old: str, new: str, *, everywhere: bool = False, by_lines: bool = False) -> Replaced:
    """Raises NotFound or Ambiguous. With `by_lines`, whole lines are matched even where the quote is found as it is."""
    old = old.replace("\r\n", "\n")
    new = new.replace("\r\n", "\n")
    matches = list(itertools.islice(_exact_matches(text, old, new), None if everywhere else _PLACES_NAMED))
    if not everywhere:
        _require_at_most_one(text, matches)
    reindented = False
    if by_lines or not matches or any(_splits_an_indent(text, match.start) for match in matches):
        loose = list(_loose_matches(text, old, new))
        if not everywhere and not matches:
            _require_at_most_one(text, loose)
        are_the_same_places = not matches or (len(loose) == len(matches) and all(map(_overlap, loose, matches)))
        if loose and are_the_same_places and all(match.new is not None for match in loose):
            matches = loose
            reindented = True
    if not matches:
        raise NotFound(_nearest(text, old))
    return _applied(text, matches, reindented=reindented)


def _require_at_most_one(text: str, matches: Sequence[_Match]) -> None:
    if len(matches) > 1:
        raise Ambiguous([text.count("\n", 0, match.start) + 1 for match in matches[:_PLACES_NAMED]])


def _overlap(one: _Match, other: _Match) -> bool:
    return one.start < other.end and other.start < one.end


def _exact_matches(text: str, old: str, new: str) -> Iterator[_Match]:
    """Those that overlap too, since they make a quote ambiguous."""
    pattern = re.compile("".join(_AS_PATTERN.get(char) or re.escape(char) for char in old))
    position = 0
    while found := pattern.search(text, position):
        yield _Match(found.start(), found.end(), new)
        position = found.start() + 1


def _splits_an_indent(text: str, at: int) -> bool:
    """Whether a match starts in the middle of a line's indentation, so that the quote has too little of it."""
    if at == 0 or text[at] not in " \t" or text[at - 1] not in " \t":
        return False
    return text[text.rfind("\n", 0, at) + 1 : at].isspace()


def _loose_matches(text: str, old: str, new: str) -> Iterator[_Match]:
    """The runs of lines that differ from the quote only in the spaces at their ends."""
    quoted = old.split("\n")
    written = new.split("\n")
    for end in (0, -1):
        while quoted and not quoted[end].strip():
            quoted.pop(end)
            if written and not written[end].strip():
                written.pop(end)
    if not quoted:
        return
    wanted = [line.strip() for line in quoted]
    lines = _LINE.findall(text)
    bare = [line.strip() for line in as_shown(text).split("\n")][: len(lines)]
    starts = [0, *itertools.accumulate(map(len, lines))]
    has_tabs = text.count("\n\t") > text.count("\n ")
    for first, line in enumerate(bare):
        after = first + len(wanted)
        if line != wanted[0] or bare[first:after] != wanted:
            continue
        found = lines[first:after]
        end = starts[after]
        if written:  # else the lines go, with their last line end
            end -= len(found[-1]) - len(found[-1].rstrip("\r\n"))
        yield _Match(starts[first], end, _reindented(written, quoted=quoted, found=found, has_tabs=has_tabs))


def _indent(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" \t"))]


def _reindented(written: Sequence[str], *, quoted: Sequence[str], found: Sequence[str], has_tabs: bool) -> str | None:
    """Returns the written lines, moved as the quote must be to fit the file. None if the two are nested otherwise."""
    pairs = {(_width(theirs), _indent(ours)) for theirs, ours in zip(quoted, found, strict=True) if theirs.strip()}
    levels = sorted(pairs)  # the width of each indent of the quote, with the file's indent
    steps = [
        (deeper - width, _width(deeper_indent) - _width(indent))
        for (width, indent), (deeper, deeper_indent) in itertools.pairwise(levels)
    ]
    if any(theirs <= 0 or ours <= 0 for theirs, ours in steps):
        return None
    deepest = levels[-1][1]
    uses_tabs = "\t" in deepest if deepest else has_tabs
    scale = Fraction(steps[0][1], steps[0][0]) if steps else Fraction(1)
    if uses_tabs and not steps:  # the model's smallest step is a tab
        widths = sorted({_width(line) for line in (*quoted, *written) if line.strip()})
        scale = Fraction(_TAB_WIDTH, min([_TAB_WIDTH, *(b - a for a, b in itertools.pairwise(widths))]))
    moved = []
    for line in written:
        if not line.strip():
            moved.append("")
            continue
        width, indent = max((level for level in levels if level[0] <= _width(line)), default=levels[0])
        if width != _width(line):
            columns = _width(indent) + round((_width(line) - width) * scale)
            if columns < 0:
                return None
            tabs = columns // _TAB_WIDTH if uses_tabs else 0
            indent = "\t" * tabs + " " * (columns - tabs * _TAB_WIDTH)
        moved.append(indent + line.lstrip(" \t"))
    return "\n".join(moved)


def _width(line: str) -> int:
    """Of its indent, in columns."""
    return len(_indent(line).expandtabs(_TAB_WIDTH))


def _applied(text: str, matches: Sequence[_Match], *, reindented: bool) -> Replaced:
    usual_line_end = line_end_of(text)
    pieces = []
    position = 0
    count = 0
    for start, end, new in matches:
        if start < position:
            continue
        found = text[start:end]
        line_end = line_end_of(found) if "\n" in found else usual_line_end
        pieces += [text[position:start], _spelled_like(found, new or "", line_end)]
        position = end
        count += 1
    return Replaced(text="".join([*pieces, text[position:]]), count=count, reindented=reindented)


def _spelled_like(found: str, new: str, line_end: str) -> str:
    """Returns the new text with what the model could not see in the old: its line ends, and its stray bytes."""
    originals: dict[str, list[str]] = {}
    for line in _LINE.findall(found):
        originals.setdefault(as_shown(line), []).append(line)
    unseen = [char for char in found if char == UNREADABLE or STRAY_BYTE.match(char)] if UNREADABLE in new else []
    if len(unseen) != new.count(UNREADABLE):
        unseen = []
    remaining = iter(unseen)
    lines = []
    for line in _LINE.findall(new):
        respelled = re.sub(UNREADABLE, lambda _: next(remaining, UNREADABLE), line).replace("\n", line_end)
        lines.append(originals[line].pop(0) if originals.get(line) else respelled)
    return "".join(lines)


def _nearest(text: str, old: str) -> range | None:
    """Each line of the file that is like one of the quote's votes for the place where the quote would start."""
    lines = [line.strip()[:_CHARACTERS_COMPARED] for line in as_shown(text).split("\n")]
    quoted = [line.strip()[:_CHARACTERS_COMPARED] for line in old.strip().split("\n")][:_LINES_COMPARED]
    places: dict[str, list[int]] = {}
    for index, line in enumerate(lines):
        if line:
            places.setdefault(line, []).append(index)
    standing_for = {line: line for line in quoted if line in places}
    longest = max(quoted, key=len)
    if longest not in places:
        searched = list(itertools.islice(places, _LINES_SEARCHED))
        for alike in difflib.get_close_matches(longest, searched, n=1, cutoff=_LEAST_LIKENESS):
            standing_for[longest] = alike
    votes: Counter[int] = Counter()
    for offset, line in enumerate(quoted):
        for index in places.get(standing_for.get(line, ""), [])[:_MOST_VOTES]:
            votes[max(0, index - offset)] += len(line)
    if not votes:
        return None
    ((first, _),) = votes.most_common(1)
    return range(first + 1, first + 1 + len(quoted))
