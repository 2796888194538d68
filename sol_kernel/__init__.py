"""Hand coding tasks to cheaper models, and know whether to believe the result."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from sol_kernel.base.systems import refuse_windows

if TYPE_CHECKING:
    from sol_kernel.api.answer import Answer
    from sol_kernel.api.draft import Draft
    from sol_kernel.api.episode import Episode
    from sol_kernel.api.packet import Packet
    from sol_kernel.api.sol import Sol, attach
    from sol_kernel.base.refusal import Refusal
    from sol_kernel.live.cases import Call
    from sol_kernel.routing.learned.router import Router

__all__ = ["Answer", "Call", "Draft", "Episode", "Packet", "Refusal", "Router", "Sol", "attach"]

# Loaded at first use, so that `%load_ext sol_kernel` costs next to nothing.
_HOMES = {
    "Answer": "api.answer",
    "Call": "live.cases",
    "Draft": "api.draft",
    "Episode": "api.episode",
    "Packet": "api.packet",
    "Refusal": "base.refusal",
    "Router": "routing.learned.router",
    "Sol": "api.sol",
    "attach": "api.sol",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if name != "Refusal":  # so that it can be caught
        refuse_windows()
    home = import_module(f"{__name__}.{_HOMES[name]}")
    return getattr(home, name)


def load_ipython_extension(shell: Any) -> None:
    """What `%load_ext sol_kernel` calls."""
    refuse_windows()
    import_module("sol_kernel_magics").register(shell)
