"""Reads what linters, formatters and type checkers complain of, so that old complaints can be told from new ones."""

from __future__ import annotations

import posixpath
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

_PATH = r"(?P<path>[^\s:(][^:(\n]*?)"
_ON_ONE_LINE = tuple(
    re.compile(pattern)
    for pattern in (
        rf"\s*(?:vet: |ERROR: )?{_PATH}:(?:cell \d+:)?\d+(?::\d+)*(?::| -) +(?P<text>\S.*)",  # ruff, mypy, pyright, vet
        rf"{_PATH}\(\d+,\d+\): (?P<text>error .*)",  # tsc
        rf"(?P<text>[Ww]ould reformat:?|\[warn\]) {_PATH}",  # ruff format, black, prettier
        r"ERROR: (?P<path>\S+) (?P<text>Imports are incorrectly sorted.*)",  # isort
    )
)
_UNDER_A_TITLE = re.compile(rf"\s*--> {_PATH}:(?:cell \d+:)?\d+:\d+")  # ruff and clippy
_UNDER_A_FILE = re.compile(r"\s+\d+:\d+\s+(?P<text>(?:error|warning)\s.*)")  # ESLint
_IS_A_NOTE = re.compile(r"note:")
# Quoted source, and advice on the complaint above.
_DETAIL = re.compile(
    r"\s*\d*\s*[|+-](?:\s|$)|\s*(?:= )?(?:help|note|info):|\s*[~^]+\s*$|\s*\.\.\.\s*$|\s+\S|\*+ Module "
)
# The closing lines, which differ with the number and the kinds of complaints.
_TOTALS = re.compile(
    r"Found \d+ errors?\b|\[\*\] \d+ fixable|No fixes available|✖ \d+ problems?|\d+ errors?, \d+ warnings?"
    r"|\d+ files? would be (?:reformatted|left)|Your code has been rated|\[warn\] Code style issues"
)
_STOPPED_SHORT = re.compile(r"errors prevented further checking|could not compile .* due to")
_UNTOUCHED_BY_EDITS = re.compile(r"[\d.]*\d|\s+")  # line numbers, lengths, times and padding move with any edit


class Complaint(NamedTuple):
    """Both parts are model text."""

    path: str  # in the tree
    text: str

    def __str__(self) -> str:
        return f"{self.path}: {self.text}"


@dataclass(frozen=True, kw_only=True)
class Complaints:
    listed: tuple[Complaint, ...]
    other_lines: frozenset[str]  # what else was printed, without its numbers
    stopped_short: bool  # the tool says that it did not look at everything

    def not_in(self, other: Complaints, renamed: Callable[[str], str] = str) -> list[Complaint]:
        """Those that `other` lacks. A second complaint with an old one's words, in the same file, is new."""
        unmatched = Counter((complaint.path, _gist(complaint.text)) for complaint in other.listed)
        missing = []
        for complaint in self.listed:
            key = (renamed(complaint.path), _gist(complaint.text))
            unmatched[key] -= 1
            if unmatched[key] < 0:
                missing.append(complaint)
        return missing


def read_complaints(output: str, *, root: str, cwd: str, is_file: Callable[[str], bool]) -> Complaints:
    """`root` is where the tree lay, and `cwd` is the folder below it in which the tool ran."""

    def in_tree(printed: str) -> str | None:
        path = posixpath.normpath(posixpath.join(root, cwd, printed.strip())).removeprefix(f"{root}/")
        return path if is_file(path) else None

    lines = [line.rstrip() for line in output.splitlines() if line.strip()]
    found = dict(_complaints_by_line(lines, in_tree))
    others = (line for number, line in enumerate(lines) if number not in found and not _is_expected(line))
    return Complaints(
        listed=tuple(filter(None, found.values())),
        other_lines=frozenset(map(_gist, others)),
        stopped_short=bool(_STOPPED_SHORT.search(output)),
    )


def _complaints_by_line(
    lines: list[str], in_tree: Callable[[str], str | None]
) -> Iterator[tuple[int, Complaint | None]]:
    """The number of each line that is understood, with the complaint that it makes, if it makes one."""
    file_above = None
    for number, line in enumerate(lines):
        if path := in_tree(line):
            file_above = path
            yield number, None
        elif file_above and (match := _UNDER_A_FILE.fullmatch(line)):
            yield number, Complaint(file_above, " ".join(match["text"].split()))
        elif match := _UNDER_A_TITLE.fullmatch(line):
            title = lines[number - 1]
            if number and (path := in_tree(match["path"])) and not _DETAIL.match(title):
                yield number - 1, Complaint(path, title)
        elif complaint := _on_one_line(line, in_tree):
            yield number, None if _IS_A_NOTE.match(complaint.text) else complaint


def _on_one_line(line: str, in_tree: Callable[[str], str | None]) -> Complaint | None:
    for pattern in _ON_ONE_LINE:
        match = pattern.fullmatch(line)
        if match and (path := in_tree(match["path"])):
            return Complaint(path, match["text"])
    return None


def _is_expected(line: str) -> bool:
    return bool(_DETAIL.match(line) or _TOTALS.match(line))


def _gist(text: str) -> str:
    return _UNTOUCHED_BY_EDITS.sub("", text)
