"""Capability packages: a tool runs only inside the agent that its package defines."""

from sol_kernel.packages.binding import Binding
from sol_kernel.packages.library import Installed, Library, Pin

__all__ = ["Binding", "Installed", "Library", "Pin"]
