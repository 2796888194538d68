"""Appends to episodes, and answers questions about them."""

from __future__ import annotations

import functools
import json
import sqlite3
import sys
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from sol_kernel.base import disk
from sol_kernel.base.codes import Grade, RefusalCode
from sol_kernel.base.money import Cost
from sol_kernel.base.places import checkout_key
from sol_kernel.base.refusal import Refusal, nearest
from sol_kernel.domain import events as ev
from sol_kernel.domain.events import Event, Forgotten
from sol_kernel.domain.evidence import Evidence
from sol_kernel.domain.origin import Origin
from sol_kernel.domain.record import Record, fold
from sol_kernel.domain.replay import Replay
from sol_kernel.domain.summary import Summary, summarise
from sol_kernel.domain.task_view import TaskView, current_of, view_from
from sol_kernel.ledger.log import EVENT_VERSION, Log
from sol_kernel.ledger.upgrades import upgraded

_OF_CHECKS = "('admitted', 'reassigned', 'checked')"  # large, and found by their job's id
TRIAL_PREFIX = "doctor-"  # of the id under which runs that belong to no episode are recorded

_SUMMARY_DECODER = msgspec.json.Decoder(Summary)
_ROWS_AT_ONCE = 2000  # the text of a row is several times the size of its summary
_NO_LIMIT = -1  # as SQLite spells it
_NO_CHECKOUT = ""  # the key under which imported episodes are listed
_EPISODES_SUGGESTED = 10


class StoredEvent(NamedTuple):
    seq: int
    at: float
    event: Event


