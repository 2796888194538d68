"""Immutable, content-addressed copies of `.venv` and `node_modules`, which several kernels share."""

from __future__ import annotations

import hashlib
import marshal
import os
import re
import shutil
import stat
from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path

from sol_kernel.base import disk
from sol_kernel.base.codes import RefusalCode
from sol_kernel.base.refusal import Refusal
from sol_kernel.domain.events import Receipt
from sol_kernel.ledger.log import Log
from sol_kernel.sandbox.leases import Lease, grant

MAX_ENTRIES, MAX_BYTES = 1_000_000, 30 << 30
_MAY_NAME_CHECKOUT = re.compile(r"bin/[^/]+|lib/[^/]+/site-packages/[^/]+\.(?:pth|py|egg-link)|\.bin/[^/]+")


def _entries(folder: str, *, bytecode: bool) -> Iterator[tuple[str, os.stat_result]]:
    pending = [""]
    while pending:
        prefix = pending.pop()
        try:
            fd = os.open(f"{folder}/{prefix}", os.O_RDONLY | os.O_DIRECTORY)  # spares the kernel each whole path
        except (FileNotFoundError, PermissionError):  # a check could not read it either
            continue
        try:
            for name in sorted(os.listdir(fd)):
                if bytecode or name != "__pycache__":
                    try:
                        status = os.lstat(name, dir_fd=fd)
                    except (FileNotFoundError, PermissionError):
                        continue
                    yield prefix + name, status
                    if stat.S_ISDIR(status.st_mode):
                        pending.append(f"{prefix}{name}/")
        finally:
            os.close(fd)


def fingerprint(path: Path | str, *, ours: bool = False, most: int | None = None) -> str:
    """Changes whenever a file does, among the first `most` entries.

    In the user's folders, bytecode and change times are left out: any import writes the one, and an installer that
    hard-links from its cache moves the other.
    """
    if not os.path.exists(path):
        return "absent"
    found = _entries(str(path), bytecode=ours) if os.path.isdir(path) else [("", os.stat(path))]
    rows = [
        (name, s.st_mode)
        if stat.S_ISDIR(s.st_mode)
        else (name, s.st_mode, s.st_ino, s.st_size, s.st_ctime_ns if ours else s.st_mtime_ns)
        for name, s in islice(found, most)
    ]
    return hashlib.sha256(marshal.dumps(rows, 2)).hexdigest()  # later versions depend on object identity


