"""Lends our ipykernel, and what it needs, to a project whose environment has none."""

from __future__ import annotations

import functools
import re
from pathlib import Path

_LENT = ("ipykernel", "jupyter-client")
_NOT_NEEDED = {"debugpy", "jedi"}  # for a debugger and for completion
_NAME = re.compile(r"[\w.-]+")
_OF_AN_EXTRA = re.compile(r";.*\bextra *==")


def lend(folder: Path, *, checkout: Path, root: Path) -> list[str]:
    """Fill a new folder with links to those packages. Returns the paths that the sandbox must show for them.

    Those in the checkout are among its dependencies, which the sandbox has below `root` anyway.
    """
    folder.mkdir()
    outside = []
    for name, path in _installed().items():
        if path.is_relative_to(checkout):
            (folder / name).symlink_to(root / path.relative_to(checkout))
        else:
            (folder / name).symlink_to(path)
            outside.append(str(path))
    return outside


@functools.cache
def _installed() -> dict[str, Path]:
    """Each file or folder that they have put on our import path, by its name."""
    from importlib import metadata

    found = {}
    names = list(_LENT)
    for name in names:  # the list grows as it is walked
        try:
            distribution = metadata.distribution(name)
        except metadata.PackageNotFoundError:  # it is for another platform or another Python
            continue
        for requirement in distribution.requires or ():
            needed = _NAME.findall(requirement)[0].lower().replace("_", "-")
            if needed not in names and needed not in _NOT_NEEDED and not _OF_AN_EXTRA.search(requirement):
                names.append(needed)
        # A system's package manager may leave out the list of files.
        listing = distribution.read_text("RECORD") or distribution.read_text("top_level.txt") or name.replace("-", "_")
        for top in {re.split("[/,]", line, maxsplit=1)[0] for line in listing.splitlines()} - {"", "..", "__pycache__"}:
            for entry in (top, f"{top}.py"):
                path = Path(str(distribution.locate_file(entry)))
                if path.exists():
                    found[entry] = path.resolve()
    return found
