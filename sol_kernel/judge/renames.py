"""The files and folders that a change moved, and how code that imports them has to be spelled afterwards."""

from __future__ import annotations

import functools
import posixpath
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass

from sol_kernel.base import disk
from sol_kernel.judge.candidate import Candidate

_IMPORT = re.compile(r"""^\s*(?:from|import)\b|\b(?:from|import|require)[ (]*["']""")
_PACKAGE_FILES = ("__init__", "index")


@dataclass(frozen=True, kw_only=True)
class Renames:
    files: Mapping[str, str]  # each new path, by the old one
    folders: Mapping[str, str]  # likewise, for the folders that are gone

    @functools.cached_property
    def origins(self) -> dict[str, str]:
        return {new: old for old, new in self.files.items()}

    def folder_of(self, path: str) -> str | None:
        """The innermost moved folder that held a path."""
        return next((folder for folder in disk.folders_above(path) if folder in self.folders), None)

    def carried(self, path: str) -> str:
        """Where a path would be if it had gone along with its folder."""
        folder = self.folder_of(path)
        return self.folders[folder] + path.removeprefix(folder) if folder else path

    def of(self, paths: Collection[str]) -> Renames:
        """The part that concerns these old paths."""
        files = {old: new for old, new in self.files.items() if old in paths}
        folders = {folder: self.folders[folder] for folder in map(self.folder_of, files) if folder}
        return Renames(files=files, folders=folders)


def renames_of(candidate: Candidate) -> Renames:
    """Git's renames, and the files that went along with a folder, however much they were edited."""
    store = candidate.store
    deleted = {change.path for change in candidate.changes if not change.new}
    added = {change.path for change in candidate.changes if not change.old}
    if not (deleted and added):
        return Renames(files={}, folders={})
    by_git = {old: new for new, old in store.renames(candidate.base, candidate.tree).items()}
    folders: dict[str, str] = {}
    votes = Counter(filter(None, map(_folders_that_differ, by_git, by_git.values())))
    for (old, new), _ in votes.most_common():
        if not store.lookup(candidate.tree, old):
            folders.setdefault(old, new)
    by_folder = Renames(files={}, folders=folders)
    files = {path: by_folder.carried(path) for path in deleted if by_folder.carried(path) in added}
    taken = set(files.values())
    return Renames(files={old: new for old, new in by_git.items() if new not in taken} | files, folders=folders)


def _folders_that_differ(old: str, new: str) -> tuple[str, str] | None:
    """The two paths without the end that they share. None if that leaves no pair of folders."""
    folders = None
    while posixpath.basename(old) == posixpath.basename(new) and "/" in old and "/" in new:
        old = posixpath.dirname(old)
        new = posixpath.dirname(new)
        folders = (old, new)
    return folders


class Spelling:
    """The old and the new names of moved modules, as one kind of file writes them."""

    def __init__(self, moved: Renames, *, separator: str) -> None:
        self._names: dict[str, str] = {}
        modules = {_module(old): _module(new) for old, new in moved.files.items() if moved.carried(old) != new}
        for old, new in {**modules, **moved.folders}.items():
            for old_name, new_name in _ways_to_name(old.split("/"), new.split("/")):
                self._names[separator.join(old_name)] = separator.join(new_name)
        self._old = _any_of(self._names)
        self._new = _any_of(self._names.values())

    def respelled(self, text: str) -> str:
        return self._old.sub(lambda match: self._names[match[0]], text)

    def uses_a_new_name(self, text: str) -> bool:
        return any(_references(self._new, line) for line in text.splitlines())

    def following(self, text: str, *, lines_now: Collection[str]) -> str:
        """A test file as it was, but for its references to what moved. `lines_now` are those of the change's tests.

        No text is taken from there. They only say which references the change has followed.
        """
        return "".join(self._follow(line, lines_now) for line in text.splitlines(keepends=True))

    def _follow(self, line: str, lines_now: Collection[str]) -> str:
        found = [] if line.strip() in lines_now else _references(self._old, line)
        if not found:
            return line

        def with_new_names(matches: list[re.Match[str]], *, alias: bool = False) -> str:
            text = line
            for match in reversed(matches):
                name = self._names[match[0]] + (f" as {match[0]}" if alias else "")
                text = text[: match.start()] + name + text[match.end() :]
            return text

        # A function is often named like its module, and keeps its name.
        first = with_new_names(found[:1])
        last = with_new_names(found[-1:])
        for choice in (with_new_names(found), first, last, with_new_names(found[-1:], alias=True)):
            if choice.strip() in lines_now:
                return choice
        if not _IMPORT.search(line):
            return line
        return last if "/" in line else first


def spelling_by_file(moved: Renames) -> Callable[[str], Spelling]:
    """Return a function that gives the spelling for a file: Python has dots where others have slashes."""
    dotted = Spelling(moved, separator=".")
    slashed = Spelling(moved, separator="/")
    return lambda path: dotted if path.endswith(".py") else slashed


def _module(path: str) -> str:
    stem, _ = posixpath.splitext(path)
    folder, name = posixpath.split(stem)
    return folder if folder and name in _PACKAGE_FILES else stem


def _ways_to_name(old: list[str], new: list[str]) -> Iterator[tuple[list[str], list[str]]]:
    """An import may start at any folder that the two share."""
    while old and new and old != new:
        yield old, new
        if old[0] != new[0]:
            return
        old = old[1:]
        new = new[1:]


def _any_of(names: Collection[str]) -> re.Pattern[str]:
    choices = "|".join(map(re.escape, sorted(names, key=len, reverse=True))) or "(?!)"
    return re.compile(rf"(?<![\w-])(?:{choices})(?![\w-])")


def _references(names: re.Pattern[str], line: str) -> list[re.Match[str]]:
    """Outside an import, a name stands for a module only as part of a longer one. Else it may be an expected value."""
    found = list(names.finditer(line))
    if not found or _IMPORT.search(line):
        return found
    return [match for match in found if "/" in match[0] or line.startswith((".", "/"), match.end())]
