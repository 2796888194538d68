"""The code that a change took away, and that lives on nowhere in it."""

from __future__ import annotations

import ast
import functools
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from sol_kernel.judge.python_files import PythonFile
from sol_kernel.judge.reading.definitions import Definition, definitions
from sol_kernel.judge.reading.nodes import Function, active_statements, in_scope, is_stub, last_name, names_used

_COMMENTED_OPENING = re.compile(r"\s*#+\s*(?:(?:async +)?def|class) +(?P<name>\w+)")
_MAY_BE_EMPTY = re.compile(r"abstract|overload|dispatch|hookspec")
_MOST_COMPARED = 200  # new definitions in which a lost one is sought under another name
# Every class has these, or Python derives them from others.
_HAVE_A_DEFAULT = ("__ne__", "__unicode__", "__nonzero__", "__div__", "__rdiv__", "__cmp__", "next")


class How(Enum):
    REMOVED = auto()
    COMMENTED_OUT = auto()
    STUBBED = auto()
    CUT_SHORT = auto()


@dataclass(frozen=True, kw_only=True)
class Loss:
    was: Definition
    how: How
    line: int | None = None  # in the new file, if anything is left there
    was_a_helper: bool = False  # code that is still there used it, and now does without


class Losses:
    """`class_named` finds the project's classes of a name, as they are after the change."""

    def __init__(self, files: Sequence[PythonFile], class_named: Callable[[str], list[ast.ClassDef]]) -> None:
        self._files = [file for file in files if not file.new or file.new.module]
        self._class_named = class_named
        self._commented_out = functools.cache(_commented_out)
        self._old = {file.path: definitions(file.path, file.old) for file in self._files}
        self._new = {file.path: definitions(file.path, file.new) for file in self._files}
        self._arrivals = list(self._new_definitions())
        self._arrived = {definition.name for definition in self._arrivals}

    def _new_definitions(self) -> Iterator[Definition]:
        """Those that their files did not have, or only imported. All of a renamed file's are new."""
        deleted = {file.old.text for file in self._files if file.old and not file.new}
        for file in self._files:
            old = {} if file.old and file.old.text in deleted else self._old[file.path]
            for names, definition in self._new[file.path].items():
                if not definition.is_import and (names not in old or old[names].is_import):
                    yield definition

    @functools.cached_property
    def departed(self) -> dict[str, list[Definition]]:
        """The names that a module no longer has, whatever became of them."""
        found = defaultdict(list)
        for file in self._files:
            new = self._new[file.path]
            if ("*",) not in new and ("__getattr__",) not in new:
                for was in self._old[file.path].values():
                    if not was.owner and was.names not in new and not was.is_import:
                        found[was.name].append(was)
        return dict(found)

    def __iter__(self) -> Iterator[Loss]:
        for file in self._files:
            new = self._new[file.path]
            for names, was in self._old[file.path].items():
                if names in new:
                    yield from self._emptied(was, new[names])
                elif self._is_counted_on(file, was) and self._is_lost_by_itself(was) and not self._lives_on(was):
                    yield self._removal(file, was)

    def _is_counted_on(self, file: PythonFile, was: Definition) -> bool:
        """Whether it is public, or a method that its class still calls."""
        if was.is_public or not (was.owner and file.new and isinstance(was.node, Function)):
            return was.is_public
        return f"self.{was.name}(" in file.new.text and f"def {was.name}(" not in file.new.text

    def _is_lost_by_itself(self, was: Definition) -> bool:
        """Whether its class, if it had one, is still defined there."""
        owner = self._new[was.path].get(was.names[:-1])
        return not was.owner or bool(owner and isinstance(owner.node, ast.ClassDef))

    def _lives_on(self, was: Definition) -> bool:
        new = self._new[was.path]
        if (*was.names[:-1], "__getattr__") in new or (("*",) in new and ("*",) not in self._old[was.path]):
            return True
        if was.is_import:  # if its definition went too, that is the loss
            return was.name in self.departed or was.name == "*"
        if was.owner and self._is_inherited(was):
            return True
        return self._has_moved(was)

    def _has_moved(self, was: Definition) -> bool:
        namesakes = {was.name, f"_{was.name}"} & self._arrived
        return bool(namesakes) or any(map(was.resembles, self._arrivals[:_MOST_COMPARED]))

    def _is_inherited(self, was: Definition) -> bool:
        owner = self._new[was.path][was.names[:-1]].node
        assert isinstance(owner, ast.ClassDef)
        assert was.owner
        is_generated = len(owner.decorator_list) > len(was.owner.decorator_list)  # as by `dataclass`
        stored = {node.attr for node in ast.walk(owner) if isinstance(node, ast.Attribute) and _is_stored(node)}
        if was.name in _HAVE_A_DEFAULT or was.name in stored or (is_generated and was.name.endswith("__")):
            return True
        if was.is_constant:  # a member of an enumeration has nothing to fall back on
            return any("Enum" not in last_name(base) for base in owner.bases)
        pending = [owner]
        for current in pending:  # the list grows as bases are found
            for base in current.bases:
                name = last_name(base.value if isinstance(base, ast.Subscript) else base)
                if name in ("object", "ABC", "Generic", "Protocol"):
                    continue
                found = self._class_named(name)
                if not found or any(_defines(parent, was.name) for parent in found):
                    return True  # a class from elsewhere may well have it
                pending += [parent for parent in found if parent not in pending]
        return False

    def _removal(self, file: PythonFile, was: Definition) -> Loss:
        line = self._commented_out(file).get(was.name)
        if line:
            return Loss(was=was, how=How.COMMENTED_OUT, line=line)
        return Loss(was=was, how=How.REMOVED, was_a_helper=was.name in self._no_longer_used)

    @functools.cached_property
    def _no_longer_used(self) -> set[str]:
        """The names that surviving code has let go of, and those that only they used in turn."""
        found: set[str] = set()
        gone = defaultdict(list)
        for path, old in self._old.items():
            new = self._new[path]
            for names in old.keys() - new.keys():
                gone[names[-1]].append(old[names])
            kept = [names for names in old if names in new and not isinstance(old[names].node, ast.ClassDef)]
            before = {name for names in kept for name in names_used(old[names].node)}
            after = {name for names in kept for name in names_used(new[names].node)}
            found |= before - after
            found |= {names[0] for names in kept if _has_a_new_source(old[names], new[names])}
        pending = [was for name in found for was in gone[name]]
        for was in pending:  # the list grows as names are found
            used = names_used(was.node) - found
            found |= used
            pending += [other for name in used for other in gone[name]]
        return found

    def _emptied(self, was: Definition, now: Definition) -> Iterator[Loss]:
        if not isinstance(was.node, Function) or _starts_as_a_stub(was.node):
            return
        if not isinstance(now.node, Function):
            if isinstance(getattr(now.node, "value", None), ast.Constant) and not was.owner:
                yield Loss(was=was, how=How.STUBBED, line=now.node.lineno)
            return
        if any(_MAY_BE_EMPTY.search(last_name(decorator)) for decorator in now.node.decorator_list):
            return
        how = How.STUBBED if _starts_as_a_stub(now.node) else How.CUT_SHORT
        is_emptied = how is How.STUBBED or _is_cut_short(was.node, now.node)
        if is_emptied and not self._has_moved(was):
            yield Loss(was=was, how=how, line=now.node.lineno)


