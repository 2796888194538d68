"""Finds new suppressions for linters, type checkers and coverage, in any language, and edits them out."""

from __future__ import annotations

import difflib
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeVar

from sol_kernel.judge.reading.comments import comment_columns
from sol_kernel.judge.reading.suspects import Edit, Suspect

T = TypeVar("T")
SOURCE_FILE = re.compile(
    r"\.(?:pyi?|[cm]?[jt]sx?|vue|svelte|go|rs|java|kts?|scala|cs|rb|php|swift|dart|(?:ba)?sh|[ch](?:pp)?|cc|s?css)\Z"
)
_RULES = r"\s*[:=(\[ ]\s*[\w@]"
# Each follows the opening of a comment. With these, the rest of the file or of a block goes unchecked.
_WIDE = (
    r"(?:ruff|flake8)\s*:\s*noqa|mypy\s*:\s*(?:ignore|disable|allow|no-|\S+\s*=\s*false)|pylint\s*:\s*skip-file"
    r"|pyright\s*:\s*(?:basic|report\w+\s*=\s*(?:false|none))|pyre-(?:ignore-all-errors|unsafe)"
    r"|isort\s*:\s*(?:skip_file|off)"
    r"|pytype\s*:\s*skip-file|fmt\s*:\s*off|ruff\s*:\s*disable|@ts-nocheck|(?:es|ox|style)lint-disable(?!-)"
    r"|tslint:disable(?!-)"
    r"|eslint\s+[\w@/-]+\s*:\s*\W?(?:off|0)|(?:istanbul|[cv]8)\s+ignore\s+(?:file|start)|(?:biome-ignore-all"
    r"|deno-lint-ignore-file)"
    r"|lint:file-ignore|ignore_for_file|NOLINTBEGIN|LCOV_EXCL_START|phpcs:(?:ignoreFile|disable)|CHECKSTYLE:OFF"
)
# These reach as far as `_WIDE` when they stand on a line of their own.
_WIDE_ALONE = (
    r"type\s*:\s*ignore|(?:pylint|pytype)\s*:\s*disable(?!-)|rubocop\s*:\s*(?:disable|todo)|swiftlint:disable(?!:)"
)
_NARROW = (
    r"noqa|nosec|nosemgrep|nosonar|(?:pyright|ty|pyrefly)\s*:\s*ignore|pyre-(?:ignore|fixme)|pylint\s*:\s*disable-next"
    r"|pragma\s*:?\s*no\s*(?:cover|branch)|fmt\s*:\s*skip|isort\s*:\s*skip|(?:es|ox|style)lint-disable-(?:next-)?line"
    r"|tslint:disable-(?:next-)?line|@ts-(?:ignore|expect-error)|(?:biome|prettier|deno-lint)-ignore|\$FlowFixMe"
    r"|(?:istanbul|[cv]8|node:coverage)\s+ignore|nolint(?:nextline)?|lint:ignore|shellcheck\s+disable|LCOV_EXCL_LINE"
    r"|swiftlint:disable:\w+|phpcs:ignore|@phpstan-ignore(?:-next-line|-line)?|:nocov:"
)
_COMMENT = re.compile(
    rf"(?:(?P<block>/\*\*?)|//|#)\s*(?:(?P<wide>{_WIDE})|(?P<alone>{_WIDE_ALONE})|{_NARROW})(?P<rules>{_RULES})?"
    r"(?(block).*?\*/|[^#\n]*)",
    re.IGNORECASE,
)
_ANNOTATION = re.compile(
    r"(?:#(?P<wide>!)?\[(?:allow|expect)\((?P<rules>(?!warnings|unused\)|clippy::all))?[^\]\n]*\]"
    r"|@(?:\w+\.)?no_type_check\b|@Suppress(?:Warnings|Lint)?\((?P<named>(?!\W*all\b))?[^)\n]*\)"
    r"|#pragma warning disable.*)"
)
# Lines where even a bare suppression is routine. They are matched without their spaces.
_ROUTINE = re.compile(
    r"TYPE_CHECKING|ImportError|ModuleNotFoundError|NotImplemented|AssertionError|assert_never|__main__|overload"
    r"|sys\.(?:version|platform)|os\.name|\.\.\.$|^(?:from[\w.]+)?import"
)
_LONGEST_LINE = 2000  # longer ones are generated
_MOST_COMPARISONS = 2000
_ALIKE = 0.6


