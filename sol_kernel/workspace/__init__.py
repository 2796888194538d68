"""Snapshots of the checkout, views of them for workers and checks, and writing a result back."""

from sol_kernel.workspace.attributes import Attributes
from sol_kernel.workspace.capture import Capture, altered, capture
from sol_kernel.workspace.ignores import Ignores
from sol_kernel.workspace.journal import Journal, Standing, concerning
from sol_kernel.workspace.merge import Conflict, merge
from sol_kernel.workspace.snapshot import Scanner, Snapshot
from sol_kernel.workspace.store import EMPTY, FOLDER, LINK, Change, Entry, Patch, Store, StoreDamaged
from sol_kernel.workspace.upkeep import take_objects
from sol_kernel.workspace.usergit import git_fingerprint, has_commit, head_of
from sol_kernel.workspace.views import View, ViewDamaged, Views

__all__ = [
    "EMPTY",
    "FOLDER",
    "LINK",
    "Attributes",
    "Capture",
    "Change",
    "Conflict",
    "Entry",
    "Ignores",
    "Journal",
    "Patch",
    "Scanner",
    "Snapshot",
    "Standing",
    "Store",
    "StoreDamaged",
    "View",
    "ViewDamaged",
    "Views",
    "altered",
    "capture",
    "concerning",
    "git_fingerprint",
    "has_commit",
    "head_of",
    "merge",
    "take_objects",
]
