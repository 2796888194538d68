"""Versioned events in SQLite, chained by hash."""

from __future__ import annotations

import functools
import hashlib
import json
import sqlite3
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import msgspec

from sol_kernel.base import disk
from sol_kernel.base.codes import RefusalCode
from sol_kernel.base.refusal import Refusal
from sol_kernel.domain.events import Admitted, Checked, Event, Forgotten, Judged, Receipt
from sol_kernel.ledger import parts
from sol_kernel.ledger.migrations import MIGRATIONS

EVENT_VERSION = 1
BUSY_SECONDS = 10.0
E = TypeVar("E", bound="Event")

_STORED_IN_PARTS = (Admitted, Checked, Judged, Receipt)  # these grow with the project
_PARTS_KEPT_IN_MEMORY = 512
_ROWS_VERIFIED_AT_ONCE = 200
_PRIMARY_CODE_BITS = 0xFF  # of SQLite's extended error codes
_REMEDIES = {
    sqlite3.SQLITE_BUSY: "Another program holds it. Close that program, and repeat the call.",
    sqlite3.SQLITE_FULL: "Free some disk space, and repeat the call.",
    sqlite3.SQLITE_IOERR: "Check the disk and its free space, and repeat the call.",
}
_REMEDY_FOR_DAMAGE = "It was left as it is. Restore it, or rescue it with sqlite3's `.recover`."


class Head(NamedTuple):
    """The end of the chain."""

    seq: int  # the number of events ever written
    hash: str  # of the last one; "" if there is none


class _Columns(NamedTuple):
    """A row of `events` without its hash, which covers these in this order."""

    seq: int
    episode: str
    kind: str
    version: int
    at: float
    key: str | None
    data: str


class Row(NamedTuple):
    seq: int
    episode: str
    data: str
    log: Log

    def decode(self, kind: type[E]) -> E:
        """Raises a Refusal if one of its parts is damaged."""
        return msgspec.convert(self.log.data_of(self.seq, self.data), kind)


def _stored(db: sqlite3.Connection, event: Event) -> str:
    """Return the text of an event's `data` column, and store the parts that it names."""
    if isinstance(event, _STORED_IN_PARTS):
        return disk.encode(parts.pack(db, msgspec.to_builtins(event, str_keys=True)))
    return disk.encode(event)


def _link(previous: str, *columns: object) -> str:
    """Return the hash that chains a row to the one before it."""
    return hashlib.sha256(json.dumps([previous, *columns]).encode()).hexdigest()


def _row_digest(*columns_and_hash: object) -> str:
    """Return the digest by which a Forgotten event vouches for an overwritten row."""
    return _link("", *columns_and_hash)


