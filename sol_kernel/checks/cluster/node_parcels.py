"""A node's cache of parcels: dependencies, interpreters and data, each verified as it arrives and before each use."""

from __future__ import annotations

import os
import shutil
import stat
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from sol_kernel.base import disk
from sol_kernel.base.codes import RefusalCode
from sol_kernel.base.refusal import Refusal
from sol_kernel.checks.cluster.listing import digest_of, place_of, walk
from sol_kernel.checks.cluster.messages import Item, Parcel
from sol_kernel.checks.copies import fingerprint_of
from sol_kernel.checks.dependencies import Dependencies
from sol_kernel.sandbox.leases import Lease, grant


class Parcels:
    """Each is a folder named for its key, with `files/NAME`, the list of those, their size and their seal."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def path_of(self, parcel: Parcel) -> Path:
        return self.folder / parcel.key / "files" / os.path.basename(parcel.path)

    def is_intact(self, key: str) -> bool:
        """Asking counts as a use, which puts off its eviction."""
        home = self.folder / key
        if disk.load(home / "seal.json", str) != _seal_of(home):
            return False
        os.utime(home)
        return True

    def gather(self, items: Sequence[Item], upload: Path) -> list[str]:
        """Copy into the upload's folder each file that another parcel has. Returns the digests of the rest."""
        wanted = {item.content for item in items if stat.S_ISREG(item.mode)}
        for home in disk.children(self.folder):
            roots = disk.children(home / "files")
            for digest, name in (disk.load(home / "names.json", dict[str, str]) or {}).items():
                if roots and digest in wanted and _copied(place_of(str(roots[0]), name), upload / digest):
                    wanted.remove(digest)
        return sorted(wanted)

    def unpack(self, parcel: Parcel, items: Sequence[Item], upload: Path) -> None:
        """Make the parcel of the upload's files. Raises OSError if one is not what its digest says."""
        draft = upload / "parcel"
        (draft / "files").mkdir(parents=True)
        root = str(draft / "files" / os.path.basename(parcel.path))
        names: dict[str, str] = {}  # of the first file with each digest
        for item in items:
            path = place_of(root, item.name)
            if stat.S_ISDIR(item.mode):
                os.mkdir(path)
                continue
            if stat.S_ISLNK(item.mode):
                os.symlink(item.content, path)
                continue
            if item.content in names:
                shutil.copyfile(place_of(root, names[item.content]), path)
            else:
                os.rename(upload / item.content, path)
                names[item.content] = item.name
            if digest_of(path) != item.content:
                raise OSError("a file is not what its digest says")
            os.chmod(path, item.mode & 0o777 | stat.S_IRUSR)
            os.utime(path, ns=(item.mtime_ns, item.mtime_ns))  # bytecode is valid only for its source's time
        disk.save(draft / "names.json", names)
        disk.save(draft / "seal.json", _seal_of(draft))
        disk.save(draft / "size.json", size_of(items))
        final = self.folder / parcel.key
        if self.is_intact(parcel.key):  # another kernel sent it meanwhile
            return
        disk.make_folder(self.folder)
        if final.exists():
            disk.discard(final)
        disk.publish(draft, final)


def size_of(items: Sequence[Item]) -> int:
    return sum(item.size for item in items)


def _seal_of(home: Path) -> str:
    return fingerprint_of(walk(str(home / "files"), bytecode=True), ours=True)


def _copied(source: str, target: Path) -> bool:
    """Copy a file to one that is named for the digest that it should have. Returns whether it has."""
    with suppress(OSError):
        shutil.copyfile(source, target)
        if digest_of(target) == target.name:
            return True
    target.unlink(missing_ok=True)
    return False


class CarriedDependencies(Dependencies):
    """Serves a run on a node from the parcels. It can take no snapshot, since the checkout is elsewhere."""

    def __init__(self, parcels: Parcels, copies: Mapping[str, Parcel]) -> None:
        self._parcels = parcels
        self._copies = copies

    def snapshot(self, source: Path, checkout: Path, manifests: dict[str, str]) -> str:
        raise _lost()

    def snapshot_files(self, checkout: Path, files: Sequence[str]) -> str:
        raise _lost()

    def files_of(self, digest: str) -> tuple[str, ...]:
        return self._copies[digest].files

    def is_intact(self, digest: str) -> bool:
        return self._parcels.is_intact(digest)

    def edition(self, digest: str) -> str | None:
        return disk.load(self._parcels.folder / digest / "seal.json", str)

    def lease(self, digest: str, owner: str, *, verify: bool = True) -> Lease:
        if not self.is_intact(digest):
            raise _lost()
        copy = self._copies[digest]
        return grant(digest, owner, self._parcels.path_of(copy), copy.movable, unlock=lambda: None)  # the job pins it


def _lost() -> Refusal:
    return Refusal(RefusalCode.BAD_LEASE, "A copy in the node's cache is missing or was altered.", "Send it again.")
