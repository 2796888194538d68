"""Inputs derived from the user's, for the cases that their own data may lack."""

from __future__ import annotations

import copy
import itertools
import math
import random
import warnings
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable, Iterator
from typing import Any

from sol_kernel.live.guest.encoding import Uncomparable, to_bytes
from sol_kernel.live.values import rows
from sol_kernel.live.values.libraries import field_names, is_frame, is_pandas_index, is_table

Call = tuple[tuple[Any, ...], dict[str, Any]]

MAX_ROWS = 2000
MAX_LOOKUP_ROWS = 50_000  # a lookup table stays whole up to here, so that the other rows still find their keys
_MAX_CELLS = 200_000  # fewer rows are taken of a very wide table
_MIN_ROWS = 8
_FEW = 50  # a list of at most this many scalars may be a setting, and a dict may be a bundle of tables
_CHANGED_SHARE = 10  # one row in so many is blanked, or repeated
_SEED = 0
_DICTS = (dict, OrderedDict, defaultdict, Counter)


def variants(args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Call]:
    """Return derived arguments, by label. It is empty if no argument is a collection with rows.

    The main collection changes, and any other of its length changes in step. The rest, such as a lookup table, are
    copied once, and the variants share those copies. A variant that would equal the original is left out.
    """
    arguments = [*args, *kwargs.values()]
    found = list({id(each): each for argument in arguments for each in _collections(argument)}.values())
    varied = _main_collections(found)
    if not varied:
        return {}
    # A library's warnings about our copies are nothing that the user could act on.
    with warnings.catch_warnings(action="ignore"):
        changes = dict(_changes(varied))
        others = [each for each in found if not any(each is main for main in varied)]
        copies = {id(each): _copy_lookup(each) for each in others}
        derived = {}
        for label, changed in changes.items():
            replacements = {id(old): new for old, new in zip(varied, changed, strict=True)}
            rebuilt = [_rebuild(argument, replacements, copies) for argument in arguments]
            derived[label] = (tuple(rebuilt[: len(args)]), dict(zip(kwargs, rebuilt[len(args) :], strict=True)))
    return derived


def _has_rows(value: Any) -> bool:
    if is_table(value):
        return bool(value.shape)
    return is_pandas_index(value) or type(value) in (list, tuple, *_DICTS)


def _is_bundle(value: Any) -> bool:
    """Whether it holds a few collections, such as columns by name, and is not itself a run of rows."""
    if type(value) not in (list, tuple, dict) or not 0 < len(value) <= _FEW:
        return False
    parts = list(value.values() if type(value) is dict else value)
    if any(map(is_table, parts)):
        return True
    if type(value) is not dict or not all(isinstance(key, str) for key in value):
        return False
    lengths = [len(part) for part in parts if type(part) is list]
    if len(lengths) == len(parts):
        return len(set(lengths)) == 1
    return max(lengths, default=0) > len(parts)


def _collections(value: Any) -> Iterator[Any]:
    if _is_bundle(value):
        yield from filter(_has_rows, value.values() if type(value) is dict else value)
    elif _has_rows(value):
        yield value


def _rebuild(value: Any, replacements: dict[int, Any], copies: dict[int, Any]) -> Any:
    def part(item: Any) -> Any:
        if id(item) in replacements:
            return replacements[id(item)]
        if id(item) not in copies:
            copies[id(item)] = _copy(item)
        return copies[id(item)]

    if not _is_bundle(value):
        return part(value)
    if type(value) is dict:
        return {key: part(item) for key, item in value.items()}
    return type(value)(map(part, value))


def _copy(value: Any) -> Any:
    try:
        return copy.deepcopy(value)
    except Exception:  # a module, a lock: nothing here changes it
        return value


def _copy_lookup(collection: Any) -> Any:
    if not is_table(collection) or len(collection) == 0:
        return _copy(collection)
    try:
        return rows.take(collection, list(range(min(len(collection), MAX_LOOKUP_ROWS))))
    except Exception:
        return _copy(collection)


def _main_collections(found: list[Any]) -> list[Any]:
    """Return the collection that looks most like the data, and those that run beside it."""
    frames = list(filter(is_frame, found))
    candidates = [each for each in found if len(each) and not any(_names_columns(each, frame) for frame in frames)]
    if not candidates:
        return []
    main = max(candidates, key=_rank)
    return [each for each in candidates if len(each) == len(main) and isinstance(each, dict) == isinstance(main, dict)]


def _names_columns(value: Any, frame: Any) -> bool:
    return type(value) in (list, tuple) and all(type(item) is str and item in frame.columns for item in value)


def _rank(collection: Any) -> tuple[bool, bool, int]:
    if isinstance(collection, dict):
        return len(collection) > _FEW, False, len(collection)
    if is_table(collection) or is_pandas_index(collection) or len(collection) > _FEW:
        return True, True, len(collection)
    first = collection[0]
    holds_records = isinstance(first, dict | list | tuple) or field_names(first) is not None
    return holds_records, holds_records or type(collection) is list, len(collection)


def _width(collection: Any) -> int:
    return max(1, math.prod(collection.shape[1:])) if is_table(collection) else 1


def _changes(varied: list[Any]) -> Iterator[tuple[str, list[Any]]]:
    rng = random.Random(_SEED)
    length = len(varied[0])
    limit = max(_MIN_ROWS, min(MAX_ROWS, _MAX_CELLS // max(map(_width, varied))))
    kept = sorted(rng.sample(range(length), min(length, limit)))
    share = max(1, len(kept) // _CHANGED_SHARE)

    shuffled = rng.sample(kept, len(kept))
    if shuffled == kept:
        shuffled.reverse()
    # Half of the repeats lie beside their originals and half at the end, for code that looks only at neighbours.
    repeats = rng.sample(kept, min(len(kept), 2 * share))
    repeated = sorted(kept + repeats[share:]) + repeats[:share]
    # Each column is blanked in other rows, so that a missing key does not hide a missing amount.
    blanked = itertools.cycle(rng.sample(range(len(kept)), len(kept)))

    def taken(positions: list[int]) -> list[Any]:
        return [rows.take(each, positions) for each in varied]

    makers: dict[str, Callable[[], list[Any]]] = {
        "empty": lambda: taken([]),
        "one row": lambda: taken([0]),
        "shuffled": lambda: taken(shuffled),
        "with missing values": lambda: [
            rows.blank(each, lambda: list(itertools.islice(blanked, share))) for each in taken(kept)
        ],
        "with duplicates": lambda: taken(repeated),
    }
    if length == 1:
        del makers["one row"], makers["shuffled"]
    for label, make in makers.items():
        # A table may forbid duplicate labels, and a record may refuse to be copied. That variant is then left out.
        try:
            changed = make()
        except Exception:
            continue
        if len(changed[0]) != len(kept) or not _are_alike(changed, taken(kept)):
            yield label, changed


def _are_alike(some: list[Any], others: list[Any]) -> bool:
    """Whether they are written as the same data. No value is asked whether it equals another."""
    try:
        return to_bytes(some, by_attributes=True) == to_bytes(others, by_attributes=True)
    except Uncomparable:
        return False
