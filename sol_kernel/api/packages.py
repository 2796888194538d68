"""Installs, lists and removes capability packages."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from sol_kernel.base import runtime
from sol_kernel.base.places import Places
from sol_kernel.domain.config_files import read_config
from sol_kernel.packages.library import Installed, Library, library_for


def listing(installed: Sequence[Installed]) -> str:
    """What a front end prints for `packages list`."""
    return "\n".join(map(str, installed)) or "No package is installed."


class Packages:
    def __init__(self, places: Places) -> None:
        self._places = places

    def _library(self) -> Library:
        self._places.create()
        config = read_config(self._places.config) if self._places.config.exists() else None
        return library_for(self._places, config)

    @runtime.on_loop
    async def install(self, folder: str | os.PathLike[str], *, shared: bool = False) -> Installed:
        """Store an immutable copy. Nothing from the package runs."""
        return await runtime.offload(self._library().install, Path(folder).expanduser().resolve(), shared=shared)

    @runtime.on_loop
    async def list(self) -> tuple[Installed, ...]:
        return self._library().list()

    @runtime.on_loop
    async def remove(self, name: str, *, shared: bool = False) -> None:
        """Delete every copy. Episodes that pinned one can take no further round."""
        await runtime.offload(self._library().remove, name, shared=shared)
