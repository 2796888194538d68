"""Says so early where the operating system is one that sol-kernel cannot run on."""

from __future__ import annotations

import sys

from sol_kernel.base.codes import RefusalCode
from sol_kernel.base.refusal import Refusal

_WINDOWS = ("win32", "cygwin", "msys")


def refuse_windows() -> None:
    """Raises a Refusal on Windows. Call it before importing the core, which would fail there without saying why."""
    if sys.platform in _WINDOWS:
        raise Refusal(
            RefusalCode.NO_SANDBOX,
            "This is Windows, for which sol-kernel has no sandbox.",
            "Use WSL 2: run `wsl --install`, then install sol-kernel and start Jupyter inside it.",
        )
