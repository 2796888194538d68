"""A private git object store. No config, hook or attribute of the user's or a worker's ever reaches it."""

from __future__ import annotations

import functools
import io
import os
import re
import stat
import subprocess
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, NamedTuple

from sol_kernel.base import disk
from sol_kernel.base.codes import RefusalCode
from sol_kernel.base.masking import text_of
from sol_kernel.base.refusal import Refusal
from sol_kernel.domain.trees import EMPTY
from sol_kernel.workspace.objects import (
    CHUNK_BYTES,
    FOLDER,
    LINK,
    RUNNABLE,
    Entry,
    file_or_none,
    format_tree,
    loose_path,
    mode_of,
    parse_tree,
    write_loose,
)
from sol_kernel.workspace.spawning import start_git

MAX_PATCH = 8 << 20
_MAX_DIFF_OUTPUT = 2 * MAX_PATCH  # the counts of lines come before the patch
_MAX_ERROR_LENGTH = 400
_LINK_ROW = re.compile(rb"\x00120000 blob (?P<oid>\w+)\t(?P<path>[^\x00]*)")  # of `git ls-tree -z`

_CONFIG = """[core]
repositoryformatversion = 0
bare = true
compression = 1
fsync = pack,pack-metadata
quotePath = false
protectNTFS = false
attributesFile = /dev/null
excludesFile = /dev/null
"""
# Outranks any .gitattributes, so that bytes are stored as they are.
_ATTRIBUTES = "* -text -filter -ident -working-tree-encoding !diff !merge\n"


class Change(NamedTuple):
    path: str
    old: Entry | None
    new: Entry | None


class Patch(NamedTuple):
    text: bytes
    cut: bool
    lines: dict[str, tuple[int, int] | None]  # added and removed; None for a binary file
    renames: dict[str, str]  # each old path, by the new one. `lines` has only the new one


class StoreDamaged(Refusal):
    """An object cannot be read. The next snapshot repairs all that the checkout's files can."""