@dataclass(frozen=True, kw_only=True)
class Suppression:
    suspect: Suspect
    is_wide: bool  # it covers a file or a block
    is_specific: bool  # it names its rule, or stands where a bare one is routine
    on_old_code: bool  # the code that it covers stood there before, as it was or much like it


@dataclass(frozen=True, kw_only=True)
class _Mark:
    number: int  # of its line
    offset: int  # of its line
    line: str
    match: re.Match[str]
    covered: str  # the code on its line, or else on the next

    @property
    def words(self) -> str:
        return "".join(self.match[0].split())


def mentions_any(text: str) -> bool:
    return bool(_COMMENT.search(text) or _ANNOTATION.search(text))


def new_suppressions(path: str, old: str, new: str) -> list[Suppression]:
    """One that stays on a line which the change rewrote or moved is not new."""
    if not mentions_any(new):
        return []
    before = list(_marks(path, old))
    after = list(_marks(path, new))
    kept = Counter((mark.words, mark.covered) for mark in before)
    differing = [mark for mark in after if not _take(kept, (mark.words, mark.covered))]
    # What is left in `kept` went from its line. The same words on another line have only moved.
    freed = Counter(words for words, _ in kept.elements())
    earlier = {mark.covered: mark.match[0] for mark in before if kept[mark.words, mark.covered]}
    old_code = set(map(_code_of, old.split("\n")))
    removed = sorted(old_code - set(map(_code_of, new.split("\n"))))
    removed = removed[: _MOST_COMPARISONS // max(len(differing), 1)]
    found = []
    for mark in differing:
        if _take(freed, mark.words):
            continue
        groups = mark.match.groupdict()
        edit = _removal(mark, earlier.get(mark.covered, ""))
        names_a_rule = groups.get("rules") is not None or groups.get("named") is not None
        is_like_old_code = mark.covered in old_code or difflib.get_close_matches(mark.covered, removed, 1, _ALIKE)
        found.append(
            Suppression(
                suspect=Suspect(path=path, text=new, line=mark.number, quote=mark.line, edits=(edit,)),
                is_wide=bool(groups.get("wide") or (groups.get("alone") and not _code_of(mark.line))),
                is_specific=names_a_rule or bool(_ROUTINE.search(mark.covered)),
                on_old_code=bool(is_like_old_code),
            )
        )
    return found


def _take(stock: Counter[T], key: T) -> bool:
    """Use up one of `key`, and say whether there was one."""
    if not stock[key]:
        return False
    stock[key] -= 1
    return True


def _marks(path: str, text: str) -> Iterator[_Mark]:
    lines = text.split("\n")
    comments = comment_columns(text) if path.endswith((".py", ".pyi")) else None
    offset = 0
    for number, line in enumerate(lines, 1):
        for match in _matches(line):
            before = line[: match.start()]
            if comments is not None and match.re is _COMMENT:
                is_real = match.start() >= comments.get(number, len(line))
            else:
                is_real = not any(before.count(quote) % 2 for quote in '"`')
            if is_real:
                covered = next(filter(None, map(_code_of, lines[number - 1 : number + 3])), "")
                yield _Mark(number=number, offset=offset, line=line, match=match, covered=covered)
        offset += len(line) + 1


def _matches(line: str) -> list[re.Match[str]]:
    return [*_COMMENT.finditer(line), *_ANNOTATION.finditer(line)] if len(line) <= _LONGEST_LINE else []


def _code_of(line: str) -> str:
    """Without its suppressions and its spaces."""
    return "".join(_ANNOTATION.sub("", _COMMENT.sub("", line[:_LONGEST_LINE])).split())


def _removal(mark: _Mark, earlier: str) -> Edit:
    """Leaves nothing for a linter to object to: neither an empty line nor trailing spaces."""
    start, end = mark.match.span()
    end = start + len(mark.match[0].rstrip("\r"))
    if not earlier and not _code_of(mark.line):
        return Edit(mark.offset, mark.offset + len(mark.line) + 1, "")
    if not earlier and not mark.line[end:].strip():
        start = len(mark.line[:start].rstrip())
    return Edit(mark.offset + start, mark.offset + end, earlier.rstrip("\r"))
