"""Says where every change to a folder goes through this machine's kernel, and so leaves its usual traces."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

import psutil

_LOCAL = ("ext2", "ext3", "ext4", "xfs", "btrfs", "f2fs", "tmpfs", "overlay", "apfs")


def is_local(folder: Path) -> bool:
    """False for a network's, a virtual machine's share, FUSE, and any kind that is not known here."""
    with suppress(OSError, ValueError):
        real = folder.resolve()
        mounts = [mount for mount in psutil.disk_partitions(all=True) if real.is_relative_to(mount.mountpoint)]
        innermost = max(reversed(mounts), key=lambda mount: len(mount.mountpoint))  # a later mount hides an earlier
        return innermost.fstype in _LOCAL
    return False
