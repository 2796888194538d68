"""Snapshots of the checkout, views of them for workers and checks, and writing a result back."""

from sol_kernel.workspace.capture import Capture, altered, capture
from sol_kernel.workspace.ignores import Ignores
from sol_kernel.workspace.journal import Journal
from sol_kernel.workspace.merge import Conflict, merge
from sol_kernel.workspace.snapshot import Scanner, Snapshot
from sol_kernel.workspace.store import FOLDER, LINK, Change, Entry, Patch, Store
from sol_kernel.workspace.usergit import git_fingerprint, head_of
from sol_kernel.workspace.views import View, Views

__all__ = [
    "FOLDER",
    "LINK",
    "Capture",
    "Change",
    "Conflict",
    "Entry",
    "Ignores",
    "Journal",
    "Patch",
    "Scanner",
    "Snapshot",
    "Store",
    "View",
    "Views",
    "altered",
    "capture",
    "git_fingerprint",
    "head_of",
    "merge",
]
