"""Chooses, among the checkout's ignored files, the build output that its code loads."""

from __future__ import annotations

import os
import posixpath
import re
import stat
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from sol_kernel.domain.filekinds import is_test, is_test_module
from sol_kernel.domain.trees import LeftOut, Output, OutputKind
from sol_kernel.workspace.build_files import LIBRARY, Files, outputs_of, status_to_copy, walk_files
from sol_kernel.workspace.build_mentions import entry_points_near, is_an_entry_point, loaded_among
from sol_kernel.workspace.build_vetting import MAX_BYTES, MAX_FILES, Vetter, generated_header
from sol_kernel.workspace.store import Store

_MODULE = re.compile(r"\.(?:pyi?|[cm]?[jt]sx?|go|rs|h|hpp)\Z")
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
# What a package's build is made of. Source maps are not among them, since they quote the files that were bundled.
_ASSET = re.compile(r"\.(?:[cm]?[jt]sx?|json|css|html|svg|png|woff2?|vue|svelte|flow|wasm|node)\Z")
_MOST_SIBLINGS = 100  # ignored folders in one folder, before they are taken for data
_MOST_HEADERS_PEEKED = 3
_MOST_PEEKED = 200  # entries of a folder, before it is taken to hold no code
_MOST_WALKED = 2 * MAX_FILES


@dataclass(frozen=True, kw_only=True)
class _Candidate:
    path: str
    kind: OutputKind
    files: Files | None = None  # None for a folder, which is walked only once it is wanted
    if_loaded: str | None = None  # it counts only if the code loads this name
    may_be_by_hand: bool = False


@dataclass(frozen=True, kw_only=True)
class Chosen:
    outputs: list[Output]
    files: list[str]
    left_out: dict[str, str]


