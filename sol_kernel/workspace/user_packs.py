"""Copies objects out of the user's packs, which saves compressing their files again.

An object is asked for by the hash of a file's working bytes. So the user's index, attributes and filters have no say,
and nothing of their history comes along. Only our own git reads the packs, and it writes nothing beside them.
"""

from __future__ import annotations

import secrets
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from sol_kernel.base import disk
from sol_kernel.workspace import usergit
from sol_kernel.workspace.store import GitFailed, Store, join_lines, output_of

_ONLY_IDS = "--batch-check=%(objectname)"
_PLAIN_PACKS = ("-c", "core.multiPackIndex=false")


def pack_folders(repositories: Iterable[Path]) -> list[Path]:
    """Return the folder of packs of each repository that has any."""
    folders = []
    for repository in filter(usergit.repository_of, filter(Path.is_dir, repositories)):
        found = usergit.ask(repository, "rev-parse", "--git-path", "objects/pack")
        if found and any((repository / found).glob("*.pack")):
            folders.append(repository / found)
    return folders


def copy_objects(store: Store, oids: Collection[str], folders: Iterable[Path]) -> set[str]:
    """Give the store those of the objects that the packs hold, and return the ids of those that it still lacks."""
    present = store.git("cat-file", "--batch-all-objects", "--unordered", _ONLY_IDS).decode().split()
    lacking = set(oids).difference(present)
    # Loose objects stay out of sight: they would be compressed again anyway, and no checksum ties them to their ids.
    scratch = f"tmp_{secrets.token_hex(8)}"
    lenders = []
    try:
        for number, folder in enumerate(folders):
            lenders.append(f"{scratch}/{number}")
            disk.make_folder(store.path / lenders[-1])
            (store.path / lenders[-1] / "pack").symlink_to(folder)
        with suppress(GitFailed):  # a pack is damaged, or `git gc` has just replaced it
            lacking -= _pack(store, lacking, lenders)
    finally:
        disk.remove(store.path / scratch)
    return lacking


def _pack(store: Store, wanted: set[str], lenders: list[str]) -> set[str]:
    """Return the objects that were copied. git compares each with the checksum in its pack's index."""
    asking = store.start_borrowing(*_PLAIN_PACKS, "cat-file", "--buffer", _ONLY_IDS, lenders=lenders)
    answers = output_of(asking, join_lines(wanted)).decode().splitlines()
    found = wanted.intersection(answers)  # a missing object's line has a word after its id
    if found:
        # Without a reverse index, each git that packs some of these objects again would first sort them all.
        settings = (*_PLAIN_PACKS, "-c", "pack.writeReverseIndex=true")
        command = ("pack-objects", "-q", "--window=0", "--delta-base-offset", "objects/pack/pack")
        output_of(store.start_borrowing(*settings, *command, lenders=lenders), join_lines(found))
    return found
