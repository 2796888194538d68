"""Chooses, among the checkout's ignored files, the build output that its code loads."""

from __future__ import annotations

import os
import posixpath
import re
import stat
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from sol_kernel.base import disk
from sol_kernel.domain.filekinds import is_test, is_test_module
from sol_kernel.domain.trees import LeftOut, Output, OutputKind
from sol_kernel.workspace.build_mentions import NODE_MANIFEST, entry_points, loaded_among
from sol_kernel.workspace.build_vetting import MAX_BYTES, MAX_FILES, Vetter, generated_header, is_binary
from sol_kernel.workspace.store import Store

_MODULE = re.compile(r"\.(?:pyi?|[cm]?[jt]sx?|go|rs|h|hpp)\Z")
_LIBRARY = re.compile(r"\.(?:so(?:\.\d+)*|pyd|dylib|dll|node|wasm)\Z")
_CATALOGUE = re.compile(r"\.(?:mo|qm)\Z")
_METADATA = re.compile(r"\.(?:egg|dist)-info\Z")
_GENERATED_NAME = re.compile(
    r"_+version_*\.pyi?|.*_pb2(?:_grpc)?\.pyi?|.*[._](?:pb|gen|generated)\..+|(?:parse|lex|yacc)tab\.py"
)
_GENERATED_FOLDER = re.compile(r"_*(?:gen|generated|codegen|protos?|pb)_*")
_SETTINGS = re.compile(r"settings|secret|credential|passw|(?:^|[._-])(?:local|private|keys?|env)[._-]", re.IGNORECASE)
# A runner would load these unasked, and they would change its verdict with nothing to show for it in the tree.
_STEERS_THE_CHECK = re.compile(
    r"(?:conftest|(?:site|user)customize|noxfile|setup)\.py|.*\.(?:config|setup)\.[cm]?[jt]s"
)
_BUILD_FOLDERS = ("build", "_build", "builddir", "out", "target")
_ADDON_FOLDERS = ("", "Release", "Debug", "release", "debug")  # where a build folder has its libraries
_NEVER = re.compile(
    r"\..*|__pycache__|node_modules|dist|sdist|wheels?|site|site-packages|htmlcov|coverage|(?:.*[_-])?cache|te?mp|logs?"
)
_BY_PRODUCT = re.compile(r"\.(?:map|tsbuildinfo|log|pyc|tgz)\Z")
_MOST_PEEKED = 200  # entries of a folder, before it is taken to hold no code
_MOST_WALKED = 2 * MAX_FILES

Files = dict[str, os.stat_result]  # by path


@dataclass(frozen=True, kw_only=True)
class _Candidate:
    path: str
    kind: OutputKind
    files: Files | None = None  # None for a folder of code, which is walked only once it is wanted
    if_loaded: str | None = None  # it counts only if the code loads this name
    may_be_by_hand: bool = False


@dataclass(frozen=True, kw_only=True)
class Chosen:
    outputs: list[Output]
    files: list[str]
    left_out: dict[str, str]


def walk_files(checkout: Path, folder: str, *, everything: bool = False) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Yields each entry below a folder, upper ones first, never through a link. Caches are entered only if asked."""
    folders = [folder]
    for here in folders:  # grows as it is walked
        with suppress(OSError), os.scandir(checkout / here) as entries:
            for entry in entries:
                path = f"{here}/{entry.name}"
                is_cache = entry.name.startswith(".") or entry.name in ("__pycache__", "node_modules")
                if is_cache and not everything:
                    continue
                if entry.is_dir(follow_symlinks=False):
                    folders.append(path)
                yield path, entry


def status_to_copy(checkout: Path, path: str) -> os.stat_result | None:
    """Returns the status of a regular file, or of a link to its neighbour, as libraries have. None for all else."""
    with suppress(OSError):
        status = os.lstat(f"{checkout}/{path}")
        if stat.S_ISREG(status.st_mode) or (stat.S_ISLNK(status.st_mode) and "/" not in os.readlink(checkout / path)):
            return status
    return None


def outputs_of(path: str, kind: OutputKind, made_from: dict[str, tuple[str, ...]]) -> list[Output]:
    """Returns the outputs that some files form, given each one's sources. A library is always one by itself."""
    libraries = [file for file in made_from if _LIBRARY.search(file)]
    outputs = [Output(path=file, kind=OutputKind.BINARY, made_from=made_from[file]) for file in libraries]
    if others := [file for file in made_from if not is_binary(file)]:
        names = {name for file in others for name in made_from[file]}
        outputs.append(Output(path=path, kind=kind, made_from=tuple(sorted(names))))
    return outputs


