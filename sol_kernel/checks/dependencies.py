"""Immutable, content-addressed copies of `.venv`, `node_modules` and build output, which several kernels share."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from pathlib import Path

from sol_kernel.base import disk
from sol_kernel.base.codes import RefusalCode
from sol_kernel.base.refusal import Refusal
from sol_kernel.checks.copies import Copy, chosen_entries, copy_entries, copy_folder, fingerprint_of
from sol_kernel.checks.copies import fingerprint as fingerprint
from sol_kernel.domain.events import Receipt
from sol_kernel.ledger.log import Log
from sol_kernel.sandbox.leases import Lease, grant

_COPY_FORMAT = 2  # a copy that an earlier release made may lack what the sandbox needs now
_BUILD_OUTPUT = "build-output"  # the name of its copy


class Dependencies:
    """The cache of copies. Each has a receipt in the ledger, whose seal shows that it is unchanged."""

    def __init__(self, folder: Path, log: Log) -> None:
        self._folder = folder
        self._log = log

    def snapshot(self, source: Path, checkout: Path, manifests: dict[str, str]) -> str:
        """The digest of a copy of `source`, made if there is none yet. Refuses one that is too large, or changing."""
        return self._take(
            source,
            source_id=disk.digest((str(source), _COPY_FORMAT)),
            look=lambda: fingerprint(source),
            copy_into=lambda staging: copy_folder(source, staging / source.name, checkout),
            manifests=manifests,
        )

    def snapshot_files(self, checkout: Path, files: Sequence[str]) -> str:
        """Likewise for some of the checkout's files. Those that are gone are passed over."""

        def copy_into(staging: Path) -> Copy:
            copy = copy_entries(checkout, list(chosen_entries(checkout, files)), staging / _BUILD_OUTPUT, checkout)
            return replace(copy, files=tuple(files))

        return self._take(
            checkout,
            source_id=disk.digest((str(checkout), _BUILD_OUTPUT)),
            look=lambda: fingerprint_of(chosen_entries(checkout, files), ours=True),
            copy_into=copy_into,
            manifests={},
        )

    def _take(
        self,
        source: Path,
        *,
        source_id: str,
        look: Callable[[], str],
        copy_into: Callable[[Path], Copy],
        manifests: dict[str, str],
    ) -> str:
        """Returns the digest of the last copy if `look` gives the same fingerprint as then, or else of a new one."""
        memo = self._folder / "sources" / f"{source_id}.json"
        with self._lock(source_id):
            seen = look()
            if remembered := disk.load(memo, tuple[str, str]):
                last_seen, last_digest = remembered
                if last_seen == seen and self.is_intact(last_digest):
                    return last_digest
            staging = self._folder / "staging" / source_id
            disk.remove(staging)
            try:
                copy = copy_into(staging)
                if look() != seen:
                    problem = f"{source} changed while it was being copied."
                    remedy = "Let the installation or the build finish, and repeat the call."
                    raise Refusal(RefusalCode.BUSY, problem, remedy)
                self._publish(copy, staging, manifests)
            finally:
                disk.remove(staging)
            disk.save(memo, (seen, copy.digest))
        return copy.digest

    def files_of(self, digest: str) -> tuple[str, ...]:
        """The files that a copy of build output was made of, even if the cache has lost it."""
        receipt = self._log.latest(Receipt, digest)
        return receipt.files if receipt else ()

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

    def _publish(self, copy: Copy, staging: Path, manifests: dict[str, str]) -> None:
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
                files=copy.files,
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
