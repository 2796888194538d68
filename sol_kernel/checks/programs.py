"""Finds a check's program on the host, and the Python packages that it would import."""

from __future__ import annotations

import functools
import json
import os
import re
import shutil
import site
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from sol_kernel.base.codes import RefusalCode
from sol_kernel.base.refusal import Refusal
from sol_kernel.checks.commands import trace
from sol_kernel.checks.runners import RUNNERS
from sol_kernel.checks.workbench import Workbench
from sol_kernel.sandbox.toolchain import is_installation, layered_on
from sol_kernel.workspace.objects import LINK


@dataclass(frozen=True, kw_only=True)
class Programs:
    """What a check runs from the host."""

    paths: frozenset[str] = frozenset()  # its own program, and the Python that it uses
    site_folders: tuple[str, ...] = ()  # where that Python finds packages


def find_programs(
    workbench: Workbench, tree: str, argv: Sequence[str], *, search: str, trusted: Sequence[str]
) -> Programs:
    """Raises a refusal if the check plainly cannot start.

    `search` is the check's PATH, and `trusted` are more folders that its program may come from.
    """
    program = _host_program(workbench, tree, argv[0], search=search, trusted=trusted)
    python = None
    if program and _lies_beside_python(program):
        python = program
    elif _imports_the_project(workbench, tree, argv):
        python = shutil.which("python3", path=search)
    site_folders = _site_folders(python) if python else ()
    if program and python == program:
        _require_module(workbench.checkout, program, argv, site_folders)
    return Programs(paths=frozenset(path for path in (program, python) if path), site_folders=site_folders)


def holds_a_copy(site_folders: Sequence[str], checkout: Path) -> bool:
    """Whether the project is installed as a copy, which tests would import in place of the work."""
    for folder in site_folders:
        for record in Path(folder).glob("*.dist-info/direct_url.json"):
            with suppress(ValueError, LookupError):
                origin = json.loads(record.read_bytes())
                if origin["url"].rstrip("/") == checkout.as_uri() and not origin["dir_info"].get("editable"):
                    return True
    return False


def _host_program(workbench: Workbench, tree: str, name: str, *, search: str, trusted: Sequence[str]) -> str | None:
    """The check's program on the host; None if it is a script of the tree's own."""
    checkout = workbench.checkout

    def refusal(why: str, remedy: str) -> Refusal:
        problem = f"The check in {checkout}/sol.toml runs {name!r}, {why}."
        return Refusal(RefusalCode.CHECK_CANNOT_START, problem, remedy)

    path = os.path.normpath(checkout / name) if "/" in name else shutil.which(name, path=search)
    if not path or not os.path.isfile(path):
        remedy = "Give argv one word for each item." if " " in name else "Install it, or fix argv."
        raise refusal("which does not exist", remedy)
    if not os.access(path, os.X_OK):
        raise refusal("which is not executable", "Run `chmod +x` on it, or put its interpreter first in argv.")
    if _is_in_tree(workbench, tree, Path(path)):
        return None
    if not _may_be_mounted(Path(path), checkout, search=search, trusted=trusted):
        raise refusal("which the sandbox cannot see", "List its folder under sandbox.read_only in config.toml.")
    return path


def _is_in_tree(workbench: Workbench, tree: str, program: Path) -> bool:
    checkout = workbench.checkout
    if not program.is_relative_to(checkout):
        return False
    entry = workbench.store.lookup(tree, os.path.relpath(program, checkout))
    if not entry:
        return False
    return entry.mode != LINK or program.resolve().is_relative_to(checkout)


def _may_be_mounted(program: Path, checkout: Path, *, search: str, trusted: Sequence[str]) -> bool:
    """sol.toml comes with a clone, so it may not bring a new part of the host into the sandbox."""
    folder = program.parent
    if str(folder) in search.split(os.pathsep) or any(program.is_relative_to(place) for place in trusted):
        return True
    return not folder.is_relative_to(checkout) and is_installation(folder.parent)


def _lies_beside_python(program: str) -> bool:
    prefixes = [runner.python.program_prefix for runner in RUNNERS if runner.python]
    return any(os.path.basename(program).startswith(prefix) for prefix in prefixes if prefix)


def _imports_the_project(workbench: Workbench, tree: str, argv: Sequence[str]) -> bool:
    found = trace(argv, functools.partial(workbench.store.contents, tree))
    return any(runner.python and runner.python.imports_project for runner in found.runners)


def _require_module(checkout: Path, python: str, argv: Sequence[str], site_folders: Sequence[str]) -> None:
    """Raises a refusal for `python -m RUNNER`, if that Python lacks the runner."""
    if not site_folders:  # an installation of an unknown layout
        return
    for runner in RUNNERS:
        is_required = runner.python and runner.python.must_be_installed and tuple(argv[1:3]) == ("-m", runner.name)
        if is_required and not any(os.path.isdir(f"{folder}/{runner.name}") for folder in site_folders):
            problem = f"The check in {checkout}/sol.toml runs {runner.name}, which {python} does not have."
            raise Refusal(RefusalCode.CHECK_CANNOT_START, problem, f"Install {runner.name} there.")


def _site_folders(program: str) -> tuple[str, ...]:
    """The folders of packages of the Python that a program lies beside."""
    prefix = Path(program).parent.parent
    venv_config = prefix / "pyvenv.cfg"
    interpreter = Path(program)
    sees_system = True
    if venv_config.exists():
        interpreter = prefix / "bin/python3"
        sees_system = bool(re.search(rb"(?i)include-system-site-packages *= *true", venv_config.read_bytes()))
    prefixes = [prefix, *layered_on(prefix)]
    if sees_system:
        system = Path(os.path.realpath(interpreter)).parent.parent
        prefixes += [system, system / "local"]
    found: set[str] = set()
    for place in prefixes:
        found.update(map(str, place.glob("lib/python3*/*-packages")))
    if found and sees_system and os.path.isdir(site.getusersitepackages()):
        found.add(site.getusersitepackages())
    return tuple(sorted(found))
