"""Says how to start a project's own Python, in words that also work on a colleague's machine."""

from __future__ import annotations

import os
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from sol_kernel.checks.locate import pythons
from sol_kernel.checks.locate.settings import up_to
from sol_kernel.workspace.scan_environments import environments_beside

_LOCK_FILES = {"poetry": "poetry.lock", "pdm": "pdm.lock", "pipenv": "Pipfile"}


@dataclass(frozen=True, kw_only=True)
class ProjectPython:
    argv: tuple[str, ...]  # to be run in the project's folder
    program: Path | None  # what that comes to on this machine; None if the environment is not built
    is_own: bool = True  # False if the project has no environment, so that the kernel's stands in

    def has(self, module: str) -> bool:
        return self.program is not None and pythons.has_any(self.program, [module])


def project_python(folder: Path, checkout: Path, *, needs: str = "pytest") -> ProjectPython:
    """The project's Python. Where it has several environments, the first that has the module `needs`."""
    found = [_inside(environment, folder) for environment in pythons.inside(folder, checkout)]
    for place in up_to(folder, checkout):
        of_pixi = [place / name for name in environments_beside(place, "") if name.startswith(".pixi/")]
        found += [_inside(environment, folder) for environment in of_pixi]
    if found:
        return next((python for python in found if python.has(needs)), found[0])
    other = pythons.outside(folder, checkout)
    for tool, lock_file in _LOCK_FILES.items():
        managed = pythons.managed_by(tool, folder)
        is_unbuilt = (folder / lock_file).exists() and not other
        if shutil.which(tool) and (managed or is_unbuilt):
            return ProjectPython(argv=(tool, "run", "python"), program=managed[0] / "bin/python" if managed else None)
    program = other / "bin/python3" if other else Path(sys.executable)
    return ProjectPython(argv=("python3",), program=program, is_own=other not in (None, Path(sys.prefix)))


def _inside(environment: Path, folder: Path) -> ProjectPython:
    program = environment / "bin/python"
    if environment.parent.parent.name == ".pixi" and shutil.which("pixi"):
        chosen = () if environment.name == "default" else ("-e", environment.name)
        return ProjectPython(argv=("pixi", "run", *chosen, "python"), program=program)
    return ProjectPython(argv=(os.path.relpath(program, folder),), program=program)
