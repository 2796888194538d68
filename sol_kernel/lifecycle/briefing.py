"""What a worker is told of the project before its task. None of it names or quotes a file that is hidden from it."""

from __future__ import annotations

import itertools
import os
import posixpath
from collections import deque
from collections.abc import Collection, Iterator, Sequence

from sol_kernel.base import disk, globs
from sol_kernel.base.excerpts import clip_output
from sol_kernel.base.fence import clip, listed, one_line
from sol_kernel.base.masking import Masker
from sol_kernel.checks.check_runner import CheckRunner
from sol_kernel.domain.filekinds import is_test
from sol_kernel.domain.record import Record
from sol_kernel.domain.testids import named_by
from sol_kernel.lifecycle.hidden_files import hidden_files
from sol_kernel.workspace.objects import FOLDER, LINK, Entry
from sol_kernel.workspace.store import Store

_GUIDE = "AGENTS.md"
_GUIDE_BYTES = 8000  # of all the guides together
_GUIDE_BYTES_READ = 100_000
_MOST_GUIDES = 4
_MAP_CHARACTERS = 1200
_FOLDER_CHARACTERS = 300
_FAILURE_BYTES = 1500  # of the output of all the checks together


def briefing(store: Store, record: Record, runners: Sequence[CheckRunner], masker: Masker) -> str:
    """The project's guides, a map of its files, and the base's failures. What lasts longest is first, for the cache."""
    hidden = set(hidden_files(store, record))
    owned = [_without_globs(path) for path in record.spec.owns]
    parts = [*_guides(store, record.base, owned, hidden, masker), _map(store, record.tree, owned, hidden)]
    if not hidden:  # the base is checked with its hidden files, so any line of that run may quote one
        parts += _failures(runners, masker)
    return masker.mask("\n\n".join(filter(None, parts)))


def _without_globs(pattern: str) -> str:
    return "/".join(itertools.takewhile(lambda name: not globs.is_glob(name), pattern.split("/")))


def _guides(store: Store, tree: str, owned: Sequence[str], hidden: Collection[str], masker: Masker) -> Iterator[str]:
    """The root's, and the nearest to each owned path."""
    paths = [_GUIDE]
    for path in filter(None, owned):
        nearest_first = (f"{folder}/{_GUIDE}" for folder in (path, *disk.folders_above(path)))
        paths += itertools.islice((guide for guide in nearest_first if store.lookup(tree, guide)), 1)
    found = {path: _guide_text(store, tree, path, hidden) for path in list(dict.fromkeys(paths))[:_MOST_GUIDES]}
    texts = {path: masker.mask(text) for path, text in found.items() if text}
    room = _GUIDE_BYTES
    for taken, path in enumerate(sorted(texts, key=lambda path: len(texts[path]))):  # a short one leaves its share
        texts[path] = clip(texts[path], room // (len(texts) - taken))
        room -= len(texts[path].encode())
    for path, text in texts.items():
        yield f"The project's {one_line(path)}:\n{text}"


def _guide_text(store: Store, tree: str, path: str, hidden: Collection[str]) -> str:
    entry = store.lookup(tree, path)
    if entry and entry.mode == LINK and path not in hidden:  # often to another tool's file of instructions
        path = posixpath.normpath(posixpath.join(posixpath.dirname(path), os.fsdecode(store.read(entry.oid))))
    if path in hidden:
        return ""
    text = (store.contents(tree, path) or b"")[:_GUIDE_BYTES_READ].decode("utf-8-sig", errors="replace")
    hidden_names = {posixpath.basename(file) for file in hidden}
    return "\n".join(line for line in text.splitlines() if not any(name in line for name in hidden_names)).strip()


def _map(store: Store, tree: str, owned: Sequence[str], hidden: Collection[str]) -> str:
    """A line for each folder, as far as there is room: the root, those of the task, the tests', and then the rest."""
    near = {folder for path in filter(None, owned) for folder in (path, *disk.folders_above(path))}
    above_hidden = {folder for path in hidden for folder in disk.folders_above(path)}

    def visible_in(prefix: str, oid: str) -> dict[str, Entry]:
        entries = {prefix + name: entry for name, entry in store.entries(oid).items()}
        return {
            path: entry
            for path, entry in entries.items()
            if path not in hidden and (path not in above_hidden or visible_in(f"{path}/", entry.oid))
        }

    lines = []
    room = _MAP_CHARACTERS
    waiting = deque([("", tree)])
    while waiting and room > 0:
        prefix, oid = waiting.popleft()
        entries = visible_in(prefix, oid)
        paths = [path for path in entries if path in near or not posixpath.basename(path).startswith(".")]
        folders = [path for path in paths if entries[path].mode == FOLDER]
        for path in sorted(folders, key=lambda path: path in near):
            if path in near or (not prefix and is_test(f"{path}/")):
                waiting.appendleft((f"{path}/", entries[path].oid))
            else:
                waiting.append((f"{path}/", entries[path].oid))
        paths.sort(key=lambda path: (path not in near, entries[path].mode != FOLDER))
        shown = [path.removeprefix(prefix) + ("/" if entries[path].mode == FOLDER else "") for path in paths]
        if shown:
            lines.append(_folder_line(prefix or "./", shown))
            room -= len(lines[-1])
    return "\n".join(["Some of the files:" if waiting else "The files:", *sorted(lines)]) if lines else ""


def _folder_line(folder: str, entries: Sequence[str]) -> str:
    line = one_line(folder) + ":"
    for taken, name in enumerate(entries):
        if len(line) > _FOLDER_CHARACTERS:
            return f"{line} [{len(entries) - taken} more]"
        line += f" {one_line(name)}"
    return line


def _failures(runners: Sequence[CheckRunner], masker: Masker) -> Iterator[str]:
    """From runs that are on record. None is started, or waited for."""
    for run in runners:
        base = run.last_on_the_base()
        if not base or not base.status or base.drifted or base.setup_failed:
            continue
        failing = [test for test in base.failing if not named_by(run.check.known_failures)(test)]
        if base.failing and not failing:
            continue
        title = f"Before any change, `{run.check.command}` failed"
        output = clip_output(masker.mask(base.output), _FAILURE_BYTES // len(runners)).strip()
        yield "\n".join(filter(None, [listed(title, failing) if failing else f"{title}.", output]))
