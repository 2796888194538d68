"""Opaque claims on a dependency snapshot. Only the sandbox turns one into a path."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from sol_kernel.base.codes import RefusalCode
from sol_kernel.base.refusal import Refusal


class Lease:
    __slots__ = ("digest",)

    def __init__(self, digest: str) -> None:
        self.digest = digest

    def release(self) -> None:
        if held := _held.pop(self, None):
            held.unlock()


class Held(NamedTuple):
    owner: str
    path: Path
    movable: tuple[str, ...]  # files and links in it that may point at the checkout
    unlock: Callable[[], None]


_held: dict[Lease, Held] = {}  # by identity, so a look-alike finds nothing


def grant(digest: str, owner: str, path: Path, movable: tuple[str, ...], unlock: Callable[[], None]) -> Lease:
    _held[lease := Lease(digest)] = Held(owner, path, movable, unlock)
    return lease


def redeem(lease: Lease, owner: str) -> Held:
    held = _held.get(lease) if type(lease) is Lease else None
    if held is None or held.owner != owner:
        raise Refusal(RefusalCode.BAD_LEASE, "That lease is forged, released or another owner's.", "Take a new one.")
    return held
