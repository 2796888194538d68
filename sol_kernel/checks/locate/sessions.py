"""Lists the environments that tox, nox and pixi have built in a project."""

from __future__ import annotations

import re
from pathlib import Path

from sol_kernel.base import disk
from sol_kernel.checks.locate import tox_settings
from sol_kernel.sandbox.private_files import text_in
from sol_kernel.workspace.scan_environments import is_environment


def built_in(store: Path) -> list[Path]:
    """The environments in a tool's folder, without those that it keeps for itself."""
    children = disk.children(store) if store.is_dir() else []
    return [child for child in children if is_environment(child) and not child.name.startswith(".")]


def tox_settings_in(project: Path) -> tox_settings.ToxSettings | None:
    return tox_settings.read(lambda name: text_in(project / name))


def nox_environments(project: Path, session: str) -> list[Path]:
    """Those of one session, for each Python and parameter that it was run with. For "", those of every session."""
    name = re.sub(r"[^\w\s-]+", "-", session).replace(" ", "-")
    name = re.sub("-+", "-", name).strip("-").lower()
    return [folder for folder in built_in(project / ".nox") if not name or f"{folder.name}-".startswith(f"{name}-")]
