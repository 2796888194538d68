"""Finds the versions that pyenv, asdf, mise and Volta would choose in a folder.

Their shims read settings in the home folder and may download, so the sandbox gets the real programs instead.
"""

from __future__ import annotations

import itertools
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from sol_kernel.base import disk
from sol_kernel.checks.locate.settings import folder_from, json_in, nearest_with, strings_in, table_at, text_at, toml_in
from sol_kernel.sandbox.private_files import text_in

_VERSION = re.compile(r"\w[\w.+-]{0,99}(?:/envs/\w[\w.+-]{0,99})?")  # and no path, since a clone writes these
_ONE_LANGUAGE = {"PYENV": ".python-version", "NODENV": ".node-version", "RBENV": ".ruby-version"}
_MISE_FILES = ("mise.local.toml", ".mise.local.toml", "mise.toml", ".mise.toml", ".config/mise/config.toml")
_MISE_ALIASES = {"nodejs": "node", "golang": "go"}


def resolved(search: Iterable[str], folder: Path) -> list[str]:
    """The entries of a PATH, with the programs that each folder of shims stands for just before it."""
    entries = []
    for entry in search:
        entries += [str(_bin_of(version)) for version in _behind(Path(entry), folder)]
        entries.append(entry)
    return entries


def versions(search: Iterable[str], folder: Path) -> list[Path]:
    """The installed versions that the shims on a PATH stand for."""
    return [version for entry in search for version in _behind(Path(entry), folder)]


def pinned_python(search: Iterable[str], folder: Path, checkout: Path) -> Path | None:
    """The Python that pyenv is told to use by the user's shell, or by a file of the project's."""
    if not os.environ.get("PYENV_VERSION") and not nearest_with([".python-version"], folder, checkout):
        return None
    return next((version for version in versions(search, folder) if (version / "bin/python3").exists()), None)


def _behind(entry: Path, folder: Path) -> Iterator[Path]:
    root = entry.parent
    if entry.name == "shims" and os.path.isdir(root / "versions"):
        yield from _of_one_language(root, folder)
    elif entry.name == "shims" and os.path.isdir(root / "installs"):
        yield from _of_many_languages(root, folder)
    elif entry.name == "bin" and os.path.isdir(root / "tools/image"):
        yield from _of_volta(root, folder)


def _bin_of(version: Path) -> Path:
    nested = itertools.chain([version / "bin"], version.glob("*/bin"))
    return next(filter(Path.is_dir, nested), version)


def _of_one_language(root: Path, folder: Path) -> Iterator[Path]:
    manager = next((name for name in _ONE_LANGUAGE if name.casefold() in root.name), "PYENV")
    texts = [os.environ.get(f"{manager}_VERSION", "").replace(":", "\n")]
    texts += [text_in(place / _ONE_LANGUAGE[manager]) for place in (folder, *folder.parents)]
    texts.append(text_in(root / "version"))
    chosen = next(filter(str.strip, texts), "")
    return _installed(root / "versions", re.sub("#.*", "", chosen).split())


def _of_many_languages(root: Path, folder: Path) -> Iterator[Path]:
    chosen: dict[str, list[str]] = {}
    settings = folder_from("XDG_CONFIG_HOME", Path.home() / ".config") / "mise/config.toml"
    for place in (folder, *folder.parents, Path.home()):
        for name in _MISE_FILES:
            chosen = _mise_tools(place / name) | chosen
        chosen = _tool_versions(place / ".tool-versions") | chosen
    chosen = _mise_tools(settings) | chosen
    for tool in disk.children(root / "installs"):
        given = os.environ.get(f"ASDF_{tool.name.upper()}_VERSION", "").split()
        yield from _installed(tool, given or chosen.get(_MISE_ALIASES.get(tool.name, tool.name), []))


def _tool_versions(file: Path) -> dict[str, list[str]]:
    rows = [line.split() for line in re.sub("#.*", "", text_in(file)).splitlines()]
    return {_MISE_ALIASES.get(row[0], row[0]): row[1:] for row in rows if row}


def _mise_tools(file: Path) -> dict[str, list[str]]:
    tools = {}
    for name, wanted in table_at(toml_in(file), "tools").items():
        installed_as = re.sub("[:/@]+", "-", _MISE_ALIASES.get(name, name))
        tools[installed_as] = strings_in(text_at(wanted, "version") or wanted)
    return tools


def _of_volta(root: Path, folder: Path) -> Iterator[Path]:
    platform = json_in(root / "tools/user/platform.json")
    chosen = {**platform, "node": text_at(platform, "node", "runtime"), "npm": text_at(platform, "node", "npm")}
    for place in reversed((folder, *folder.parents)):
        chosen.update(table_at(json_in(place / "package.json"), "volta"))
    for tool in ("npm", "pnpm", "yarn", "node"):  # a chosen npm goes before the one that comes with node
        yield from _installed(root / "tools/image" / tool, strings_in(chosen.get(tool)))
    yield from sorted(programs.parent for programs in root.glob("tools/image/packages/*/bin"))


def _installed(store: Path, wanted: Iterable[str]) -> Iterator[Path]:
    """Each version's folder. `3.12` stands for the newest 3.12.x."""
    for version in filter(_VERSION.fullmatch, wanted):
        matching = [*store.glob(version)] or [*store.glob(f"{version}.*")]
        if matching:
            yield max(matching, key=lambda path: [int(number) for number in re.findall(r"\d+", path.name)]).resolve()
