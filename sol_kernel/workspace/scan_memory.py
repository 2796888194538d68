"""What one scan of the checkout tells the next."""

from __future__ import annotations

import msgspec

from sol_kernel.domain.trees import EMPTY


class ScanMemory(msgspec.Struct, kw_only=True):
    """Stored as memory.json. A file is "listed" if it is part of the checkout: tracked, or not ignored."""

    index: str = ""  # the file name of the private index
    tree: str = EMPTY  # what that index holds
    rules: str = ""  # the settings under which untracked files were let in
    listing: str = ""  # a fingerprint of git's listings
    files: int = 0  # how many they list
    nested: list[str] = []  # submodules and other repositories, each with a final slash
    untracked: set[str] = set()
    unlisted: list[str] = []  # in the index, but no longer listed
    pending: set[str] = set()  # listed, and not known to match the index
    recent: dict[str, int] = {}  # the change times of files that were indexed just after a write
    node_folders: list[str] = []  # the folders in which a node_modules may lie
    python_folders: list[str] = []  # those in which a Python environment may lie, beside the root
