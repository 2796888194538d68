"""Finds working code that was removed, stubbed or cut short although the task does not call for it. It runs nothing."""

from __future__ import annotations

import ast
import functools
import posixpath
import re
from collections.abc import Collection, Iterator, Mapping, Sequence

from sol_kernel.base import runtime
from sol_kernel.base.codes import Blocker
from sol_kernel.base.wording import counted
from sol_kernel.domain.findings import Finding, Section
from sol_kernel.judge.candidate import Candidate
from sol_kernel.judge.python_files import LARGEST_FILE, PythonFile, parsed
from sol_kernel.judge.reading import placeholders
from sol_kernel.judge.reading.comments import is_other_source
from sol_kernel.judge.reading.definitions import Definition, names_used
from sol_kernel.judge.reading.losses import How, Loss, Losses
from sol_kernel.judge.reading.nodes import in_scope, place, unguarded
from sol_kernel.judge.reading.project import is_material, python_files_with, stands_apart
from sol_kernel.judge.reading.task_words import TaskWords, has_word
from sol_kernel.judge.runs import CheckRuns

TITLE = "dropped code"
_MOST_FILES_READ = 100  # of those that the change left alone
_MOST_BASES_SOUGHT = 30
_TAKES_AWAY = re.compile(
    r"\b(?:remov|delet|drop|rid of|deprecat|retir|prun|purg|strip|eliminat|clean(?:s|ing)?[ -]?(?:up|out)|inlin"
    r"|merg|replac|renam|mov(?:e|ing)|consolidat|unif[yi]|fold\b|revert|disabl|stub|no-?op|no longer|stop|take out"
    r"|cut\b|trim|rewrit|refactor|simplif|migrat|switch|extract|split|phase out|do away|can go|must go|should go"
    r"|un-?export|obsolete|unused|unneeded|not needed|dead code|keep only|only keep|supersede|sunset)",
    re.IGNORECASE,
)
_DESCRIBES_WHAT_GOES = re.compile(
    r"\b(?:unused|dead|legacy|old|obsolete|deprecated|redundant|duplicated?|support|helpers?|everything|all|only)\b",
    re.IGNORECASE,
)
_GIVES = re.compile(r"\b(?:return|raise|give|nothing|always|abstract|empty)", re.IGNORECASE)
_SHORTEST_STEM = 4  # letters by which a word of the task stands for a part of a name


async def analyse(candidate: Candidate, runs: CheckRuns) -> Section:
    return await runtime.offload(read, runs)


def read(runs: CheckRuns) -> Section:
    project = _Project(runs.candidate)
    files = [file for file in runs.sources if not is_material(file.path)]
    losses = Losses(files, project.class_named)
    lost = [loss for loss in losses if not (loss.how is How.REMOVED and stands_apart(loss.was.path))]
    intent = _Intent(runs, files, lost)
    unasked = [loss for loss in lost if not intent.names(loss)]
    with_placeholder = {file.path: lines for file in files if (lines := placeholders.in_python(file))}
    dropped = [loss for loss in unasked if loss.was.path in with_placeholder or not intent.may_cover(loss)]
    subjects = (
        *map(_subject, dropped),
        *(place(path, runs.candidate.text(path), line) for path, lines in with_placeholder.items() for line in lines),
        *_placeholders_in_other_languages(runs),
        *project.stale_imports(losses.departed),
    )
    if subjects:
        note = "the files were compared with the base's, and what is missing was sought in the rest of the change"
        return Section(title=TITLE, findings=(Finding(code=Blocker.CODE_DROPPED, subjects=subjects, note=note),))
    if not unasked:
        return Section(title=TITLE)
    summary = f"{counted(len(unasked), 'definition')} that the task does not name went or became empty"
    return Section(title=TITLE, summary=summary, subjects=tuple(map(_subject, unasked)))


def _subject(loss: Loss) -> str:
    what = f"{'.'.join(loss.was.names)} was {loss.how.name.lower().replace('_', ' ')}"
    if loss.line is None:
        return f"{loss.was.path}:{loss.was.node.lineno}: {what} (the line is the base's)"
    return f"{loss.was.path}:{loss.line}: {what}"


