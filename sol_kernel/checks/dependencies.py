"""Immutable, content-addressed copies of `.venv` and `node_modules`, which several kernels share."""

from __future__ import annotations

import hashlib
import marshal
import os
import re
import shutil
import stat
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from sol_kernel.base import disk
from sol_kernel.base.codes import RefusalCode
from sol_kernel.base.refusal import Refusal
from sol_kernel.domain.events import Receipt
from sol_kernel.ledger.log import Log
from sol_kernel.sandbox.leases import Lease, grant

MAX_ENTRIES = 1_000_000
MAX_BYTES = 30 << 30
_MARSHAL_VERSION = 2  # later ones depend on object identity
_LARGEST_SCRIPT = 1 << 20
# Scripts and path files, in which an installer writes absolute paths.
_MAY_NAME_CHECKOUT = re.compile(r"bin/[^/]+|lib/[^/]+/site-packages/[^/]+\.(?:pth|py|egg-link)|\.bin/[^/]+")


def _entries(folder: str, *, bytecode: bool) -> Iterator[tuple[str, os.stat_result]]:
    """The relative path and the status of all that can be read under a folder, in a fixed order."""
    pending = [""]
    while pending:
        prefix = pending.pop()
        try:
            fd = os.open(f"{folder}/{prefix}", os.O_RDONLY | os.O_DIRECTORY)  # spares the kernel each whole path
        except (FileNotFoundError, PermissionError):  # a check could not read it either
            continue
        try:
            for name in sorted(os.listdir(fd)):
                if name == "__pycache__" and not bytecode:
                    continue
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
    rows: list[tuple[str | int, ...]] = []
    for name, status in islice(found, most):
        if stat.S_ISDIR(status.st_mode):
            rows.append((name, status.st_mode))
        else:
            changed = status.st_ctime_ns if ours else status.st_mtime_ns
            rows.append((name, status.st_mode, status.st_ino, status.st_size, changed))
    return hashlib.sha256(marshal.dumps(rows, _MARSHAL_VERSION)).hexdigest()


@dataclass(frozen=True, kw_only=True)
class _Copy:
    name: str  # of the folder that was copied
    digest: str
    size: int
    entries: int
    movable: tuple[str, ...]  # links and scripts that depend on where the checkout is


class Dependencies:
    """The cache of copies. Each has a receipt in the ledger, whose seal shows that it is unchanged."""

    def __init__(self, folder: Path, log: Log) -> None:
        self._folder = folder
        self._log = log

    def snapshot(self, source: Path, checkout: Path, manifests: dict[str, str]) -> str:
        """The digest of a copy of `source`, made if there is none yet. Refuses one that is too large, or changing."""
        source_id = disk.digest(str(source))
        memo = self._folder / "sources" / f"{source_id}.json"
        with self._lock(source_id):
            seen = fingerprint(source)
            if remembered := disk.load(memo, tuple[str, str]):
                last_seen, last_digest = remembered
                if last_seen == seen and self.is_intact(last_digest):
                    return last_digest
            staging = self._folder / "staging" / source_id
            disk.remove(staging)
            try:
                copy = _copy(source, staging / source.name, checkout)
                if fingerprint(source) != seen:
                    problem = f"{source} changed while it was being copied."
                    raise Refusal(RefusalCode.BUSY, problem, "Let the installation finish, and repeat the call.")
                self._publish(copy, staging, manifests)
            finally:
                disk.remove(staging)
            disk.save(memo, (seen, copy.digest))
        return copy.digest

    def is_intact(self, digest: str) -> bool:
        return self._intact_receipt(digest) is not None

    def lease(self, digest: str, owner: str) -> Lease:
        """Keep a copy from eviction until the lease is released. Refuses one that is missing or was altered."""
        lock = self._lock(digest, shared=True)
        lock.acquire()
        try:
            receipt = self._intact_receipt(digest)
            if not receipt:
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
            copies = sorted(disk.children(self._folder / "copies"), key=os.path.getmtime)
            receipts = {copy: self._log.latest(Receipt, copy.name) for copy in copies}
            total = sum(receipt.size for receipt in receipts.values() if receipt)
            for copy, receipt in receipts.items():
                if not receipt:  # nothing can lease it
                    self._discard_if_free(copy)
                elif total - freed > down_to and copy.name not in needed and self._discard_if_free(copy):
                    freed += receipt.size
        return freed

    def _lock(self, name: str, *, shared: bool = False) -> disk.Lock:
        return disk.Lock(self._folder / "locks" / name, shared=shared)

    def _path(self, receipt: Receipt) -> Path:
        return self._folder / "copies" / receipt.digest / receipt.name

    def _intact_receipt(self, digest: str) -> Receipt | None:
        """The receipt of a copy that is still as it was made. Asking counts as a use, which puts off its eviction."""
        receipt = self._log.latest(Receipt, digest)
        if not receipt or fingerprint(self._path(receipt), ours=True) != receipt.seal:
            return None
        os.utime(self._path(receipt).parent)
        return receipt

    def _publish(self, copy: _Copy, staging: Path, manifests: dict[str, str]) -> None:
        """Move a new copy into the cache, unless an intact one with its digest is there."""
        with self._lock("publish"):
            if self.is_intact(copy.digest):
                return
            final = self._folder / "copies" / copy.digest
            final.parent.mkdir(exist_ok=True)
            if final.exists():
                disk.discard(final)
            disk.publish(staging, final)
            receipt = Receipt(
                digest=copy.digest,
                name=copy.name,
                size=copy.size,
                entries=copy.entries,
                movable=copy.movable,
                seal=fingerprint(final / copy.name, ours=True),
                manifests=manifests,
            )
            self._log.write("", receipt, key=copy.digest)

    def _discard_if_free(self, copy: Path) -> bool:
        """Delete a copy unless it is leased. Returns whether it was deleted."""
        with self._lock(copy.name).if_free() as free:
            if free:
                disk.discard(copy)
            return free


