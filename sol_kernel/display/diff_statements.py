"""Finds the assertions and signatures that a diff changes. It reads only the diff, so it is a guide and no proof."""

from __future__ import annotations

import ast
import re
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from sol_kernel.display.diff_files import ADDED, REMOVED, FileDiff, Line
from sol_kernel.domain.filekinds import ASSERTION_WORDS

_ASSERTION = re.compile(rf"^(?!\s*(?:#|//|import\b|from\b|use\b)).*?(?:{ASSERTION_WORDS})")
_MODIFIER = r"(?:export|default|async|pub(?:\([\w ]+\))?|const|unsafe|abstract|static|public|protected|private) "
_SIGNATURE = re.compile(
    rf"\s*+(?:{_MODIFIER})*(?:def|class|fn|function\*?|func(?: \([^)]*\))?) (\w+)\s*(?:[(<\[{{:]|extends\b|$)"
    # A method or an arrow function of JavaScript and its kin.
    rf"|\s*+(?:{_MODIFIER})*(?!(?:if|for|while|switch|catch|function|func)\b)(\w+)\([^()'\"]*\)(?:: [^=;]+)? \{{$"
    rf"|(?:export )?const (\w+) = (?:async )?\([^()]*\)(?:: [^=;]+)? =>"
)
_END_OF_PARAMETERS = re.compile(r"\s*\)(?: -> .*:|:)$")
_IMPORT = re.compile(r"\s*(?:import|from|use)\b")
_WORD = re.compile(r"\w+")
_STRING = re.compile(r""""[^"]*"|'[^']*'""")
_LONGEST_STATEMENT = 40  # lines
_SEARCHED = 300  # characters of a line


@dataclass(frozen=True, kw_only=True)
class Excerpt:
    path: str
    old: list[Line]
    new: list[Line]
    is_minor: bool = False  # only a signature's annotations changed, or only imports

    @property
    def words_changed(self) -> frozenset[str]:
        """The words that only one side has."""
        old = _WORD.findall(_plain(self.old))
        new = _WORD.findall(_plain(self.new))
        return frozenset(old).symmetric_difference(new)


def edits(file: FileDiff) -> Iterator[Excerpt]:
    """Each run of changed lines."""
    for is_change, run in groupby(file.lines, key=lambda line: line.is_change):
        if is_change:
            lines = list(run)
            old = _side(lines, without=ADDED)
            new = _side(lines, without=REMOVED)
            only_imports = all(_IMPORT.match(line.text) for line in lines if line.text.strip())
            yield Excerpt(path=file.path, old=old, new=new, is_minor=only_imports)


def changed_assertions(file: FileDiff) -> list[Excerpt]:
    """One for each hunk that loses an assertion. One that only moved in its file, or was laid out anew, is kept."""
    hunks = [(_statements(old, _ASSERTION), _statements(new, _ASSERTION)) for old, new in _sides(file)]
    before = Counter(_plain(statement) for old, _ in hunks for statement in old)
    after = Counter(_plain(statement) for _, new in hunks for statement in new)
    excerpts = []
    for old, new in hunks:
        old_lines = _lines_of_surplus(old, before, over=after)
        new_lines = _lines_of_surplus(new, after, over=before)
        if old_lines and any(line.is_change for line in old_lines + new_lines):
            excerpts.append(Excerpt(path=file.path, old=old_lines, new=new_lines))
    return excerpts


def _lines_of_surplus(statements: Sequence[list[Line]], counts: Counter[str], *, over: Counter[str]) -> list[Line]:
    """The lines of each statement that one side has more often than the other. Of several alike, the changed ones."""
    lines = []
    for statement in statements:
        text = _plain(statement)
        if not over[text] or (counts[text] > over[text] and any(line.is_change for line in statement)):
            lines += statement
    return lines


