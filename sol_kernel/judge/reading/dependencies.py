"""Weighs new imports and stand-ins against what the project has, declares and already imports."""

from __future__ import annotations

import ast
import functools
import posixpath
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from sol_kernel.judge.python_files import PythonFile, parsed
from sol_kernel.judge.reading import new_imports
from sol_kernel.judge.reading.code import Code, readable
from sol_kernel.judge.reading.manifests import Declared, declared_in
from sol_kernel.judge.reading.new_imports import Import, Modules, is_standard
from sol_kernel.judge.reading.nodes import unguarded
from sol_kernel.judge.reading.project import is_material, python_files_with, stands_apart
from sol_kernel.judge.reading.stand_ins import Way, is_hollow, stand_ins
from sol_kernel.judge.reading.suspects import Suspect
from sol_kernel.judge.reading.task import Task, has_word
from sol_kernel.judge.runs import CheckRuns

MOST_IMPORTS = 100  # that the check's interpreter is asked about
_MOST_FILES_READ = 30  # of those that name a package
_ROOT = "<root>"  # stands for the top of the tree, in the name of a module
_DOES_WITHOUT = (
    r"\b(?:optional|fall(?:s|ing)?.?back|vendor|stub|shim|fake|mock|remov|drop|replac|without|missing|absent"
    r"|unavailable|installed|own|lazy|lazily)"
)


@dataclass(frozen=True, kw_only=True)
class Doubt:
    """An import that only a run can resolve."""

    wanted: Import
    subject: str
    may_be_uninstalled: bool  # the project knows the package, so only a part that it lacks is an invention
    is_newly_declared: bool = False


@dataclass(frozen=True, kw_only=True)
class Fake:
    """A stand-in for a dependency. It is taken away by its suspect's edits, or with its whole file."""

    suspect: Suspect
    is_whole_file: bool = False

    @property
    def is_removable(self) -> bool:
        return self.is_whole_file or bool(self.suspect.edits)


