"""Immutable, content-addressed copies of `.venv`, `node_modules` and build output, which several kernels share."""

from __future__ import annotations

import os
import secrets
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from sol_kernel.base import disk
from sol_kernel.base.codes import RefusalCode
from sol_kernel.base.refusal import Refusal
from sol_kernel.checks.copies import (
    Copy,
    Target,
    chosen_entries,
    copy_entries,
    copy_folder,
    entries_of_copy,
    fingerprint_of,
    shape_of,
)
from sol_kernel.checks.copies import fingerprint as fingerprint
from sol_kernel.checks.shared_files import Families
from sol_kernel.domain.events import Receipt
from sol_kernel.ledger.log import Log
from sol_kernel.sandbox.leases import Lease, grant

_COPY_FORMAT = 2  # a copy that an earlier release made may lack what the sandbox needs now
_BUILD_OUTPUT = "build-output"  # the name of its copy
_MOST_SUPERSEDED = 2  # copies kept of folders that have changed since, for work that is about to open on them


class _Sealed(NamedTuple):
    seal: str
    shape: str


class Dependencies:
    """The cache of copies. Each has a receipt in the ledger, whose seal shows that it is unchanged."""

    def __init__(self, folder: Path, log: Log) -> None:
        self._folder = folder
        self._log = log
        self.has_superseded = False  # a copy, by a newer one of its folder, since the last eviction
        self._families = Families(folder)
        self._resealed: dict[str, str] = {}  # by a receipt's seal: the copy's fingerprint since its links last changed

    def snapshot(self, source: Path, checkout: Path, manifests: dict[str, str]) -> str:
        """The digest of a copy of `source`, made if there is none yet. Refuses one that is too large, or changing."""
        return self._take(
            source,
            source_id=disk.digest((str(source), _COPY_FORMAT)),
            name=source.name,
            look=lambda: fingerprint(source),
            copy_into=lambda target: copy_folder(source, target, checkout),
            manifests=manifests,
        )

    def snapshot_files(self, checkout: Path, files: Sequence[str]) -> str:
        """Likewise for some of the checkout's files. Those that are gone are passed over."""

        def copy_into(target: Target) -> Copy:
            copy = copy_entries(checkout, list(chosen_entries(checkout, files)), target, checkout)
            return replace(copy, files=tuple(files))

        return self._take(
            checkout,
            source_id=disk.digest((str(checkout), _BUILD_OUTPUT)),
            name=_BUILD_OUTPUT,
            look=lambda: fingerprint_of(chosen_entries(checkout, files), ours=True),
            copy_into=copy_into,
            manifests={},
        )

    def _take(
        self,
        source: Path,
        *,
        source_id: str,
        name: str,
        look: Callable[[], str],
        copy_into: Callable[[Target], Copy],
        manifests: dict[str, str],
    ) -> str:
        """Returns the digest of the last copy if `look` gives the same fingerprint as then, or else of a new one."""
        memo = self._folder / "sources" / f"{source_id}.json"
        with self._lock(source_id):
            seen = look()
            last_seen, last_digest = disk.load(memo, tuple[str, str]) or ("", "")
            last = self._intact_receipt(last_digest)
            if last and last_seen == seen:
                return last_digest
            earlier = self._path(last) if last else None
            staging = self._folder / "staging" / source_id
            self._families.remove(staging)
            try:
                self._families.enrol(staging, beside=earlier.parent if earlier else None)
                with self._families.of(staging) as family:
                    keeps_times = name == _BUILD_OUTPUT
                    copy = copy_into(
                        Target(folder=staging / name, family=family, earlier=earlier, keeps_times=keeps_times)
                    )
                if look() != seen:
                    problem = f"{source} changed while it was being copied."
                    remedy = "Let the installation or the build finish, and repeat the call."
                    raise Refusal(RefusalCode.BUSY, problem, remedy)
                self._publish(copy, staging, manifests)
            finally:
                self._families.remove(staging)
            disk.save(memo, (seen, copy.digest))
            if last_digest not in ("", copy.digest):
                self.has_superseded = True
        return copy.digest

    def files_of(self, digest: str) -> tuple[str, ...]:
        """The files that a copy of build output was made of, even if the cache has lost it."""
        receipt = self._log.latest(Receipt, digest)
        return receipt.files if receipt else ()

    def is_intact(self, digest: str) -> bool:
        return self._intact_receipt(digest) is not None

    def edition(self, digest: str) -> str | None:
        """What tells one making of a copy from the next, as after it was found damaged."""
        receipt = self._log.latest(Receipt, digest)
        return receipt.seal if receipt else None

    def lease(self, digest: str, owner: str, *, verify: bool = True) -> Lease:
        """Keep a copy from eviction until the lease is released. Refuses one that is missing or was altered.

        A caller that turns `verify` off asks afterwards whether the copy is intact, and of the same edition.
        """
        lock = self._lock(digest, shared=True)
        lock.acquire()
        try:
            receipt = self._intact_receipt(digest) if verify else self._present_receipt(digest)
            if not receipt:
                problem = f"The dependency snapshot {digest[:12]} is missing or was altered."
                raise Refusal(RefusalCode.BAD_LEASE, problem, "Repeat the call to take a new one.")
        except BaseException:
            lock.release()
            raise
        return grant(digest, owner, self._path(receipt), receipt.movable, lock.release)

    def evict(self, excess: int, needed: Collection[str]) -> int:
        """Delete the least recently used copies until `excess` bytes are freed. Returns the bytes freed.

        Most copies of folders that have changed since go in any case. None goes that is leased or needed.
        """
        self.has_superseded = False
        freed = 0
        for staging in disk.children(self._folder / "staging"):
            with self._lock(staging.name).if_free() as free:
                if free:
                    freed += self._families.remove(staging)
        with self._lock("publish"):
            copies = sorted(disk.children(self._folder / "copies"), key=_last_use)
            unusable = [copy for copy in copies if not self._log.last_row(Receipt, copy.name)]
        unneeded = [copy for copy in copies if copy.name not in needed]
        memos = (disk.load(memo, tuple[str, str]) for memo in disk.children(self._folder / "sources"))
        current = {memo[1] for memo in memos if memo}
        superseded = [copy for copy in unneeded if copy.name not in current]
        for copy in [*unusable, *superseded[:-_MOST_SUPERSEDED]]:
            freed += self._discard_if_free(copy)
        for copy in [*superseded, *unneeded]:
            if freed < excess:
                freed += self._discard_if_free(copy)
        return freed

    def _lock(self, name: str, *, shared: bool = False) -> disk.Lock:
        return disk.Lock(self._folder / "locks" / name, shared=shared)

    def _path(self, receipt: Receipt) -> Path:
        return self._folder / "copies" / receipt.digest / receipt.name

    def _present_receipt(self, digest: str) -> Receipt | None:
        receipt = self._log.latest(Receipt, digest)
        return receipt if receipt and self._path(receipt).is_dir() else None

    def _intact_receipt(self, digest: str) -> Receipt | None:
        """The receipt of a copy that is still as it was made. Asking counts as a use, which puts off its eviction."""
        receipt = self._present_receipt(digest)
        if not receipt:
            return None
        path = self._path(receipt)
        if fingerprint(path, ours=True) != self._resealed.get(receipt.seal, receipt.seal):
            sealed = self._seal(path)
            if not sealed or sealed.shape != receipt.shape:
                return None
            self._resealed[receipt.seal] = sealed.seal
        with suppress(FileNotFoundError):  # it was evicted just now
            os.utime(path.parent)
            return receipt
        return None

    def _seal(self, copy: Path) -> _Sealed | None:
        """How a copy stands now, or None unless its family vouches for each file."""
        with self._families.of(copy.parent) as family:
            entries = entries_of_copy(copy)
            if not family.holds(copy, entries):
                return None
        return _Sealed(seal=fingerprint_of(entries, ours=True), shape=shape_of(entries))

    def _publish(self, copy: Copy, staging: Path, manifests: dict[str, str]) -> None:
        """Move a new copy into the cache, unless an intact one with its digest is there."""
        with self._lock("publish"):
            if self.is_intact(copy.digest):
                return
            final = self._folder / "copies" / copy.digest
            final.parent.mkdir(exist_ok=True)
            sealed = self._seal(staging / copy.name)
            if not sealed:
                problem = f"The cache's copy of {copy.name} was altered while it was being made."
                raise Refusal(RefusalCode.BUSY, problem, "Repeat the call.")
            if final.exists():
                self._families.remove(_set_aside(final))
            disk.publish(staging, final)
            receipt = Receipt(
                digest=copy.digest,
                name=copy.name,
                size=copy.size,
                entries=copy.entries,
                movable=copy.movable,
                files=copy.files,
                seal=sealed.seal,
                shape=sealed.shape,
                manifests=manifests,
            )
            self._log.write("", receipt, key=copy.digest)

    def _discard_if_free(self, copy: Path) -> int:
        """Delete a copy unless it is leased. Returns the bytes freed."""
        with self._lock("publish"), self._lock(copy.name).if_free() as free:
            if not free or not copy.exists():
                return 0
            doomed = _set_aside(copy)
        return self._families.remove(doomed)


def _last_use(copy: Path) -> float:
    with suppress(FileNotFoundError):  # another kernel is deleting it
        return copy.stat().st_mtime
    return 0


def _set_aside(copy: Path) -> Path:
    """Rename a copy, so that a crash never leaves half of it under its digest."""
    return copy.rename(copy.with_name(f".{secrets.token_hex(8)}"))
