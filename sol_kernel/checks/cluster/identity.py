"""What must be the same on the kernel's machine and on a node, for a result to mean the same."""

from __future__ import annotations

import functools
import hashlib
import platform
from importlib import metadata
from pathlib import Path

from sol_kernel.base.value import Value

_DIGEST_LENGTH = 12


class Identity(Value, frozen=True, kw_only=True):
    """Other releases read this too, so its fields stay as they are."""

    version: str
    code: str  # a digest, since two builds from source can share a version
    platform: str
    problem: str = ""  # why it cannot run checks, as where no sandbox passes the probe


@functools.cache
def own_identity() -> Identity:
    package = Path(__file__).parents[2]
    code = hashlib.sha256()
    for file in sorted(package.rglob("*.py")):
        code.update(file.read_bytes())
    system = " ".join(filter(None, [platform.system(), platform.machine(), *platform.libc_ver()]))
    return Identity(version=_version(), code=code.hexdigest()[:_DIGEST_LENGTH], platform=system)


def _version() -> str:
    try:
        return metadata.version("sol-kernel")
    except metadata.PackageNotFoundError:
        return "from source"


def why_unlike(node: Identity) -> str | None:
    """Why a node can take no job of this kernel's. None if it can."""
    ours = own_identity()
    if node.version != ours.version:
        return f"it has version {node.version} of sol-kernel, and this kernel has {ours.version}"
    if node.code != ours.code:
        return f"it has another build of sol-kernel version {ours.version} ({node.code}, and not {ours.code})"
    if node.platform != ours.platform:
        return f"its platform is {node.platform}, and this machine's is {ours.platform}"
    return node.problem or None
