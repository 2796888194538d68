"""Stand-ins for the user's commits, tags and identity. Each commit holds the workspace's own tree, and says nothing."""

from __future__ import annotations

import hashlib
import struct
import zlib
from collections.abc import Sequence
from pathlib import Path

from sol_kernel.domain.gitnames import GitNames
from sol_kernel.workspace.store import Store

IDENTITY = "[user]\nname = worker\nemail = worker@localhost\n"
_AUTHOR = "sol-kernel <sol-kernel@localhost>"
_TIME = 1_000_000_000
_PACK_VERSION = 2
_COMMIT_IN_A_PACK = 1 << 4
_MORE_BYTES = 0x80


def home_files(names: GitNames) -> dict[str, str]:
    """Return the files of a sandbox's home. As in a terminal, a repository's own settings outrank them."""
    first_branch = f"[init]\ndefaultBranch = {names.first_branch}\n" if names.first_branch else ""
    return {".gitconfig": IDENTITY + first_branch}


def write_stand_ins(store: Store, tree: str, names: GitNames, objects: Path) -> dict[str, str]:
    """Write the commits and tags into a folder of objects. Returns the files for `.git` that name them."""
    commits = _commits(tree, count=max((tag.distance for tag in names.tags), default=0) + 1)
    if len(commits) == 1:
        store.put(commits[0], "commit", objects)
    else:
        store.git("-c", "core.fsync=none", "index-pack", "--stdin", feed=_pack(commits), into=objects)
    head = _id_of(commits[0])

    refs = dict.fromkeys(names.others, head)
    for rank, tag in enumerate(names.tags):
        target = _id_of(commits[tag.distance])
        if tag.annotated:
            text = f"object {target}\ntype commit\ntag {tag.name}\ntagger {_AUTHOR} {_TIME - rank} +0000\n\n"
            target = store.put(text.encode(), "tag", objects)
        refs[f"refs/tags/{tag.name}"] = target
    files = {
        "HEAD": f"ref: {names.branch}\n" if names.branch else f"{head}\n",
        "packed-refs": "".join(f"{oid} {name}\n" for name, oid in sorted(refs.items())),  # so no tag names a file
    }
    if names.branch:
        files[names.branch] = f"{head}\n"
    if names.origin_head:
        files["refs/remotes/origin/HEAD"] = f"ref: {names.origin_head}\n"
    return files


def _commits(tree: str, *, count: int) -> list[bytes]:
    """A line of commits, the newest first."""
    commits = []
    parent = ""
    for age in reversed(range(count)):
        signature = f"{_AUTHOR} {_TIME - age} +0000"
        commits.append(f"tree {tree}\n{parent}author {signature}\ncommitter {signature}\n\nStarting point\n".encode())
        parent = f"parent {_id_of(commits[-1])}\n"
    return commits[::-1]


def _id_of(commit: bytes) -> str:
    return hashlib.sha1(b"commit %d\0%s" % (len(commit), commit)).hexdigest()


def _pack(commits: Sequence[bytes]) -> bytes:
    """One file in place of thousands. See gitformat-pack(5): a size of under 2,048 takes two bytes."""
    pack = bytearray(b"PACK" + struct.pack(">II", _PACK_VERSION, len(commits)))
    for commit in commits:
        high, low = divmod(len(commit), 16)
        pack += bytes([_MORE_BYTES | _COMMIT_IN_A_PACK | low, high]) + zlib.compress(commit, level=0)
    return bytes(pack + hashlib.sha1(pack).digest())
