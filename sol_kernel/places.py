"""Where configuration and state live."""

from __future__ import annotations

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path

import platformdirs


@dataclass(frozen=True)
class Places:
    config: Path
    data: Path
    cache: Path

    @classmethod
    def current(cls) -> Places:
        if named := os.environ.get("SOL_HOME"):
            home = Path(named).expanduser().resolve()
            return cls(home / "config.toml", home / "data", home / "cache")
        dirs = platformdirs.PlatformDirs("sol-kernel")
        return cls(dirs.user_config_path / "config.toml", dirs.user_data_path.resolve(), dirs.user_cache_path.resolve())

    def create(self) -> None:
        for folder in (self.data, self.cache):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            folder.chmod(0o700)
            if not (ignore := folder / ".gitignore").exists():  # in case it lies inside a repository
                ignore.write_text("*\n")

    @property
    def private(self) -> tuple[Path, ...]:
        return self.config, self.config.resolve(), self.data, self.cache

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
