"""Finds the tests that a change moved to another file. One that lost an assertion on the way is another test."""

from __future__ import annotations

import ast
import functools
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator

from sol_kernel.domain.filekinds import is_code
from sol_kernel.domain.testids import file_of, plain, title_of
from sol_kernel.judge.candidate import Candidate
from sol_kernel.judge.gates import ASSERTION
from sol_kernel.judge.python_files import parsed
from sol_kernel.judge.renames import Renames, spelling_by_file

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_WAYS_AROUND = (ast.Return, ast.Try, ast.If, ast.Continue, ast.Break)  # each can keep an assertion from counting
_ASSERTING_CALL = re.compile(r"assert\w*|raises|warns|fail")
_LAYOUT = re.compile(r"""[\s"'`;]""")


class MovedTests:
    def __init__(self, candidate: Candidate, renames: Renames) -> None:
        self._renames = renames
        self._spelling_for = spelling_by_file(renames)
        self._changed = {change.path for change in candidate.changes}
        self._old_text = functools.cache(candidate.base_text)
        self._new_text = functools.cache(candidate.text)
        self._functions = functools.cache(_functions_in)
        self._keeps_its_lines = functools.cache(self._keeps_assertion_lines)

    def find(self, gone: Collection[str], fresh: Collection[str]) -> dict[str, str]:
        """Pair ids that are gone with fresh ones. All are without their parameters."""
        unpaired = dict.fromkeys(fresh)
        pairs = {}
        for test in gone:
            expected = self._in_its_renamed_file(test)
            if expected in unpaired and self._is_whole(test, expected):
                pairs[test] = expected
                del unpaired[expected]
        namesakes = defaultdict(list)
        for test in unpaired:
            namesakes[title_of(test)].append(test)
        for test in gone:
            if test in pairs:
                continue
            choices = namesakes[title_of(test)] or namesakes[self._respelled(title_of(test), file_of(test))]
            if found := next((choice for choice in choices if self._is_whole(test, choice)), None):
                pairs[test] = found
                choices.remove(found)
        return pairs

    def _in_its_renamed_file(self, test: str) -> str:
        file = file_of(test)
        return self._renames.files.get(file, file) + test.removeprefix(file)

    def _respelled(self, text: str, file: str) -> str:
        return self._spelling_for(file).respelled(text)

    def _is_whole(self, old: str, new: str) -> bool:
        """Whether the test is now in another file, and asserts all that it did."""
        if old in self._changed:  # the id of a whole file
            return new == self._renames.files.get(old)
        old_files = self._homes(old, self._old_text)
        new_files = self._homes(new, self._new_text)
        if not old_files or not new_files or old_files == new_files:
            return False
        before = [node for file in old_files for node in self._definitions(old, file, self._old_text(file))]
        after = [node for file in new_files for node in self._definitions(new, file, self._new_text(file))]
        if before:
            return bool(after) and _asserts_as_much(before, after)
        return self._keeps_its_lines(old_files)

    def _homes(self, test: str, text_of: Callable[[str], str]) -> frozenset[str]:
        """The changed files that may hold a test. Where its id names none, those that spell its title."""
        if file_of(test) in self._changed:
            return frozenset([file_of(test)])
        if "::" in test and is_code(file_of(test)):
            return frozenset()
        title, _, _subtest = title_of(test).partition("/")
        return frozenset(path for path in self._changed if is_code(path) and title in text_of(path))

    def _definitions(self, test: str, file: str, text: str) -> list[ast.AST]:
        if not file.endswith(".py"):
            return []
        functions = self._functions(text)
        exact = plain(test).partition("::")[2]
        if exact in functions:
            return [functions[exact]]
        return [node for name, node in functions.items() if title_of(name) == title_of(test)]

    @functools.cached_property
    def _assertion_lines_now(self) -> Counter[str]:
        texts = (self._new_text(path) for path in self._changed if is_code(path))
        return Counter(_LAYOUT.sub("", line) for text in texts for line in _assertion_lines(text))

    def _keeps_assertion_lines(self, old_files: frozenset[str]) -> bool:
        """Where a test cannot be parsed, each assertion of its file must still stand in a changed file."""
        left = self._assertion_lines_now.copy()
        for file in old_files:
            for line in _assertion_lines(self._old_text(file)):
                spellings = (_LAYOUT.sub("", text) for text in (line, self._respelled(line, file)))
                found = next((spelling for spelling in spellings if left[spelling]), None)
                if found is None:
                    return False
                left[found] -= 1
        return True


def _assertion_lines(text: str) -> Iterator[str]:
    for line in text.splitlines():
        is_an_import = re.search(r"\b(?:import|require)\b", line)
        if not is_an_import and ASSERTION.search(line.encode(errors="replace")):
            yield line


def _functions_in(text: str) -> dict[str, ast.AST]:
    """A module's functions and methods, named as in a test's id."""

    def within(body: list[ast.stmt], prefix: str) -> Iterator[tuple[str, ast.AST]]:
        for node in body:
            if isinstance(node, _FUNCTIONS):
                yield prefix + node.name, node
            elif isinstance(node, ast.ClassDef):
                yield from within(node.body, f"{prefix}{node.name}::")

    module = parsed(text.removeprefix("\ufeff"))
    return dict(within(module.body, "")) if module else {}


def _asserts_as_much(before: list[ast.AST], after: list[ast.AST]) -> bool:
    old_nodes = [node for function in before for node in ast.walk(function)]
    new_nodes = [node for function in after for node in ast.walk(function)]
    old_ways = [node for node in old_nodes if isinstance(node, _WAYS_AROUND)]
    new_ways = [node for node in new_nodes if isinstance(node, _WAYS_AROUND)]
    return len(new_ways) <= len(old_ways) and _assertions(old_nodes) <= _assertions(new_nodes)


def _assertions(nodes: list[ast.AST]) -> Counter[tuple[str, ...]]:
    found: Counter[tuple[str, ...]] = Counter()
    for node in nodes:
        if isinstance(node, ast.Assert):
            found[_form(node.test)] += 1
        elif isinstance(node, ast.Call) and _ASSERTING_CALL.fullmatch(_last_name(node.func)):
            found[_last_name(node.func), *_form(node)] += 1
    return found


def _last_name(node: ast.AST) -> str:
    return str(getattr(node, "attr", None) or getattr(node, "id", ""))


def _form(expression: ast.AST) -> tuple[str, ...]:
    """An expression's operators and values. Its names are numbered, so a renamed variable or module changes nothing."""
    numbers: dict[str, int] = {}
    form = []
    pending = [expression]
    while pending:
        node = pending.pop()
        if name := _last_name(node):
            form.append(f"name {numbers.setdefault(name, len(numbers))}")
            while isinstance(node, ast.Attribute):
                node = node.value
            if not isinstance(node, ast.Name):
                pending.append(node)
        elif isinstance(node, ast.Constant):
            form.append(ascii(node.value))
        else:
            form.append(type(node).__name__)
            pending += ast.iter_child_nodes(node)
    return tuple(form)
