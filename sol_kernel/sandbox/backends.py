"""The back ends by name, and the order in which they are tried."""

from __future__ import annotations

import shutil
import sys
from collections.abc import Callable
from pathlib import Path

from sol_kernel.base.codes import Degradation
from sol_kernel.sandbox.bubblewrap import Bubblewrap
from sol_kernel.sandbox.inplace import InPlace
from sol_kernel.sandbox.process import Sandbox


def _bubblewrap(cache: Path) -> list[Sandbox]:
    program = shutil.which("bwrap")
    if not program:
        return []
    backend = Bubblewrap(program, cache)
    # Overlays need version 0.11, and a file system that can hold their marks.
    return [Sandbox(backend=backend, overlays=True), Sandbox(backend=backend)]


def _landlock(cache: Path) -> list[Sandbox]:
    return [Sandbox(backend=InPlace("landlock"))]


def _seatbelt(cache: Path) -> list[Sandbox]:
    strays = "a process that leaves its group can outlive the run, still confined"
    return [Sandbox(backend=InPlace("seatbelt"), degradations={Degradation.SANDBOX_STRAYS: strays})]


# Each returns the variants to probe, best first, or none if the back end is not installed.
VARIANTS: dict[str, Callable[[Path], list[Sandbox]]] = {
    "bubblewrap": _bubblewrap,
    "landlock": _landlock,
    "seatbelt": _seatbelt,
}
AUTOMATIC = ("seatbelt",) if sys.platform == "darwin" else ("bubblewrap", "landlock")
