"""Which files a test file imports, directly or through others. It reads Python and JavaScript, and runs nothing."""

from __future__ import annotations

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import NamedTuple

# Patterns and not a parser: they are many times quicker, and also read a file that does not compile.
_IMPORT = re.compile(r"^[ \t]*import[ \t]+([\w., \t]+)", re.MULTILINE)
_FROM_IMPORT = re.compile(r"^[ \t]*from[ \t]+([\w.]+)[ \t]+import[ \t]*(\([^()]*\)|[^\n;]*)", re.MULTILINE)
_IMPORT_BY_NAME = re.compile(r"""(?:importorskip|import_module|__import__)\(\s*["']([\w.]+)["']""")
_SCRIPT_IMPORT = re.compile(r"""\b(?:from|import|require)[ \t(]*["'](\.[^"'\n]*)["']""")
SCRIPT_ENDINGS = (".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".cts", ".tsx")
_PACKAGE_FILE = "__init__.py"


class _Import(NamedTuple):
    file: str
    is_followed: bool  # that file's own imports count too


class _FromImport(NamedTuple):
    module: str
    name: str


class ImportGraph:
    """The imports among a tree's files. `read` returns a file's text, and is called only for those that are reached."""

    def __init__(self, files: Collection[str], read: Callable[[str], str]) -> None:
        self._files = set(files)
        self._read = read
        self._known: dict[str, list[_Import]] = {}
        self._modules: dict[str, list[str]] = defaultdict(list)
        for path in files:
            if path.endswith(".py"):
                for name in self._names_of(path):
                    self._modules[name].append(path)

    def reached(self, starts: Iterable[str], wanted: Collection[str]) -> set[str]:
        """Those of the `wanted` files that the `starts` import."""
        pending = list(starts)
        seen = set(pending)
        missing = set(wanted)
        for path in pending:  # the list grows as imports are found
            if not missing:
                break
            for imported, is_followed in self._imports(path):
                missing.discard(imported)
                if is_followed and imported not in seen:
                    seen.add(imported)
                    pending.append(imported)
        return set(wanted) - missing

    def reaching(self, starts: Collection[str], wanted: Collection[str]) -> set[str]:
        """Those of the `starts` that import any of the `wanted` files."""
        importers: dict[str, set[str]] = defaultdict(set)
        found: set[str] = set()
        pending = list(starts)
        seen = set(pending)
        for path in pending:
            for imported, is_followed in self._imports(path):
                if imported in wanted:
                    found.add(path)
                elif is_followed:
                    importers[imported].add(path)
                    if imported not in seen:
                        seen.add(imported)
                        pending.append(imported)
        pending = list(found)
        for path in pending:
            pending += importers[path] - found
            found |= importers[path]
        return found.intersection(starts)

    def _names_of(self, path: str) -> Iterator[str]:
        """A module's dotted names. Any folder that is not itself a package may be on the import path."""
        parts = path.removesuffix(".py").removesuffix("/__init__").split("/")
        for start in range(len(parts)):
            if start == 0 or "/".join([*parts[:start], _PACKAGE_FILE]) not in self._files:
                yield ".".join(parts[start:])

    def _imports(self, path: str) -> list[_Import]:
        if path not in self._known:
            self._known[path] = list(self._read_imports(path))
        return self._known[path]

    def _read_imports(self, path: str) -> Iterator[_Import]:
        if path.endswith(SCRIPT_ENDINGS):
            for target in _SCRIPT_IMPORT.findall(self._read(path)):
                for file in self._scripts(path, target):
                    yield _Import(file, is_followed=True)
        elif path.endswith(".py"):
            for module in self._modules_named_in(path):
                yield from self._loaded_with(module)

    def _loaded_with(self, module: str) -> Iterator[_Import]:
        for file in self._modules.get(module, ()):
            yield _Import(file, is_followed=True)
        # The packages above a module load with it. What they import in turn is not what is being tested.
        package = module.rpartition(".")[0]
        while package:
            for file in self._modules.get(package, ()):
                yield _Import(file, is_followed=False)
            package = package.rpartition(".")[0]

    def _scripts(self, importer: str, target: str) -> set[str]:
        """The files that a relative import may mean: with any ending, or as a folder's index."""
        named = posixpath.normpath(posixpath.join(posixpath.dirname(importer), target))
        stems = (named, posixpath.splitext(named)[0], posixpath.normpath(f"{named}/index"))
        return {stem + ending for stem in stems for ending in SCRIPT_ENDINGS} & self._files

    def _modules_named_in(self, path: str) -> Iterator[str]:
        text = self._read(path).removeprefix("\ufeff")
        for listed in _IMPORT.findall(text):
            yield from _listed_names(listed)
        yield from _IMPORT_BY_NAME.findall(text)
        for source, name in _from_imports(path, text):
            if f"{source}.{name}" in self._modules:
                yield f"{source}.{name}"
            elif origins := self._origins(source, name):
                yield from origins
            else:
                yield source

    def _origins(self, package: str, name: str) -> list[str]:
        """The modules from which a package takes a name that it only passes on."""
        origins = []
        for path in self._modules.get(package, ()):
            if posixpath.basename(path) == _PACKAGE_FILE:
                origins += [source for source, taken in _from_imports(path, self._read(path)) if taken == name]
        return origins


def _from_imports(path: str, text: str) -> Iterator[_FromImport]:
    """Each `from module import name`. A relative module is named from the root."""
    for source, listed in _FROM_IMPORT.findall(text.replace("\\\n", " ")):
        levels = len(source) - len(source.lstrip("."))
        if levels:
            package = path.split("/")[:-levels]
            source = ".".join([*package, source.lstrip(".")]).strip(".")
        for name in _listed_names(listed):
            yield _FromImport(module=source, name=name)


def _listed_names(listed: str) -> list[str]:
    """The names in `(a as b, c)`, without their aliases."""
    items = re.sub(r"#.*|[()]", "", listed).split(",")
    return [item.split()[0] for item in items if item.strip()]