def is_an_entry_point(store: Store, tree: str, path: str) -> bool:
    """Whether the nearest package.json names this file or folder, or something in it."""
    for folder in [*disk.folders_above(path), ""]:
        if store.lookup(tree, posixpath.join(folder, NODE_MANIFEST)):
            named = entry_points(store, tree, folder)
            return any(entry == path or entry.startswith(f"{path}/") or f"{entry}.js" == path for entry in named)
    return False


@dataclass(frozen=True, kw_only=True)
class Chooser:
    checkout: Path
    store: Store
    tree: str
    memory: Path  # a folder

    def choose(self, ignored: Iterable[str]) -> Chosen:
        """`ignored` has files, and folders with a final slash."""
        candidates = [candidate for path in ignored for candidate in self._candidates(path)]
        names = {candidate.if_loaded for candidate in candidates if candidate.if_loaded}
        loaded = loaded_among(self.store, self.tree, names, self.memory / "loaded.json")
        wanted = [candidate for candidate in candidates if not candidate.if_loaded or candidate.if_loaded in loaded]
        return self._vet(wanted)

    def _candidates(self, path: str) -> Iterator[_Candidate]:
        if path.endswith("/"):
            yield from self._in_folder(path.removesuffix("/"))
        elif _is_loadable(path) and (files := self._statuses([path])):
            yield self._of_file(path, files)

    def _of_file(self, path: str, files: Files) -> _Candidate:
        name = posixpath.basename(path)
        if not _MODULE.search(name) or _GENERATED_NAME.fullmatch(name) or generated_header(self.checkout / path):
            return _Candidate(path=path, kind=OutputKind.GENERATED, files=files)
        stem = name.partition(".")[0]
        is_compiled = any(self._has(path.removesuffix(name) + stem + end) for end in (".ts", ".tsx", ".mts", ".cts"))
        if is_compiled:
            return _Candidate(path=path, kind=OutputKind.GENERATED, files=files)
        if is_an_entry_point(self.store, self.tree, path):
            return _Candidate(path=path, kind=OutputKind.PACKAGE, files=files)
        is_loaded_with_its_folder = name.endswith(".go") or name == "__init__.py"
        if_loaded = None if is_loaded_with_its_folder else stem
        return _Candidate(path=path, kind=OutputKind.GENERATED, files=files, if_loaded=if_loaded, may_be_by_hand=True)

    def _in_folder(self, folder: str) -> Iterator[_Candidate]:
        parent, name = posixpath.split(folder)
        if _METADATA.search(name):
            yield _Candidate(path=folder, kind=OutputKind.GENERATED, files=self._statuses(self._walk(folder)))
        elif name in ("node_modules", "__pycache__"):
            return
        elif is_an_entry_point(self.store, self.tree, folder):
            paths = (path for path in self._walk(folder) if not _BY_PRODUCT.search(path))
            yield _Candidate(path=folder, kind=OutputKind.PACKAGE, files=self._statuses(paths))
        elif name in _BUILD_FOLDERS:
            yield from self._libraries_in(folder)
        elif not _NEVER.fullmatch(name) and self._holds_code(folder):
            is_generated = bool(_GENERATED_FOLDER.fullmatch(name))
            peeked = list(islice(self._walk(folder), _MOST_PEEKED))
            has_modules = any(map(_MODULE.search, peeked))
            lies_in_a_package = self._has(posixpath.join(parent, "__init__.py"))
            needs_no_import = is_generated or any(map(_CATALOGUE.search, peeked)) or lies_in_a_package
            is_wanted = is_generated or (needs_no_import and not has_modules)
            if_loaded = None if is_wanted else name
            yield _Candidate(path=folder, kind=OutputKind.GENERATED, if_loaded=if_loaded, may_be_by_hand=not is_wanted)

    def _libraries_in(self, folder: str) -> Iterator[_Candidate]:
        """The rest of a build folder is objects, and stale copies of the source."""
        for place in _ADDON_FOLDERS:
            here = posixpath.join(folder, place).rstrip("/")
            with suppress(OSError):
                names = [] if (self.checkout / here).is_symlink() else os.listdir(self.checkout / here)
                for path, status in self._statuses(f"{here}/{name}" for name in filter(_LIBRARY.search, names)).items():
                    if_loaded = None if path.endswith(".node") else posixpath.basename(path).partition(".")[0]
                    yield _Candidate(path=path, kind=OutputKind.BINARY, files={path: status}, if_loaded=if_loaded)

    def _holds_code(self, folder: str) -> bool:
        if any(os.path.lexists(self.checkout / folder / mark) for mark in ("pyvenv.cfg", "conda-meta", ".git")):
            return False
        return any(map(_is_loadable, islice(self._walk(folder), _MOST_PEEKED)))

    def _has(self, path: str) -> bool:
        return self.store.lookup(self.tree, path) is not None

    def _walk(self, folder: str) -> Iterator[str]:
        """Yields what lies in a folder, without its tests. It ends soon after the folder has shown itself too large."""
        for path, _ in islice(walk_files(self.checkout, folder), _MOST_WALKED):
            inner = path.removeprefix(f"{folder}/")
            if not is_test(inner) or is_an_entry_point(self.store, self.tree, path):
                yield path

    def _statuses(self, paths: Iterable[str]) -> Files:
        found = {path: status_to_copy(self.checkout, path) for path in paths}
        return {path: status for path, status in found.items() if status}

    def _vet(self, candidates: Collection[_Candidate]) -> Chosen:
        """Takes the smallest first, so that one huge output does not crowd out the rest."""
        chosen = Chosen(outputs=[], files=[], left_out={})
        vetter = Vetter(self.checkout, self.memory / "vetted.json")
        sized = []
        for candidate in candidates:
            files = candidate.files
            if files is None:
                files = self._statuses(filter(_is_loadable, self._walk(candidate.path)))
            sized.append((sum(status.st_size for status in files.values()), candidate, files))
        room = MAX_BYTES
        for size, candidate, files in sorted(sized, key=lambda row: (row[0], row[1].path)):
            if size > room or len(chosen.files) + len(files) > MAX_FILES:
                chosen.left_out[candidate.path] = LeftOut.TOO_MUCH_OUTPUT
                continue
            room -= size
            self._vet_files(candidate, files, vetter, chosen)
        vetter.save()
        return chosen

    def _vet_files(self, candidate: _Candidate, files: Files, vetter: Vetter, chosen: Chosen) -> None:
        made_from = {}
        for path, status in sorted(files.items()):
            try:
                reading = vetter.read(path, status)
            except OSError:
                chosen.left_out[path] = LeftOut.UNREADABLE
                continue
            is_like_settings = _SETTINGS.search(path.removeprefix(posixpath.dirname(candidate.path) + "/"))
            is_doubtful = candidate.may_be_by_hand or (is_like_settings and candidate.kind is not OutputKind.PACKAGE)
            if reading.has_secret or (is_doubtful and reading.may_have_secret):
                chosen.left_out[path] = LeftOut.SECRET_IN_OUTPUT
            elif candidate.may_be_by_hand and is_like_settings and not generated_header(self.checkout / path):
                chosen.left_out[path] = LeftOut.LOCAL_SETTINGS
            else:
                made_from[path] = reading.made_from
        chosen.files.extend(made_from)
        chosen.outputs.extend(outputs_of(candidate.path, candidate.kind, made_from))


def _is_loadable(path: str) -> bool:
    if _LIBRARY.search(path) or _CATALOGUE.search(path):
        return True
    name = posixpath.basename(path)
    return bool(_MODULE.search(name)) and not is_test_module(name) and not _STEERS_THE_CHECK.fullmatch(name)
