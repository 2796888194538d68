"""Finds tracked files that went along with a renamed folder, to where the user's rules would ignore them."""

from __future__ import annotations

import os
import posixpath
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path

from sol_kernel.base import disk
from sol_kernel.workspace.objects import Entry
from sol_kernel.workspace.store import Store


def moved_into_ignored(
    store: Store, folder: Path, *, before: str, after: str, ignored: Collection[str]
) -> dict[str, Entry]:
    """Return each file that `after` lacks, and that lies unchanged at or below an `ignored` path of the same name.

    Left out, it would be deleted at its old path and written nowhere. An ignored folder's path ends with a slash.
    """
    ignored_by_name = defaultdict(list)
    for path in ignored:
        ignored_by_name[posixpath.basename(path.rstrip("/"))].append(path.rstrip("/"))
    found = {}
    for path, old, new in store.changes(before, after) if ignored else ():
        if new or not old:
            continue
        names = path.split("/")
        places = ("/".join([top, *names[at + 1 :]]) for at, name in enumerate(names) for top in ignored_by_name[name])
        for place in places:
            if place not in found and _holds(store, folder, place, old):
                found[place] = old
                break
    return found


def _holds(store: Store, folder: Path, path: str, entry: Entry) -> bool:
    file = folder / path
    if disk.through_link(folder, path) or not (os.path.islink(file) or os.path.isfile(file)):
        return False
    # The size first, so that no large file of a worker's is stored.
    return file.lstat().st_size == len(store.read(entry.oid)) and store.put_file(file) == entry
