"""Appends to episodes, and answers questions about them."""

from __future__ import annotations

import functools
import json
import sqlite3
from collections.abc import Iterator
from pathlib import Path

import msgspec

from sol_kernel.base import disk
from sol_kernel.base.codes import RefusalCode
from sol_kernel.base.money import Cost
from sol_kernel.base.places import checkout_key
from sol_kernel.base.refusal import Refusal, nearest
from sol_kernel.domain import events as ev
from sol_kernel.domain.events import Event, Forgotten
from sol_kernel.domain.evidence import Evidence
from sol_kernel.domain.record import Record, fold
from sol_kernel.domain.replay import Replay
from sol_kernel.domain.summary import Summary, summarise
from sol_kernel.ledger.log import EVENT_VERSION, Log
from sol_kernel.ledger.upgrades import upgraded

_OF_CHECKS = "('admitted', 'checked')"  # large, and found by their job's id


class Ledger(Log):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        # By hash, which a rolled-back event does not share with the one that takes its number.
        self._event = functools.lru_cache(maxsize=128)(self._decode)

    def append(self, episode: str, *events: Event, key: str | None = None, durable: bool = False) -> Record:
        """Write the events, all or none. The first one can be found again by `key`."""
        with self.transaction(durable=durable) as db:
            try:
                seqs = [self.write(episode, event, key=None if n else key) for n, event in enumerate(events)]
            except sqlite3.IntegrityError as error:
                raise Refusal(RefusalCode.CLOSED, f"{episode} was already decided.", "Look at its outcome.") from error
            record = self.record(episode)
            state = record.stage if record.settled else "running"
            where = checkout_key(Path(record.checkout)) if record.checkout else ""
            db.execute(
                "INSERT INTO episodes VALUES (NULL, ?1, ?2, ?3, ?4, ?5, ?6)"
                " ON CONFLICT (id) DO UPDATE SET checkout = ?2, state = ?4, revision = ?5, summary = ?6",
                (episode, where, record.opened.lineage.line, state, seqs[-1], disk.encode(summarise(record))),
            )
        return record

    def events(self, episode: str) -> list[tuple[int, float, Event]]:
        """The number, time and value of each of an episode's events, apart from those of its checks."""
        sql = f"SELECT seq, at, kind, hash FROM events WHERE episode = ? AND kind NOT IN {_OF_CHECKS} ORDER BY seq"
        rows = self.query(sql, episode)
        # Forgetting changes an event and not its hash, and must reach every kernel's cache.
        forgotten = any(kind == Forgotten.kind() for _, _, kind, _ in rows)
        decode = self._decode if forgotten else self._event
        return [(seq, at, decode(seq, mark)) for seq, at, _, mark in rows]

    def events_of_checks(self, episode: str) -> list[int]:
        sql = f"SELECT seq FROM events WHERE episode = ? AND kind IN {_OF_CHECKS}"
        return [seq for (seq,) in self.query(sql, episode)]

    def record(self, episode: str) -> Record:
        events = [(at, event) for _, at, event in self.events(episode)]
        if not events:
            problem = f"There is no episode {episode!r}."
            raise Refusal(
                RefusalCode.UNKNOWN_EPISODE, problem, nearest(episode, (s.id for s in self.summaries(limit=10)))
            )
        if not isinstance(events[0][1], ev.Opened):
            raise Refusal(RefusalCode.STORAGE, f"The ledger lacks the start of {episode}.", "Run `sol-kernel doctor`.")
        return fold(episode, events)

    def _decode(self, seq: int, _hash: str) -> Event:
        ((episode, kind, version, text),) = self.query(
            "SELECT episode, kind, version, data FROM events WHERE seq = ?", seq
        )
        try:
            data = json.loads(text)
            if version > EVENT_VERSION or kind not in ev.KINDS or data.get("lifecycle", 0) > ev.LIFECYCLE:
                problem = f"{episode} was written by a newer release, and is left untouched."
                raise Refusal(RefusalCode.NEWER_RELEASE, problem, "Upgrade sol-kernel.")
            return msgspec.convert(upgraded(kind, data), ev.KINDS[kind])
        except (ValueError, LookupError, msgspec.ValidationError) as error:
            raise Refusal(
                RefusalCode.STORAGE, f"Event {seq} of {episode} is damaged.", "Run `sol-kernel doctor`."
            ) from error

    def summaries(self, *, limit: int = -1, changed_after: int | None = None) -> list[Summary]:
        """The latest episodes, oldest first."""
        if changed_after is None:
            rows = self.query("SELECT summary FROM episodes ORDER BY number DESC LIMIT ?", limit)
        else:
            rows = self.query(
                "SELECT summary FROM episodes WHERE revision > ? ORDER BY revision DESC LIMIT ?", changed_after, limit
            )
        return [msgspec.convert(json.loads(text), Summary) for (text,) in reversed(rows)]

    def summary(self, episode: str) -> Summary | None:
        rows = self.query("SELECT summary FROM episodes WHERE id = ?", episode)
        return msgspec.convert(json.loads(rows[0][0]), Summary) if rows else None

    def ids(self, checkout: Path, limit: int = -1) -> list[str]:
        """The checkout's latest episodes and the imported ones, oldest first."""
        sql = "SELECT number, id FROM episodes WHERE checkout = ? ORDER BY number DESC LIMIT ?"
        rows = sorted(self.query(sql, checkout_key(checkout), limit) + self.query(sql, "", limit))
        return [episode for _, episode in (rows if limit < 0 else rows[max(0, len(rows) - limit) :])]

    def records_of(self, checkout: Path) -> list[Record]:
        """Oldest first. Raises a Refusal if one of them cannot be read."""
        rows = self.query("SELECT id FROM episodes WHERE checkout = ? ORDER BY number", checkout_key(checkout))
        return [self.record(episode) for (episode,) in rows]

    def latest_of(self, episode: str) -> Record:
        """The episode itself, or the last of its successors."""
        record = self.record(episode)
        while record.closed and record.closed.successor:
            record = self.record(record.closed.successor)
        return record

    def task_of(self, episode: str) -> list[Record]:
        """Every episode of this one's task, oldest first: its corrections, escalations and rivals."""
        line = self.record(episode).opened.lineage.line
        return [self.record(other) for other in self.line(line)]

    def current_of_task(self, episode: str) -> Record:
        """Where the work on a task stands: the episode that `solve` ended on, or else the latest."""
        records = self.task_of(episode)
        last = next((record for record in records if record.stopped), records[-1])
        return self.latest_of(last.id)

    def evidence(self, record: Record, replay: Replay | None = None) -> Evidence:
        return Evidence(record=record, task_cost=self.task_cost(record), replay=replay)

    def open_ids(self, state: str, checkout: Path | None = None) -> list[str]:
        """The episodes that are "running" or "undecided"."""
        sql = "SELECT id FROM episodes WHERE state != 'closed' AND state = ?1 AND (?2 IS NULL OR checkout = ?2)"
        return [episode for (episode,) in self.query(sql, state, checkout and checkout_key(checkout))]

    def line(self, line: str) -> list[str]:
        return [episode for (episode,) in self.query("SELECT id FROM episodes WHERE line = ? ORDER BY number", line)]

    def task_cost(self, record: Record) -> Cost:
        """What every episode of the record's task has spent: its corrections, escalations, rivals and reviews."""
        sql = (
            "SELECT json_extract(data, '$.usage.cost') FROM episodes CROSS JOIN events ON episode = id"
            " WHERE line = ? AND kind = 'spent'"
        )
        return Cost.of([cost for (cost,) in self.query(sql, record.opened.lineage.line)])

    def episode_with(self, *keys: str) -> str | None:
        """The episode that was last written to with any of these keys."""
        sql = "SELECT seq, episode FROM events WHERE key = ? ORDER BY seq DESC LIMIT 1"
        rows = [row for key in keys for row in self.query(sql, key)]
        return str(max(rows)[1]) if rows else None

    def writes_since(self, seq: int, checkout: Path) -> Iterator[ev.Shipped | ev.Undone]:
        for number, mark in self.query(
            "SELECT seq, hash FROM events CROSS JOIN episodes ON id = episode"
            " WHERE seq > ? AND kind IN ('shipped', 'undone') AND checkout = ? ORDER BY seq",
            seq,
            checkout_key(checkout),
        ):
            if isinstance(event := self._event(number, mark), ev.Shipped | ev.Undone):
                yield event
