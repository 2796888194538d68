"""Works out one check's PATH and variables, and adds what they name to the things that the sandbox shows."""

from __future__ import annotations

import functools
import os
import shutil
import site
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from sol_kernel.base.places import Places
from sol_kernel.checks import built_environments, programs
from sol_kernel.checks.commands import trace
from sol_kernel.checks.locate import caches, conda, pythons, shims
from sol_kernel.checks.locate.installed_copies import copies_in
from sol_kernel.checks.locate.settings import nearest_with, up_to
from sol_kernel.checks.needs import Needs
from sol_kernel.checks.runners.runner import Trace, Wanted
from sol_kernel.domain.config import Check
from sol_kernel.sandbox.private_files import public_parts
from sol_kernel.sandbox.toolchain import shebang
from sol_kernel.workspace.scan_environments import is_environment

LAUNCHERS = Path(__file__).with_name("launchers")
_SESSION_TOOLS = ("tox", "nox")  # each has a launcher, and installs the project as a copy as a matter of course
_COPY_REMEDY = "Install it with `pip install -e .`, or set `package = editable` for tox."


def set_up(needs: Needs, check: Check | None) -> dict[str, str]:
    """The variables for this check, or for a worker with none. Raises a refusal if the check plainly cannot start."""
    setup = _Setup(needs, check)
    setup.add_environments()
    setup.add_tools()
    if check:
        setup.add_program(check)
    else:
        setup.add_sources()
    return setup.finish()


