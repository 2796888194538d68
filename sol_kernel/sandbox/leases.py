"""Opaque claims on a dependency snapshot. Only the sandbox turns one into a path."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from sol_kernel.base.codes import RefusalCode
from sol_kernel.base.refusal import Refusal


class Lease:
    __slots__ = ("digest",)

    def __init__(self, digest: str) -> None:
        self.digest = digest

    def release(self) -> None:
        if held := _held.pop(self, None):
            held.unlock()


@dataclass(frozen=True, kw_only=True)
class Held:
    """The snapshot behind a lease."""

    owner: str
    path: Path
    movable: tuple[str, ...]  # files and links in it that may point at the checkout
    unlock: Callable[[], None]


_held: dict[Lease, Held] = {}  # by identity, so a look-alike finds nothing


def grant(digest: str, owner: str, path: Path, movable: tuple[str, ...], unlock: Callable[[], None]) -> Lease:
    """Returns a lease that only `owner` can redeem. `unlock` is called when it is released."""
    lease = Lease(digest)
    _held[lease] = Held(owner=owner, path=path, movable=movable, unlock=unlock)
    return lease


def redeem(lease: Lease, owner: str) -> Held:
    """Returns the snapshot. Raises a Refusal unless the lease is in force and was granted to `owner`."""
    held = _held.get(lease) if type(lease) is Lease else None
    if held is None or held.owner != owner:
        raise Refusal(RefusalCode.BAD_LEASE, "That lease is forged, released or another owner's.", "Take a new one.")
    return held
