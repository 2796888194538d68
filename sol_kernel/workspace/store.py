"""A private git object store. No config, hook or attribute of the user's or a worker's ever reaches it."""

from __future__ import annotations

import functools
import hashlib
import io
import os
import re
import secrets
import stat
import subprocess
import threading
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, NamedTuple

from sol_kernel.base import disk
from sol_kernel.base.codes import RefusalCode
from sol_kernel.base.refusal import Refusal
from sol_kernel.domain.trees import EMPTY
from sol_kernel.workspace.spawning import start_git

FILE, RUNNABLE, LINK, FOLDER = 0o100644, 0o100755, 0o120000, 0o40000
MAX_PATCH = 8 << 20
_CHUNK = 1 << 20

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


class Entry(NamedTuple):
    mode: int
    oid: str


class Change(NamedTuple):
    path: str
    old: Entry | None
    new: Entry | None


class Patch(NamedTuple):
    text: bytes
    cut: bool
    lines: dict[str, tuple[int, int] | None]  # added and removed; None for a binary file


class StoreDamaged(Refusal):
    """An object cannot be read. The next snapshot repairs all that the checkout's files can."""


class Store:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._reader: subprocess.Popen[bytes] | None = None
        self._reading = threading.RLock()
        self.paths = functools.lru_cache(maxsize=2)(self._paths)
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
        with suppress(OSError):
            self.damage_mark.touch()
        remedy = "Repeat the call: what the checkout still holds is stored again. The ledger has each patch."
        return StoreDamaged(RefusalCode.STORAGE, f"The store at {self.path} cannot be read ({what}).", remedy)

    def start(
        self, *args: str | Path, index: Path | None = None, files: Path | None = None, into: Path | None = None
    ) -> subprocess.Popen[bytes]:
        """Start git on the store, with `files` as its work tree and `into` as its folder for new objects."""
        env = {
            "PATH": os.environ.get("PATH", os.defpath),
            "GIT_DIR": str(self.path),
            "GIT_CONFIG_GLOBAL": os.devnull,
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_ATTR_NOSYSTEM": "1",
            "GIT_INDEX_FILE": str(index or self.path / "no-index"),
        }
        if into:
            env |= {"GIT_OBJECT_DIRECTORY": str(into), "GIT_ALTERNATE_OBJECT_DIRECTORIES": "objects"}
        tree = [f"--work-tree={files}"] if files else []
        return start_git(*tree, *args, cwd=files or self.path, env=env)

    def git(self, *args: str | Path, feed: bytes = b"", **where: Path | None) -> bytes:
        """git's output. A failure raises StoreDamaged, since most commands read nothing but the store."""
        try:
            return output_of(self.start(*args, **where), feed)
        except GitFailed as failure:
            raise self.damaged(str(failure)) from failure

    def copy(self, oid: str, sink: IO[bytes]) -> None:
        with self._reading:
            if self._reader is None or self._reader.poll() is not None:
                self._reader = self.start("-c", "core.bigFileThreshold=1m", "cat-file", "--batch")
            ask, answer = self._reader.stdin, self._reader.stdout
            assert ask and answer
            try:
                ask.write(f"{oid}\n".encode())
                ask.flush()
                header = answer.readline().split()
                if len(header) != 3:
                    raise self.damaged(f"it lacks object {oid}")
                for left in range(int(header[2]), 0, -_CHUNK):
                    sink.write(answer.read(min(left, _CHUNK)))
                if answer.read(1) != b"\n":
                    raise self.damaged(f"object {oid} is cut short")
            except BaseException:
                self.close()  # half an answer may be left in the pipe
                raise

    def close(self) -> None:
        """End the process that reads objects. The next read starts another."""
        with self._reading:
            reader, self._reader = self._reader, None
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
                disk.flush(self.path / "objects" / oid[:2] / oid[2:])

    def renames(self, old: str, new: str) -> dict[str, str]:
        """Each new file that git takes for a renamed one, and its old path."""
        fields = split_names(self.git("diff-tree", "-r", "-z", "-M", "--diff-filter=R", "--name-status", old, new))
        return dict(zip(fields[2::3], fields[1::3], strict=True))

    def read(self, oid: str) -> bytes:
        self.copy(oid, buffer := io.BytesIO())
        return buffer.getvalue()

    def put(self, data: bytes, kind: str = "blob", objects: Path | None = None) -> str:
        return self._put(io.BytesIO(data), len(data), kind, objects)

    def put_file(self, path: Path | str) -> Entry:
        """Store a regular file or a symbolic link, never following it."""
        if os.path.islink(path):
            return Entry(LINK, self.put(os.readlink(os.fsencode(path))))
        with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
            status = os.fstat(file.fileno())
            return Entry(RUNNABLE if status.st_mode & stat.S_IXUSR else FILE, self._put(file, status.st_size, "blob"))

    def _put(self, source: IO[bytes], size: int, kind: str, objects: Path | None = None) -> str:
        objects = objects or self.path / "objects"
        header = f"{kind} {size}\0".encode()

        def chunks() -> Iterator[bytes]:
            source.seek(0)
            yield header
            for left in range(size, 0, -_CHUNK):
                if len(chunk := source.read(min(left, _CHUNK))) < min(left, _CHUNK):
                    raise OSError("a file shrank while it was being read")
                yield chunk

        def home(oid: str) -> Path:
            return objects / oid[:2] / oid[2:]

        name = hashlib.sha1()
        for chunk in chunks():
            name.update(chunk)
        with suppress(FileNotFoundError):
            if home(name.hexdigest()).stat().st_size:  # a power cut leaves it empty
                return name.hexdigest()
        # Hashed again as it is written, in case the file changed in between.
        draft, name, packer = objects / f"tmp_{secrets.token_hex(8)}", hashlib.sha1(), zlib.compressobj(1)
        try:
            with draft.open("wb") as file:
                for chunk in chunks():
                    name.update(chunk)
                    file.write(packer.compress(chunk))
                file.write(packer.flush())
            home(name.hexdigest()).parent.mkdir(exist_ok=True)
            draft.replace(home(name.hexdigest()))
        except BaseException:
            draft.unlink(missing_ok=True)
            raise
        return name.hexdigest()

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
        data, at, found = self.read(tree), 0, {}
        while at < len(data):
            end = data.index(b"\0", at)
            mode, name = data[at:end].split(b" ", 1)
            found[os.fsdecode(name)] = Entry(int(mode, 8), data[end + 1 : end + 21].hex())
            at = end + 21
        return found

    def lookup(self, tree: str, path: str) -> Entry | None:
        entry: Entry | None = Entry(FOLDER, tree)
        for name in path.split("/"):
            entry = self.entries(entry.oid).get(name) if entry and entry.mode == FOLDER else None
        return entry

    def contents(self, tree: str, path: str) -> bytes | None:
        """The bytes of a regular file in a tree."""
        entry = self.lookup(tree, path)
        return self.read(entry.oid) if entry and stat.S_ISREG(entry.mode) else None

    def changes(self, old: str, new: str, *, folders: bool = False, prefix: str = "") -> Iterator[Change]:
        """The files that differ between two trees; with `folders`, the new trees on the way too."""
        if old == new:
            return
        before, after = self.entries(old), self.entries(new)
        for name in sorted({name for name, _ in before.items() ^ after.items()}):
            pair = before.get(name), after.get(name)
            a, b = (entry if entry and entry.mode != FOLDER else None for entry in pair)
            inner_a, inner_b = (entry.oid if entry and entry.mode == FOLDER else EMPTY for entry in pair)
            if a or b:
                yield Change(prefix + name, a, b)
            if folders and inner_b != EMPTY:
                yield Change(prefix + name, None, pair[1])
            yield from self.changes(inner_a, inner_b, folders=folders, prefix=f"{prefix}{name}/")

    def _paths(self, tree: str) -> Sequence[str]:
        return split_names(self.git("ls-tree", "-r", "-z", "--name-only", tree))

    def links(self, tree: str) -> dict[str, str]:
        """Each symbolic link, and its target."""
        found = re.findall(rb"\x00120000 blob (\w+)\t([^\x00]*)", b"\0" + self.git("ls-tree", "-r", "-z", tree))
        return {os.fsdecode(path): os.fsdecode(self.read(oid.decode())) for oid, path in found}

    def edit(self, tree: str, edits: Mapping[str, Entry | None]) -> str:
        """A tree with paths set, or removed with all below them. Removals come first."""
        if not edits:
            return tree
        entries = dict(self.entries(tree))
        deeper: dict[str, dict[str, Entry | None]] = {}
        for path, entry in edits.items():
            name, slash, rest = path.partition("/")
            if slash:
                deeper.setdefault(name, {})[rest] = entry
            elif entry:
                entries[name] = entry
            else:
                entries.pop(name, None)
        for name, inner in deeper.items():
            old = entries.get(name)
            is_folder = old is not None and old.mode == FOLDER
            if (new := self.edit(old.oid if old and is_folder else EMPTY, inner)) != EMPTY:
                entries[name] = Entry(FOLDER, new)
            elif is_folder:
                del entries[name]
        rows = sorted((os.fsencode(n) + b"/" * (e.mode == FOLDER), e) for n, e in entries.items())
        return self.put(
            b"".join(b"%o %s\0%s" % (e.mode, n.rstrip(b"/"), bytes.fromhex(e.oid)) for n, e in rows), "tree"
        )

    def patch(self, old: str, new: str) -> Patch:
        if old == new:
            return Patch(b"", False, {})
        with self.start("diff-tree", "-r", "-z", "-p", "--numstat", "--no-renames", old, new) as process:
            assert process.stdout
            data = process.stdout.read(2 * MAX_PATCH)
            if len(data) < 2 * MAX_PATCH and process.wait():
                raise self.damaged(f"the change from {old} to {new} cannot be shown")
            process.kill()
        counts, _, text = data.partition(b"\0\0")
        rows = (row.split("\t", 2) for row in split_names(counts + b"\0"))
        lines = {path: None if added == "-" else (int(added), int(removed)) for added, removed, path in rows}
        return Patch(text[:MAX_PATCH], len(text) > MAX_PATCH, lines)


class GitFailed(OSError):
    pass


def output_of(process: subprocess.Popen[bytes], feed: bytes = b"") -> bytes:
    output, errors = process.communicate(feed)
    if process.returncode:
        raise GitFailed(f"git failed: {os.fsdecode(errors).strip()[-400:]!r}")
    return output


def split_names(listing: bytes) -> list[str]:
    return os.fsdecode(listing).split("\0")[:-1]


def join_names(names: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"{name}\0" for name in names))
