"""A patch of git's, read into files and numbered lines. All of it is model text."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

ADDED = "+"
REMOVED = "-"
UNCHANGED = " "
HUNK = "@"
NOTE = ""  # such as "new file mode", or the mark of a cut
USUAL_CONTEXT = 3

_HUNK = re.compile(r"@@ -(\d{1,12})(?:,(\d+))? \+(\d{1,12})(?:,(\d+))? @@")
_RENAME = re.compile(r"(?m)^rename from (?P<old>.*)\nrename to (?P<new>.*)")
_ESCAPE = re.compile(r"\\([0-3][0-7]{2}|.)")
_ESCAPED = {"a": "\a", "b": "\b", "t": "\t", "n": "\n", "v": "\v", "f": "\f", "r": "\r"}
_SAID_BY_THE_TITLE = (
    *("index ", "--- ", "+++ ", "similarity index ", "rename "),
    *("new file mode 100644", "deleted file mode 100644"),
)


class Line(NamedTuple):
    sign: str
    text: str
    old: int | None = None  # its number in the old file
    new: int | None = None
    lacks_newline: bool = False

    @property
    def is_change(self) -> bool:
        return self.sign in (ADDED, REMOVED)


@dataclass(frozen=True, kw_only=True)
class FileDiff:
    path: str  # the new path, or the old one of a deleted file
    old_path: str  # the same as `path`, unless the file was renamed
    added: int
    removed: int
    status: str = ""  # such as "new" or "renamed"; empty for a file that was only edited
    by_cells: bool = False  # its lines are those of a notebook's cells, and not of the file
    body: str = ""
    is_stored: bool = True  # else it lies beyond the end of a patch that was cut, and has no body

    @cached_property
    def lines(self) -> list[Line]:
        return _parse(self.body)

    @property
    def changed(self) -> int:
        return self.added + self.removed

    def hunks(self) -> Iterator[list[Line]]:
        """Each starts with its header."""
        hunk: list[Line] = []
        for line in self.lines:
            if line.sign == HUNK and hunk:
                yield hunk
                hunk = []
            if line.sign != NOTE:
                hunk.append(line)
        if hunk:
            yield hunk


def files_of(patch: str, cells: Mapping[str, str] | None = None) -> list[FileDiff]:
    """`cells` has a diff of cells for each notebook, which takes the place of the diff of its JSON."""
    files: dict[str, FileDiff] = {}
    for text in re.split(r"(?m)^diff --git ", patch)[1:]:
        file = _file(text)
        if earlier := files.get(file.path):  # git shows a file that became a link as deleted, and then as new
            file = _with_body(replace(file, status="replaced"), f"{earlier.body}\n{file.body}")
        if by_cells := (cells or {}).get(file.path):
            file = _with_body(replace(file, by_cells=True), by_cells)
        files[file.path] = file
    return list(files.values())


def _file(text: str) -> FileDiff:
    header, _, body = text.partition("\n")
    preamble = body.partition("\n@@")[0]
    path = _path_in(header)
    old_path = path
    status = ""
    if rename := _RENAME.search(preamble):
        path = _unquoted(rename["new"])
        old_path = _unquoted(rename["old"])
        status = "renamed"
    elif preamble.startswith("new file"):
        status = "new"
    elif preamble.startswith("deleted file"):
        status = "deleted"
    kept = [line for line in preamble.split("\n") if not line.startswith(_SAID_BY_THE_TITLE)]
    if preamble.startswith("@@"):
        kept = [preamble]
    file = FileDiff(path=path, old_path=old_path, added=0, removed=0, status=status)
    return _with_body(file, "\n".join(kept) + body[len(preamble) :])


def _with_body(file: FileDiff, body: str) -> FileDiff:
    return replace(file, body=body, added=body.count(f"\n{ADDED}"), removed=body.count(f"\n{REMOVED}"))


def _path_in(header: str) -> str:
    """The header is `a/PATH b/PATH`. A path may hold spaces, so it is cut in the middle."""
    return _unquoted(header[len(header) // 2 + 1 :]).removeprefix("b/")


def _unquoted(name: str) -> str:
    """Git writes a name that holds a quote, a backslash or a control character as a string of C."""

    def character(escape: re.Match[str]) -> str:
        code = escape[1]
        return chr(int(code, 8)) if len(code) > 1 else _ESCAPED.get(code, code)

    return _ESCAPE.sub(character, name[1:-1]) if name.startswith('"') else name


def _parse(body: str) -> list[Line]:
    lines: list[Line] = []
    old = 0
    new = 0
    in_a_hunk = False
    for text in filter(None, body.split("\n")):
        sign = text[0]
        if hunk := _HUNK.match(text):
            old = int(hunk[1])
            new = int(hunk[3])
            in_a_hunk = True
            lines.append(Line(sign=HUNK, text=text))
        elif in_a_hunk and sign == "\\":
            lines[-1] = lines[-1]._replace(lacks_newline=True)
        elif not in_a_hunk or sign not in (ADDED, REMOVED, UNCHANGED):
            lines.append(Line(sign=NOTE, text=text))
        elif sign == REMOVED:
            lines.append(Line(sign=sign, text=text[1:], old=old))
            old += 1
        elif sign == ADDED:
            lines.append(Line(sign=sign, text=text[1:], new=new))
            new += 1
        else:
            lines.append(_unchanged(text[1:], old=old, new=new))
            old += 1
            new += 1
    return lines


def _unchanged(text: str, *, old: int, new: int) -> Line:
    """A carriage return is shown only where it may be the change."""
    return Line(sign=UNCHANGED, text=text.removesuffix("\r"), old=old, new=new)


def with_context(file: FileDiff, new_text: str, context: int | None) -> list[Line]:
    """The file's lines, with that many unchanged ones around each change, or with all for None."""
    source = new_text.removesuffix("\n").split("\n") if new_text else []
    notes = [line for line in file.lines if line.sign == NOTE]
    whole: list[Line] = []
    old = 1
    new = 1
    for line in file.lines:
        if line.sign in (HUNK, NOTE):
            continue
        gap = line.new - new if line.new else (line.old or old) - old
        whole += _between(source, old=old, new=new, count=gap)
        whole.append(line)
        old = line.old + 1 if line.old else old + gap
        new = line.new + 1 if line.new else new + gap
    whole += _between(source, old=old, new=new, count=len(source))
    return notes + (whole if context is None else narrowed(whole, context))


def _between(source: Sequence[str], *, old: int, new: int, count: int) -> list[Line]:
    texts = source[new - 1 : new - 1 + count]
    return [_unchanged(text, old=old + offset, new=new + offset) for offset, text in enumerate(texts)]


def narrowed(whole: Sequence[Line], context: int) -> list[Line]:
    """Consecutive lines as hunks, with that many unchanged ones around each change."""
    spans: list[range] = []
    for index, line in enumerate(whole):
        if not line.is_change:
            continue
        start = max(0, index - context)
        if spans and start <= spans[-1].stop:
            start = spans.pop().start
        spans.append(range(start, index + context + 1))
    lines = []
    for span in spans:
        hunk = whole[span.start : span.stop]
        old = [line.old for line in hunk if line.old]
        new = [line.new for line in hunk if line.new]
        header = f"@@ -{min(old, default=0)},{len(old)} +{min(new, default=0)},{len(new)} @@"
        lines += [Line(sign=HUNK, text=header), *hunk]
    return lines
