"""Reads an ignored file once, to learn whether it may come along and what it was made from."""

from __future__ import annotations

import functools
import os
import re
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from sol_kernel.base import disk
from sol_kernel.base.masking import Masker, text_of
from sol_kernel.base.secret_rules.settings import assigned_secrets
from sol_kernel.base.value import Value
from sol_kernel.workspace.ignores import is_named_like_credentials
from sol_kernel.workspace.manifests import stamp

MAX_FILES = 10_000
MAX_BYTES = 256 << 20
_BINARY = re.compile(r"\.(?:so(?:\.\d+)*|pyd|dylib|dll|node|wasm|a|o)\Z")
_HEADER_BYTES = 1024
_CHUNK_BYTES = 1 << 22
_OVERLAP_BYTES = 1 << 14  # more than any secret is long
_LARGEST_SETTINGS_FILE = 1 << 20
_SAYS_GENERATED = re.compile(
    rb"(?im)^\W*(?:[^\n=]*(?:generated (?:by|from|with|code|file)|(?:auto|@|automatically |is |was )-?generated"
    rb"|do not (?:edit|modify)))"
)
_FILE_NAME = re.compile(r"[\w-]+(?:\.[A-Za-z]\w*)+")
_STRING = re.compile(rb"[\t\n\r -~]{8,}")
# Unless it is stripped, an ELF file has a symbol for each file that was compiled into it, this one among them.
_HAS_FILE_SYMBOLS = b"\0crtstuff.c\0"
_FILE_SYMBOL = re.compile(rb"\0([\w.+-]{1,100}\.(?:c|cc|cpp|cxx|cu|m|mm|[fF]\d*))(?=\0)")


def is_binary(path: str) -> bool:
    return bool(_BINARY.search(path))


class Reading(Value, frozen=True, kw_only=True):
    stamp: tuple[int, ...]
    has_secret: bool = False
    may_have_secret: bool = False  # enough to keep back a file that a person may have written
    made_from: tuple[str, ...] = ()


class Vetter:
    """Remembers its readings in a file, until the file that was read changes, or a .env does."""

    def __init__(self, checkout: Path, memory: Path) -> None:
        self._checkout = checkout
        self._memory = memory
        self._used: dict[str, Reading] = {}

    @functools.cached_property
    def _settings_files(self) -> list[Path]:
        files = (path for path in sorted(self._checkout.glob(".env*")) if is_named_like_credentials(path.name))
        return [path for path in files if path.is_file() and path.stat().st_size < _LARGEST_SETTINGS_FILE]

    @functools.cached_property
    def _settings_id(self) -> str:
        return disk.digest([stamp(path.stat()) for path in self._settings_files])

    @functools.cached_property
    def _remembered(self) -> dict[str, Reading]:
        settings_id, readings = disk.load(self._memory, tuple[str, dict[str, Reading]]) or ("", {})
        return readings if settings_id == self._settings_id else {}

    @functools.cached_property
    def _masker(self) -> Masker:
        """Knows the secrets of the checkout's .env files too, since bundlers write those into their output."""
        values = []
        for path in self._settings_files:
            with suppress(OSError):
                values += assigned_secrets(text_of(path.read_bytes()))
        return Masker(values)

    def read(self, name: str, status: os.stat_result) -> Reading:
        """Raises OSError if the file cannot be read."""
        reading = self._remembered.get(name)
        if not reading or reading.stamp != stamp(status):
            reading = self._read_anew(name, status)
        self._used[name] = reading
        return reading

    def save(self) -> None:
        if self._used and self._used != self._remembered:
            disk.save(self._memory, (self._settings_id, self._used))

    def _read_anew(self, name: str, status: os.stat_result) -> Reading:
        if stat.S_ISLNK(status.st_mode):
            return Reading(stamp=stamp(status))
        path = self._checkout / name
        has_secret = is_named_like_credentials(name)
        may_have_secret = False
        units: set[bytes] = set()
        lists_its_units = False
        for chunk in _chunks(path):
            is_text = b"\0" not in chunk
            text = text_of(chunk if is_text else b"\n".join(_STRING.findall(chunk)))
            has_secret = has_secret or bool(self._masker.find(text))
            if is_text and status.st_size < _LARGEST_SETTINGS_FILE:
                may_have_secret = bool(assigned_secrets(text)) or self._masker.mask(text) != text
            if is_binary(name):
                lists_its_units = lists_its_units or _HAS_FILE_SYMBOLS in chunk
                units.update(_FILE_SYMBOL.findall(chunk))
        if is_binary(name):
            made_from = set(map(text_of, units)) if lists_its_units else set()
        else:
            made_from = set(_FILE_NAME.findall(generated_header(path)))
        return Reading(
            stamp=stamp(status),
            has_secret=has_secret,
            may_have_secret=may_have_secret,
            made_from=tuple(sorted(made_from)),
        )


def generated_header(path: Path) -> str:
    """Returns the comments at the start of a file that says that it is generated, and "" for any other file."""
    try:
        with path.open("rb") as file:
            start = file.read(_HEADER_BYTES)
    except OSError:
        return ""
    if not _SAYS_GENERATED.search(start):
        return ""
    lines = start.splitlines()
    return text_of(b"\n".join(line for line in lines if _SAYS_GENERATED.match(line) or not line[:1].isalpha()))


def _chunks(path: Path) -> Iterator[bytes]:
    """Yields a file in pieces that overlap."""
    with path.open("rb") as file:
        overlap = b""
        while chunk := file.read(_CHUNK_BYTES):
            yield overlap + chunk
            overlap = chunk[-_OVERLAP_BYTES:]
