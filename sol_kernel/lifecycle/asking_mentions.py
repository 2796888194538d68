"""Finds the files and lines that an answer cites, in the ways that models write them. It takes linear time."""

from __future__ import annotations

import bisect
import dataclasses
import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from urllib.parse import unquote

from sol_kernel.base.code_blocks import code_blocks
from sol_kernel.lifecycle.asking_names import FileNames, extension_of

_LONGEST_PATH = 400  # characters
_MOST_DIGITS = 12  # of a line's number that are read; a longer one is past any file's end all the same

# Chinese and Japanese put no space between a word and a path.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_CHANGE_OF_SCRIPT = f"(?<=[{_UNSPACED}])[A-Za-z0-9]|(?<=[A-Za-z0-9])[{_UNSPACED}]"
_PATH_CHARACTER = r"(?:(?!--)[\w.@+~%/-])"
_ROUTE_FOLDER = r"(?<=/)[(\[]{1,2}[\w.-]++[)\]]{1,2}(?=/)"  # as in app/[id]/page.tsx
# Atomic groups, since Python before 3.11.5 mishandles a possessive repeat of a group.
_WORD = re.compile(rf"{_PATH_CHARACTER}(?>(?:(?!{_CHANGE_OF_SCRIPT}){_PATH_CHARACTER}|{_ROUTE_FOLDER})*)")
_URL = r"[A-Za-z][A-Za-z0-9+]{1,15}://[^\s<>()\[\]`\"]*+"
_URL_OR_WORD = re.compile(rf"file://|{_URL}|(?P<word>{_WORD.pattern})")
_WHERE_A_PATH_CAN_START = re.compile(rf"(?<![\w./-])\S|{_CHANGE_OF_SCRIPT}")
_QUOTED_WORDS = re.compile(r"`(?P<words>(?:[\w./-]+ ){1,8})\Z")
_END_OF_ITALICS = re.compile(r":[0-9-]++_")
_PATTERN_BEFORE = re.compile(r"(?:[\w/]\*|[}>$\\]|`\*)\Z")  # as in test_*_io.py, or {name}_io.py

_DASH = "[-\u2010-\u2015]"
_NUMBER = r"L?[0-9]++(?>(?:C[0-9]++)?)"
_RANGE = rf"{_NUMBER}(?>(?:(?:{_DASH}|\.\.){_NUMBER})?)"
_SPACED_RANGE = rf"{_NUMBER}(?>(?:(?: ?{_DASH} ?| to | through ){_NUMBER})?)"
_ENDS_A_LIST = r"(?=[,;)\]`*]|\.(?![0-9])| and | of | in |:?\s*?$)"  # and is not the start of "3 times"
_WORDED = (
    r"(?P<phrase>\b(?:[Ll]ine(?P<several>s)?[:*]{0,3} |(?=L[0-9]))"
    rf"(?P<lines>{_SPACED_RANGE}(?(several)(?:(?:,? and |, ?){_SPACED_RANGE}){{0,20}})))"
)
_CLOSERS = r"[`*\"'>)\]]{0,4}"
_ATTACHED_LINES = re.compile(
    r"(?m)[`*]{0,3}(?::|[#\u2020](?=L))"  # Codex writes a dagger
    rf"(?P<lines>{_RANGE}(?:,{_RANGE}|, {_RANGE}{_ENDS_A_LIST}){{0,20}})(?![A-Za-z]|\.[0-9])"
)
_SEPARATOR = rf"[,:]? ?(?:{_DASH} |\| |[(\[]|\r?\n[ *-]{{0,8}})?"
_LINES_AFTER = re.compile(rf"(?m){_CLOSERS}{_SEPARATOR}(?:(?:at|on|in|around|near|see) )?[`*]{{0,3}}{_WORDED}")
_LINES_BEFORE = re.compile(rf"(?m){_WORDED}[`*]{{0,3}}(?: (?:of|in|from) (?:the )?(?:file )?[`*\"'\[]{{0,4}}|\]\(<?)")
_COLUMN_OF_LINES = re.compile(r"\| *\**Line(?:s|\(s\)| numbers?)?\** *\|", re.IGNORECASE)
_NEXT_CELL = re.compile(rf"{_CLOSERS} *+\| *+`?(?P<lines>{_SPACED_RANGE}(?:, ?{_SPACED_RANGE}){{0,20}})`? *+\|")
_ONE_RANGE = re.compile(_SPACED_RANGE)
_LINE_NUMBER = re.compile(r"(?<![C0-9])[0-9]+")
_FROM_LABEL_TO_TARGET = re.compile(r"[^\[\]\n]{0,60}\]\(<?(?:file://)?")


@dataclass(frozen=True, kw_only=True)
class Mention:
    path: str  # as it was written
    line: int | None = None
    last_line: int | None = None


@dataclass(frozen=True, kw_only=True)
class _Name:
    """Something in the text that could be a file's name, with the lines that go with it."""

    path: str
    start: int
    end: int
    lines: str = ""


def mentions_in(text: str, files: FileNames) -> list[Mention]:
    """Each distinct place that the text cites, in order, whether or not it exists."""
    blocks = list(code_blocks(text))
    names = _with_lines(text, list(_names_in(text, files)), files)
    cited = [name for name in names if _is_a_citation(text, name, files, blocks)]
    mentions = [mention for name in _with_links_followed(text, cited) for mention in _mentions_of(name)]
    return list(dict.fromkeys(mentions))


