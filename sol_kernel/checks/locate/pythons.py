"""Finds the Python environment that a folder of the checkout uses, and where its packages are."""

from __future__ import annotations

import os
import re
import shutil
import site
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from sol_kernel.checks.locate import conda, managers, shims
from sol_kernel.checks.locate.settings import up_to
from sol_kernel.sandbox.private_files import text_in
from sol_kernel.sandbox.toolchain import is_installation, layered_on
from sol_kernel.workspace.scan_environments import environments_beside, is_environment

_USUAL_NAMES = (".venv", "venv", "env", ".env")
_PIXI_DEFAULT = ".pixi/envs/default"
_TOOL_RECEIPTS = ("pipx_metadata.json", "uv-receipt.toml")
_TEST_TOOLS = ("pytest", "django")
_MANAGERS = {
    "poetry": (("pyproject.toml",), managers.poetry_environments),
    "pdm": (("pyproject.toml",), managers.pdm_environments),
    "pipenv": (("Pipfile",), managers.pipenv_environments),
    "hatch": (("pyproject.toml", "hatch.toml"), managers.hatch_environments),
}


def inside(folder: Path, checkout: Path) -> list[Path]:
    """The environments in this folder and in those above it, the nearest and the most usual name first."""
    found = []
    for place in up_to(folder, checkout):
        names = [name for name in environments_beside(place, "") if "/" not in name or name == _PIXI_DEFAULT]
        usual = [name for name in _USUAL_NAMES if name in names]
        found += [place / name for name in dict.fromkeys([*usual, *names])]
    return found


def managed_by(tool: str, project: Path) -> list[Path]:
    """The environments that Poetry, PDM, Pipenv or Hatch made for this project, the likeliest first."""
    signs, find = _MANAGERS[tool]
    return find(project) if any(os.path.isfile(project / name) for name in signs) else []


def outside(folder: Path, checkout: Path) -> Path | None:
    """The environment that serves a folder which has none inside the checkout. None leaves it to PATH."""
    return next(_candidates(folder, checkout), None)


def _candidates(folder: Path, checkout: Path) -> Iterator[Path]:
    # A kernel inherits the variables of the shell that started Jupyter, which says nothing of this project.
    is_kernel = "JPY_PARENT_PID" in os.environ and is_environment(sys.prefix)
    active = activated()
    if active and not is_kernel and active != Path(sys.prefix):
        yield active
    for place in up_to(folder, checkout):
        for tool in _MANAGERS:
            yield from managed_by(tool, place)
        if named := conda.of_project(place):
            yield named
    pinned = None if is_kernel else shims.pinned_python(os.get_exec_path(), folder, checkout)
    if pinned and active != Path(sys.prefix) and has_any(pinned / "bin/python3", _TEST_TOOLS):
        yield pinned
    if active == Path(sys.prefix) or conda.is_conda(Path(sys.prefix)):
        yield Path(sys.prefix)
    elif _is_installed_as_a_tool():  # then our own Python has none of the project's packages
        yield from _first_on_path(folder)


def activated() -> Path | None:
    """The environment of the user's shell. conda's base does not count, since every shell has it."""
    names = ["VIRTUAL_ENV"] if os.environ.get("CONDA_DEFAULT_ENV") == "base" else ["VIRTUAL_ENV", "CONDA_PREFIX"]
    named = [Path(os.environ.get(name, "")) for name in names]
    return next((path for path in named if path.is_absolute() and is_environment(path)), None)


def _is_installed_as_a_tool() -> bool:
    return any(os.path.exists(f"{sys.prefix}/{name}") for name in _TOOL_RECEIPTS)


def _first_on_path(folder: Path) -> Iterator[Path]:
    """Yields the installation of the user's own `python3`, if it can run tests."""
    python = shutil.which("python3", path=os.pathsep.join(shims.resolved(os.get_exec_path(), folder)))
    if python and is_installation(prefix := Path(python).parent.parent) and has_any(python, _TEST_TOOLS):
        yield prefix


def has_any(python: Path | str, modules: Iterable[str]) -> bool:
    """Whether this Python has one of these packages."""
    folders = site_folders(str(python))
    return any(os.path.isdir(f"{folder}/{module}") for module in modules for folder in folders)


def site_folders(program: str) -> tuple[str, ...]:
    """The folders of packages of the Python that a program lies beside."""
    prefix = Path(program).parent.parent
    interpreter = Path(program)
    sees_system = True
    if os.path.exists(prefix / "pyvenv.cfg"):
        interpreter = prefix / "bin/python3"
        sees_system = bool(re.search(r"(?i)include-system-site-packages *= *true", text_in(prefix / "pyvenv.cfg")))
    prefixes = [prefix, *layered_on(prefix)]
    if sees_system:
        system = Path(os.path.realpath(interpreter)).parent.parent
        prefixes += [system, system / "local"]
    found: set[str] = set()
    for place in prefixes:
        folders = place.glob("lib/python3*/*-packages")
        found.update(str(folder) for folder in folders if not folder.parent.is_symlink())  # conda's python3.1
    if found and sees_system and os.path.isdir(site.getusersitepackages()):
        found.add(site.getusersitepackages())
    return tuple(sorted(found))