def changed_signatures(file: FileDiff) -> Iterator[Excerpt]:
    """One for each definition whose head differs, or that is gone."""
    hunks = [(_statements(old, _SIGNATURE), _statements(new, _SIGNATURE)) for old, new in _sides(file)]
    before = {_plain(statement) for old, _ in hunks for statement in old}
    after = {_plain(statement) for _, new in hunks for statement in new}
    fresh: dict[str, list[list[Line]]] = {}
    for _, new in hunks:
        for statement in new:
            if _plain(statement) not in before:
                fresh.setdefault(_name(statement), []).append(statement)
    for old, _ in hunks:
        for statement in old:
            if _plain(statement) in after:
                continue
            namesakes = fresh.get(_name(statement))
            successor = namesakes.pop(0) if namesakes else []
            call = _how_it_is_called(statement)
            is_minor = call is not None and call == _how_it_is_called(successor)
            yield Excerpt(path=file.path, old=statement, new=successor, is_minor=is_minor)
    yield from _late_parameters(file)


def _late_parameters(file: FileDiff) -> Iterator[Excerpt]:
    """Changes so far down a long list of parameters that their hunk starts inside it."""
    for hunk in file.hunks():
        for index, line in enumerate(hunk[1:_LONGEST_STATEMENT], 1):
            if _END_OF_PARAMETERS.match(line.text[:_SEARCHED]) and ("->" in line.text or hunk[0].text.endswith("(")):
                lines = hunk[1 : index + 1]
                if any(one.is_change for one in lines):
                    yield Excerpt(path=file.path, old=_side(lines, without=ADDED), new=_side(lines, without=REMOVED))
                break
            if _depth(line) > 0 or not line.text.rstrip().endswith(","):
                break


def _sides(file: FileDiff) -> Iterator[tuple[list[Line], list[Line]]]:
    for hunk in file.hunks():
        yield _side(hunk[1:], without=ADDED), _side(hunk[1:], without=REMOVED)


def _side(lines: Sequence[Line], *, without: str) -> list[Line]:
    return [line for line in lines if line.sign != without]


def _statements(lines: Sequence[Line], start: re.Pattern[str]) -> list[list[Line]]:
    """Each line that matches, with those that follow until its brackets close."""
    statements: list[list[Line]] = []
    depth = 0
    for line in lines:
        if depth > 0 and len(statements[-1]) < _LONGEST_STATEMENT:
            statements[-1].append(line)
            depth += _depth(line)
        elif start.match(line.text[:_SEARCHED]):
            statements.append([line])
            # The brace after a signature opens its body.
            depth = _depth(line, braces=start is _ASSERTION)
    return statements


def _depth(line: Line, *, braces: bool = False) -> int:
    """How many more brackets the line opens than it closes."""
    code = _STRING.sub("", line.text[:_SEARCHED])
    depth = code.count("(") + code.count("[") - code.count(")") - code.count("]")
    return depth + code.count("{") - code.count("}") if braces else depth


def _plain(statement: Sequence[Line]) -> str:
    """Its text without what a formatter changes: the layout, and a comma before a closing bracket."""
    text = " ".join(line.text.strip() for line in statement)
    return re.sub(r"(?<=[(\[{]) |,? (?=[)\]}])", "", text)


def _name(statement: Sequence[Line]) -> str:
    match = _SIGNATURE.match(statement[0].text[:_SEARCHED])
    return "".join(match.groups("")) if match else ""


def _how_it_is_called(statement: Sequence[Line]) -> str | None:
    """A Python function's kind and parameters, without annotations. None for anything else."""
    head = "\n".join(line.text[:_SEARCHED] for line in statement).strip()
    try:
        with warnings.catch_warnings(action="ignore"):
            function = ast.parse(f"{head}\n pass").body[0]
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
    if not isinstance(function, ast.FunctionDef | ast.AsyncFunctionDef):
        return None
    for node in ast.walk(function.args):
        if isinstance(node, ast.arg):
            node.annotation = None
    return f"{type(function).__name__} {ast.dump(function.args)}"
