"""The base of every stored value."""

from __future__ import annotations

from msgspec import Struct


class Value(Struct, frozen=True):
    """An immutable value. It is stored as JSON with its defaults, so that a later default cannot change it."""
