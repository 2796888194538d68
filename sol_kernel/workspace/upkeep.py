"""Work on a store's files as a whole: dropping damaged objects, purging unwanted ones, and taking over another's."""

from __future__ import annotations

import hashlib
import os
import zlib
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from sol_kernel.base import disk
from sol_kernel.workspace.objects import CHUNK_BYTES
from sol_kernel.workspace.store import Store, join_lines


def _loose_objects(store: Store) -> Iterator[Path]:
    return store.path.glob("objects/[0-9a-f][0-9a-f]/*")


def _packs(store: Store) -> list[Path]:
    return sorted(store.path.glob("objects/pack/*.pack"))


def _oid_of(loose: Path) -> str:
    return loose.parent.name + loose.name


def _succeeds(store: Store, *args: str | Path) -> bool:
    process = store.start(*args)
    process.communicate()
    return process.returncode == 0


def has_empty_files(store: Store) -> bool:
    """Return whether an object's file is empty, as a power cut leaves it. No file is read, so this is quick."""
    for folder in disk.children(store.path / "objects"):
        with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
            for name in os.listdir(folder):  # a Path for each of many files would be slow
                with suppress(FileNotFoundError):
                    if not name.startswith("tmp_") and not os.stat(f"{folder}/{name}").st_size:
                        return True
    return False


def drop_damaged(store: Store) -> None:
    """Remove each object that cannot be read, so that storing its bytes again brings it back."""
    store.close()
    for loose in _loose_objects(store):
        if not loose.name.startswith("tmp_") and not _is_whole(loose):
            loose.unlink()
    for pack in _packs(store):
        if not _succeeds(store, "verify-pack", pack):
            _rescue_pack(store, pack)
    store.create()


def _rescue_pack(store: Store, pack: Path) -> None:
    """Index the pack again. If it is itself damaged, keep the objects that can still be read, and remove it."""
    pack.with_suffix(".idx").unlink(missing_ok=True)
    if not _succeeds(store, "index-pack", pack):
        store.start("unpack-objects", "-q", "-r").communicate(pack.read_bytes())
        _remove_pack(pack)


def _is_whole(loose: Path) -> bool:
    hasher = hashlib.sha1()
    unpacker = zlib.decompressobj()
    with suppress(zlib.error), loose.open("rb") as file:
        while chunk := unpacker.unconsumed_tail or file.read(CHUNK_BYTES):
            hasher.update(unpacker.decompress(chunk, CHUNK_BYTES))
        hasher.update(unpacker.flush())
    return unpacker.eof and hasher.hexdigest() == _oid_of(loose)


def _remove_pack(pack: Path) -> None:
    for part in pack.parent.glob(f"{pack.stem}.*"):
        part.unlink()


def purge(store: Store, keep: Collection[str]) -> None:
    """Delete every object that none of the trees in `keep` holds."""
    store.close()
    needed = _objects_of(store, keep)
    for pack in _packs(store):
        _purge_pack(store, pack, needed)
    for loose in _loose_objects(store):
        if _oid_of(loose) not in needed:
            loose.unlink()
    for leftover in (*store.path.glob("tmp_*"), *store.path.glob("objects/**/tmp_*")):  # of killed kernels
        disk.remove(leftover)
    store.entries.cache_clear()
    store.paths.cache_clear()
    store.create()


def _objects_of(store: Store, trees: Collection[str]) -> set[str]:
    """Return the objects that these trees hold, as far as the store has them."""
    present = set(store.git("cat-file", "--batch-all-objects", "--batch-check=%(objectname)").decode().split())
    roots = join_lines(present.intersection(trees))
    listing = store.git("rev-list", "--objects", "--no-object-names", "--missing=allow-any", "--stdin", feed=roots)
    return present.intersection(listing.decode().split())


def _purge_pack(store: Store, pack: Path, needed: set[str]) -> None:
    """Replace the pack with one that holds only the `needed` objects."""
    rows = store.git("show-index", feed=pack.with_suffix(".idx").read_bytes()).decode().splitlines()
    packed = {row.split()[1] for row in rows}  # each row is an offset, an id and a checksum
    if packed <= needed:
        return
    if survivors := packed & needed:
        output = store.git("pack-objects", "-q", "--window=0", "objects/pack/pack", feed=join_lines(survivors))
        new_name = f"pack-{output.decode().strip()}"
        if new_name == pack.stem:
            return
    _remove_pack(pack)


def take_objects(store: Store, other: Store) -> None:
    """Give `store` every object of `other`, which keeps them too."""
    store.create()
    for file in other.path.glob("objects/*/*"):
        target = store.path / file.relative_to(other.path)
        target.parent.mkdir(exist_ok=True)
        with suppress(FileExistsError):
            os.link(file, target)
