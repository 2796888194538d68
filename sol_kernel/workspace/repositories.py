"""The git repository that a workspace starts with: one tree, and no file that is not part of it.

Repositories near one base share its objects. So that none shows a file, or a version, that its own tree no longer has,
the objects are packed in shards, and a shard is packed again without those that are gone. A shard holds
neighbouring paths. git stores similar files as deltas of one another, and can copy those only if they stay together.
"""

from __future__ import annotations

import os
import shutil
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from sol_kernel.base import disk
from sol_kernel.domain.gitnames import GitNames
from sol_kernel.workspace import seals
from sol_kernel.workspace.ignores import LITTER
from sol_kernel.workspace.objects import FOLDER, Entry
from sol_kernel.workspace.spawning import MOST_GITS
from sol_kernel.workspace.stand_ins import IDENTITY, write_stand_ins
from sol_kernel.workspace.store import Change, Store, join_lines, join_names, split_names

_OBJECTS_PER_SHARD = 500
_PACK_NAME_LENGTH = 16
_STARTS = "starts"  # the file that has the first path of each shard
_GIT_CONFIG = """[core]
repositoryformatversion = 0
editor = true
pager = cat
[gc]
auto = 0
"""

Shard = dict[str, str]  # path: object


def ensure_description(store: Store, base: Path) -> None:
    """Describe the base's tree in its `git/`, unless that is there and sound. The caller holds a lock for it."""
    folder = base / "git"
    if folder.exists() and not (folder / _STARTS).exists():  # an earlier release's shards are divided in another way
        disk.discard(folder)
    seals.ensure(folder, lambda draft: describe_tree(store, base.name, draft))


def describe_tree(store: Store, tree: str, folder: Path) -> None:
    """Write what the repositories near a tree are made from: its `index`, and its objects, in `shards/`."""
    with ThreadPoolExecutor(1) as beside:
        indexing = beside.submit(store.git, "read-tree", tree, index=folder / "index")
        _write_shards(store, tree, folder)
        indexing.result()


def _write_shards(store: Store, tree: str, folder: Path) -> None:
    oids = {}
    for row in split_names(store.git("ls-tree", "-r", "-t", "-z", tree)):
        about, _, path = row.partition("\t")
        _mode, _kind, oids[path] = about.split()
    paths = sorted(oids)
    starts = paths[::_OBJECTS_PER_SHARD]
    for number in range(len(starts)):
        first = number * _OBJECTS_PER_SHARD
        shard = {path: oids[path] for path in paths[first : first + _OBJECTS_PER_SHARD]}
        disk.save(folder / "shards" / str(number), shard)
    disk.save(folder / _STARTS, starts)


def place_of(base: Path, head: str, names: GitNames) -> Path:
    return base / "heads" / disk.digest((head, names))[: len(head)]


def make_repository(store: Store, base: Path, head: str, names: GitNames, folder: Path) -> None:
    """Fill `folder` with `workspace/.git`, whose commits hold `head`, and with the `objects` that it borrows."""
    git = folder / "workspace/.git"
    objects = git / "objects"
    for name in ("objects/info", "refs/heads", "refs/tags"):
        (git / name).mkdir(parents=True)
    changes = list(store.changes(base.name, head, folders=True))
    added = [change.new for change in changes if change.new]
    for entry in [Entry(FOLDER, head), *added]:
        kind = "tree" if entry.mode == FOLDER else "blob"
        store.put(store.read(entry.oid), kind, objects)
    gone = [change.path for change in store.changes(head, base.name, folders=True) if change.new]
    _pack_shards(store, base, gone, folder / "objects")

    files = {
        **write_stand_ins(store, head, names, objects),
        "config": _GIT_CONFIG + IDENTITY,
        "info/exclude": "\n".join(LITTER),
        "objects/info/alternates": f"{place_of(base, head, names) / 'objects'}\n",
    }
    for name, text in files.items():
        (git / name).parent.mkdir(parents=True, exist_ok=True)
        (git / name).write_bytes(os.fsencode(text))
    shutil.copyfile(base / "git/index", git / "index")
    _update_index(store, git / "index", changes)


def _update_index(store: Store, index: Path, changes: list[Change]) -> None:
    removals = []
    additions = []
    for path, old, new in changes:
        if old and not new:
            removals.append(f"0 {old.oid}\t{path}")  # mode 0 removes a path
        elif new and new.mode != FOLDER:
            additions.append(f"{new.mode:o} {new.oid}\t{path}")
    if removals or additions:
        store.git("update-index", "-z", "--index-info", feed=join_names(removals + additions), index=index)


def _pack_shards(store: Store, base: Path, gone: Collection[str], objects: Path) -> None:
    """Pack the base's objects, but for those at the `gone` paths. A pack that another repository has is linked."""
    starts = disk.load(base / "git" / _STARTS, list[str])
    if starts is None:
        raise _damaged(base)
    gone_by_shard: dict[int, list[str]] = defaultdict(list)
    for path in sorted(gone):
        gone_by_shard[bisect_right(starts, path) - 1].append(path)
    existing = _existing_packs(base)

    (objects / "pack").mkdir(parents=True)
    unpacked = {}
    for number, start in enumerate(starts):
        name = disk.digest((number, start, gone_by_shard[number]))[:_PACK_NAME_LENGTH]
        if name in existing:
            for file in existing[name].values():
                os.link(file, objects / "pack" / file.name)
        else:
            unpacked[number] = name

    def pack(number: int) -> None:
        shard = disk.load(base / "git/shards" / str(number), Shard)
        if shard is None:
            raise _damaged(base)
        left_out = set(gone_by_shard[number])
        wanted = join_lines(oid for path, oid in shard.items() if path not in left_out)
        target = objects / "pack" / unpacked[number]
        # Written beside its target, since the store may be on another file system.
        store.git("-c", "core.fsync=none", "pack-objects", "-q", "--window=0", target, feed=wanted, into=objects)

    with ThreadPoolExecutor(MOST_GITS) as pool:
        list(pool.map(pack, unpacked))


def _damaged(base: Path) -> OSError:
    return OSError(f"{base} was damaged while it was being read")


def _existing_packs(base: Path) -> dict[str, dict[str, Path]]:
    """Return the files of the packs that the base's sound repositories have: by the pack's name, then the file's."""
    packs: dict[str, dict[str, Path]] = defaultdict(dict)
    for repository in filter(seals.is_sealed, disk.children(base / "heads")):
        for file in disk.children(repository / "objects/pack"):
            name, _, _ = file.name.partition("-")
            packs[name][file.name] = file
    return packs
