"""Chooses the files that go along with the code, and which of them no worker may read."""

from __future__ import annotations

import ast
import glob
import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from sol_kernel.base import globs
from sol_kernel.base.masking import Masker, text_of
from sol_kernel.live.gather.own_modules import OwnModule
from sol_kernel.sandbox.private_files import has_login
from sol_kernel.workspace import usergit
from sol_kernel.workspace.build_vetting import is_binary
from sol_kernel.workspace.ignores import is_named_like_credentials, looks_like_credentials

_LONGEST_PATH = 1024
_MOST_FOLDERS_JOINED = 20
_MOST_FILES_LISTED = 5000
_LARGEST_UNNAMED_FILE = 5_000_000
_PATHS_PER_COMMAND = 200
_NO_DATA = (".py", ".pyc", ".pyi", ".ipynb")


def strings_in(tree: ast.AST) -> Iterator[str]:
    """Yield the string literals. An f-string comes as a glob."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield node.value
        elif isinstance(node, ast.JoinedStr):
            yield "".join(str(part.value) if isinstance(part, ast.Constant) else "*" for part in node.values)


def split_modules(modules: Sequence[OwnModule], masker: Masker) -> tuple[dict[str, bytes], dict[str, Path]]:
    """Return the sources that a worker may read, and the files of the modules that only the runs may."""
    ignored = _ignored([module.path for module in modules])
    public = {}
    private = {}
    for module in modules:
        if module.tree is None or module.path in ignored:
            private[module.key] = module.path
            continue
        content = module.path.read_bytes()
        if masker.find(text_of(content)) or has_login(text_of(content)):
            private[module.key] = module.path
        else:
            public[module.key] = content
    return public, private | _data_of(modules, masker)


def _ignored(paths: Iterable[Path]) -> set[Path]:
    by_repository: dict[Path, list[Path]] = {}
    for path in paths:
        if top := next((folder for folder in path.parents if (folder / ".git").exists()), None):
            by_repository.setdefault(top, []).append(path)
    ignored: set[Path] = set()
    for top, files in by_repository.items():
        for start in range(0, len(files), _PATHS_PER_COMMAND):
            batch = files[start : start + _PATHS_PER_COMMAND]
            names = [str(path.relative_to(top)) for path in batch]
            listed = usergit.ask(top, "--literal-pathspecs", "ls-files", "-zoi", "--exclude-standard", "--", *names)
            # If git cannot say, they all stay private.
            ignored.update(batch if listed is None else (top / name for name in listed.split("\0")))
    return ignored


def _data_of(modules: Sequence[OwnModule], masker: Masker) -> dict[str, Path]:
    """Return the files beside the modules that they name, and the small or compiled ones in their packages."""
    found: dict[str, Path] = {}
    listed: set[Path] = set()
    for module in modules:
        folder = module.path.parent
        root = module.path.parents[module.key.count("/")]
        paths = list(_named(strings_in(module.tree), folder)) if module.tree else []
        if folder != root and folder not in listed:
            listed.add(folder)
            paths += itertools.islice(_package_data(folder), _MOST_FILES_LISTED)
        found |= {str(path.relative_to(root)): path for path in paths if _may_go(path, root, masker)}
    return found


def _package_data(package: Path) -> Iterator[Path]:
    for folder, subfolders, names in os.walk(package):
        subfolders[:] = [name for name in subfolders if _is_data_folder(Path(folder, name))]
        for path in (Path(folder, name) for name in names if not name.startswith(".")):
            if path.suffix in _NO_DATA or not path.is_file():
                continue
            if is_binary(path.name) or path.stat().st_size <= _LARGEST_UNNAMED_FILE:
                yield path


def _is_data_folder(folder: Path) -> bool:
    is_code = any((folder / sign).exists() for sign in ("__init__.py", "pyvenv.cfg"))
    return not is_code and not folder.name.startswith(".") and folder.name not in ("__pycache__", "node_modules")


def data_files(strings: Iterable[str], checkout: Path, origin: Path | None, masker: Masker) -> dict[str, Path]:
    """Return the checkout's files that the strings name, from its root, the working folder or the code's own file.

    Each is listed by its path from the working folder or, if it lies outside that, from the checkout.
    """
    checkout = checkout.resolve()
    try:
        working = Path.cwd()
    except OSError:
        working = checkout
    texts = set(strings)
    found = {}
    for folder in dict.fromkeys([checkout, working, origin.parent if origin else working]):
        for path in _named(texts, folder):
            if _may_go(path, checkout, masker):
                is_below = path.is_relative_to(working) and working.is_relative_to(checkout)
                found[str(path.relative_to(working if is_below and folder == working else checkout))] = path
    return found


def _named(strings: Iterable[str], folder: Path) -> Iterator[Path]:
    """Yield the files that a string names, alone or joined to another that names a folder."""
    texts = sorted({text for text in strings if 0 < len(text) < _LONGEST_PATH and text.isprintable()})
    file_names = [text for text in texts if os.path.splitext(text)[1][1:].isalnum()]
    subfolders = [text for text in texts if text.strip("./") and os.path.isdir(folder / text)][:_MOST_FOLDERS_JOINED]
    joined = [os.path.join(subfolder, name.removeprefix("*/")) for subfolder in subfolders for name in file_names]
    # A bare `*.csv` is mostly the end of a path that is put together elsewhere.
    patterns = [text for text in [*file_names, *joined] if globs.is_glob(text) and not text.startswith("*/")]
    matches = (match for pattern in patterns for match in glob.iglob(pattern, root_dir=folder))
    for text in [*texts, *joined, *itertools.islice(matches, _MOST_FILES_LISTED)]:
        path = Path(os.path.normpath(folder / text.removeprefix("sqlite:///")))
        if os.path.isfile(path) and path.suffix not in _NO_DATA:
            yield path


def _may_go(path: Path, root: Path, masker: Masker) -> bool:
    real = path.resolve()
    if not path.is_relative_to(root) or not real.is_relative_to(root.resolve()):
        return False
    real_name = real.relative_to(root.resolve())
    if ".git" in real_name.parts or is_named_like_credentials(str(real_name)):
        return False
    try:
        return not looks_like_credentials(str(path.relative_to(root)), path, masker)
    except OSError:
        return False
