"""Adds an episode's acceptance tests to what it ships, when the user asks for that."""

from __future__ import annotations

import os
from pathlib import Path

from sol_kernel.base import globs
from sol_kernel.base.advice import Advice
from sol_kernel.base.refusal import bad_input
from sol_kernel.domain.acceptance import as_test_module
from sol_kernel.domain.record import Record
from sol_kernel.workspace.objects import FILE, Entry
from sol_kernel.workspace.store import Store


def with_saved_tests(store: Store, checkout: Path, tree: str, *, record: Record, path: str) -> str:
    """The tree with the tests as a new file. Raises a Refusal if there are none, or the path is unfit or taken."""
    if not record.spec.accept:
        remedy = Advice("Give it some with {amend_accept}; a draft must be approved first.", record.id)
        raise bad_input(f"{record.id} has no acceptance tests to save.", remedy)
    if not path.endswith(".py") or globs.is_glob(path):
        raise bad_input(f"save_accept cannot be {path!r}.", "Name a new Python file, such as tests/test_accept.py.")
    source = as_test_module(record.spec.accept)
    saved = store.edit(tree, {path: Entry(FILE, store.put(source.encode()))})
    replaces_something = any(change.old for change in store.changes(tree, saved))
    if replaces_something or store.lookup(tree, path) or os.path.lexists(checkout / path):
        raise bad_input(f"{path!r} is taken, and save_accept overwrites nothing.", "Name a new file.")
    return saved
