"""Lists what git ignores, without entering an ignored folder."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from sol_kernel.workspace import usergit
from sol_kernel.workspace.ignores import LITTER
from sol_kernel.workspace.store import Store, split_names

_LISTING = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")


def ignored_in(store: Store, folder: Path, *, in_git: bool) -> list[str]:
    """Returns the ignored files, and the ignored folders with a final slash. Empty if git cannot list them."""
    args = [*_LISTING, *(f"--exclude={pattern}" for pattern in LITTER)]
    with usergit.start(folder, *args) if in_git else store.start(*args, files=folder) as process:
        listing, _ = process.communicate()
    return list(_innermost(sorted(split_names(listing))))


def _innermost(paths: list[str]) -> Iterator[str]:
    """git also lists a folder that is not ignored itself, if all that it holds is. Its contents follow it."""
    for path, following in zip(paths, [*paths[1:], ""], strict=False):
        if not (path.endswith("/") and following.startswith(path)):
            yield path
