"""The diff between two trees as the user's git would apply it: uncut, unmasked, and with binary files."""

from __future__ import annotations

from pathlib import Path

from sol_kernel.domain.trees import EMPTY
from sol_kernel.workspace import usergit
from sol_kernel.workspace.objects import FOLDER, Entry
from sol_kernel.workspace.store import Store

_CRLF = b"\r\n"


def whole_diff(store: Store, checkout: Path, old: str, new: str) -> bytes:
    """Return the diff with paths from the top of the repository, which may lie above the checkout."""
    trees = [old, new]
    if checkout.is_dir() and usergit.repository_of(checkout):
        trees = _with_line_ends_as_committed(store, checkout, old, new)
        if folder := usergit.prefix_of(checkout).removesuffix("/"):
            trees = [_below(store, folder, tree) for tree in trees]
    return store.git("-c", "core.quotePath=true", "diff-tree", "-r", "-p", "-M", "--binary", *trees)


def _below(store: Store, folder: str, tree: str) -> str:
    return tree if tree == EMPTY else store.edit(EMPTY, {folder: Entry(FOLDER, tree)})


def _with_line_ends_as_committed(store: Store, checkout: Path, old: str, new: str) -> list[str]:
    """The trees hold working files. Where git gives those CRLF as it checks them out, a patch must have LF."""
    paths = [change.path for change in store.changes(old, new)]
    with_crlf = [path for path in paths if _CRLF in (store.contents(old, path) or b"")]
    converted = _converted(checkout, with_crlf)
    if not converted:
        return [old, new]
    converted |= {path for path, old_path in store.renames(old, new).items() if old_path in converted}
    return [_with_lf(store, tree, converted) for tree in (old, new)]


def _converted(checkout: Path, paths: list[str]) -> set[str]:
    """Those of the paths that have only LF in git's index."""
    if not paths:
        return set()
    listing = usergit.ask(checkout, "--literal-pathspecs", "ls-files", "--eol", "-z", "--", *paths) or ""
    return {row.partition("\t")[2] for row in listing.split("\0") if row.startswith("i/lf ")}


def _with_lf(store: Store, tree: str, paths: set[str]) -> str:
    edits: dict[str, Entry | None] = {}
    for path in paths:
        entry = store.lookup(tree, path)
        content = store.contents(tree, path)
        if entry and content and b"\0" not in content:
            edits[path] = Entry(entry.mode, store.put(content.replace(_CRLF, b"\n")))
    return store.edit(tree, edits)
