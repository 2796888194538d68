"""Stores a commit of the user's repository as the bytes that checking it out would give. It only reads there.

A snapshot holds working bytes. A commit can be compared and merged with one only after git's conversions, such as that
of line endings, and with the files of its submodules.
"""

from __future__ import annotations

import functools
import os
import stat
import tempfile
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from sol_kernel.base.codes import RefusalCode
from sol_kernel.base.fence import Fence, listed
from sol_kernel.base.refusal import Refusal
from sol_kernel.workspace import usergit
from sol_kernel.workspace.objects import CHUNK_BYTES, FILE, LINK, RUNNABLE, SUBMODULE, Entry, stays_in_the_tree
from sol_kernel.workspace.store import GitFailed, Store, join_names, output_of, split_names

Files = dict[str, Entry]  # by path

# Tags of `git ls-files -v`. With any other, git has been told not to look at the file.
_WATCHED = "H"
_SPARSE = "S"
_CONVERTING_ATTRIBUTES = ("filter", "ident", "working-tree-encoding", "eol")
_NO_VALUE = ("unspecified", "unset", "lf")


@dataclass(frozen=True, kw_only=True)
class StoredCommit:
    tree: str
    absent_submodules: dict[str, str]  # by path: the commit of each that is not checked out, and so has no files


def store_commit(store: Store, checkout: Path, commit: str, snapshot: str) -> StoredCommit:
    """Store the part of a commit that lies in the checkout's folder. `snapshot` is the tree of the working files.

    Raises a Refusal if the repository lacks some of it, or if it has a path that no checkout may hold.
    """
    working = _parsed(store.git("ls-tree", "-r", "-z", snapshot))
    reader = _Reader(store=store, checkout=checkout, working=working)
    try:
        files = reader.files_of(commit, prefix="")
    except GitFailed as failure:
        problem = f"git cannot read all of the commit {commit}."
        raise _unreadable(problem, "Fetch what it lacks, or fix the filter that fails.", [str(failure)]) from None
    removals: dict[str, Entry | None] = dict.fromkeys(working.keys() - files.keys())
    differing = {path: entry for path, entry in files.items() if working.get(path) != entry}
    tree = store.edit(store.edit(snapshot, removals), differing)
    store.flush(snapshot, tree)
    return StoredCommit(tree=tree, absent_submodules=reader.absent_submodules)


def sparse_paths(checkout: Path) -> list[str]:
    """The tracked files that a sparse checkout leaves off the disk."""
    rows = split_names(_git(checkout, "ls-files", "-z", "-t"))
    skipped = [row[usergit.TAG_LENGTH :] for row in rows if row.startswith(_SPARSE)]
    return [path for path in skipped if not os.path.lexists(checkout / path)]


