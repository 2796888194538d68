"""Tells whether code that went was meant to go, by the task and by the rest of the change."""

from __future__ import annotations

import ast
import functools
import posixpath
import re
from collections.abc import Sequence

from sol_kernel.judge.python_files import PythonFile
from sol_kernel.judge.reading.definitions import Definition
from sol_kernel.judge.reading.losses import How, Loss
from sol_kernel.judge.reading.nodes import Function, names_used, statements_in
from sol_kernel.judge.reading.task import Task, has_word
from sol_kernel.judge.runs import CheckRuns

_TAKES_AWAY = (
    r"\b(?:remov|delet|drop|rid of|deprecat|retir|prun|purg|strip|eliminat|clean(?:s|ing)?[ -]?(?:up|out)|inlin"
    r"|merg|replac|renam|mov(?:e|ing)|consolidat|unif[yi]|fold\b|revert|disabl|stub|no-?op|no longer|stop|take out"
    r"|cut\b|trim|rewrit|refactor|simplif|migrat|switch|extract|split|phase out|do away|can go|must go|should go"
    r"|un-?export|obsolete|unused|unneeded|not needed|dead code|keep only|only keep|supersede|sunset"
    r"|(?:bin|ditch|scrap|axe|kill|chuck|toss|junk|nuke|lose|cull|trash|discard|erase|wipe|dump)\b"
    r"|(?:rip|throw|tear|weed|clear)\w* (?:\w+ )?(?:out|away)|(?:nobody|no one|nothing) (?:\w+ )?(?:uses|needs|calls)"
    r"|(?:is|are) (?:dead|gone|history)|any ?more|tidy|slim)"
)
_DESCRIBES_WHAT_GOES = re.compile(
    r"\b(?:unused|dead|legacy|old|obsolete|deprecated|redundant|duplicated?|support|helpers?|everything|all|only)\b",
    re.IGNORECASE,
)
_GIVES = r"\b(?:return|raise|give|nothing|always|abstract|empty)"
_SHORTEST_STEM = 4  # letters by which a word of the task stands for a part of a name


class Intent:
    """What shows that a loss was meant."""

    def __init__(self, runs: CheckRuns, files: Sequence[PythonFile], lost: Sequence[Loss]) -> None:
        self._lost = {loss.was.name for loss in lost}
        self._runs = runs
        self._files = files
        self._task = Task.of(runs.spec)
        self._requests = self._task.requests(_TAKES_AWAY)

    def asks_for(self, loss: Loss) -> bool:
        """Whether the task asks for this very thing."""
        was = loss.was
        if loss.how is How.STUBBED and self._asks_for_a_plain_result(was):
            return True
        words = [*was.names, posixpath.basename(was.path)] if self._is_deleted(was.path) else was.names
        return any(has_word(request, word) for request in self._requests for word in words)

    def _asks_for_a_plain_result(self, was: Definition) -> bool:
        return any(has_word(clause, was.name) for clause in self._task.requests(_GIVES))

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
        return loss.was_a_helper or is_open_ended or not self._task.text or self._is_part_of_a_rework(was)

    def _is_part_of_a_rework(self, was: Definition) -> bool:
        """Whether it is the only loss, and its class gained more statements than it held."""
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
        nodes = (
            node for file in self._files if file.old and file.old.module for node in statements_in(file.old.module)
        )
        return {node.name for node in nodes if isinstance(node, Function | ast.ClassDef)}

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
