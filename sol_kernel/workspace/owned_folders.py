"""The folders that a task may rename.

In a user namespace, an overlay cannot rename a folder that has a part in a lower layer. So these are copied.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from itertools import islice

from sol_kernel.base import globs
from sol_kernel.domain.trees import EMPTY
from sol_kernel.workspace.objects import FOLDER
from sol_kernel.workspace.store import Store

# Past either, a pooled copy of the whole tree is cheaper, since that is used again.
MOST_FILES = 1000
MOST_BYTES = 50_000_000


def owned_folders(store: Store, tree: str, owns: Collection[str]) -> list[str]:
    """Return the topmost folders in which the task owns every file."""
    return list(_below(store, tree, owns, prefix="")) if owns else []


def _below(store: Store, tree: str, owns: Collection[str], *, prefix: str) -> Iterator[str]:
    for name, entry in store.entries(tree).items():
        path = prefix + name
        if entry.mode != FOLDER or not globs.overlap([path], owns):
            continue
        if _is_owned(store, entry.oid, owns, path=path):
            yield path
        else:
            yield from _below(store, entry.oid, owns, prefix=f"{path}/")


def _is_owned(store: Store, tree: str, owns: Collection[str], *, path: str) -> bool:
    if globs.covered(path, (pattern for pattern in owns if not globs.is_glob(pattern))):
        return True
    entries = store.entries(tree).items()
    files = (f"{path}/{name}" for name, entry in entries if entry.mode != FOLDER)
    folders = ((f"{path}/{name}", entry.oid) for name, entry in entries if entry.mode == FOLDER)
    owns_the_files = all(globs.covered(file, owns) for file in files)
    return owns_the_files and all(_is_owned(store, oid, owns, path=folder) for folder, oid in folders)


def tree_of(store: Store, tree: str, folders: Collection[str]) -> str:
    """Return a tree with these folders alone."""
    return store.edit(EMPTY, {folder: store.lookup(tree, folder) for folder in folders})


def is_cheap_to_copy(store: Store, tree: str, folders: Collection[str]) -> bool:
    if not folders:
        return True
    with store.start("ls-tree", "-r", "-l", tree_of(store, tree, folders)) as listing:
        assert listing.stdout
        sizes = [row.split()[3] for row in islice(listing.stdout, MOST_FILES + 1)]
        listing.kill()
    return len(sizes) <= MOST_FILES and sum(map(int, filter(bytes.isdigit, sizes))) <= MOST_BYTES