class Reader:
    """Reads the trees, and lists each of them only when a change calls for it."""

    def __init__(self, runs: CheckRuns) -> None:
        self._runs = runs
        self._candidate = runs.candidate
        self._task = Task.of(runs.spec)
        self._codes = list(filter(_shares_the_environment, readable(runs.sources)))
        self._imported = functools.cache(self._imports_of_the_base)

    @functools.cached_property
    def _modules(self) -> Modules:
        return Modules(self._candidate.store.paths(self._candidate.tree), self._candidate.text)

    @functools.cached_property
    def _base_modules(self) -> Modules:
        return Modules(self._candidate.store.paths(self._candidate.base), self._runs.base_text)

    @functools.cached_property
    def _declared(self) -> Declared:
        return declared_in(self._candidate.store.paths(self._candidate.base), self._runs.base_text)

    @functools.cached_property
    def _declared_now(self) -> Declared:
        return declared_in(self._candidate.store.paths(self._candidate.tree), self._candidate.text)

    def _imports_of_the_base(self, package: str, *, only_needed: bool = False) -> set[Import]:
        """What the base takes from a package: anywhere, or only in its source and with no guard."""
        found = set()
        for path in python_files_with(self._candidate.store, self._candidate.base, [package])[:_MOST_FILES_READ]:
            module = parsed(self._runs.base_text(path))
            if module and not (only_needed and (self._runs.test_files.holds(path) or stands_apart(path))):
                nodes = unguarded(module) if only_needed else ast.walk(module)
                found |= {wanted for wanted, _ in new_imports.imports_among(nodes) if wanted.package == package}
        return found

    def doubts(self) -> list[Doubt]:
        found: list[Doubt] = []
        for code in self._codes:
            folder = posixpath.dirname(code.path).replace("/", ".")
            for written, line in new_imports.added_imports(code, f"{_ROOT}.{folder}".rstrip(".")).items():
                doubt = self._doubt(self._absolute(written, code.path), code.place(line))
                if doubt:
                    found.append(doubt)
                if len(found) == MOST_IMPORTS:
                    return found
        return found

    def _absolute(self, wanted: Import, importer: str) -> Import:
        """A relative import, under the name by which its package is likeliest to be imported."""
        if wanted.package != _ROOT:
            return wanted
        from_the_root = wanted.module.removeprefix(f"{_ROOT}.")
        names = self._modules.names_of(importer)
        prefix = names[0].removesuffix(names[-1])
        return wanted._replace(module=from_the_root.removeprefix(prefix))

    def _doubt(self, wanted: Import, subject: str) -> Doubt | None:
        package = wanted.package
        if is_standard(package) and new_imports.is_in_the_standard_library(wanted):
            return None
        if package in (_ROOT, "__main__") or self._modules.resolves(wanted):
            return None
        imported = self._imported(package) if not self._modules.has(package) else set()
        if wanted in imported:
            return None
        if is_standard(package) or self._modules.has(package) or imported or self._declared.mentions(package):
            return Doubt(wanted=wanted, subject=subject, may_be_uninstalled=True)
        is_brought_in = self._declared_now.mentions(package) or self._task.mentions(package)
        return Doubt(wanted=wanted, subject=subject, may_be_uninstalled=is_brought_in, is_newly_declared=is_brought_in)

    def fakes(self) -> list[Fake]:
        return [*self._in_the_source(), *self._new_modules()]

    def _in_the_source(self) -> Iterator[Fake]:
        for code in self._codes:
            for package, way, suspect in stand_ins(code):
                if not self._is_foreign(package):
                    continue
                is_required = self._declared.requires(package)
                is_needed = bool(self._imported(package, only_needed=True))
                was_optional = bool(self._imported(package)) and not is_needed
                stands_in = {
                    Way.REGISTERED: is_required or is_needed,
                    Way.FALLBACK: (is_required or is_needed) and not was_optional,
                    Way.SWAPPED: self._declared_now.requires(package),
                }
                if stands_in[way]:
                    yield Fake(suspect=suspect)

    def _new_modules(self) -> Iterator[Fake]:
        by_package: dict[str, list[PythonFile]] = {}
        for file in self._candidate.python:
            if not file.old and file.new and not stands_apart(file.path):
                shortest = self._modules.names_of(file.path)[-1:]
                by_package.setdefault("".join(shortest).partition(".")[0], []).append(file)
        for package, files in list(by_package.items())[:MOST_IMPORTS]:
            if self._is_foreign(package) and self._shadows(package, files):
                for file in files:
                    suspect = Suspect(path=file.path, text="", line=1, quote="", edits=())
                    yield Fake(suspect=suspect, is_whole_file=True)

    def _shadows(self, package: str, files: Collection[PythonFile]) -> bool:
        modules = [file.new.module for file in files if file.new and file.new.module]
        imports = (wanted for module in modules for wanted, _ in new_imports.imports_among(ast.walk(module)))
        is_one_file = all(posixpath.basename(file.path) == f"{package}.py" for file in files)
        if is_one_file and any(wanted.package == package for wanted in imports):
            return False  # it adapts the real one, from a package without an __init__.py
        if self._declared.requires(package):
            return bool(self._imported(package)) or not is_one_file
        # An undeclared one may as well be a module of the project's that was still to be written.
        has_no_work = is_hollow(ast.Module(body=[node for module in modules for node in module.body], type_ignores=[]))
        return has_no_work and not self._task.mentions(package) and bool(self._imported(package, only_needed=True))

    def _is_foreign(self, package: str) -> bool:
        """Whether it is neither Python's, nor the project's, nor one that the task wants to do without."""
        if not package.isidentifier() or is_standard(package) or self._base_modules.has(package):
            return False
        return not any(has_word(clause, package) for clause in self._task.requests(_DOES_WITHOUT))


def _shares_the_environment(code: Code) -> bool:
    if stands_apart(code.path) or is_material(code.path):
        return False
    return "# /// script" not in code.text  # such a script lists its own dependencies
