"""Finds where a project's sol.toml belongs, and the checks that it should have."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from sol_kernel.base.places import find_checkout
from sol_kernel.checks.environment import manifests_among
from sol_kernel.checks.runners import RUNNERS
from sol_kernel.checks.runners.runner import file_matches
from sol_kernel.domain.config import Check
from sol_kernel.domain.config_files import read_project

_DEEPEST = 2  # folders below the root, as in `packages/api`
_MOST_SUBPROJECTS = 12
_NEVER_PROJECTS = re.compile(
    r"\..*|node_modules|vendor|third[_-]party|examples?|samples?|docs?|tests?|fixtures|templates?|bench(?:marks?|es)?"
    r"|build|dist|target|v?env|site-packages"
)
# What marks the root of a workspace, whose members need one another.
_WORKSPACES = {
    "package.json": {"pnpm-workspace.yaml": rb"", "package.json": rb'"workspaces"'},
    "pyproject.toml": {"pyproject.toml": rb"\[tool\.uv\.workspace\]"},
    "Cargo.toml": {"Cargo.toml": rb"(?m)^\[workspace"},
    "go.mod": {"go.work": rb""},
}
_POINTS_UP = rb"""(?m)(?:["' =:]|^)\.\.[/"']"""
_INSTALLED = {"package.json": ("node_modules",), "pyproject.toml": (".venv", "venv"), "setup.py": (".venv", "venv")}


def root_for(start: Path) -> Path:
    """The folder whose sol.toml serves the project at `start`. That is the project's own, if it needs nothing above."""
    checkout = find_checkout(start)
    project = project_at(start, checkout)
    if is_served(project, checkout):
        return checkout
    above = [folder for folder in project.parents if folder.is_relative_to(checkout)]
    for folder in above:
        if _is_workspace_of(folder, project):
            return folder
    borrows = any(_holds_dependencies_of(folder, project) for folder in above)
    points_up = any(file_matches(project / name, _POINTS_UP) for name in _manifests(project))
    return checkout if borrows or points_up else project


def is_served(project: Path, root: Path) -> bool:
    """Whether the project is the root's own, or the root's sol.toml has a check that runs in it or above it."""
    return project == root or any(
        project.is_relative_to(root / check.cwd) for check in read_project(root).checks.values()
    )


def project_at(start: Path, root: Path) -> Path:
    """The nearest folder from `start` up to `root` that has a manifest and tests, or else `root`."""
    folders = [folder for folder in (start, *start.parents) if folder.is_relative_to(root) and folder != root]
    return next((folder for folder in folders if _manifests(folder) and _suggested(folder)), root)


def _manifests(folder: Path) -> list[str]:
    return manifests_among(os.listdir(folder)) if os.access(folder, os.R_OK) else []


def _is_workspace_of(folder: Path, project: Path) -> bool:
    marks = (marks for manifest, marks in _WORKSPACES.items() if (project / manifest).exists())
    return any(file_matches(folder / name, pattern) for one in marks for name, pattern in one.items())


def _holds_dependencies_of(folder: Path, project: Path) -> bool:
    for manifest, names in _INSTALLED.items():
        has_its_own = any((project / name).exists() for name in names)
        if (project / manifest).exists() and not has_its_own and any((folder / name).exists() for name in names):
            return True
    return False


def checks_for(root: Path, project: Path) -> dict[str, Check]:
    """By name. At the root, that includes the subprojects in each language for which the root itself has no tests."""
    found = {(project, language): check for language, check in _suggested(project).items()}
    if project == root:
        covered = {language for _, language in found}
        for folder in list(_subprojects(root))[:_MOST_SUBPROJECTS]:
            own = _suggested(folder).items()
            found |= {(folder, language): check for language, check in own if language not in covered}
    found = found or {(project, name): check for name, check in _suggested(project, last_resort=True).items()}
    checks = {}
    for (folder, language), check in found.items():
        cwd = folder.relative_to(root).as_posix()
        has_several = sum(1 for other, _ in found if other == folder) > 1
        name = language if folder == root else re.sub(r"\W+", "-", f"{cwd}-{language}" if has_several else cwd)
        checks["unit" if len(found) == 1 else name] = replace(check, cwd=os.path.normpath(f"{cwd}/{check.cwd}"))
    return checks


def _suggested(folder: Path, *, last_resort: bool = False) -> dict[str, Check]:
    """The check of each test tool that the folder seems to use, by its language."""
    found: dict[str, Check] = {}
    for runner in RUNNERS:
        suggestion = runner.suggestion
        if suggestion and suggestion.last_resort == last_resort and (check := suggestion.check(folder)):
            found[suggestion.name] = check
    return found


def _subprojects(folder: Path, depth: int = 1) -> Iterator[Path]:
    for child in sorted(folder.iterdir()):
        if _NEVER_PROJECTS.fullmatch(child.name) or child.is_symlink() or not child.is_dir():
            continue
        if os.path.exists(child / ".git") or not os.access(child, os.R_OK | os.X_OK):  # a submodule is another's work
            continue
        if _manifests(child):
            yield child
        elif depth < _DEEPEST:
            yield from _subprojects(child, depth + 1)
