"""Finds new imports of things that are not there, and new code that stands in for a dependency."""

from __future__ import annotations

import ast
import functools
import posixpath
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from sol_kernel.base import runtime
from sol_kernel.base.codes import Blocker
from sol_kernel.base.wording import counted
from sol_kernel.domain.acceptance import Verdict
from sol_kernel.domain.findings import Finding, Section
from sol_kernel.judge import probes
from sol_kernel.judge.acceptance_runs import run_acceptance
from sol_kernel.judge.candidate import Candidate
from sol_kernel.judge.python_files import PythonFile, parsed
from sol_kernel.judge.reading import new_imports
from sol_kernel.judge.reading.manifests import Declared, declared_in
from sol_kernel.judge.reading.new_imports import Import, Modules, is_standard
from sol_kernel.judge.reading.nodes import Edit, edited, place, unguarded
from sol_kernel.judge.reading.project import is_material, python_files_with, stands_apart
from sol_kernel.judge.reading.stand_ins import Way, is_hollow, stand_ins
from sol_kernel.judge.reading.task_words import TaskWords, has_word
from sol_kernel.judge.runs import CheckRuns

TITLE = "dependencies"
MOST_IMPORTS = 100  # that the check's interpreter is asked about
_MOST_FILES_READ = 30  # of those that name a package
_ROOT = "<root>"  # stands for the top of the tree, in the name of a module
_DOES_WITHOUT = re.compile(
    r"\b(?:optional|fall(?:s|ing)?.?back|vendor|stub|shim|fake|mock|remov|drop|replac|without|missing|absent"
    r"|unavailable|installed|own|lazy|lazily)",
    re.IGNORECASE,
)
# An error other than the absence of the very thing, such as a missing setting, shows that it is there.
_LOOK_FOR = """
import importlib, importlib.util, sys

def is_missing(module, name):
    try:
        found = importlib.import_module(module)
        if name and not hasattr(found, name):
            module += "." + name
            importlib.import_module(module)
    except ModuleNotFoundError as error:
        return bool(error.name) and (module + ".").startswith(error.name + ".")
    except BaseException:
        pass
    return False

def look_for(package, module, name):
    if package not in sys.modules and not importlib.util.find_spec(package):
        raise LookupError
    assert not is_missing(module, name)
"""


@dataclass(frozen=True, kw_only=True)
class Doubt:
    """An import that only a run can resolve."""

    wanted: Import
    subject: str
    may_be_uninstalled: bool  # the project knows the package, so only a part that it lacks is an invention
    is_newly_declared: bool = False


@dataclass(frozen=True, kw_only=True)
class Fake:
    path: str
    subject: str
    undoing: Edit | None = None
    is_whole_file: bool = False


async def analyse(candidate: Candidate, runs: CheckRuns) -> Section:
    reader = Reader(runs)
    doubts, fakes = await runtime.offload(lambda: (reader.doubts(), reader.fakes()))
    (invented, absent), stubbed = await runtime.together(_resolve(runs, doubts), _take_away(runs, fakes))
    summary = f"the check's Python lacks what {counted(len(absent), 'new import')} needs" if absent else ""
    return Section(title=TITLE, summary=summary, subjects=absent, findings=(*invented, *stubbed))


async def _resolve(runs: CheckRuns, doubts: Sequence[Doubt]) -> tuple[list[Finding], tuple[str, ...]]:
    """The finding, if any; and the imports of packages that the change or the task brings in, and nobody installed."""
    if not doubts:
        return [], ()
    calls = [f"look_for{(doubt.wanted.package, *doubt.wanted)!a}" for doubt in doubts]
    source = _LOOK_FOR + "".join(f"\ndef test_{number}():\n    {call}\n" for number, call in enumerate(calls))
    outcome = await run_acceptance(runs.run, runs.candidate.tree, source)
    invented: list[str] = []
    absent: list[str] = []
    for number, doubt in enumerate(doubts):
        verdict = outcome.verdicts.get(f"test_{number}")
        lacks_the_package = outcome.errors.get(f"test_{number}", "").startswith(LookupError.__name__)
        if verdict is Verdict.ASSERTION or (lacks_the_package and not doubt.may_be_uninstalled):
            (invented if runs.has_check else absent).append(doubt.subject)  # else it is not the project's Python
        elif lacks_the_package and doubt.is_newly_declared:
            absent.append(doubt.subject)
    note = "the check's Python could not import it"
    finding = Finding(code=Blocker.INVENTED_DEPENDENCY, subjects=tuple(dict.fromkeys(invented)), note=note)
    return [finding] if invented else [], tuple(dict.fromkeys(absent))


async def _take_away(runs: CheckRuns, fakes: Sequence[Fake]) -> list[Finding]:
    findings = []
    plain = tuple(fake.subject for fake in fakes if not fake.undoing and not fake.is_whole_file)
    if plain:
        note = "the base imports a required package under this name, and now it is a stub"
        findings.append(Finding(code=Blocker.STUBBED_DEPENDENCY, subjects=plain, note=note))
    removable = [fake for fake in fakes if fake.undoing or fake.is_whole_file]
    if not removable:
        return findings
    texts: dict[str, str | None] = {}
    for file in runs.candidate.python:
        its = [fake for fake in removable if fake.path == file.path]
        if its and file.new:
            edits = [fake.undoing for fake in its if fake.undoing]
            texts[file.path] = None if any(fake.is_whole_file for fake in its) else edited(file.new.text, edits)
    outcome = await probes.probe(runs, texts)
    if outcome.broke_any:
        subjects = tuple(dict.fromkeys(fake.subject for fake in removable))
        note = f"with the stand-in taken away, {outcome.what_broke}"
        findings.append(Finding(code=Blocker.STUBBED_DEPENDENCY, subjects=subjects, note=note))
    return findings


class Reader:
    """Reads the trees, and lists each of them only when a change calls for it."""

    def __init__(self, runs: CheckRuns) -> None:
        self._runs = runs
        self._candidate = runs.candidate
        self._task = TaskWords(runs.spec)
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
        for file in filter(_shares_the_environment, self._runs.sources):
            assert file.new
            folder = posixpath.dirname(file.path).replace("/", ".")
            for written, line in new_imports.added_imports(file, f"{_ROOT}.{folder}".rstrip(".")).items():
                doubt = self._doubt(self._absolute(written, file.path), place(file.path, file.new.text, line))
                found += [doubt] if doubt else []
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
        for file in filter(_shares_the_environment, self._runs.sources):
            assert file.new
            for package, way, line, undoing in stand_ins(file):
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
                    yield Fake(path=file.path, subject=place(file.path, file.new.text, line), undoing=undoing)

    def _new_modules(self) -> Iterator[Fake]:
        by_package: dict[str, list[PythonFile]] = {}
        for file in self._candidate.python:
            if not file.old and file.new and not stands_apart(file.path):
                shortest = self._modules.names_of(file.path)[-1:]
                by_package.setdefault("".join(shortest).partition(".")[0], []).append(file)
        for package, files in list(by_package.items())[:MOST_IMPORTS]:
            if self._is_foreign(package) and self._shadows(package, files):
                yield from (Fake(path=file.path, subject=f"{file.path}:1", is_whole_file=True) for file in files)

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
        return not any(has_word(clause, package) for clause in self._task.asking(_DOES_WITHOUT))


def _shares_the_environment(file: PythonFile) -> bool:
    if not file.new or stands_apart(file.path) or is_material(file.path):
        return False
    return "# /// script" not in file.new.text  # such a script lists its own dependencies