class Log:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.guard = threading.RLock()
        self._db: sqlite3.Connection | None = None
        self._names_in = functools.lru_cache(maxsize=_PARTS_KEPT_IN_MEMORY)(self._read_names)

    @contextmanager
    def connection(self) -> Iterator[sqlite3.Connection]:
        """Hold the connection for this thread. Any SQLite error but a broken constraint is raised as a Refusal."""
        with self.guard:
            try:
                if self._db is None:
                    self._db = self._connect()
                yield self._db
            except sqlite3.IntegrityError:
                raise
            except sqlite3.DatabaseError as error:
                code = getattr(error, "sqlite_errorcode", 0) & _PRIMARY_CODE_BITS
                problem = f"The ledger {self.path} cannot be used: {error}."
                raise Refusal(RefusalCode.STORAGE, problem, _REMEDIES.get(code, _REMEDY_FOR_DAMAGE)) from error

    def _connect(self) -> sqlite3.Connection:
        with disk.Lock(self.path.with_suffix(".lock")):
            if not self.path.exists():
                self.path.touch(0o600)
            db = sqlite3.connect(self.path, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False)
            try:
                (version,) = db.execute("PRAGMA user_version").fetchone()
                if version > len(MIGRATIONS):
                    problem = f"The ledger {self.path} is in format {version}, from a newer release."
                    raise Refusal(RefusalCode.NEWER_RELEASE, problem, "Upgrade sol-kernel.")
                db.execute("PRAGMA journal_mode = WAL")
                for number, script in enumerate(MIGRATIONS[version:], start=version + 1):
                    db.executescript(f"BEGIN; {script}; PRAGMA user_version = {number}; COMMIT")
            except BaseException:
                db.close()
                raise
        return db

    def close(self) -> None:
        """Close the connection. The next use connects again."""
        with self.guard:
            db = self._db
            self._db = None
            if db:
                db.close()

    @contextmanager
    def transaction(self, *, durable: bool = False) -> Iterator[sqlite3.Connection]:
        """Begin a transaction, or join the one that is under way, whose durability then holds.

        Each commit survives a killed process. A `durable` one also survives a power cut.
        """
        with self.connection() as db:
            if db.in_transaction:
                yield db
                return
            db.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
            db.execute("BEGIN IMMEDIATE")
            with db:
                yield db

    def query(self, sql: str, *parameters: object) -> list[Any]:
        with self.connection() as db:
            return db.execute(sql, parameters).fetchall()

    def value(self, sql: str, *parameters: object) -> Any:
        """Return the first column of the first row, or None if there is no row."""
        rows = self.query(sql, *parameters)
        return rows[0][0] if rows else None

    def write(self, episode: str, event: Event, *, key: str | None = None, durable: bool = False) -> int:
        """Add an event to the chain, and return its number."""
        with self.transaction(durable=durable) as db:
            head = self.head()
            row = _Columns(
                seq=head.seq + 1,
                episode=episode,
                kind=event.kind(),
                version=EVENT_VERSION,
                at=time.time(),
                key=key,
                data=_stored(db, event),
            )
            db.execute("INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?, ?)", (*row, _link(head.hash, *row)))
        return row.seq

    def head(self) -> Head:
        written = self.value("SELECT seq FROM sqlite_sequence WHERE name = 'events'")
        last_hash = self.value("SELECT hash FROM events ORDER BY seq DESC LIMIT 1")
        return Head(seq=written or 0, hash=last_hash or "")

    def last_row(
        self, kind: type[Event], key: str, episode: str | None = None, *, before: int | None = None
    ) -> Row | None:
        """Return the latest event of a kind that was written with this key, or None if there is none."""
        sql = (
            "SELECT seq, episode, data FROM events WHERE key = ?1 AND kind = ?2 AND version <= ?3"
            " AND (?4 IS NULL OR episode = ?4) AND (?5 IS NULL OR seq < ?5) ORDER BY seq DESC LIMIT 1"
        )
        rows = self.query(sql, key, kind.kind(), EVENT_VERSION, episode, before)
        return Row._make((*rows[0], self)) if rows else None

    def data_of(self, seq: int, stored: str) -> dict[str, Any]:
        """Return an event's whole data, from the text of its row. Raises a Refusal if one of its parts is damaged."""
        data: dict[str, Any] = json.loads(stored)
        if parts.PARTS_KEY not in data:
            return data
        try:
            with self.connection() as db:
                return parts.unpack(db, data, self._names_in)
        except parts.PartDamaged as error:
            problem = f"A part of event {seq} in the ledger {self.path} is damaged."
            raise Refusal(RefusalCode.STORAGE, problem, "Run `sol-kernel doctor`.") from error

    def _read_names(self, digest: str) -> list[str]:
        with self.connection() as db:
            names: list[str] = parts.value_of(db, digest)
        return names

    def latest(self, kind: type[E], key: str) -> E | None:
        row = self.last_row(kind, key)
        return row.decode(kind) if row else None

    def last_seq(self, episode: str, *kinds: type[Event]) -> int:
        """Return the number of the episode's latest event of these kinds, or 0 if it has none."""
        rows = self.query("SELECT kind, MAX(seq) FROM events WHERE episode = ? GROUP BY kind", episode)
        wanted = {kind.kind() for kind in kinds}
        return max((seq for kind, seq in rows if kind in wanted), default=0)

    def overwrite(self, replacements: Mapping[int, Event | None]) -> Forgotten:
        """Replace the data of these events; None leaves an event with neither data nor key.

        Each keeps its place and its hash in the chain. The caller appends the returned event in the same transaction,
        and that vouches for the new rows. The parts that only the old data had are deleted.
        """
        digests = {}
        with self.transaction() as db:
            ((create_trigger,),) = self.query("SELECT sql FROM sqlite_master WHERE name = 'events_stay'")
            db.execute("DROP TRIGGER events_stay")
            for seq, event in replacements.items():
                if event:
                    db.execute("UPDATE events SET data = ? WHERE seq = ?", (_stored(db, event), seq))
                else:
                    db.execute("UPDATE events SET data = '{}', key = NULL WHERE seq = ?", (seq,))
                (row,) = self.query("SELECT * FROM events WHERE seq = ?", seq)
                digests[str(seq)] = _row_digest(*row)
            db.execute(create_trigger)
            parts.drop_unused(db)
        return Forgotten(rows=digests)

    def compact(self) -> None:
        """Rewrite the file and empty its log, so that no overwritten byte stays in either."""
        with self.connection() as db:
            db.execute("VACUUM")
            busy, _, _ = db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
        if busy:
            problem = f"Another program is reading {self.path}, so old pages stay in its log."
            raise Refusal(RefusalCode.BUSY, problem, "Close that program, and repeat the call.")

    def verify(self) -> list[str]:
        """Return a sentence for each place where the chain is broken."""
        problems = []
        expected = 1
        previous_hash = ""
        unlinked: dict[str, str] = {}  # by number: the digest of a row that does not fit its hash
        sound_parts: set[str] = set()
        written = self.head().seq
        sql = "SELECT * FROM events WHERE seq >= ? ORDER BY seq LIMIT ?"
        while rows := self.query(sql, expected, _ROWS_VERIFIED_AT_ONCE):
            for *columns, stored_hash in rows:
                row = _Columns(*columns)
                if row.seq != expected:
                    problems.append(f"event {expected} is missing")
                elif _link(previous_hash, *row) != stored_hash:
                    unlinked[str(row.seq)] = _row_digest(*row, stored_hash)
                elif row.kind == Forgotten.kind():
                    vouched = msgspec.json.decode(row.data, type=Forgotten).rows
                    unlinked = {number: digest for number, digest in unlinked.items() if vouched.get(number) != digest}
                elif not self._has_parts(row, sound_parts):
                    problems.append(f"a part of event {row.seq} is missing or was edited")
                expected = row.seq + 1
                previous_hash = stored_hash
        if expected <= written:
            problems.append(f"event {expected} is missing")
        return problems + [f"event {number} was edited" for number in unlinked]

    def _has_parts(self, row: _Columns, known_sound: set[str]) -> bool:
        """Return whether all the parts that a row names are sound. Those that are join `known_sound`."""
        for digest in parts.digests_in(row.data) - known_sound:
            try:
                with self.connection() as db:
                    parts.text_of(db, digest)
            except parts.PartDamaged:  # unless another kernel has forgotten the row since it was read
                return bool(self.value("SELECT data FROM events WHERE seq = ?", row.seq) != row.data)
            known_sound.add(digest)
        return True