def _names_in(text: str, files: FileNames) -> Iterator[_Name]:
    """Each word that is no part of a URL. One that ends a path with spaces or brackets grows to all of that path."""
    reaches = _reaches(files)
    for match in _URL_OR_WORD.finditer(text):
        word = (match["word"] or "").rstrip(".-")
        if not word or len(word) > _LONGEST_PATH:
            continue
        name = _Name(path=word, start=match.start(), end=match.start() + len(word))
        if "%" in word and not files.matching(word):
            name = dataclasses.replace(name, path=unquote(word))
        if word.startswith("_") and _END_OF_ITALICS.match(text, name.end):
            name = _Name(path=word.removeprefix("_"), start=name.start + 1, end=name.end)
        if reach := reaches.get(posixpath.basename(word)):
            name = _grown_to_a_file(text, name, files, reach)
        yield name


def _reaches(files: FileNames) -> dict[str, int]:
    """How long each path that is more than one word can be written, by its last word."""
    has_an_unusual_root = not all(map(_WORD.fullmatch, files.roots))
    longest_root = max(map(len, (*files.roots, "./")))
    unusual = [path for path in files.paths if has_an_unusual_root or not _WORD.fullmatch(path)]
    return {_last_word(path): longest_root + len(path) for path in sorted(unusual, key=len)}


def _last_word(path: str) -> str:
    words: list[str] = _WORD.findall(posixpath.basename(path))
    return words[-1] if words else ""


def _grown_to_a_file(text: str, name: _Name, files: FileNames, reach: int) -> _Name:
    """The longest stretch that ends as the name does and names a file, or else the name itself."""
    for start in _WHERE_A_PATH_CAN_START.finditer(text, max(0, name.end - reach), name.start):
        path = text[start.start() : name.end]
        if not _WORD.fullmatch(path) and files.matching(path):
            return _Name(path=path, start=start.start(), end=name.end)
    return name


def _with_lines(text: str, names: Sequence[_Name], files: FileNames) -> Iterator[_Name]:
    """In "a.py, line 3 of b.py", the line is that of b.py alone."""
    phrases = {phrase.end(): phrase for phrase in _LINES_BEFORE.finditer(text)}
    names = _outermost([_grown_to_its_quotes(text, name, files, phrases) for name in names])
    before = {
        name.start: phrases[name.start]
        for name in names
        if name.start in phrases and files.is_meant_as_a_file(name.path, has_lines=True, is_quoted=False)
    }
    taken = {phrase.start("phrase") for phrase in before.values()}
    has_a_table = bool(_COLUMN_OF_LINES.search(text))
    for name in names:
        lines = _ATTACHED_LINES.match(text, name.end) or before.get(name.start)
        if not lines and (after := _LINES_AFTER.match(text, name.end)) and after.start("phrase") not in taken:
            lines = after
        if not lines and has_a_table:
            lines = _NEXT_CELL.match(text, name.end)
        yield dataclasses.replace(name, lines=lines["lines"]) if lines else name


def _outermost(names: Sequence[_Name]) -> list[_Name]:
    """Without the words that a later name grew over."""
    kept: list[_Name] = []
    for name in names:
        while kept and kept[-1].end > name.start:
            kept.pop()
        kept.append(name)
    return kept


def _grown_to_its_quotes(text: str, name: _Name, files: FileNames, phrases: dict[int, re.Match[str]]) -> _Name:
    """`old notes.md:3` is one path with a space, though notes.md may exist. `pytest tests/a.py` is a command."""
    if text[name.start - 1 : name.start] != " " or not extension_of(name.path):
        return name
    lines = _ATTACHED_LINES.match(text, name.end)
    is_closed = text.startswith("`", name.end) or (lines and text.startswith("`", lines.end()))
    quoted = is_closed and _QUOTED_WORDS.search(text, max(0, name.start - _LONGEST_PATH), name.start)
    if not quoted or name.start in phrases or ("/" in name.path and files.matching(name.path)):
        return name
    words = quoted["words"].split()
    start = quoted.start("words")
    if any(map(extension_of, words)) or not (lines or start in phrases or "/" in words[0]):
        return name
    return _Name(path=text[start : name.end], start=start, end=name.end)


def _is_a_citation(text: str, name: _Name, files: FileNames, blocks: Sequence[slice]) -> bool:
    if not name.lines:
        # Quoted code names the files that it reads and writes, and a pattern names no one file.
        is_a_pattern = _PATTERN_BEFORE.search(text, max(0, name.start - 2), name.start) and not files.matching(
            name.path
        )
        if is_a_pattern or text.startswith("(", name.end) or _is_within(blocks, name.start):
            return False
    is_quoted = text[name.start - 1 : name.start] == "`" and text.startswith("`", name.end)
    return files.is_meant_as_a_file(name.path, has_lines=bool(name.lines), is_quoted=is_quoted)


def _is_within(blocks: Sequence[slice], position: int) -> bool:
    started = bisect.bisect_right(blocks, position, key=lambda block: block.start)
    return started > 0 and position < blocks[started - 1].stop


def _with_links_followed(text: str, names: Sequence[_Name]) -> Iterator[_Name]:
    """A link's label often has only the end of the path that its target spells out."""
    for name, following in zip(names, [*names[1:], None], strict=False):
        is_its_label = (
            following
            and following.path.endswith(f"/{name.path}")
            and _FROM_LABEL_TO_TARGET.fullmatch(text, name.end, following.start)
        )
        yield dataclasses.replace(name, path=following.path) if following and is_its_label else name


def _mentions_of(name: _Name) -> Iterator[Mention]:
    if not name.lines:
        yield Mention(path=name.path)
    for lines in _ONE_RANGE.findall(name.lines):
        numbers = [int(digits.lstrip("0")[:_MOST_DIGITS] or 0) for digits in _LINE_NUMBER.findall(lines)]
        yield Mention(path=name.path, line=numbers[0], last_line=numbers[-1])
