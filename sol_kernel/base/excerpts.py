"""Cuts a check's output, and keeps the lines around its failures."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

_FAILURE = re.compile(
    r"^[ \t]*+(?:"
    r"E   |_{3,} \S.{0,300} _{3,}$|(?:FAILED|ERROR) \S"  # pytest
    r"|(?:FAIL|ERROR): |Traceback \(most recent"  # unittest
    r"|not ok\b(?!.{0,300}# (?i:todo))|Bail out!|# +Failed test"  # TAP
    r"|\u25cf (?!Console)|FAIL\b"  # jest, vitest, nextest, and a package of Go's
    r"|[\u00d7\u2715\u2716\u2717\u2718] |\d+\) \S|\d+ failing$"  # vitest, node and mocha
    r"|--- FAIL: |panic: |\S+\.go:\d+:\d+: "  # go
    r"|---- .{1,300} stdout ----$|thread '.{1,300} panicked at |test .{1,300} \.\.\. FAILED$|error\[E\d+\]"  # cargo
    r")",
    re.MULTILINE,
)
# Passing runs print such lines too, so they get only the room that the failures leave.
_MAY_BE_FAILURE = re.compile(r"^[ \t]*+(?:\S+_test\.go:\d+: |[\w.]*(?:[eE]rror|Exception)[:\[ ])", re.MULTILINE)
# What stands between failures, and tells nothing of them.
PASSING = re.compile(
    r"[ \t]*+(?:ok\b|[\u2713\u2714\u221a] |PASS\b|--- (?:PASS|SKIP)"
    r"|test .* \.\.\. (?:ok|ignored)|\S+ PASSED)"
)
_GO_TEST_STARTS = "=== RUN"
_LINES_BEFORE = 3
_LINES_AFTER = 14
_LONGEST_LINE = 400  # a longer one ends an excerpt
_MOST_FAILURES = 2000  # that are looked at
_HEAD_SHARE = 0.08
_FAILURES_SHARE = 0.62  # the end gets all that is left
_LEAST_FAILURES_SHOWN = 2
_MARK_LENGTH = 40


class Span(NamedTuple):
    start: int
    end: int


def clip_output(text: str, limit: int) -> str:
    """Return at most about `limit` bytes: the start, the failures from the first on, and the end. Cuts are marked."""
    room = limit
    while True:  # a character may take several bytes, so try with fewer until they fit
        short = excerpt(text, room, lambda span: text[span.start : span.end])
        size = len(short.encode(errors="backslashreplace"))
        if size <= limit or room <= 0:
            return short
        room = min(len(text), room) * limit // size


def excerpt(text: str, room: int, quote: Callable[[Span], str]) -> str:
    """Return about `room` characters of the text. `quote` gives the text of each part that is kept."""
    if len(text) <= room:
        return quote(Span(0, len(text)))
    pieces = []
    position = 0
    for span in _kept(text, room):
        if span.start > position:
            pieces.append(f"[... {span.start - position:,} characters cut ...]")
        pieces.append(quote(span).removesuffix("\n"))
        position = span.end
    return "\n".join(pieces)


def _kept(text: str, room: int) -> list[Span]:
    """The parts to keep, in order. The last is the end of the text."""
    head = Span(0, text.rfind("\n", 0, int(room * _HEAD_SHARE)) + 1)
    failures = _around_failures(text, int(room * _FAILURES_SHARE))
    spans = _merged([head, *failures] if head.end else failures)
    left = max(0, room - _MARK_LENGTH - sum(map(_cost, spans)))
    start = len(text) - left
    for span in reversed(spans):  # a part that the end takes in is paid for already
        if span.end >= start:
            start = max(0, start - (span.end - span.start))
    next_line = text.find("\n", start, start + left // 2) + 1
    return _merged([*spans, Span(next_line or start, len(text))])


def _cost(span: Span) -> int:
    return span.end - span.start + _MARK_LENGTH


def _around_failures(text: str, room: int) -> list[Span]:
    longest = room // _LEAST_FAILURES_SHOWN
    spans: list[Span] = []
    for signs in (_FAILURE, _MAY_BE_FAILURE):
        for sign in itertools.islice(signs.finditer(text), _MOST_FAILURES):
            if any(span.start <= sign.start() < span.end - _LONGEST_LINE for span in spans):
                continue
            with_it = _merged([*spans, _around(text, sign.start(), longest)])
            if sum(map(_cost, with_it)) > room:
                break
            spans = with_it
    return spans


def _around(text: str, at: int, longest: int) -> Span:
    """The line that starts at `at`, and its neighbours as far as they may tell of the same failure."""
    start = at
    for line in itertools.islice(_lines_before(text, at), _LINES_BEFORE):
        if PASSING.match(text, line.start, line.end) or at - line.start > longest // 4:
            break
        start = line.start
    end = at
    for line in itertools.islice(_lines_from(text, at), 1 + _LINES_AFTER):
        is_neighbour = line.start > at
        is_another_test = PASSING.match(text, line.start, line.end) or text.startswith(_GO_TEST_STARTS, line.start)
        if is_neighbour and (is_another_test or line.end - start > longest):
            break
        end = min(line.end, start + longest)
    return Span(start, end)


def _lines_before(text: str, at: int) -> Iterator[Span]:
    while at > 0:
        earliest = max(0, at - _LONGEST_LINE)
        start = text.rfind("\n", earliest, at - 1) + 1
        if start < earliest:
            return
        yield Span(start, at)
        at = start


def _lines_from(text: str, at: int) -> Iterator[Span]:
    while end := text.find("\n", at, at + _LONGEST_LINE) + 1:
        yield Span(at, end)
        at = end
    yield Span(at, min(len(text), at + _LONGEST_LINE))


def _merged(spans: list[Span]) -> list[Span]:
    """In order. Those that overlap, or that less than a mark would part, become one."""
    merged: list[Span] = []
    for span in sorted(spans):
        if merged and span.start <= merged[-1].end + _MARK_LENGTH:
            merged[-1] = Span(merged[-1].start, max(merged[-1].end, span.end))
        else:
            merged.append(span)
    return merged
