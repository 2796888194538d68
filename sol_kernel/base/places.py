"""Where configuration and state live."""

from __future__ import annotations

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from sol_kernel.base import disk


@dataclass(frozen=True, kw_only=True)
class Places:
    config: Path
    data: Path
    cache: Path

    @classmethod
    def current(cls) -> Places:
        if named := os.environ.get("SOL_HOME"):
            home = Path(named).expanduser().resolve()
            return cls(config=home / "config.toml", data=home / "data", cache=home / "cache")
        dirs = platformdirs.PlatformDirs("sol-kernel")
        return cls(
            config=dirs.user_config_path / "config.toml",
            data=dirs.user_data_path.resolve(),
            cache=dirs.user_cache_path.resolve(),
        )

    def create(self) -> None:
        for folder in (self.data, self.cache):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            folder.chmod(0o700)
            ignore = folder / ".gitignore"  # in case the folder lies inside a repository
            if not ignore.exists():
                ignore.write_text("*\n")

    @property
    def private(self) -> tuple[Path, ...]:
        return self.config, self.config.resolve(), self.data, self.cache

    @property
    def node_caches(self) -> Path:
        """What this machine is sent, where it serves as a cluster's node."""
        return self.cache / "nodes"

    def lock(self, name: str) -> disk.Lock:
        """An episode's lock is held by whoever runs or decides it. A running one whose lock is free has crashed."""
        return disk.Lock(self.data / "locks" / name)

    def memory(self, episode: str, speaker: str = "") -> Path:
        """The episode's conversations, or one of them, until it closes. The worker goes by the episode's id."""
        return self.data / "episodes" / episode / speaker

    def inputs(self, episode: str) -> Path:
        """The user's values that an episode's work is checked on, until it closes."""
        return self.memory(episode, "inputs")

    def data_of(self, checkout: Path) -> Path:
        return self.data / "checkouts" / checkout_key(checkout)

    def cache_of(self, checkout: Path) -> Path:
        return self.cache / "checkouts" / checkout_key(checkout)

    def inside(self, checkout: Path) -> list[str]:
        """The private paths that lie in a checkout, as its root sees them."""
        return [path.relative_to(checkout).as_posix() for path in self.private if path.is_relative_to(checkout)]


def find_checkout(start: Path) -> Path:
    """The nearest folder at or above `start` with a sol.toml or a .git, else `start` itself."""
    for folder in (start, *start.parents):
        if folder == Path.home() and folder != start:
            break  # a repository of dotfiles is not the project
        if (folder / "sol.toml").is_file() or (folder / ".git").exists():
            return folder
    return start


def checkout_key(checkout: Path) -> str:
    return hashlib.sha256(os.fsencode(checkout)).hexdigest()[:16]
