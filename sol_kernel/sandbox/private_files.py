"""Keeps out of the sandbox the credentials that tools store inside their own installations and caches."""

from __future__ import annotations

import functools
import glob
import os
import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from sol_kernel.base.secret_rules.settings import assigned_secrets

# Globs below an installation. These hold logins, or the addresses that packages came from.
_ALWAYS_PRIVATE = ("pip.conf", "uv.toml", "etc/npmrc", "etc/pip.conf", ".npmrc", "credentials.toml", "auth.toml")
_PRIVATE_IN_CONDA = (".condarc", "condarc", "condarc.d", ".mambarc", "pkgs", "envs")
# These are needed, and are private only if they do hold a password.
_RECORDS = ("conda-meta/history", "conda-meta/*.json", "uv-receipt.toml", "pipx_metadata.json")
_SETTINGS = ("conda-meta/state", "etc/conda/activate.d/*", "etc/conda/env_vars.d/*")
_NESTED_INSTALLATIONS = ("versions/*", "versions/*/envs/*", "installs/*/*")  # of a version manager
_PROJECT_SIGNS = (".git", "pyproject.toml", "setup.py", "requirements.txt")
_VENV_PARTS = ("bin", "include", "lib", "lib64", "share", "pyvenv.cfg")
# A password or a long token before the host, or a token of anaconda.org's in the path.
_LOGIN_IN_URL = re.compile(r"://(?:[^/\s:@\"']*:[^/\s@\"']+|[^/\s:@\"']{20,})@|://[^/\s\"']+/t/[\w-]{8,}/")
_REMEMBERED_FILES = 8192


def has_login(text: str) -> bool:
    """Whether the text has an address with a password or a token in it."""
    return _LOGIN_IN_URL.search(text) is not None


def public_parts(installation: Path) -> list[str]:
    """Returns the installation's path or, if it holds something private, the paths of all else in it."""
    return without(installation, private_in(installation))


def private_in(installation: Path) -> set[str]:
    """Returns the relative paths that must stay out of the sandbox."""
    private = _private_directly_in(installation)
    if (installation / "shims").is_dir():
        for nested in _matches(installation, _NESTED_INSTALLATIONS):
            if not (installation / nested).is_symlink():
                private.update(f"{nested}/{name}" for name in _private_directly_in(installation / nested))
    return private


def _private_directly_in(prefix: Path) -> set[str]:
    private = set(_matches(prefix, _ALWAYS_PRIVATE))
    private.update(files_with_logins(prefix, _RECORDS))
    if (prefix / "conda-meta").is_dir():
        private.update(_matches(prefix, _PRIVATE_IN_CONDA))
        private.update(name for name in _matches(prefix, _SETTINGS) if _sets_a_secret(prefix / name))
    if (prefix / "pyvenv.cfg").exists() and _matches(prefix, _PROJECT_SIGNS):  # made with `python -m venv .`
        private.update(name for name in os.listdir(prefix) if name not in _VENV_PARTS)
    return private


def files_with_logins(folder: Path, patterns: Iterable[str]) -> Iterator[str]:
    """Yields the relative path of each file that a glob matches, and that has a password in an address."""
    for name in _matches(folder, patterns):
        path = folder / name
        if os.path.isfile(path) and _file_has_login(path, path.stat().st_ctime_ns):
            yield name


def without(folder: Path, private: Collection[str]) -> list[str]:
    """Returns the fewest paths that cover all of a folder but these relative ones."""
    if not private:
        return [str(folder)]
    kept = []
    for name in sorted(os.listdir(folder)):
        if name not in private:
            below = [path.removeprefix(f"{name}/") for path in private if path.startswith(f"{name}/")]
            kept += without(folder / name, below)
    return kept


def _matches(folder: Path, patterns: Iterable[str]) -> list[str]:
    names = []
    for pattern in patterns:
        if "*" in pattern:
            names += glob.glob(pattern, root_dir=folder)
        elif os.path.lexists(f"{folder}/{pattern}"):
            names.append(pattern)
    return names


@functools.lru_cache(maxsize=_REMEMBERED_FILES)
def _file_has_login(path: Path, _changed_ns: int) -> bool:
    return has_login(text_in(path))


def _sets_a_secret(path: Path) -> bool:
    text = text_in(path)
    return has_login(text) or any("$" not in value for value in assigned_secrets(text))


def text_in(path: Path) -> str:
    """Returns the text of a regular file, with plain line ends. Empty if there is none that can be read."""
    try:
        return path.read_text(encoding="utf-8-sig", errors="replace") if path.is_file() else ""
    except OSError:
        return ""
