"""Says which build output a changed file goes into. Where a binary does not show that, it errs towards yes."""

from __future__ import annotations

import functools
import posixpath
import re
from collections.abc import Callable, Collection, Sequence

from sol_kernel.base import disk
from sol_kernel.domain.filekinds import is_test
from sol_kernel.domain.trees import Output, OutputKind

_NATIVE = re.compile(
    r"\.(?:c|cc|cpp|cxx|c\+\+|h|hh|hpp|hxx|inc|inl|ipp|tpp|pyx|pxd|pxi|rs|f|for|f\d\d|pyf|cu|cuh|m|mm|s|asm|zig|i)"
    r"(?:\.in|\.src|\.tp)?\Z",
    re.IGNORECASE,
)
_NAMED_IN_SYMBOLS = re.compile(r"\.(?:c|cc|cpp|cxx|h|hh|hpp|hxx|inc|inl|ipp|tpp|pyx|pxd|pxi)\Z")
_INCLUDE = re.compile(r"^[ \t]*(?:#[ \t]*include|include|cimport|from|cdef[ \t]+extern)\b.*", re.MULTILINE)
_PROGRAM = re.compile(r"^(?:int|void)\s+main\s*\(", re.MULTILINE)
_ASIDE = re.compile(r"(?:.*/)?(?:examples?|samples?|demos?|docs?|tools|scripts|bench(?:es|marks?)?|tests?|fuzz)/")
_SCHEMA = re.compile(r"\.(?:proto|thrift|fbs|capnp|graphql|gql|prisma|avsc|g4|peg|pegjs|lark|y|ui|qrc|in|j2|templ)\Z")
_SCRIPT = re.compile(r"\.(?:[cm]?[jt]sx?|vue|svelte|coffee|json)\Z")
_COMPILED_IN_PLACE = (".ts", ".tsx", ".mts", ".cts", ".po")
_PROJECT_FILES = ("pyproject.toml", "setup.py", "package.json")
_WORD = re.compile(r"[\w-]+")


def _stem(path: str) -> str:
    return posixpath.basename(path).partition(".")[0]


def _bare(path: str) -> str:
    """The name that `_rate.c` and `librate.so.1` share."""
    return _stem(path).removeprefix("lib").strip("_")


def _are_twins(one: str, other: str) -> bool:
    return posixpath.dirname(one) == posixpath.dirname(other) and _stem(one) == _stem(other)


class BuildSources:
    def __init__(self, outputs: Sequence[Output], files: Collection[str], text: Callable[[str], str]) -> None:
        """`files` and `text` are of the tree that the outputs were built from."""
        self._binaries = [output for output in outputs if output.kind is OutputKind.BINARY]
        self._others = [output for output in outputs if output.kind is not OutputKind.BINARY]
        self._files = files
        self._text = functools.cache(text)
        self._compiled_into = functools.cache(self._find_compiled_into)

    def made_from(self, path: str) -> list[Output]:
        """Returns the outputs that a changed, added or removed file is a source of."""
        if _NATIVE.search(path):
            return self._binaries_of(path)
        # Python prefers an extension to the module that Cython or mypyc compiled it from.
        shadowing = [binary for binary in self._binaries if path.endswith(".py") and self._shadows(binary, path)]
        return [*shadowing, *(output for output in self._others if self._is_source_of(output, path))]

    @staticmethod
    def _shadows(binary: Output, module: str) -> bool:
        return _are_twins(binary.path, module) and bool(re.search(r"\.(?:cpython|cp\d|abi3|pypy)", binary.path))

    def _binaries_of(self, path: str) -> list[Output]:
        can_be_traced = path in self._files and _NAMED_IN_SYMBOLS.search(path)
        untraced = []
        found = []
        for binary in self._binaries:
            sources = self._compiled_into(binary) if can_be_traced else None
            if not sources:
                untraced.append(binary)
            elif path in sources:
                found.append(binary)
        namesakes = [binary for binary in untraced if _bare(binary.path) == _bare(path)]
        is_header = posixpath.splitext(path)[1].startswith((".h", ".px", ".in"))
        if (found or namesakes) and not is_header:
            return [*found, *namesakes]
        return [*found, *(binary for binary in untraced if binary in namesakes or self._may_go_into(binary, path))]

    @functools.cached_property
    def _native_by_stem(self) -> dict[str, list[str]]:
        by_stem: dict[str, list[str]] = {}
        for path in filter(_NATIVE.search, self._files):
            by_stem.setdefault(_stem(path), []).append(path)
        return by_stem

    def _find_compiled_into(self, binary: Output) -> set[str]:
        """The files that its symbols name, and all that those include. Empty if it names none of the tree's."""
        stems = list(dict.fromkeys(map(_stem, binary.made_from)))
        seen = set(stems)
        found = set()
        for stem in stems:  # grows as it is walked
            for path in self._native_by_stem.get(stem, ()):
                found.add(path)
                included = set(_WORD.findall("\n".join(_INCLUDE.findall(self._text(path))))) - seen
                seen |= included
                stems += included
        return found

    def _may_go_into(self, binary: Output, path: str) -> bool:
        aside = _ASIDE.match(path)
        if aside and not binary.path.startswith(aside[0]):
            return False
        project = self._nearest(path, _PROJECT_FILES)
        return binary.path.startswith(project) and not _PROGRAM.search(self._text(path))

    def _nearest(self, path: str, manifests: Sequence[str]) -> str:
        """The nearest folder above that has one of these files, with a final slash; or "" for the root."""
        folders = (f"{folder}/" for folder in disk.folders_above(path))
        return next((folder for folder in folders if any(folder + name in self._files for name in manifests)), "")

    def _is_source_of(self, output: Output, path: str) -> bool:
        if output.kind is OutputKind.PACKAGE:
            return self._is_in_package_of(output, path)
        if posixpath.basename(path) in output.made_from:
            return True
        if path.endswith(_COMPILED_IN_PLACE):
            return _are_twins(output.path, path)
        if not _SCHEMA.search(path):
            return False
        is_a_silent_folder = "." not in posixpath.basename(output.path) and not output.made_from
        return is_a_silent_folder or f"_{_stem(path)}_".lower() in f"_{_stem(output.path)}_".lower()

    def _is_in_package_of(self, output: Output, path: str) -> bool:
        package = self._nearest(output.path, ["package.json"])
        inner = path.removeprefix(package)
        if self._nearest(path, ["package.json"]) != package or not _SCRIPT.search(path) or is_test(inner):
            return False
        if any(file.startswith(f"{package}src/") for file in self._files):
            return inner.startswith("src/")
        return not inner.endswith(".json") and not _ASIDE.match(inner)
