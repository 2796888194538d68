"""A writable stand-in for a folder of dependencies, where there are no overlays.

A mirror has real folders in the places where tools write, and links to the original for all else.
"""

from __future__ import annotations

import os
import shutil
from collections.abc import Collection, Mapping
from pathlib import Path

NODE_MODULES = "node_modules"
NODE_CACHES = (".cache", ".tmp", ".vite", ".vite-temp", ".vitest")
_ENVIRONMENTS = (".", "*", "envs/*")  # the folder itself, or those in .tox, .nox or .pixi
_MOST_ENTRIES_OF_AN_OPEN_PACKAGE = 200  # each costs a link in every run
_LARGEST_COPIED_FILE = 1 << 16


def site_folders(source: Path) -> list[str]:
    """Returns the site-packages of each Python environment in a folder of dependencies, relative to it."""
    if source.name == NODE_MODULES:
        return []
    found = (site for place in _ENVIRONMENTS for site in source.glob(f"{place}/lib/python*/site-packages"))
    real_source = source.resolve()
    relatives = {site.relative_to(source).as_posix() for site in found}
    return sorted(site for site in relatives if (source / site).resolve() == real_source / site)


def make_mirror(source: Path, mirror: Path, *, shown_at: Mapping[str, Path], also_open: Collection[str] = ()) -> None:
    """Make `mirror`, which must not exist yet.

    `shown_at` says where the program finds the original: "." for all of it, and maybe some of its folders apart.
    The folders in `also_open` are real too.
    """
    sites = site_folders(source)
    # These hold the locks and records of tox and the like, which are rewritten in place.
    tops = {".", *(str(Path(site).parents[2]) for site in sites)}
    folders = {*tops, *also_open, *sites}
    for site in sites:
        folders.update(_packages(source, site))
    if source.name == NODE_MODULES:
        folders.update(name for name in NODE_CACHES if _is_real_folder(source / name))
    folders.update(str(above) for folder in list(folders) for above in Path(folder).parents)

    for folder in folders:
        (mirror / folder).mkdir(parents=True, exist_ok=True)
        origin = _origin_of(folder, shown_at)
        prefix = "" if folder == "." else f"{folder}/"
        with os.scandir(source / folder) as entries:
            for entry in entries:
                relative = prefix + entry.name
                if relative in folders:
                    continue
                copy = f"{mirror}/{relative}"
                if entry.is_symlink() and not climbs_out(relative, os.readlink(entry)):
                    os.symlink(os.readlink(entry), copy)
                elif folder in tops and _is_small_file(entry):
                    shutil.copy2(entry, copy)
                else:
                    os.symlink(f"{origin}/{entry.name}", copy)


def climbs_out(link: str, target: str) -> bool:
    """Whether the link at this relative path leads above the folder that the path starts from."""
    return os.path.normpath(os.path.join(os.path.dirname(link), target)).split("/")[0] == ".."


def _packages(source: Path, site: str) -> list[str]:
    """Returns the top folder of each package that is small enough to open."""
    with os.scandir(source / site) as entries:
        folders = [entry for entry in entries if entry.is_dir(follow_symlinks=False)]
    packages = (entry for entry in folders if entry.name.isidentifier() and entry.name != "__pycache__")
    return [f"{site}/{entry.name}" for entry in packages if len(os.listdir(entry)) <= _MOST_ENTRIES_OF_AN_OPEN_PACKAGE]


def _origin_of(folder: str, shown_at: Mapping[str, Path]) -> Path:
    path = Path(folder)
    nearest = next(above for above in (path, *path.parents) if str(above) in shown_at)
    return shown_at[str(nearest)] / path.relative_to(nearest)


def _is_real_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def _is_small_file(entry: os.DirEntry[str]) -> bool:
    return entry.is_file(follow_symlinks=False) and entry.stat().st_size <= _LARGEST_COPIED_FILE
