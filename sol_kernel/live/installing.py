"""Puts the guest code where a sandbox can import it."""

from __future__ import annotations

import shutil
from pathlib import Path

PACKAGE = "sol_live"


def install_guest(folder: Path) -> None:
    """Make `sol_live` importable from this folder. Our own installation may be out of the sandbox's sight."""
    shutil.copytree(Path(__file__).with_name("guest"), folder / PACKAGE, ignore=shutil.ignore_patterns("__pycache__"))
