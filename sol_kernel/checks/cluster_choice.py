"""Knows whether config.toml names a cluster. Without one, no code for clusters is imported."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

from sol_kernel.base.refusal import Refusal
from sol_kernel.domain.config import ClusterSettings
from sol_kernel.domain.config_files import read_settings


class ClusterChoice:
    """An episode does not keep this setting, so its checks can go on here once a cluster is gone."""

    def __init__(self, config: Path | None = None) -> None:
        self.was_made = False  # a cluster has been named since this process started
        self._config = config
        self._seen: tuple[int, int] | None = None
        self._settings: ClusterSettings | None = None

    def current(self) -> ClusterSettings | None:
        """What the file says now. While it cannot be read, what it said last."""
        with suppress(OSError, Refusal):
            status = self._config.stat() if self._config else None
            if self._config and status and (status.st_ctime_ns, status.st_size) != self._seen:
                self._settings = read_settings(self._config).cluster
                self._seen = (status.st_ctime_ns, status.st_size)
        if self._settings:
            self.was_made = True
        return self._settings
