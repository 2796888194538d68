"""Puts the checkout and the cache in order after a kernel that died."""

from __future__ import annotations

import warnings
from pathlib import Path

from sol_kernel.ledger.episodes import Ledger
from sol_kernel.sandbox.bubblewrap import reap
from sol_kernel.workspace.journal import Journal
from sol_kernel.workspace.views import Views


def tidy(journal: Journal, views: Views, ledger: Ledger) -> None:
    recover_write_if_cut_short(journal, ledger)
    sweep(views, ledger)


def recover_write(journal: Journal, ledger: Ledger) -> None:
    """Complete or take back a ship or an undo that was cut short. The caller holds the journal's lock."""
    edited = journal.recover(lambda token: bool(ledger.episode_with(token)))
    if edited:
        message = f"A ship or undo that was cut short was taken back, except in files edited since: {edited!a}"
        warnings.warn(message, stacklevel=1)


def recover_write_if_cut_short(journal: Journal, ledger: Ledger) -> None:
    if journal.pending:
        with journal.lock.if_free() as free:  # else a living kernel is writing
            if free:
                recover_write(journal, ledger)


def sweep(views: Views, ledger: Ledger) -> None:
    """Remove the views that dead kernels left, except those with work that has not been captured yet."""

    def is_needed(run: Path) -> bool:
        summary = ledger.summary(run.name)
        if summary and summary.stage == "working":
            return True
        reap(run)
        return False

    views.sweep(is_needed)