@dataclass(frozen=True, kw_only=True)
class _Reader:
    store: Store
    checkout: Path
    working: Files  # the snapshot's
    absent_submodules: dict[str, str] = field(default_factory=dict)

    def files_of(self, commit: str, *, prefix: str) -> Files:
        """The commit's files, by their paths in the checkout. `prefix` is empty, or a submodule's path and a slash."""
        folder = self.checkout / prefix
        committed = _parsed(_git(folder, "ls-tree", "-r", "-z", commit))
        if unfit := [prefix + path for path in committed if not stays_in_the_tree(path)]:
            problem = f"The commit {commit} has a path that leaves the tree, or lies in .git."
            raise _unreadable(problem, "Do not check it out.", unfit)
        unedited = _unedited(folder)
        files: Files = {}
        to_read: Files = {}
        for path, entry in committed.items():
            on_disk = self.working.get(prefix + path)
            if entry.mode == SUBMODULE:
                files |= self._submodule(prefix + path, entry.oid)
            elif on_disk and unedited.get(path) == entry:
                files[prefix + path] = on_disk
            else:
                to_read[path] = entry
        for path, entry in self._read(folder, to_read):
            files[prefix + path] = entry
        return files

    def _submodule(self, path: str, commit: str) -> Files:
        folder = self.checkout / path
        if not (folder / ".git").exists() or folder.resolve() != folder:
            self.absent_submodules[path] = commit
            return {}
        if not usergit.has_commit(folder, commit):
            raise _unreadable(f"A submodule lacks its commit {commit}.", "Run `git fetch` in it.", [path])
        return self.files_of(commit, prefix=f"{path}/")

    def _read(self, folder: Path, files: Files) -> Iterator[tuple[str, Entry]]:
        """Store each file, and yield its path and its entry in the store."""
        if not files:
            return
        converted = _converted(folder, [path for path, entry in files.items() if entry.mode != LINK])
        from_the_top = usergit.prefix_of(folder)
        with usergit.start(folder, "cat-file", "--batch") as batch:
            assert batch.stdin and batch.stdout
            for path, entry in files.items():
                if path in converted:  # one process each, since a batch gives the size from before the conversion
                    data = _git(folder, "cat-file", "--filters", f"--path={from_the_top}{path}", entry.oid)
                    oid = self.store.put(data)
                else:
                    batch.stdin.write(f"{entry.oid}\n".encode())
                    batch.stdin.flush()
                    oid = self._store_answer(batch.stdout, path)
                yield path, Entry(entry.mode, oid)

    def _store_answer(self, answer: IO[bytes], path: str) -> str:
        match answer.readline().split():
            case [_oid, b"blob", digits]:
                size = int(digits)
            case _:
                raise GitFailed(f"the repository lacks the contents of {path}")
        with tempfile.SpooledTemporaryFile(CHUNK_BYTES, dir=str(self.store.path), prefix="tmp_") as spool:
            for left in range(size, 0, -CHUNK_BYTES):
                spool.write(answer.read(min(left, CHUNK_BYTES)))
            answer.readline()
            return self.store.put_stream(spool, size)


def _git(folder: Path, *args: str, feed: bytes = b"") -> bytes:
    return output_of(usergit.start(folder, *args), feed)


def _parsed(listing: bytes) -> Files:
    """The rows of `git ls-tree -z`."""
    files = {}
    for row in split_names(listing):
        about, _, path = row.partition("\t")
        mode, _kind, oid = about.split()
        files[path] = Entry(_usual_mode(mode), oid)
    return files


@functools.lru_cache
def _usual_mode(octal: str) -> int:
    mode = int(octal, 8)
    if not stat.S_ISREG(mode):
        return mode
    return RUNNABLE if mode & stat.S_IXUSR else FILE


def _unedited(folder: Path) -> Mapping[str, Entry]:
    """The index's entry for each file whose working bytes are, to git, just that entry."""
    edited = set(split_names(_git(folder, "ls-files", "-z", "--modified")))
    files = {}
    for row in split_names(_git(folder, "ls-files", "-z", "-v", "--stage")):
        about, _, path = row.partition("\t")
        tag, mode, oid, _stage = about.split()
        if tag == _WATCHED and path not in edited:
            files[path] = Entry(_usual_mode(mode), oid)
    return files


def _converted(folder: Path, paths: Collection[str]) -> set[str]:
    """The files that git may convert as it checks them out. The checkout's attributes decide, and never a commit's."""
    autocrlf = usergit.ask(folder, "config", "--type=bool", "core.autocrlf")
    if autocrlf == "true" or usergit.ask(folder, "config", "core.eol") == "crlf":
        return set(paths)
    fields = split_names(_git(folder, "check-attr", "-z", "--stdin", *_CONVERTING_ATTRIBUTES, feed=join_names(paths)))
    # Each answer takes three fields: the path, the attribute and its value.
    return {path for path, value in zip(fields[0::3], fields[2::3], strict=True) if value not in _NO_VALUE}


def _unreadable(problem: str, remedy: str, details: list[str]) -> Refusal:
    return Refusal(RefusalCode.BAD_INPUT, problem, remedy, Fence().around(listed("details", details)))
