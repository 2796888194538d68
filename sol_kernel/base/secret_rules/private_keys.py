"""Finds the body of a PEM or PGP private key, whatever a diff, a log or a string literal puts around its lines."""

import re
from collections.abc import Iterator, Sequence

from sol_kernel.base.secret_rules.hit import MASK, Hit
from sol_kernel.base.secret_rules.looks import reads_as_words

_MAX_BODY_LENGTH = 64 * 1024
# Lines such as "Proc-Type:" may stand between the marker and the body.
_MAX_HEADER_LINES = 5
# A short last line, PGP's checksum, and the closing marker's own prefix.
_MAX_LINES_AFTER_BODY = 3
_MIN_FULL_LINE = 32
_MIN_CUT_LINE = 16

_MARKER = re.compile(r"-----(?P<side>BEGIN|END) [A-Z0-9 ]{0,20}PRIVATE KEY[A-Z ]{0,6}-----")
# A line ends at a line break, real or escaped.
_LINE = re.compile(r"(?>(?:[^\r\n\\]++|\\(?![nr]))+)|\\[nr]")
# A plus that starts a line may be a diff's, and is left in place.
_BASE64 = re.compile(r"(?!(?<=\n)\+)(?>(?:[A-Za-z0-9+/]++|\\/)+)={0,2}")
_CLOSING_PUNCTUATION = " \t\"'`,;+\\"

_Line = tuple[int, int]


def private_keys(text: str) -> Iterator[Hit]:
    """Yield each line of each key's body. A marker with no body, as in a parser, is no secret."""
    markers = list(_MARKER.finditer(text))
    for index, marker in enumerate(markers):
        previous = markers[index - 1] if index else None
        following = markers[index + 1] if index + 1 < len(markers) else None
        if marker["side"] == "BEGIN":
            end = min(following.start() if following else len(text), marker.end() + _MAX_BODY_LENGTH)
            yield from _body(text, _lines(text, marker.end(), end))
        elif previous is None or previous["side"] == "END":
            # The key's start was cut off, so it is read from its end.
            start = max(previous.end() if previous else 0, marker.start() - _MAX_BODY_LENGTH)
            yield from _body_without_start(text, _lines(text, start, marker.start()))


def _lines(text: str, start: int, end: int) -> list[_Line]:
    """Return where each line starts and ends, except those that hold only punctuation."""
    lines = (line for line in _LINE.finditer(text, start, end) if line[0] not in (r"\n", r"\r"))
    return [line.span() for line in lines if line[0].strip(_CLOSING_PUNCTUATION)]


def _body(text: str, lines: Sequence[_Line]) -> Iterator[Hit]:
    """Yield the base64 of the first unbroken run of full lines, and of the short line that follows them."""
    started = False
    for index, (start, end) in enumerate(lines):
        runs = list(_BASE64.finditer(text, start, end))
        is_full = any(_is_key_data(run[0], _MIN_FULL_LINE) for run in runs)
        if is_full or (started and runs and _is_last_line(runs[-1][0], lines_left=len(lines) - index - 1)):
            started = True
            yield from (Hit(*run.span()) for run in runs if _is_key_data(run[0], _MIN_FULL_LINE))
            if _ends_the_line(text, runs[-1], end):
                yield Hit(*runs[-1].span())
            if not is_full:
                return
        elif MASK in text[start:end] or started or index >= _MAX_HEADER_LINES:
            return


def _body_without_start(text: str, lines: Sequence[_Line]) -> Iterator[Hit]:
    """Yield the body that ends just before the last of the lines, or with it."""
    first_full = None
    for index in reversed(range(len(lines))):
        if any(_is_key_data(run, _MIN_FULL_LINE) for run in _BASE64.findall(text, *lines[index])):
            first_full = index
        elif first_full is not None or len(lines) - index > _MAX_LINES_AFTER_BODY:
            break
    if first_full is not None:
        yield from _body(text, lines[first_full:])


def _is_key_data(run: str, min_length: int) -> bool:
    has_both_cases = run not in (run.lower(), run.upper())
    return len(run) >= min_length and has_both_cases and not reads_as_words(run) and "xxxxxx" not in run.lower()


def _is_last_line(run: str, *, lines_left: int) -> bool:
    # What is left before the closing marker is at most its own line's prefix.
    is_whole_groups = len(run) % 4 == 0 and lines_left <= 1 and not reads_as_words(run)
    return run.endswith("=") or is_whole_groups or _is_key_data(run, _MIN_CUT_LINE)


def _ends_the_line(text: str, run: re.Match[str], line_end: int) -> bool:
    has_content = bool(run[0].strip(_CLOSING_PUNCTUATION))
    return has_content and not text[run.end() : line_end].strip(_CLOSING_PUNCTUATION)
