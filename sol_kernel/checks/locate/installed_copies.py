"""Finds where the project itself is installed as a copy, which tests would import in place of the work."""

from __future__ import annotations

import csv
import os
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlsplit

from sol_kernel.checks.locate.settings import json_in, text_at, toml_in, up_to, value_at
from sol_kernel.sandbox.private_files import private_in, text_in

_NAME_IN_SETUP = re.compile(r"""\bname\s*=\s*["']?([\w.-]+)""")
_USUAL_ROOTS = ("src", ".", "lib", "python")
_NEVER_A_ROOT = re.compile(r"\..*|build|dist|node_modules|site-packages")
_BUILD_FOLDERS = {".tox", ".nox"}
_NATIVE = (".so", ".pyd")


@dataclass(frozen=True, kw_only=True)
class Copy:
    site_folder: Path
    project: Path  # the folder of the checkout that it was built from
    modules: tuple[str, ...]  # its files that can be imported, relative to `site_folder`

    def import_root(self) -> Path | None:
        """The folder of the checkout from which the same modules can be imported, or None if there is none."""
        sources = [name for name in self.modules if name.endswith(".py")]
        roots = [self.project / name for name in _USUAL_ROOTS]
        for candidates in (roots, _folders_below(self.project)):
            counts = {root: sum(os.path.isfile(root / name) for name in sources) for root in candidates}
            if any(counts.values()):
                return max(counts, key=counts.__getitem__)
        return None

    def unbuilt_in(self, root: Path) -> list[str]:
        """Its compiled modules that the checkout has neither built in place, nor as Python source."""
        native = [name for name in self.modules if name.endswith(_NATIVE) and "__mypyc" not in name]
        stems = {os.path.join(os.path.dirname(name), os.path.basename(name).partition(".")[0]) for name in native}
        in_packages = [stem for stem in sorted(stems) if "." not in stem]  # unlike the libraries in `name.libs/`
        return [stem for stem in in_packages if not _has_module(root / stem)]


def copies_in(site_folders: Iterable[Path | str], checkout: Path, projects: Collection[Path]) -> Iterator[Copy]:
    """Each package that was built from the checkout, or has the name of one of these projects, and is not editable."""
    by_name = {_normal(name): project for project in projects if (name := project_name(project))}
    for site_folder in map(Path, site_folders):
        for entry in os.listdir(site_folder):
            if not entry.endswith((".dist-info", ".egg-info")):
                continue
            record = site_folder / entry
            project = _built_from(record, checkout) or by_name.get(_normal(entry.partition("-")[0]))
            if project and (modules := _modules(record)):
                yield Copy(site_folder=site_folder, project=project, modules=modules)


def left_out_of(environment: Path, checkout: Path) -> set[str]:
    """The relative paths that the snapshot of a folder of dependencies must not have.

    They are its credentials, and the project's own modules: one that the work deletes must not be found there.
    """
    left_out = private_in(environment)
    site_folders = environment.glob("lib/python3*/site-packages")
    for copy in copies_in(site_folders, checkout, up_to(environment.parent, checkout)):
        if copy.import_root():
            left_out.update(str((copy.site_folder / name).relative_to(environment)) for name in copy.modules)
    return left_out


def project_name(project: Path) -> str:
    pyproject = toml_in(project / "pyproject.toml")
    if name := text_at(pyproject, "project", "name") or text_at(pyproject, "tool", "poetry", "name"):
        return name
    metadata = text_in(project / "setup.cfg").partition("[metadata]")[2]
    match = _NAME_IN_SETUP.search(metadata) or _NAME_IN_SETUP.search(
        text_in(project / "setup.py").partition("setup(")[2]
    )
    return match[1] if match else ""


def _normal(name: str) -> str:
    return re.sub(r"[-_.]+", "_", name).casefold()


def _built_from(record: Path, checkout: Path) -> Path | None:
    if not os.path.exists(f"{record}/direct_url.json"):
        return None
    origin = json_in(record / "direct_url.json")
    url = text_at(origin, "url")
    if not url.startswith("file:///"):
        return None
    source = Path(unquote(urlsplit(url).path))
    if not source.is_relative_to(checkout):
        return None
    if value_at(origin, "dir_info") is not None:
        return source
    # Any other archive in the checkout is a vendored dependency.
    return next((folder.parent for folder in source.parents if folder.name in _BUILD_FOLDERS), None)


def _modules(record: Path) -> tuple[str, ...]:
    """The importable files of an installed package. None for an editable one, which only points at its source."""
    origin = json_in(record / "direct_url.json")
    if value_at(origin, "dir_info", "editable"):
        return ()
    names = [row[0] for row in csv.reader(text_in(record / "RECORD").splitlines()) if row]
    if not names:  # an old installer's, or a system's
        tops = text_in(record / "top_level.txt").split() or [record.name.partition("-")[0]]
        files = [file for top in tops if top.isidentifier() for file in _files_of(record.parent, top)]
        names = [str(file.relative_to(record.parent)) for file in files]
    modules = [name for name in names if name.endswith((".py", *_NATIVE)) and not name.startswith(("..", "/"))]
    only_points = any(name.endswith(".pth") for name in names) and not any("/" in name for name in modules)
    return () if only_points else tuple(modules)


def _files_of(site_folder: Path, top: str) -> list[Path]:
    return [*site_folder.glob(f"{top}.py"), *site_folder.glob(f"{top}/**/*.*")]


def _has_module(stem: Path) -> bool:
    return any(file.suffix in (".py", *_NATIVE) for file in stem.parent.glob(f"{stem.name}.*"))


def _folders_below(project: Path) -> Iterator[Path]:
    for folder in sorted((*project.glob("*/"), *project.glob("*/*/"))):
        if not any(map(_NEVER_A_ROOT.fullmatch, folder.relative_to(project).parts)):
            yield folder
