"""Watches what an unconfined worker could reach. Changes are reported, and never reverted."""

from __future__ import annotations

import dataclasses
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from sol_kernel.base import disk, globs
from sol_kernel.base.advice import Advice
from sol_kernel.domain import events as ev
from sol_kernel.domain.record import Record
from sol_kernel.ledger.episodes import Ledger
from sol_kernel.lifecycle.rebase import conflict_refusal
from sol_kernel.workspace.journal import Journal
from sol_kernel.workspace.merge import Conflict, merge
from sol_kernel.workspace.snapshot import Scanner
from sol_kernel.workspace.store import Store
from sol_kernel.workspace.usergit import git_fingerprint

# These are not part of the checkout, so the orchestrator cannot claim a change to them as its own.
_CONFIG_MARK = "sol-kernel's config"
_LEDGER_MARK = "sol-kernel's ledger"


@dataclass(frozen=True, kw_only=True)
class Watcher:
    checkout: Path
    config: Path
    ledger: Ledger
    store: Store
    scanner: Scanner
    journal: Journal

    def watch(self, tree: str) -> ev.Watched:
        """How things stand now, with `tree` as the checkout's files."""
        return ev.Watched(tree=tree, marks=self._marks(), seq=self.ledger.head()[0])

    def watch_again(self, record: Record) -> ev.Watched:
        return self.watch(self._current_tree(record))

    def outside_changes(self, record: Record) -> tuple[str, ...]:
        """What has changed since the episode's watch began. Nothing, for an episode that is not watched."""
        watched = record.watched
        if not watched:
            return ()
        expected, found = self._expected_and_found(record, watched)
        files = [change.path for change in self.store.changes(expected, found)]
        marks = self._marks()
        others = [name for name in sorted({*marks, *watched.marks}) if marks.get(name) != watched.marks.get(name)]
        return (*others, *files)

    def acknowledge(self, record: Record, *, as_work: bool) -> tuple[ev.Watched, ev.Acknowledged]:
        """Take the checkout's changes as the orchestrator's; or, with `as_work`, those in owned files as the worker's.

        Raises a Refusal if such a file was also changed, differently, in the workspace.
        """
        watched = record.watched
        assert watched
        expected, accepted = self._expected_and_found(record, watched)
        work = record.tree
        marks = watched.marks
        if as_work:
            changes = self.store.changes(expected, accepted)
            owned = {path: new for path, _, new in changes if globs.covered(path, record.spec.owns)}
            accepted = self.store.edit(expected, owned)
            work = self._merged(expected, work, accepted)
        else:
            marks = git_fingerprint(self.checkout) | {name: marks[name] for name in (_CONFIG_MARK, _LEDGER_MARK)}
        renewed = ev.Watched(tree=accepted, marks=marks, seq=self.ledger.head()[0])
        remaining = self.outside_changes(dataclasses.replace(record, watched=renewed))
        return renewed, ev.Acknowledged(tree=work, outside_changes=remaining)

    def _merged(self, base: str, in_workspace: str, in_checkout: str) -> str:
        try:
            return merge(self.store, base, in_workspace, in_checkout)
        except Conflict as conflict:
            remedy = Advice("Take the edit in the checkout back, or {acknowledge} it as your own.")
            raise conflict_refusal("The worker edited a file in both places, differently.", remedy, conflict) from None

    def _marks(self) -> dict[str, str]:
        """A digest of each watched thing that is not a file of the checkout, by name."""
        config = ""
        with suppress(OSError):
            config = self.config.read_bytes().hex()
        ours = {_CONFIG_MARK: disk.digest(config), _LEDGER_MARK: disk.digest(self.ledger.verify())}
        return git_fingerprint(self.checkout) | ours

    def _current_tree(self, record: Record) -> str:
        return self.scanner.snapshot(record.opened.terms.limits.untracked_file_mb).tree

    def _expected_and_found(self, record: Record, watched: ev.Watched) -> tuple[str, str]:
        """The checkout as sol-kernel's own ships and undos would have left it, and as it is."""
        store = self.store
        expected = watched.tree
        with self.journal.lock:
            for write in self.ledger.writes_since(watched.seq, self.checkout):
                changes = store.changes(write.before, write.after)
                edits = {path: new for path, old, new in changes if store.lookup(expected, path) == old}
                expected = store.edit(expected, edits)
            return expected, self._current_tree(record)
