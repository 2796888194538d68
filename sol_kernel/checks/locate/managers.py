"""Finds the environments that Poetry, PDM, Hatch and Pipenv keep outside a project.

Each names the folder after a hash of the project's path. Each function returns the likeliest first.
"""

from __future__ import annotations

import base64
import glob
import hashlib
import os
from collections.abc import Iterable
from pathlib import Path

import platformdirs

from sol_kernel.checks.locate.settings import folder_from, text_at, toml_in, value_at
from sol_kernel.sandbox.private_files import text_in
from sol_kernel.workspace.scan_environments import is_environment

_HASH_LENGTH = 8


def poetry_environments(project: Path) -> list[Path]:
    cache = _poetry_setting(project, "cache-dir") or str(platformdirs.user_cache_path("pypoetry"))
    named = _poetry_setting(project, "virtualenvs", "path") or "{cache-dir}/virtualenvs"
    store = project / os.path.expanduser(named.replace("{cache-dir}", cache))
    found = _newest_first(store, f"*-{_hash('sha256', project)}-py*")
    chosen = toml_in(store / "envs.toml")  # by `poetry env use`

    def is_chosen(environment: Path) -> bool:
        name, _, version = environment.name.rpartition("-py")
        return text_at(chosen, name, "minor") == version

    return [*filter(is_chosen, found), *(other for other in found if not is_chosen(other))]


def poetry_makes_environments(project: Path) -> bool:
    return _poetry_setting(project, "virtualenvs", "create").casefold() not in ("false", "0")


def _poetry_setting(project: Path, *keys: str) -> str:
    variable = "_".join(("poetry", *keys)).replace("-", "_").upper()
    if given := os.environ.get(variable):
        return given
    own = folder_from("POETRY_CONFIG_DIR", platformdirs.user_config_path("pypoetry"))
    for file in (project / "poetry.toml", own / "config.toml"):
        value = value_at(toml_in(file), *keys)
        if value is not None:
            return str(value).replace("\0", "")
    return ""


def pdm_environments(project: Path) -> list[Path]:
    saved = text_in(project / ".pdm-python").strip()  # by `pdm use`
    chosen = (project / saved).parent.parent
    if saved and is_environment(chosen):
        return [Path(os.path.normpath(chosen))]
    named = text_at(toml_in(platformdirs.user_config_path("pdm") / "config.toml"), "venv", "location")
    store = folder_from("PDM_VENV_LOCATION", Path(named) if named else platformdirs.user_data_path("pdm") / "venvs")
    return _newest_first(store, f"*-{_hash('md5', project)}-*")


def pipenv_environments(project: Path) -> list[Path]:
    data = folder_from("XDG_DATA_HOME", Path.home() / ".local/share")
    store = folder_from("WORKON_HOME", data / "virtualenvs")
    return _newest_first(store, f"*-{_hash('sha256', project / 'Pipfile')}*")


def hatch_environments(project: Path, name: str = "default") -> list[Path]:
    """Those with this name, or else those of the matrix with this name."""
    pyproject = toml_in(project / "pyproject.toml")
    for settings in (toml_in(project / "hatch.toml"), value_at(pyproject, "tool", "hatch")):
        if path := text_at(settings, "envs", name, "path"):
            return _environments([Path(os.path.normpath(project / path))])
    own = toml_in(folder_from("HATCH_CONFIG", platformdirs.user_config_path("hatch") / "config.toml"))
    data = folder_from("HATCH_DATA_DIR", Path(text_at(own, "dirs", "data") or platformdirs.user_data_path("hatch")))
    store = project / os.path.expanduser(text_at(own, "dirs", "env", "virtual") or data / "env/virtual")
    is_flat = store.is_relative_to(project) or store == Path.home() / ".virtualenvs"
    if name == "default":
        written = text_at(pyproject, "project", "name").casefold()
        name = written.replace("_", "-").replace(".", "-") or f"{_hash('sha256', project)}-unmanaged"
    pattern = glob.escape(name) if is_flat else f"*/{_hash('sha256', project)}/{glob.escape(name)}"
    return [] if "/" in name else _newest_first(store, pattern) or _newest_first(store, f"{pattern}.*")


def _hash(algorithm: str, path: Path) -> str:
    digest = hashlib.new(algorithm, os.fsencode(path), usedforsecurity=False).digest()
    return base64.urlsafe_b64encode(digest).decode()[:_HASH_LENGTH]


def _newest_first(store: Path, pattern: str) -> list[Path]:
    found = _environments(Path(os.path.normpath(store / name)) for name in glob.glob(pattern, root_dir=store))
    return sorted(found, key=os.path.getmtime, reverse=True)


def _environments(folders: Iterable[Path]) -> list[Path]:
    return list(filter(is_environment, folders))