def _copy(source: Path, target: Path, checkout: Path) -> _Copy:
    """Copy into fresh files and hash those, so that the digest is of what will be read."""
    entries = list(islice(_entries(str(source), bytecode=True), MAX_ENTRIES + 1))
    size = sum(status.st_size for _, status in entries)
    if len(entries) > MAX_ENTRIES or size > MAX_BYTES:
        problem = f"{source} is over the limit of {MAX_ENTRIES:,} entries or {MAX_BYTES >> 30} GiB."
        remedy = "Move it out of the checkout, where it is mounted and not copied."
        raise Refusal(RefusalCode.TOO_LARGE, problem, remedy)
    disk.make_folder(target.parent)
    target.mkdir()
    whole = hashlib.sha256(os.fsencode(source.name))
    movable = []
    for name, status in entries:
        original = os.path.join(source, name)
        copy = os.path.join(target, name)
        content = ""  # a link's target, or a file's digest
        if stat.S_ISDIR(status.st_mode):
            os.mkdir(copy)
        elif stat.S_ISLNK(status.st_mode):
            content = os.readlink(original)
            os.symlink(content, copy)
            if _leads_to_checkout(name, content, checkout):
                movable.append(name)
        elif stat.S_ISREG(status.st_mode):
            shutil.copy2(original, copy)  # bytecode is valid only for its source's modification time
            with open(copy, "rb") as file:
                content = hashlib.file_digest(file, "sha256").hexdigest()
            may_name_checkout = status.st_size < _LARGEST_SCRIPT and _MAY_NAME_CHECKOUT.fullmatch(name)
            if may_name_checkout and _is_text_that_names(copy, checkout):
                movable.append(name)
        whole.update(ascii((name, status.st_mode, content)).encode())
    whole.update(ascii(movable).encode())
    return _Copy(name=source.name, digest=whole.hexdigest(), size=size, entries=len(entries), movable=tuple(movable))


def _leads_to_checkout(link: str, target: str, checkout: Path) -> bool:
    """Whether a link climbs out of the copied folder, or names the checkout outright."""
    climbs_out = os.path.normpath(os.path.join(os.path.dirname(link), target)).startswith("..")
    return climbs_out or Path(target).is_relative_to(checkout)


def _is_text_that_names(file: str, checkout: Path) -> bool:
    data = Path(file).read_bytes()
    return os.fsencode(checkout) in data and b"\0" not in data
