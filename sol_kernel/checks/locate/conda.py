"""Finds conda's environments by name, and the variables that activating one sets."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from sol_kernel.base.secret_rules.settings import secrets_in_setting
from sol_kernel.checks.locate.settings import json_in, table_at
from sol_kernel.sandbox.private_files import has_login, text_in

MANIFESTS = ("environment.yml", "environment.yaml", "environment-dev.yml", "environment-dev.yaml")
_USUAL_ROOTS = ("miniforge3", "miniconda3", "anaconda3", "mambaforge", "micromamba", ".local/share/mamba", ".conda")
_NAME_IN_MANIFEST = re.compile(r"""^name *: *["']?([\w.+-]+)""", re.MULTILINE)
_EXPORT = re.compile(r"^([ \t]*)export +(\w+)(?:=(\S.*))?$", re.MULTILINE)
_PREFIX_VARIABLE = re.compile(r"\$\{CONDA_PREFIX\}|\$CONDA_PREFIX\b")
_NOT_TAKEN = re.compile(r"PATH|HOME|TMPDIR|PYTHONPATH|_.*|.*CONDA_BACKUP.*")  # ours to set, or conda's own notes


def is_conda(prefix: Path) -> bool:
    return os.path.isdir(prefix / "conda-meta")


def named(name: str) -> Path | None:
    """The environment that `conda activate NAME` would choose."""
    if name == "base":
        return next(filter(is_conda, _roots()), None)
    if not re.fullmatch(r"\w[\w.+-]*", name):
        return None
    stores = [os.environ.get(variable, "") for variable in ("CONDA_ENVS_PATH", "CONDA_ENVS_DIRS")]
    candidates = [Path(store, name) for store in os.pathsep.join(stores).split(os.pathsep) if store]
    candidates += [root / "envs" / name for root in _roots()]
    known = [os.environ.get("CONDA_PREFIX", ""), *text_in(Path.home() / ".conda/environments.txt").splitlines()]
    candidates += [path for path in map(Path, known) if path.name == name and path.is_absolute()]
    return next(filter(is_conda, candidates), None)


def of_project(project: Path) -> Path | None:
    """The environment that the project's environment.yml names, if it was created."""
    for manifest in MANIFESTS:
        match = _NAME_IN_MANIFEST.search(text_in(project / manifest))
        if match and match[1] != "base" and (prefix := named(match[1])):
            return prefix
    return None


def _roots() -> Iterator[Path]:
    for variable in ("MAMBA_ROOT_PREFIX", "CONDA_ROOT"):
        if root := os.environ.get(variable):
            yield Path(root)
    for program in (os.environ.get("CONDA_EXE"), shutil.which("conda"), shutil.which("mamba")):
        if program:
            yield Path(program).resolve().parent.parent
    yield from (Path.home() / name for name in _USUAL_ROOTS)
    yield Path("/opt/conda")


def activation(prefix: Path) -> dict[str, str]:
    """The variables that activation sets, except any that holds a secret. Its scripts are read, and never run."""
    is_active = os.environ.get("CONDA_PREFIX") == str(prefix)
    variables = {}
    for file in sorted(prefix.glob("etc/conda/env_vars.d/*.json")):
        variables.update(json_in(file))
    for script in sorted(prefix.glob("etc/conda/activate.d/*.sh")):
        variables.update(_exported(text_in(script), prefix, is_active=is_active))
    variables.update(table_at(json_in(prefix / "conda-meta/state"), "env_vars"))
    kept = {name: value for name, value in variables.items() if isinstance(value, str) and _may_pass(name, value)}
    return {**kept, "CONDA_PREFIX": str(prefix), "CONDA_DEFAULT_ENV": prefix.name}


def _exported(script: str, prefix: Path, *, is_active: bool) -> Iterator[tuple[str, str]]:
    for indent, name, written in _EXPORT.findall(script):
        if is_active and name in os.environ:
            yield name, os.environ[name]
            continue
        unquoted = re.sub(r"""["']|\s+#.*""", "", written).strip()
        value = _PREFIX_VARIABLE.sub(lambda _: str(prefix), unquoted)
        value = re.sub(rf":?\$(?:{name}\b|\{{{name}(?::-)?\}}):?", "", value)  # its earlier value, which is none
        is_literal = bool(value) and not re.search(r"[$`;]", value)
        # An indented line is under a condition, which nearly always asks whether that path exists.
        if is_literal and (not indent or os.path.exists(value)):
            yield name, value


def _may_pass(name: str, value: str) -> bool:
    if not re.fullmatch(r"\w+", name) or _NOT_TAKEN.fullmatch(name) or "\0" in value:
        return False
    return not has_login(value) and not secrets_in_setting(name, value)
