"""Finds out which ignored files the project's own files name: in an import, or in a package.json."""

from __future__ import annotations

import json
import posixpath
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from sol_kernel.base import disk
from sol_kernel.base.masking import text_of
from sol_kernel.base.value import Value
from sol_kernel.workspace.store import Store, StoreDamaged, split_names

_NODE_MANIFEST = "package.json"
_ENTRY_FIELDS = ("main", "module", "browser", "exports", "imports", "types", "typings", "bin")
_SCRIPTS = ("js", "jsx", "mjs", "cjs", "ts", "tsx", "mts", "cts", "vue", "svelte")
_SEARCHED = ("py", "pyx", *_SCRIPTS, "go", "rs", "c", "cpp", "h")
_MOST_CHANGES_READ = 50
_LOADS = re.compile(
    r"""
      ^[ \t]*(?:from[ \t]+\S{1,200}[ \t]+)?c?import[ \t]*(?:\([^)]{0,9999}\)|\b.{0,500})
    | ^[ \t]*(?:\#[ \t]*include|(?:pub[ \t]+)?mod)\b.{0,500}
    | \b(?:from|require|import|import_module|importorskip|__import__|include!)[ (]{1,3}["'].{0,200}
    | ["'][\w./-]{1,200}\.(?:so|dylib|dll|node|wasm)\b
    """,
    re.VERBOSE | re.MULTILINE,
)
_WORD = re.compile(r"[\w-]+")


def is_an_entry_point(store: Store, tree: str, path: str) -> bool:
    """Whether the nearest package.json names this file or folder, or something in it."""
    named = entry_points_near(store, tree, path)
    return any(path in (entry, f"{entry}.js") or entry.startswith(f"{path}/") for entry in named)


def entry_points_near(store: Store, tree: str, path: str) -> list[str]:
    for folder in [*disk.folders_above(path), ""]:
        if store.lookup(tree, posixpath.join(folder, _NODE_MANIFEST)):
            return _entry_points(store, tree, folder)
    return []


def _entry_points(store: Store, tree: str, folder: str) -> list[str]:
    """Returns the paths that the package.json in a folder points at, each cut at its first `*`."""
    try:
        manifest = json.loads(store.contents(tree, posixpath.join(folder, _NODE_MANIFEST)) or b"{}")
    except (ValueError, RecursionError):
        return []
    if not isinstance(manifest, dict):
        return []
    named = _strings_in([manifest.get(field) for field in _ENTRY_FIELDS])
    return [posixpath.normpath(posixpath.join(folder, path.partition("*")[0])) for path in named]


def _strings_in(values: list[object]) -> Iterator[str]:
    for value in values:  # grows as it is walked
        if isinstance(value, str):
            yield value
        elif isinstance(value, dict):
            values += value.values()
        elif isinstance(value, list):
            values += value


class _Search(Value, frozen=True, kw_only=True):
    tree: str
    names: frozenset[str]
    found: frozenset[str]


def loaded_among(store: Store, tree: str, names: Collection[str], memory: Path) -> Collection[str]:
    """Returns the names that the tree's code imports or loads. The last answer serves while no change names one."""
    if not names:
        return ()
    last = disk.load(memory, _Search)
    if last and last.names == set(names) and not _may_differ(store, last, tree):
        found = last.found
    else:
        found = _search(store, tree, names)
    search = _Search(tree=tree, names=frozenset(names), found=found)
    if search != last:
        disk.save(memory, search)
    return found


def _may_differ(store: Store, last: _Search, tree: str) -> bool:
    with suppress(StoreDamaged):  # the earlier tree may have been purged
        changes = list(islice(store.changes(last.tree, tree), _MOST_CHANGES_READ + 1))
        code = (change for change in changes if change.path.rpartition(".")[2] in _SEARCHED)
        versions = (store.read(entry.oid) for change in code for entry in (change.old, change.new) if entry)
        return len(changes) > _MOST_CHANGES_READ or any(_loaded_in(data, last.names) for data in versions)
    return True


def _search(store: Store, tree: str, names: Collection[str]) -> frozenset[str]:
    with store.start("grep", "-lzIwF", "-f", "-", tree, "--", *(f"*.{end}" for end in _SEARCHED)) as search:
        listing, errors = search.communicate("\n".join(names).encode(errors="replace"))
    if errors:  # its status cannot tell them from finding nothing
        raise store.damaged("it cannot be searched")
    paths = (name.removeprefix(f"{tree}:") for name in split_names(listing))
    return frozenset(name for path in paths for name in _loaded_in(store.contents(tree, path) or b"", names))


def _loaded_in(code: bytes, names: Collection[str]) -> frozenset[str]:
    loading = "\n".join(_LOADS.findall(text_of(code)))
    return frozenset(_WORD.findall(loading)).intersection(names)