class Dependencies:
    def __init__(self, folder: Path, log: Log) -> None:
        self._folder, self._log = folder, log

    def _lock(self, name: str, *, shared: bool = False) -> disk.Lock:
        return disk.Lock(self._folder / "locks" / name, shared=shared)

    def _path(self, receipt: Receipt) -> Path:
        return self._folder / "copies" / receipt.digest / receipt.name

    def snapshot(self, source: Path, checkout: Path, manifests: dict[str, str]) -> str:
        """The digest of a copy of `source`, made if there is none yet."""
        memo = self._folder / "sources" / f"{disk.digest(str(source))}.json"
        with self._lock(memo.stem):
            seen, last = fingerprint(source), disk.load(memo, tuple[str, str])
            if last and last[0] == seen and self._intact(last[1]):
                return last[1]
            disk.remove(staging := self._folder / "staging" / memo.stem)
            try:
                digest, size, entries, movable = _copy(source, staging / source.name, checkout)
                if fingerprint(source) != seen:
                    problem = f"{source} changed while it was being copied."
                    raise Refusal(RefusalCode.BUSY, problem, "Let the installation finish, and repeat the call.")
                with self._lock("publish"):
                    if not self._intact(digest):
                        (final := self._folder / "copies" / digest).parent.mkdir(exist_ok=True)
                        if final.exists():
                            disk.discard(final)
                        disk.publish(staging, final)
                        seal = fingerprint(final / source.name, ours=True)
                        self._log.write(
                            "",
                            Receipt(
                                digest=digest,
                                name=source.name,
                                size=size,
                                entries=entries,
                                movable=movable,
                                seal=seal,
                                manifests=manifests,
                            ),
                            key=digest,
                        )
            finally:
                disk.remove(staging)
            disk.save(memo, (seen, digest))
        return digest

    def is_intact(self, digest: str) -> bool:
        return self._intact(digest) is not None

    def _intact(self, digest: str) -> Receipt | None:
        receipt = self._log.latest(Receipt, digest)
        if not receipt or fingerprint(self._path(receipt), ours=True) != receipt.seal:
            return None
        os.utime(self._path(receipt).parent)  # for eviction, least recently used first
        return receipt

    def lease(self, digest: str, owner: str) -> Lease:
        (lock := self._lock(digest, shared=True)).acquire()
        try:
            if not (receipt := self._intact(digest)):
                problem = f"The dependency snapshot {digest[:12]} is missing or was altered."
                raise Refusal(RefusalCode.BAD_LEASE, problem, "Repeat the call to take a new one.")
        except BaseException:
            lock.release()
            raise
        return grant(digest, owner, self._path(receipt), receipt.movable, lock.release)

    def evict(self, down_to: int, needed: Collection[str]) -> int:
        """Delete the least recently used copies that are neither leased nor needed. Returns the bytes freed."""
        for staging in disk.children(self._folder / "staging"):
            with self._lock(staging.name).if_free() as free:
                if free:
                    disk.remove(staging)
        freed = 0
        with self._lock("publish"):
            dependencies = sorted(disk.children(self._folder / "copies"), key=os.path.getmtime)
            receipts = [self._log.latest(Receipt, copy.name) for copy in dependencies]
            total = sum(receipt.size for receipt in receipts if receipt)
            for copy, receipt in zip(dependencies, receipts, strict=True):
                if not receipt or (total - freed > down_to and copy.name not in needed):
                    with self._lock(copy.name).if_free() as free:
                        if free:
                            disk.discard(copy)
                            freed += receipt.size if receipt else 0
        return freed


def _copy(source: Path, target: Path, checkout: Path) -> tuple[str, int, int, tuple[str, ...]]:
    """Copy into fresh files and hash those, so that the digest is of what will be read."""
    entries = list(islice(_entries(str(source), bytecode=True), MAX_ENTRIES + 1))
    size = sum(status.st_size for _, status in entries)
    if len(entries) > MAX_ENTRIES or size > MAX_BYTES:
        problem = f"{source} is over the limit of {MAX_ENTRIES:,} entries or {MAX_BYTES >> 30} GiB."
        raise Refusal(
            RefusalCode.TOO_LARGE, problem, "Move it out of the checkout, where it is mounted and not copied."
        )
    disk.make_folder(target.parent)
    target.mkdir()
    whole, movable = hashlib.sha256(os.fsencode(source.name)), []
    for name, status in entries:
        original, copy, content = os.path.join(source, name), os.path.join(target, name), ""
        if stat.S_ISDIR(status.st_mode):
            os.mkdir(copy)
        elif stat.S_ISLNK(status.st_mode):
            os.symlink(content := os.readlink(original), copy)
            leaves = os.path.normpath(os.path.join(os.path.dirname(name), content)).startswith("..")
            if leaves or Path(content).is_relative_to(checkout):
                movable.append(name)
        elif stat.S_ISREG(status.st_mode):
            shutil.copy2(original, copy)  # bytecode is valid only for its source's modification time
            with open(copy, "rb") as file:
                content = hashlib.file_digest(file, "sha256").hexdigest()
            if status.st_size < 1 << 20 and _MAY_NAME_CHECKOUT.fullmatch(name):
                text = Path(copy).read_bytes()
                if os.fsencode(checkout) in text and b"\0" not in text:
                    movable.append(name)
        whole.update(ascii((name, status.st_mode, content)).encode())
    whole.update(ascii(movable).encode())
    return whole.hexdigest(), size, len(entries), tuple(movable)