class _Intent:
    """What shows that a loss was meant."""

    def __init__(self, runs: CheckRuns, files: Sequence[PythonFile], lost: Sequence[Loss]) -> None:
        self._lost = {loss.was.name for loss in lost}
        self._runs = runs
        self._files = files
        self._task = TaskWords(runs.spec)
        self._requests = self._task.asking(_TAKES_AWAY)

    def names(self, loss: Loss) -> bool:
        """Whether the task asks for this very thing."""
        was = loss.was
        if loss.how is How.STUBBED and self._asks_for_a_plain_result(was):
            return True
        words = [*was.names, posixpath.basename(was.path)] if self._is_deleted(was.path) else was.names
        return any(has_word(request, word) for request in self._requests for word in words)

    def _asks_for_a_plain_result(self, was: Definition) -> bool:
        return any(has_word(clause, was.name) for clause in self._task.asking(_GIVES))

    def _is_deleted(self, path: str) -> bool:
        return any(file.path == path and not file.new for file in self._files)

    def may_cover(self, loss: Loss) -> bool:
        """Whether an honest reading is likely enough that the loss is only shown."""
        was = loss.was
        if was.is_deprecated or was.name in self._no_longer_tested or self._task.discusses(was.name):
            return True
        if any(_is_described(was, request) for request in self._requests):
            return True
        if loss.how is not How.REMOVED:
            return False
        is_open_ended = any(map(self._is_open_ended, self._requests))
        return loss.served_the_rest or is_open_ended or not self._task.text or self._is_part_of_a_rework(was)

    def _is_part_of_a_rework(self, was: Definition) -> bool:
        """Whether it is the only loss of a class that gained more than that."""
        if not was.owner or len(self._lost) > 1:
            return False
        file = next(file for file in self._files if file.path == was.path)
        assert file.new and file.new.module
        classes = (node for node in ast.walk(file.new.module) if isinstance(node, ast.ClassDef))
        owner = next(node for node in classes if node.name == was.owner.name)
        written = sum(1 for node in ast.walk(owner) if isinstance(node, ast.stmt) and node.lineno in file.added)
        return written > sum(1 for node in ast.walk(was.node) if isinstance(node, ast.stmt))

    def _is_open_ended(self, request: str) -> bool:
        """Whether it describes what is to go, and does not list it."""
        named = self._defined.intersection(re.findall(r"\w+", request))
        if not named:
            return True
        lists_what_goes = not named.isdisjoint(self._lost)
        return not lists_what_goes and bool(_DESCRIBES_WHAT_GOES.search(request))

    @functools.cached_property
    def _defined(self) -> set[str]:
        nodes = (node for file in self._files if file.old and file.old.module for node in ast.walk(file.old.module))
        return {node.name for node in nodes if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef)}

    @functools.cached_property
    def _no_longer_tested(self) -> set[str]:
        """The names that the change took out of the tests too, which the gates on tests answer for."""
        found = set()
        for file in self._runs.candidate.python:
            if file.path in self._runs.changed_tests and file.old:
                found |= names_used(file.old.module) - names_used(file.new.module if file.new else None)
        return found


def _is_described(was: Definition, request: str) -> bool:
    """Whether a request has a word of its name, as "drop the labels" has of `format_label`."""
    pieces = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", " ".join(was.names))
    stems = [piece.lower()[: _SHORTEST_STEM + 1] for piece in pieces if len(piece) >= _SHORTEST_STEM]
    return any(re.search(rf"\b{stem}", request, re.IGNORECASE) for stem in stems)


def _placeholders_in_other_languages(runs: CheckRuns) -> Iterator[str]:
    for path, old, new in runs.candidate.changes:
        if old and new and is_other_source(path) and path not in runs.changed_tests and not is_material(path):
            text = runs.candidate.text(path)
            if len(text) <= LARGEST_FILE:
                yield from (
                    place(path, text, line) for line in placeholders.in_any_language(runs.base_text(path), text)
                )


class _Project:
    """The tree after the change. It is searched only when something has gone."""

    def __init__(self, candidate: Candidate) -> None:
        self._candidate = candidate
        self._module = functools.cache(lambda path: parsed(candidate.text(path)))
        self._classes: dict[str, list[ast.ClassDef]] = {}

    def _modules_with(self, words: Collection[str]) -> Iterator[tuple[str, ast.Module]]:
        for path in python_files_with(self._candidate.store, self._candidate.tree, words)[:_MOST_FILES_READ]:
            if module := self._module(path):
                yield path, module

    def class_named(self, name: str) -> list[ast.ClassDef]:
        if name not in self._classes and len(self._classes) < _MOST_BASES_SOUGHT:
            nodes = (node for _, module in self._modules_with([f"class {name}"]) for node in in_scope(module.body))
            self._classes[name] = [node for node in nodes if isinstance(node, ast.ClassDef) and node.name == name]
        return self._classes.get(name, [])

    def stale_imports(self, departed: Mapping[str, Sequence[Definition]]) -> Iterator[str]:
        """The places that still import a name from a module which no longer has it."""
        for path, module in self._modules_with(departed):
            if stands_apart(path) or is_material(path):
                continue
            for node in unguarded(module):
                if isinstance(node, ast.ImportFrom):
                    gone = (was for alias in node.names for was in departed.get(alias.name, ()))
                    if any(self._is_taken_from(path, node, was) for was in gone):
                        yield place(path, self._candidate.text(path), node.lineno)

    def _is_taken_from(self, importer: str, statement: ast.ImportFrom, was: Definition) -> bool:
        stem = was.path.removesuffix(".py").removesuffix("/__init__")
        became_a_package = was.path == f"{stem}.py" and self._candidate.store.lookup(self._candidate.tree, stem)
        has_a_submodule = self._candidate.store.lookup(self._candidate.tree, f"{stem}/{was.name}.py")
        if became_a_package or has_a_submodule:
            return False
        steps = statement.module.split(".") if statement.module else []
        if statement.level:
            return stem.split("/") == [*importer.split("/")[: -statement.level], *steps]
        return stem.split("/") in (steps, ["src", *steps])
