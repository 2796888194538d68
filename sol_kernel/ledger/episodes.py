"""Appends to episodes, and answers questions about them."""

from __future__ import annotations

import functools
import json
import sqlite3
from collections.abc import Iterator
from pathlib import Path

import msgspec

from sol_kernel import disk
from sol_kernel.ledger import events as ev
from sol_kernel.ledger.log import EVENT_VERSION, Event, Log
from sol_kernel.ledger.record import Record, fold
from sol_kernel.ledger.summary import Summary, summarise
from sol_kernel.places import checkout_key
from sol_kernel.vocabulary import Cause, Refusal, nearest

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
                raise Refusal(Cause.CLOSED, f"{episode} was already decided.", "Look at its outcome.") from error
            record = self.record(episode)
            state = record.stage if record.settled else "running"
            where = checkout_key(Path(record.opened.checkout)) if record.opened.checkout else ""
            db.execute(
                "INSERT INTO episodes VALUES (NULL, ?1, ?2, ?3, ?4, ?5, ?6)"
                " ON CONFLICT (id) DO UPDATE SET state = ?4, revision = ?5, summary = ?6",
                (episode, where, record.opened.lineage.line, state, seqs[-1], disk.encode(summarise(record))),
            )
        return record

    def record(self, episode: str) -> Record:
        rows = self.query(
            f"SELECT at, seq, hash FROM events WHERE episode = ? AND kind NOT IN {_OF_CHECKS} ORDER BY seq", episode
        )
        if not rows:
            problem = f"There is no episode {episode!r}."
            raise Refusal(Cause.UNKNOWN_EPISODE, problem, nearest(episode, (s.id for s in self.summaries(limit=10))))
        events = [(at, self._event(seq, mark)) for at, seq, mark in rows]
        if not isinstance(events[0][1], ev.Opened):
            raise Refusal(Cause.STORAGE, f"The ledger lacks the start of {episode}.", "Run `sol-kernel doctor`.")
        return fold(episode, events)

    def _decode(self, seq: int, _hash: str) -> Event:
        ((episode, kind, version, text),) = self.query(
            "SELECT episode, kind, version, data FROM events WHERE seq = ?", seq
        )
        try:
            data = json.loads(text)
            if version > EVENT_VERSION or kind not in ev.KINDS or data.get("lifecycle", 0) > ev.LIFECYCLE:
                problem = f"{episode} was written by a newer release, and is left untouched."
                raise Refusal(Cause.NEWER_RELEASE, problem, "Upgrade sol-kernel.")
            return msgspec.convert(data, ev.KINDS[kind])
        except (ValueError, msgspec.ValidationError) as error:
            raise Refusal(Cause.STORAGE, f"Event {seq} of {episode} is damaged.", "Run `sol-kernel doctor`.") from error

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

    def open_ids(self, state: str, checkout: Path | None = None) -> list[str]:
        """The episodes that are "running" or "undecided"."""
        sql = "SELECT id FROM episodes WHERE state != 'closed' AND state = ?1 AND (?2 IS NULL OR checkout = ?2)"
        return [episode for (episode,) in self.query(sql, state, checkout and checkout_key(checkout))]

    def line(self, line: str) -> list[str]:
        return [episode for (episode,) in self.query("SELECT id FROM episodes WHERE line = ? ORDER BY number", line)]

    def episode_with(self, key: str) -> str | None:
        rows = self.query("SELECT episode FROM events WHERE key = ? ORDER BY seq DESC LIMIT 1", key)
        return str(rows[0][0]) if rows else None

    def writes_since(self, seq: int, checkout: Path) -> Iterator[ev.Shipped | ev.Undone]:
        for number, mark in self.query(
            "SELECT seq, hash FROM events CROSS JOIN episodes ON id = episode"
            " WHERE seq > ? AND kind IN ('shipped', 'undone') AND checkout = ? ORDER BY seq",
            seq,
            checkout_key(checkout),
        ):
            if isinstance(event := self._event(number, mark), ev.Shipped | ev.Undone):
                yield event