class Ledger(Log):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        # By hash, which a rolled-back event does not share with the one that takes its number.
        self._event = functools.lru_cache(maxsize=128)(self._decode)

    def append(self, episode: str, *events: Event, key: str | None = None, durable: bool = False) -> Record:
        """Write the events, all or none, and return the episode's record. The first can be found again by `key`.

        Raises a Refusal if the episode already has an event that it can have only once.
        """
        first, *others = events
        with self.transaction(durable=durable) as db:
            try:
                seq = self.write(episode, first, key=key)
                for event in others:
                    seq = self.write(episode, event)
            except sqlite3.IntegrityError as error:
                raise Refusal(RefusalCode.CLOSED, f"{episode} was already decided.", "Look at its outcome.") from error
            record = self.record(episode)
            _update_listing(db, record, revision=seq)
        return record

    def events(self, episode: str) -> list[StoredEvent]:
        """Return an episode's events in order, apart from those of its checks."""
        sql = f"SELECT seq, at, kind, hash FROM events WHERE episode = ? AND kind NOT IN {_OF_CHECKS} ORDER BY seq"
        rows = self.query(sql, episode)
        # Forgetting changes an event and not its hash, so a forgotten episode is never read from any kernel's cache.
        forgotten = any(kind == Forgotten.kind() for _, _, kind, _ in rows)
        decode = self._decode if forgotten else self._event
        return [StoredEvent(seq, at, decode(seq, row_hash)) for seq, at, _, row_hash in rows]

    def events_of_checks(self, episode: str) -> list[int]:
        """Return the numbers of the events that `events` leaves out."""
        sql = f"SELECT seq FROM events WHERE episode = ? AND kind IN {_OF_CHECKS}"
        return [seq for (seq,) in self.query(sql, episode)]

    def events_of_trials(self, trees: Collection[str]) -> list[int]:
        """Return the numbers of the events of each trial that ran on one of these trees."""
        sql = (
            "SELECT DISTINCT episode, json_extract(data, '$.job.tree') FROM events"
            " WHERE episode GLOB ? AND kind = 'admitted'"
        )
        trials = {trial for trial, tree in self.query(sql, f"{TRIAL_PREFIX}*") if tree in trees}
        return [seq for trial in sorted(trials) for seq in self.events_of_checks(trial)]

    def record(self, episode: str) -> Record:
        """Return the episode's state. Raises a Refusal if it is unknown, damaged or from a newer release."""
        events = self.events(episode)
        if not events:
            rows = self.query("SELECT id FROM episodes ORDER BY number DESC LIMIT ?", _EPISODES_SUGGESTED)
            latest = [other for (other,) in rows]
            raise Refusal(RefusalCode.UNKNOWN_EPISODE, f"There is no episode {episode!r}.", nearest(episode, latest))
        if not isinstance(events[0].event, ev.Opened):
            raise Refusal(RefusalCode.STORAGE, f"The ledger lacks the start of {episode}.", "Run `sol-kernel doctor`.")
        return fold(episode, [(stored.at, stored.event) for stored in events])

    def _decode(self, seq: int, _hash: str) -> Event:
        sql = "SELECT episode, kind, version, data FROM events WHERE seq = ?"
        episode, kind, version, text = self.query(sql, seq)[0]
        try:
            data = self.data_of(seq, text)
            if version > EVENT_VERSION or kind not in ev.KINDS or data.get("lifecycle", 0) > ev.LIFECYCLE:
                problem = f"{episode} was written by a newer release, and is left untouched."
                raise Refusal(RefusalCode.NEWER_RELEASE, problem, "Upgrade sol-kernel.")
            return msgspec.convert(upgraded(kind, data), ev.KINDS[kind])
        except (ValueError, LookupError, msgspec.ValidationError) as error:
            problem = f"Event {seq} of {episode} is damaged."
            raise Refusal(RefusalCode.STORAGE, problem, "Run `sol-kernel doctor`.") from error

    def summaries(self, *, limit: int = _NO_LIMIT, checkout: Path | None = None) -> list[Summary]:
        """Return the latest episodes, oldest first: those of every checkout, or those that `ids` lists for one."""
        sql = (
            "SELECT number, summary FROM episodes WHERE number < ?1 AND (?2 IS NULL OR checkout IN (?2, ?3))"
            " ORDER BY number DESC LIMIT ?4"
        )
        key = checkout_key(checkout) if checkout else None
        latest_first: list[Summary] = []
        before = sys.maxsize
        while len(latest_first) != limit:
            wanted = _ROWS_AT_ONCE if limit == _NO_LIMIT else min(_ROWS_AT_ONCE, limit - len(latest_first))
            rows = self.query(sql, before, key, _NO_CHECKOUT, wanted)
            if not rows:
                break
            latest_first += self._graded([text for _, text in rows])
            before, _ = rows[-1]
        return latest_first[::-1]

    def _graded(self, stored: list[str]) -> list[Summary]:
        """Return these rows. One that was written without a grade gets it from its events, and keeps it."""
        summaries = []
        updates = []
        for text in stored:
            summary = _summary_from(text)
            if summary.grade is None and "grade" not in json.loads(text):
                with suppress(Refusal):  # it is damaged, which is reported when someone opens it
                    summary = replace(summary, grade=self._grade_of(summary))
                    updates.append((disk.encode(summary), summary.id, text))
            summaries.append(summary)
        if updates:
            with suppress(Refusal), self.transaction() as db:  # it only saves time
                db.executemany("UPDATE episodes SET summary = ? WHERE id = ? AND summary = ?", updates)
        return summaries

    def _grade_of(self, summary: Summary) -> Grade | None:
        if summary.is_clean:
            return self.record(summary.id).grade
        return Grade.BLOCKED if summary.blockers else None

    def delegations_changed_after(self, seq: int, *, limit: int) -> list[Summary]:
        """Return the latest delegated episodes that were written to since that event, oldest first."""
        sql = (
            "SELECT summary FROM episodes WHERE revision > ?1 AND IFNULL(json_extract(summary, '$.origin'), ?2) = ?2"
            " ORDER BY revision DESC LIMIT ?3"
        )
        rows = self.query(sql, seq, Origin.DELEGATED.value, limit)
        return [_summary_from(text) for (text,) in reversed(rows)]

    def summary(self, episode: str) -> Summary | None:
        text = self.value("SELECT summary FROM episodes WHERE id = ?", episode)
        return self._graded([text])[0] if text else None

    def ids(self, checkout: Path, limit: int = _NO_LIMIT) -> list[str]:
        """Return the checkout's latest episodes and the imported ones, oldest first."""
        # Two queries, so that each can read its index in order and stop at the limit.
        sql = "SELECT number, id FROM episodes WHERE checkout = ? ORDER BY number DESC LIMIT ?"
        own = self.query(sql, checkout_key(checkout), limit)
        imported = self.query(sql, _NO_CHECKOUT, limit)
        latest_first = sorted(own + imported, reverse=True)
        if limit >= 0:
            latest_first = latest_first[:limit]
        return [episode for _, episode in reversed(latest_first)]

    def ids_from(self, start: str, checkout: Path) -> list[str]:
        """Return the checkout's episodes whose ids begin so. `start` must hold none of SQLite's wildcards."""
        sql = "SELECT id FROM episodes WHERE id GLOB ? AND +checkout IN (?, ?) ORDER BY number"
        return [episode for (episode,) in self.query(sql, f"{start}*", checkout_key(checkout), _NO_CHECKOUT)]

    def batches(self, checkout: Path) -> dict[str, list[str]]:
        """Return the checkout's batches, oldest first, each with the first episode of every task that started."""
        sql = (
            "SELECT json_extract(summary, '$.batch') AS batch, id FROM episodes"
            " WHERE checkout = ? AND id = line AND batch IS NOT NULL ORDER BY number"
        )
        found: dict[str, list[str]] = {}
        for batch, episode in self.query(sql, checkout_key(checkout)):
            found.setdefault(batch, []).append(episode)
        return found

    def records_of(self, checkout: Path) -> list[Record]:
        """Return the checkout's episodes, oldest first. Raises a Refusal if one of them cannot be read."""
        rows = self.query("SELECT id FROM episodes WHERE checkout = ? ORDER BY number", checkout_key(checkout))
        return [self.record(episode) for (episode,) in rows]

    def latest_of(self, episode: str) -> Record:
        """Return the episode itself, or the last of its successors."""
        record = self.record(episode)
        while record.closed and record.closed.successor:
            record = self.record(record.closed.successor)
        return record

    def task_of(self, episode: str) -> list[Record]:
        """Return every episode of this one's task, oldest first: its corrections, escalations and rivals."""
        line = self.record(episode).opened.lineage.line
        return [self.record(other) for other in self.line(line)]

    def current_of_task(self, episode: str) -> Record:
        """Return the episode where the work on this one's task stands."""
        return current_of(self.task_of(episode))

    def task_view(self, record: Record) -> TaskView:
        """Return the other episodes of the record's task, as they stand to it. One that cannot be read is left out."""
        others = []
        for other in self.line(record.opened.lineage.line):
            if other != record.id:
                with suppress(Refusal):
                    others.append(self.record(other))
        return view_from(record, others)

    def evidence(self, record: Record, replay: Replay | None = None) -> Evidence:
        return Evidence(record=record, task_cost=self.task_cost(record), replay=replay, task=self.task_view(record))

    def open_ids(self, state: str, checkout: Path | None = None) -> list[str]:
        """Return the episodes whose `state` is "running", or those where it is "undecided"."""
        # The test for 'closed' lets SQLite use its index of the open episodes.
        sql = "SELECT id FROM episodes WHERE state != 'closed' AND state = ?1 AND (?2 IS NULL OR checkout = ?2)"
        key = checkout_key(checkout) if checkout else None
        return [episode for (episode,) in self.query(sql, state, key)]

    def line(self, line: str) -> list[str]:
        """Return the episodes of the task that began with the episode `line`, oldest first."""
        return [episode for (episode,) in self.query("SELECT id FROM episodes WHERE line = ? ORDER BY number", line)]

    def task_cost(self, record: Record) -> Cost:
        """Return what the record's whole task has spent: its corrections, escalations, rivals and reviews."""
        sql = (
            "SELECT json_extract(data, '$.usage.cost') FROM episodes CROSS JOIN events ON episode = id"
            " WHERE line = ? AND kind = 'spent'"
        )
        return Cost.of([cost for (cost,) in self.query(sql, record.opened.lineage.line)])

    def episode_with(self, *keys: str) -> str | None:
        """Return the episode that was last written to with any of these keys, or None if none was."""
        sql = "SELECT seq, episode FROM events WHERE key = ? ORDER BY seq DESC LIMIT 1"
        episodes: dict[int, str] = {}  # by the event's number
        for key in keys:
            episodes.update(self.query(sql, key))
        return episodes[max(episodes)] if episodes else None

    def writes_since(self, seq: int, checkout: Path) -> Iterator[ev.Shipped | ev.Undone]:
        """Yield each ship and undo in the checkout since the event with this number, in order."""
        sql = (
            "SELECT seq, hash FROM events CROSS JOIN episodes ON id = episode"
            " WHERE seq > ? AND kind IN ('shipped', 'undone', 'redone', 'undoneagain')"
            " AND checkout = ? ORDER BY seq"
        )
        for number, row_hash in self.query(sql, seq, checkout_key(checkout)):
            event = self._event(number, row_hash)
            if isinstance(event, ev.Shipped | ev.Undone):
                yield event


def _update_listing(db: sqlite3.Connection, record: Record, *, revision: int) -> None:
    """Write the episode's row of `episodes`. `revision` is the number of its latest event."""
    row = {
        "id": record.id,
        "checkout": checkout_key(Path(record.checkout)) if record.checkout else _NO_CHECKOUT,
        "line": record.opened.lineage.line,
        "state": record.stage if record.settled else "running",
        "revision": revision,
        "summary": disk.encode(summarise(record)),
    }
    db.execute(
        "INSERT INTO episodes VALUES (NULL, :id, :checkout, :line, :state, :revision, :summary)"
        " ON CONFLICT (id) DO UPDATE"
        " SET checkout = :checkout, state = :state, revision = :revision, summary = :summary",
        row,
    )


def _summary_from(text: str) -> Summary:
    try:
        return _SUMMARY_DECODER.decode(text)
    except msgspec.DecodeError:  # only the slower, standard decoder takes the surrogates of a path that is not UTF-8
        return msgspec.convert(json.loads(text), Summary)