class Store:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._objects = path / "objects"
        self._reader: subprocess.Popen[bytes] | None = None
        self._reading = threading.RLock()
        self.paths = functools.lru_cache(maxsize=2)(self._paths)
        self.renames = functools.lru_cache(maxsize=4)(self._renames)
        self.entries = functools.lru_cache(maxsize=512)(self._entries)

    def create(self) -> None:
        """Make the store, or make its settings whole again."""
        settings = {"config": _CONFIG, "info/attributes": _ATTRIBUTES, "HEAD": "ref: refs/heads/main\n"}
        with disk.Lock(self.path.with_suffix(".lock")):
            for name in ("objects", "refs", "info"):
                disk.make_folder(self.path / name)
            for name, text in settings.items():
                file = self.path / name
                if not file.exists() or file.read_bytes() != text.encode():
                    file.write_text(text)
            self.put(b"", "tree")

    @property
    def damage_mark(self) -> Path:
        """A file that exists from when any kernel meets damage until a snapshot has repaired it."""
        return self.path / "damaged"

    def damaged(self, what: str) -> StoreDamaged:
        """Mark the store as damaged, and return the error to raise."""
        with suppress(OSError):
            self.damage_mark.touch()
        remedy = "Repeat the call: what the checkout still holds is stored again. The ledger has each patch."
        return StoreDamaged(RefusalCode.STORAGE, f"The store at {self.path} cannot be read ({what}).", remedy)

    def start(
        self, *args: str | Path, index: Path | None = None, files: Path | None = None, into: Path | None = None
    ) -> subprocess.Popen[bytes]:
        """Start git on the store, with `files` as its work tree and `into` as its folder for new objects."""
        env = self._environment(index)
        if into:
            env |= {"GIT_OBJECT_DIRECTORY": str(into), "GIT_ALTERNATE_OBJECT_DIRECTORIES": "objects"}
        work_tree = [f"--work-tree={files}"] if files else []
        return start_git(*work_tree, *args, cwd=files or self.path, env=env)

    def start_borrowing(self, *args: str, lenders: Iterable[str]) -> subprocess.Popen[bytes]:
        """Start git on the store, and let it read the objects in these folders, which are named from the store's."""
        env = self._environment(None) | {"GIT_ALTERNATE_OBJECT_DIRECTORIES": os.pathsep.join(lenders)}
        return start_git(*args, cwd=self.path, env=env)

    def _environment(self, index: Path | None) -> dict[str, str]:
        return {
            "PATH": os.environ.get("PATH", os.defpath),
            "GIT_DIR": str(self.path),
            "GIT_CONFIG_GLOBAL": os.devnull,
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_ATTR_NOSYSTEM": "1",
            "GIT_INDEX_FILE": str(index or self.path / "no-index"),
        }

    def git(self, *args: str | Path, feed: bytes = b"", **where: Path | None) -> bytes:
        """Return git's output. A failure raises StoreDamaged, since most commands read nothing but the store."""
        try:
            return output_of(self.start(*args, **where), feed)
        except GitFailed as failure:
            raise self.damaged(str(failure)) from failure

    def copy(self, oid: str, sink: IO[bytes]) -> None:
        """Write an object's bytes to `sink`. Raises StoreDamaged if it is missing or cut short."""
        with self._reading:
            if self._reader is None or self._reader.poll() is not None:
                self._reader = self.start("-c", "core.bigFileThreshold=1m", "cat-file", "--batch")
            ask = self._reader.stdin
            answer = self._reader.stdout
            assert ask and answer
            try:
                ask.write(f"{oid}\n".encode())
                ask.flush()
                match answer.readline().split():
                    case [_oid, _kind, size]:
                        for left in range(int(size), 0, -CHUNK_BYTES):
                            sink.write(answer.read(min(left, CHUNK_BYTES)))
                    case _:
                        raise self.damaged(f"it lacks object {oid}")
                if answer.read(1) != b"\n":
                    raise self.damaged(f"object {oid} is cut short")
            except BaseException:
                self.close()  # half an answer may be left in the pipe
                raise

    def close(self) -> None:
        """End the process that reads objects. The next read starts another."""
        with self._reading:
            reader = self._reader
            self._reader = None
            if reader:
                reader.kill()
                reader.communicate()

    def flush(self, old: str, new: str) -> None:
        """Make the objects by which two trees differ survive a power cut."""
        oids = {old, new}
        for before, after in ((old, new), (new, old)):
            oids.update(change.new.oid for change in self.changes(before, after, folders=True) if change.new)
        for oid in oids:
            with suppress(FileNotFoundError):  # it is in a pack, which git has flushed
                disk.flush(loose_path(self._objects, oid))

    def _renames(self, old: str, new: str) -> Mapping[str, str]:
        """Return each new file that git takes for a renamed one, and its old path."""
        fields = split_names(self.git("diff-tree", "-r", "-z", "-M", "--diff-filter=R", "--name-status", old, new))
        # Each rename takes three fields: a score, the old path and the new path.
        old_paths = fields[1::3]
        new_paths = fields[2::3]
        return dict(zip(new_paths, old_paths, strict=True))

    def read(self, oid: str) -> bytes:
        buffer = io.BytesIO()
        self.copy(oid, buffer)
        return buffer.getvalue()

    def put(self, data: bytes, kind: str = "blob", objects: Path | None = None) -> str:
        """Store an object, here or in another folder of `objects`, and return its id."""
        return write_loose(objects or self._objects, io.BytesIO(data), kind=kind, size=len(data))

    def put_stream(self, source: IO[bytes], size: int) -> str:
        """Store the first `size` bytes of an open file, and return their id."""
        return write_loose(self._objects, source, kind="blob", size=size)

    def put_file(self, path: Path | str) -> Entry:
        """Store a regular file or a symbolic link, never following it."""
        if os.path.islink(path):
            return Entry(LINK, self.put(os.readlink(os.fsencode(path))))
        with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
            status = os.fstat(file.fileno())
            return Entry(mode_of(status), write_loose(self._objects, file, kind="blob", size=status.st_size))

    def write(self, entry: Entry, path: Path | str, *, private: bool = False) -> None:
        """Create a new file or link from an entry. A `private` one is its owner's alone."""
        if entry.mode == LINK:
            os.symlink(self.read(entry.oid), path)
            return
        mode = 0o777 if entry.mode == RUNNABLE else 0o666
        if private:
            mode &= stat.S_IRWXU
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            self.copy(entry.oid, file)

    def _entries(self, tree: str) -> Mapping[str, Entry]:
        return parse_tree(self.read(tree))

    def lookup(self, tree: str, path: str) -> Entry | None:
        """Return the file, link or folder at a path of a tree, or None if nothing is there."""
        entry: Entry | None = Entry(FOLDER, tree)
        for name in path.split("/"):
            if not entry or entry.mode != FOLDER:
                return None
            entry = self.entries(entry.oid).get(name)
        return entry

    def contents(self, tree: str, path: str) -> bytes | None:
        """Return the bytes of a regular file in a tree, or None if the path holds none."""
        entry = self.lookup(tree, path)
        return self.read(entry.oid) if entry and stat.S_ISREG(entry.mode) else None

    def text(self, tree: str, path: str) -> str:
        """Return a file's text; empty if there is no such file."""
        return text_of(self.contents(tree, path) or b"")

    def changes(self, old: str, new: str, *, folders: bool = False, prefix: str = "") -> Iterator[Change]:
        """Yield the files that differ between two trees; with `folders`, the new trees on the way too."""
        if old == new:
            return
        before = self.entries(old)
        after = self.entries(new)
        differing = {name for name, _ in before.items() ^ after.items()}
        for name in sorted(differing):
            path = prefix + name
            old_entry = before.get(name)
            new_entry = after.get(name)
            old_file = file_or_none(old_entry)
            new_file = file_or_none(new_entry)
            if old_file or new_file:
                yield Change(path, old_file, new_file)
            new_subtree = _subtree(new_entry)
            if folders and new_subtree != EMPTY:
                yield Change(path, None, new_entry)
            yield from self.changes(_subtree(old_entry), new_subtree, folders=folders, prefix=f"{path}/")

    def _paths(self, tree: str) -> Sequence[str]:
        return split_names(self.git("ls-tree", "-r", "-z", "--name-only", tree))

    def links(self, tree: str) -> dict[str, str]:
        """Return each symbolic link, and its target."""
        listing = b"\0" + self.git("ls-tree", "-r", "-z", tree)  # so that the first row follows a NUL too
        links = {}
        for row in _LINK_ROW.finditer(listing):
            target = self.read(row["oid"].decode())
            links[os.fsdecode(row["path"])] = os.fsdecode(target)
        return links

    def edit(self, tree: str, edits: Mapping[str, Entry | None]) -> str:
        """Return a tree with paths set, or, for None, removed with all below them. Removals come first."""
        if not edits:
            return tree
        entries = dict(self.entries(tree))
        edits_by_folder: dict[str, dict[str, Entry | None]] = {}
        for path, entry in edits.items():
            name, slash, rest = path.partition("/")
            if slash:
                edits_by_folder.setdefault(name, {})[rest] = entry
            elif entry:
                entries[name] = entry
            else:
                entries.pop(name, None)
        for name, inner_edits in edits_by_folder.items():
            old = entries.get(name)
            subtree = self.edit(_subtree(old), inner_edits)
            if subtree != EMPTY:
                entries[name] = Entry(FOLDER, subtree)
            elif old and old.mode == FOLDER:
                del entries[name]
        return self.put(format_tree(entries), "tree")

    def patch(self, old: str, new: str) -> Patch:
        """Return the diff between two trees, cut at MAX_PATCH bytes. Raises StoreDamaged if git cannot show it."""
        if old == new:
            return Patch(text=b"", cut=False, lines={}, renames={})
        with self.start("diff-tree", "-r", "-z", "-p", "--numstat", "-M", old, new) as process:
            assert process.stdout
            output = process.stdout.read(_MAX_DIFF_OUTPUT)
            is_whole = len(output) < _MAX_DIFF_OUTPUT
            if is_whole and process.wait() != 0:
                raise self.damaged(f"the change from {old} to {new} cannot be shown")
            process.kill()
        counts, _, text = output.partition(b"\0\0")
        lines: dict[str, tuple[int, int] | None] = {}
        renames = {}
        fields = iter(split_names(counts + b"\0"))
        for row in fields:
            added, removed, path = row.split("\t", 2)
            if not path:  # a rename, whose two paths follow
                old_path = next(fields)
                path = next(fields)
                renames[path] = old_path
            is_binary = added == "-"
            lines[path] = None if is_binary else (int(added), int(removed))
        return Patch(text=text[:MAX_PATCH], cut=len(text) > MAX_PATCH, lines=lines, renames=renames)


def _subtree(entry: Entry | None) -> str:
    """Return a folder's tree, and the empty tree for anything else."""
    return entry.oid if entry and entry.mode == FOLDER else EMPTY


class GitFailed(OSError):
    """git ended with an error."""


def output_of(process: subprocess.Popen[bytes], feed: bytes = b"") -> bytes:
    """Wait for git, and return its output. Raises GitFailed if it ends with an error."""
    output, errors = process.communicate(feed)
    if process.returncode:
        last_words = os.fsdecode(errors).strip()[-_MAX_ERROR_LENGTH:]
        raise GitFailed(f"git failed: {last_words!r}")
    return output


def split_names(listing: bytes) -> list[str]:
    """Return the items of git's `-z` output, each of which ends with a NUL."""
    return os.fsdecode(listing).split("\0")[:-1]


def join_lines(oids: Iterable[str]) -> bytes:
    return "".join(f"{oid}\n" for oid in oids).encode()


def join_names(names: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"{name}\0" for name in names))