class _Setup:
    def __init__(self, needs: Needs, check: Check | None) -> None:
        self._needs = needs
        self._checkout = needs.checkout
        self._argv = check.argv if check else ()
        self._folder = Path(os.path.normpath(needs.checkout / check.cwd)) if check else needs.checkout
        self._trace = _trace_of(needs, check) if check else Trace()
        self._runners = {runner.name for runner in self._trace.runners}
        self._variables: dict[str, str] = {}
        self._import_path: list[str] = []
        self._own_bins: list[str] = []  # the project's, which go before the user's PATH
        self._user_bins = shims.resolved(needs.tools.search.split(os.pathsep), self._folder)

    @property
    def _search(self) -> str:
        return os.pathsep.join(dict.fromkeys([*self._own_bins, *self._user_bins]))

    def finish(self) -> dict[str, str]:
        variables = {**self._variables, "PATH": self._search}
        if self._import_path:
            variables["PYTHONPATH"] = os.pathsep.join(dict.fromkeys(self._import_path))
        return variables

    # Environments.

    def add_environments(self) -> None:
        """Put on PATH the environments that the command names, the nearest, and those of folders that it names."""
        by_path = self._named_by_path()
        named_folders = self._named_folders()
        entered = [folder for folder in by_path if self._is_home_of_program(folder)]
        for wanted in sorted(self._trace.environments):
            entered += self._add_wanted(wanted)
        entered += pythons.inside(self._folder, self._checkout)
        in_named_folders = [environment for folder in named_folders for environment in pythons.inside(folder, folder)]
        other = None if entered else pythons.outside(self._folder, self._checkout)
        if other and not (in_named_folders and other == Path(sys.prefix)):
            entered.append(other)
        entered = list(filter(self._needs.add_dependencies, dict.fromkeys([*entered, *in_named_folders])))
        if entered and conda.is_conda(entered[0]):
            self._variables = conda.activation(entered[0]) | self._variables
        self._own_bins += [f"{folder}/bin" for folder in entered]
        self._own_bins += [f"{folder}/node_modules/.bin" for folder in up_to(self._folder, self._checkout)]
        may_be_used = [*by_path, *entered[1:]] if self._trace.may_test_python else by_path
        for folder in filter(self._needs.add_dependencies, may_be_used):
            self._add_packages(f"{folder}/bin/python", named_folders)

    def _is_home_of_program(self, environment: Path) -> bool:
        return Path(os.path.normpath(self._folder / self._argv[0])).is_relative_to(environment)

    def _add_wanted(self, wanted: Wanted) -> list[Path]:
        """Add what a wrapper asks for. Returns the environment to put on PATH, if there is one."""
        built = built_environments.find(wanted, self._checkout)
        is_sure = wanted.is_named or wanted.tool in map(os.path.basename, self._argv)
        if built.to_build and is_sure:
            what = f"runs {wanted.tool}, in an environment that has not been built"
            remedy = f"Run `{built.to_build}` once in {os.path.normpath(self._checkout / wanted.folder)}."
            raise programs.cannot_start(self._checkout, what, remedy)
        self._variables.update(built.variables)
        if built.skipped:
            self._variables["SOL_TOX_SKIPPED"] = f"{self._variables.get('SOL_TOX_SKIPPED', '')} {built.skipped}"
        shown = list(filter(self._needs.add_dependencies, built.environments))
        for folder in shown:
            self._add_packages(f"{folder}/bin/python", [self._checkout / wanted.folder], tool=wanted.tool)
            base = (folder / "bin/python").resolve()
            if wanted.tool in _SESSION_TOOLS and programs.leads_to_a_tool(base, self._checkout, self._search):
                self._user_bins.append(str(base.parent))  # the tool may look for that Python by name
        return shown[:1] if built.is_entered else []

    def _named_by_path(self) -> list[Path]:
        """The environments in the checkout that a word such as `.tox/py/bin/python` names."""
        folders = [self._folder, self._checkout, *self._named_folders()]
        found = []
        for word in sorted(self._trace.words):
            prefix, is_program, _ = word.rpartition("/bin/")
            relative = prefix.rpartition("$")[2].partition("/")[2] if "$" in prefix else prefix
            if is_program:
                found += [Path(os.path.normpath(folder / relative)) for folder in folders]
        inside = [folder for folder in dict.fromkeys(found) if not self._needs.is_outside(folder)]
        return list(filter(is_environment, inside))

    def _named_folders(self) -> list[Path]:
        """The folders of the tree that the command may change to, as with `cd` or `make -C`."""
        paths = {os.path.normpath(self._folder / word) for word in self._trace.words if not word.startswith("-")}
        return [Path(path) for path in sorted(paths) if path.startswith(f"{self._checkout}/") and os.path.isdir(path)]

    def _add_packages(self, python: str, projects: Iterable[Path] = (), *, tool: str = "") -> Sequence[str]:
        """Watch the packages of a Python that tests may run on, and put the tree before any copy of the project."""
        needs = self._needs
        site_folders = pythons.site_folders(python)
        needs.watched.update(filter(needs.is_outside, site_folders))
        if site.getusersitepackages() in site_folders:
            needs.read_only.add(site.getusersitepackages())
            self._variables["PYTHONUSERBASE"] = site.getuserbase()
        roots = self._roots_of_copies(site_folders, {*up_to(self._folder, self._checkout), *projects})
        if tool == "tox":  # tox itself must not import the work, which may be one of its own dependencies
            known = self._variables.get("SOL_TOX_SOURCES", "").split(os.pathsep)
            self._variables["SOL_TOX_SOURCES"] = os.pathsep.join(filter(None, dict.fromkeys([*known, *roots])))
        else:
            self._import_path += roots
        if roots and tool not in _SESSION_TOOLS:
            needs.bypasses_copy = True
        return site_folders

    def _roots_of_copies(self, site_folders: Sequence[str], projects: set[Path]) -> list[str]:
        """Where the tree has what is installed as a copy. Raises a refusal if tests could only run on the copy."""
        roots = []
        for copy in copies_in(site_folders, self._checkout, projects):
            root = copy.import_root()
            installed = f"would test the copy of {copy.project} in {copy.site_folder}, and not the work"
            if not root:
                raise programs.cannot_start(self._checkout, installed, _COPY_REMEDY)
            if unbuilt := copy.unbuilt_in(root):
                what = f"{installed}: only the copy has the compiled module {unbuilt[0]}"
                raise programs.cannot_start(self._checkout, what, _COPY_REMEDY)
            roots.append(os.path.normpath(root))
        return roots

    # Programs.

    def add_tools(self) -> None:
        """Add the user's tools that the check names, the versions that their shims stand for, and their caches."""
        needs = self._needs
        for version in shims.versions(needs.tools.search.split(os.pathsep), self._folder):
            needs.read_only.update(public_parts(version))
        words = self._trace.words | {"node", "npm", "npx"} if "npm" in self._runners else self._trace.words
        for program in programs.named_tools(words, os.pathsep.join(self._user_bins)):
            needs.add_program(program)
        for cache in self._caches():
            needs.read_only.update(cache.read_only)
            needs.watched.update(cache.watched)
            self._variables.update(cache.variables)
            self._own_bins += cache.bins
        for tool in self._runners.intersection(_SESSION_TOOLS):
            self._add_launcher(tool)

    def _caches(self) -> Iterable[caches.Cache]:
        def uses(runner: str, manifest: str) -> bool:
            return runner in self._runners or bool(nearest_with([manifest], self._folder, self._checkout))

        if uses("go", "go.mod"):
            yield caches.of_go(self._folder, self._checkout)
        if uses("cargo", "Cargo.toml"):
            yield caches.of_cargo(Places.current().cache)
        if uses("npm", "package.json"):
            yield caches.of_node()
        if "pnpm" in self._trace.words or nearest_with(["pnpm-lock.yaml"], self._folder, self._checkout):
            yield caches.of_pnpm()

    def _add_launcher(self, tool: str) -> None:
        """Make tox or nox use its environments as they are."""
        self._needs.read_only.add(str(LAUNCHERS))
        self._import_path.insert(0, str(LAUNCHERS))
        self._variables["TOX_TESTENV_PASSENV"] = "*"  # for tox 3, which cannot load the plugin
        program = shutil.which(tool, path=self._search)
        python, *flags = (shebang(Path(program)) if program else []) or [""]
        if program and any(flag in ("-E", "-I") for flag in flags):
            self._variables[f"SOL_{tool.upper()}_PYTHON"] = python
            self._variables[f"SOL_{tool.upper()}_SCRIPT"] = program
            self._own_bins.insert(0, str(LAUNCHERS / f"{tool}-bin"))

    def add_program(self, check: Check) -> None:
        """Add the check's own program, and the Python that it would run the tests on."""
        needs = self._needs
        trusted = [*needs.mounted, *(str(self._checkout / name) for name in (*needs.snapshots, *needs.linked))]
        program = programs.host_program(needs.workbench, needs.tree, check, search=self._search, trusted=trusted)
        python = None
        if program and programs.lies_beside_python(program):
            python = program
        elif self._trace.may_test_python and not self._runs_in_sessions():
            python = shutil.which("python3", path=self._search)
        for path in filter(None, (program, python)):
            needs.add_program(path)
            if needs.is_outside(path):
                needs.watched.add(os.path.realpath(path))
        if python:
            site_folders = self._add_packages(python, self._named_folders())
            if python == program:
                programs.require_module(self._checkout, python, check.argv, site_folders)

    def add_sources(self) -> None:
        """With no check, a worker may still import the project, whose copy its environment no longer has."""
        if python := shutil.which("python3", path=os.pathsep.join(self._own_bins)):
            copies = copies_in(pythons.site_folders(python), self._checkout, [self._checkout])
            self._import_path += [os.path.normpath(root) for copy in copies if (root := copy.import_root())]

    def _runs_in_sessions(self) -> bool:
        return any(wanted.tool in _SESSION_TOOLS for wanted in self._trace.environments)


def _trace_of(needs: Needs, check: Check) -> Trace:
    read = functools.partial(needs.workbench.store.contents, needs.tree)
    chosen = [f"TOXENV={check.env['TOXENV']}"] if "TOXENV" in check.env else []
    return trace([*chosen, *check.argv], read, cwd=check.cwd)