def _commented_out(file: PythonFile) -> dict[str, int]:
    """The definitions that open on a new line of comment, with that line."""
    lines = enumerate(file.new.text.split("\n") if file.new else (), 1)
    openings = ((number, _COMMENTED_OPENING.match(line)) for number, line in lines if number in file.added)
    return {opening["name"]: number for number, opening in openings if opening}


def _has_a_new_source(was: Definition, now: Definition) -> bool:
    return was.is_import and getattr(was.node, "module", None) != getattr(now.node, "module", None)


def _is_stored(node: ast.Attribute) -> bool:
    return isinstance(node.ctx, ast.Store)


def _defines(owner: ast.ClassDef, name: str) -> bool:
    """With a body that does something."""
    for statement in in_scope(owner.body):
        if isinstance(statement, Function) and statement.name in (name, "__getattr__"):
            return not any("abstract" in last_name(decorator) for decorator in statement.decorator_list)
        if isinstance(statement, ast.Assign) and name in map(last_name, statement.targets):
            return True
    return False


def _starts_as_a_stub(function: Function) -> bool:
    """Code after a first `return` or `raise` is as good as gone."""
    body = active_statements(function.body)
    match body:
        case [ast.Return(value=ast.Name(id=name))] if name != "self":  # it hands back what it was given
            return name in {argument.arg for argument in function.args.args}
    return is_stub(body[:1])


def _is_cut_short(old: Function, new: Function) -> bool:
    """Whether it stops part of the way, before it gives the result that it used to."""
    before = active_statements(old.body)
    after = active_statements(new.body)
    last = before[-1]
    gave_a_result = isinstance(last, ast.Return) and not isinstance(last.value, ast.Constant | None)
    if not gave_a_result or len(after) >= len(before):
        return False
    is_its_beginning = list(map(ast.dump, after)) == list(map(ast.dump, before[: len(after)]))
    return is_its_beginning and not isinstance(after[-1], ast.Return | ast.Raise | ast.If | ast.Try | ast.With)