@dataclass(frozen=True, kw_only=True)
class Chooser:
    checkout: Path
    store: Store
    tree: str
    memory: Path  # a folder

    def choose(self, ignored: Collection[str]) -> Chosen:
        """`ignored` has files, and folders with a final slash."""
        siblings = Counter(posixpath.dirname(path[:-1]) for path in ignored if path.endswith("/"))
        crowded = {parent for parent, count in siblings.items() if count > _MOST_SIBLINGS and parent}
        paths = (path for path in ignored if not (path.endswith("/") and posixpath.dirname(path[:-1]) in crowded))
        candidates = [candidate for path in paths for candidate in self._candidates(path)]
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
        stem = name.partition(".")[0]
        is_compiled = any(self._has(path.removesuffix(name) + stem + end) for end in (".ts", ".tsx", ".mts", ".cts"))
        is_plainly_built = is_compiled or not _MODULE.search(name) or _GENERATED_NAME.fullmatch(name)
        if is_plainly_built or generated_header(self.checkout / path):
            return _Candidate(path=path, kind=OutputKind.GENERATED, files=files)
        if is_an_entry_point(self.store, self.tree, path):
            return _Candidate(path=path, kind=OutputKind.PACKAGE, files=files)
        is_loaded_with_its_folder = name.endswith(".go") or name == "__init__.py"
        if_loaded = None if is_loaded_with_its_folder else stem
        return _Candidate(path=path, kind=OutputKind.GENERATED, files=files, if_loaded=if_loaded, may_be_by_hand=True)

    def _in_folder(self, folder: str) -> Iterator[_Candidate]:
        name = posixpath.basename(folder)
        if name in ("node_modules", "__pycache__"):
            return
        if _METADATA.search(name):
            yield _Candidate(path=folder, kind=OutputKind.GENERATED)
        elif is_an_entry_point(self.store, self.tree, folder) and self._peek(folder):
            yield _Candidate(path=folder, kind=OutputKind.PACKAGE)
        elif name in _BUILD_FOLDERS:
            yield from self._libraries_in(folder)
        elif not _NEVER.fullmatch(name) and (code := self._peek(folder)):
            if self._is_plainly_built(folder, code):
                yield _Candidate(path=folder, kind=OutputKind.GENERATED)
            else:
                yield _Candidate(path=folder, kind=OutputKind.GENERATED, if_loaded=name, may_be_by_hand=True)

    def _is_plainly_built(self, folder: str, code: list[str]) -> bool:
        parent, name = posixpath.split(folder)
        if _GENERATED_FOLDER.fullmatch(name) or all(map(_CATALOGUE.search, code)):
            return True
        modules = [path for path in code if _MODULE.search(path) and not path.endswith("/__init__.py")]
        are_generated = all(generated_header(self.checkout / path) for path in modules[:_MOST_HEADERS_PEEKED])
        return are_generated and self._has(posixpath.join(parent, "__init__.py"))

    def _libraries_in(self, folder: str) -> Iterator[_Candidate]:
        """The rest of a build folder is objects, and stale copies of the source."""
        for place in _ADDON_FOLDERS:
            here = posixpath.join(folder, place).rstrip("/")
            if (self.checkout / here).is_symlink():
                continue
            entries = islice(walk_files(self.checkout, here), _MOST_PEEKED)
            libraries = (path for path, _ in entries if posixpath.dirname(path) == here and LIBRARY.search(path))
            for path, status in self._statuses(libraries).items():
                if_loaded = None if path.endswith(".node") else posixpath.basename(path).partition(".")[0]
                yield _Candidate(path=path, kind=OutputKind.BINARY, files={path: status}, if_loaded=if_loaded)

    def _peek(self, folder: str) -> list[str]:
        """Returns the code among the first entries of a folder, unless that is an environment or a repository."""
        if any(os.path.lexists(self.checkout / folder / mark) for mark in ("pyvenv.cfg", "conda-meta", ".git")):
            return []
        paths = (path for path, _ in islice(walk_files(self.checkout, folder), _MOST_PEEKED))
        return sorted(filter(_is_loadable, paths))

    def _has(self, path: str) -> bool:
        return self.store.lookup(self.tree, path) is not None

    def _files_of(self, candidate: _Candidate) -> Files | None:
        """Returns None for a folder that has too many entries to look through."""
        if candidate.files is not None:
            return candidate.files
        paths = [path for path, _ in islice(walk_files(self.checkout, candidate.path), _MOST_WALKED + 1)]
        if len(paths) > _MOST_WALKED:
            return None
        if _METADATA.search(candidate.path):
            return self._statuses(paths)
        is_package = candidate.kind is OutputKind.PACKAGE
        named = set(entry_points_near(self.store, self.tree, candidate.path)) if is_package else set()

        def is_wanted(path: str) -> bool:
            is_part = _ASSET.search(path) if is_package else _is_loadable(path)
            return path in named or (bool(is_part) and not is_test(path.removeprefix(candidate.path)))

        return self._statuses(filter(is_wanted, paths))

    def _statuses(self, paths: Iterable[str]) -> Files:
        found = {path: status_to_copy(self.checkout, path) for path in paths}
        return {path: status for path, status in found.items() if status}

    def _vet(self, candidates: Collection[_Candidate]) -> Chosen:
        """Takes the smallest first, so that one huge output does not crowd out the rest."""
        chosen = Chosen(outputs=[], files=[], left_out={})
        vetter = Vetter(self.checkout, self.memory / "vetted.json")
        sized = []
        for candidate in candidates:
            files = self._files_of(candidate)
            if files is None:
                chosen.left_out[candidate.path] = LeftOut.TOO_MUCH_OUTPUT
                continue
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
                chosen.files.append(path)
                if stat.S_ISREG(status.st_mode):  # a link is as new as what it leads to
                    made_from[path] = reading.made_from
        chosen.outputs.extend(outputs_of(candidate.path, candidate.kind, made_from))


def _is_loadable(path: str) -> bool:
    if LIBRARY.search(path) or _CATALOGUE.search(path):
        return True
    name = posixpath.basename(path)
    return bool(_MODULE.search(name)) and not is_test_module(name) and not _STEERS_THE_CHECK.fullmatch(name)
