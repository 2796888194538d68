"""Hand coding tasks to cheaper models, and know whether to believe the result."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sol_kernel.episode import Episode
    from sol_kernel.evidence.packet import Packet
    from sol_kernel.resident import Sol, attach
    from sol_kernel.routing.router import Router
    from sol_kernel.vocabulary import Refusal

__all__ = ["Episode", "Packet", "Refusal", "Router", "Sol", "attach"]

# Loaded at first use, so that `%load_ext sol_kernel` costs next to nothing.
_HOMES = {
    "Episode": "episode",
    "Packet": "evidence.packet",
    "Refusal": "vocabulary",
    "Router": "routing.router",
    "Sol": "resident",
    "attach": "resident",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def load_ipython_extension(shell: Any) -> None:
    import_module("sol_kernel_magics").register(shell)
