"""Keeps the large values of an event apart from it: compressed, and once, under their SHA-256.

The event lists its parts by those digests, so the hash chain covers them too. A long list of names is cut where the
names themselves say, so that one more test changes one part, and the rest are those of the last run.
"""

from __future__ import annotations

import hashlib
import json
import sqlite3
import zlib
from collections.abc import Callable, Iterator
from typing import Any

import msgspec

PARTS_KEY = "$parts"  # in an event's data
_LONG_TEXT = 4096
_MANY_ITEMS = 64
_NAMES_IN_A_PART = 256  # on average
_MOST_NAMES_IN_A_PART = 8 * _NAMES_IN_A_PART  # cuts a list that repeats one name

_Path = tuple[str | int, ...]


class PartDamaged(ValueError):
    """A part is missing, or is not what its digest names."""


class _Apart(msgspec.Struct, kw_only=True, omit_defaults=True):
    """One value that was taken out. It is an object if it has both `names` and `value`."""

    at: _Path  # the keys and indexes that lead to its place
    names: tuple[str, ...] = ()  # the parts of a list of strings, or of an object's keys
    value: str = ""  # the part with the whole value, or with the list of an object's values


def pack(db: sqlite3.Connection, data: dict[str, Any]) -> dict[str, Any]:
    """Store the large values of an event's data as parts, and return the data with null in their places."""
    taken: list[_Apart] = []

    def slim(value: Any, at: _Path) -> Any:
        if isinstance(value, str | dict | list | tuple):
            if len(value) >= (_LONG_TEXT if isinstance(value, str) else _MANY_ITEMS):
                taken.append(_take(db, value, at))
                return None
            if isinstance(value, dict):
                return {key: slim(item, (*at, key)) for key, item in value.items()}
            if not isinstance(value, str):
                return [slim(item, (*at, index)) for index, item in enumerate(value)]
        return value

    slimmed = {key: slim(value, (key,)) for key, value in data.items()}
    return {**slimmed, PARTS_KEY: taken} if taken else slimmed


def _take(db: sqlite3.Connection, value: Any, at: _Path) -> _Apart:
    if isinstance(value, dict):
        names = sorted(value)
        return _Apart(at=at, names=_store_names(db, names), value=_store(db, [value[name] for name in names]))
    if not isinstance(value, str) and all(isinstance(item, str) for item in value):
        return _Apart(at=at, names=_store_names(db, list(value)))
    return _Apart(at=at, value=_store(db, value))


def _store_names(db: sqlite3.Connection, names: list[str]) -> tuple[str, ...]:
    return tuple(_store(db, run) for run in _runs_of(names))


def _runs_of(names: list[str]) -> Iterator[list[str]]:
    start = 0
    for end, name in enumerate(names, start=1):
        is_a_cut = zlib.crc32(name.encode(errors="surrogatepass")) % _NAMES_IN_A_PART == 0
        if is_a_cut or end - start == _MOST_NAMES_IN_A_PART or end == len(names):
            yield names[start:end]
            start = end


def _store(db: sqlite3.Connection, value: Any) -> str:
    """Return the digest of a part with this value. A damaged one is mended on the way."""
    text = json.dumps(value, separators=(",", ":"), sort_keys=True).encode()
    digest = hashlib.sha256(text).hexdigest()
    if _stored_text(db, digest) != text:
        db.execute("INSERT OR REPLACE INTO parts VALUES (?, ?)", (digest, zlib.compress(text)))
    return digest


def _stored_text(db: sqlite3.Connection, digest: str) -> bytes | None:
    row = db.execute("SELECT data FROM parts WHERE digest = ?", (digest,)).fetchone()
    try:
        return zlib.decompress(row[0]) if row else None
    except (zlib.error, TypeError):
        return None


def text_of(db: sqlite3.Connection, digest: str) -> bytes:
    """Return a part's JSON. Raises PartDamaged."""
    text = _stored_text(db, digest)
    if text is None or hashlib.sha256(text).hexdigest() != digest:
        raise PartDamaged(digest)
    return text


def value_of(db: sqlite3.Connection, digest: str) -> Any:
    """Raises PartDamaged."""
    text = text_of(db, digest)
    try:
        return msgspec.json.decode(text)
    except msgspec.DecodeError:  # only the slower, standard decoder takes the surrogates of a path that is not UTF-8
        return json.loads(text)


def unpack(db: sqlite3.Connection, data: dict[str, Any], names_in: Callable[[str], list[str]]) -> dict[str, Any]:
    """Put back into an event's stored data what `pack` took out, and return it. Raises PartDamaged.

    `names_in` reads one part of a list of names. It may keep them, since most runs have the same.
    """
    for apart in msgspec.convert(data.pop(PARTS_KEY, ()), list[_Apart]):
        names: list[str] = []
        for digest in apart.names:
            names += names_in(digest)
        value = value_of(db, apart.value) if apart.value else names
        *above, last = apart.at
        place: Any = data
        for step in above:
            place = place[step]
        place[last] = dict(zip(names, value, strict=True)) if apart.names and apart.value else value
    return data


def digests_in(stored: str) -> set[str]:
    """Return the parts that a row's data names. One that cannot be read names none."""
    if f'"{PARTS_KEY}":' not in stored:
        return set()
    try:
        taken = msgspec.convert(json.loads(stored).get(PARTS_KEY, ()), list[_Apart])
    except (ValueError, AttributeError, msgspec.ValidationError):
        return set()
    return {digest for apart in taken for digest in (*apart.names, apart.value) if digest}


def drop_unused(db: sqlite3.Connection) -> None:
    """Delete each part that no event names."""
    unused = {digest for (digest,) in db.execute("SELECT digest FROM parts")}
    if unused:
        for (stored,) in db.execute("SELECT data FROM events WHERE instr(data, ?)", (PARTS_KEY,)):
            unused -= digests_in(stored)
        db.executemany("DELETE FROM parts WHERE digest = ?", [(digest,) for digest in unused])
