"""Reads a TOML file, as people really type it, into typed values."""

from __future__ import annotations

import functools
import re
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import inspect

from sol_kernel.base.codes import RefusalCode
from sol_kernel.base.refusal import Refusal, nearest

T = TypeVar("T")
_UNNAMED_TABLE = re.compile(r" at `\$\.(\w+)\[\.\.\.\]")
MAX_BYTES = 1 << 20


def read(path: Path, kind: type[T], cause: RefusalCode = RefusalCode.CONFIG_INVALID) -> T:
    """Return the file as a value of this kind. Raises a Refusal with the code `cause` if it is not one."""
    size = path.stat().st_size
    if size > MAX_BYTES:
        raise Refusal(cause, f"{path} has {size:,} bytes, over the limit of {MAX_BYTES:,}.", "Shorten it.")
    try:
        return convert(tomllib.loads(path.read_text(encoding="utf-8-sig")), kind)
    except UnicodeDecodeError:
        raise Refusal(cause, f"{path} is not UTF-8 text.", "Save it as UTF-8.") from None
    except (ValueError, msgspec.ValidationError) as error:
        raise Refusal(cause, f"{path}: {as_sentence(error)}", "Fix that file.") from None


def as_sentence(error: Exception) -> str:
    text = str(error).replace("$.", "").rstrip(".")  # msgspec starts each key's path with "$."
    return text if text.endswith("?") else f"{text}."


def plain(value: object) -> Any:
    """Return a value as TOML can hold it: without what is unset or empty."""
    match msgspec.to_builtins(value):
        case dict(fields):
            return {name: plain(item) for name, item in fields.items() if item not in (None, (), {})}
        case other:
            return other


def convert(document: object, kind: type[T]) -> T:
    document = tidied(document, kind)
    try:
        return msgspec.convert(document, kind)
    except msgspec.ValidationError as error:
        raise msgspec.ValidationError(_with_the_tables_name(str(error), document, kind)) from None


def _with_the_tables_name(message: str, document: Any, kind: type) -> str:
    """msgspec writes `checks[...]` for any of the checks. The one at fault gives the same error by itself."""
    found = _UNNAMED_TABLE.search(message)
    if not found:
        return message
    key = found[1]
    for name, table in document[key].items():
        try:
            msgspec.convert({**document, key: {name: table}}, kind)
        except msgspec.ValidationError as error:
            if str(error) == message:
                return message.replace("[...]", f"[{name!r}]", 1)
    return message


def tidied(document: object, kind: type) -> Any:
    """Return a document with its keys as this kind spells them. Raises ValueError for an unknown key or word."""
    return _tidy(document, _shape(kind), "")


_shape: Callable[[Any], inspect.Type] = functools.cache(inspect.type_info)


def _tidy(value: Any, shape: inspect.Type, where: str) -> Any:
    """Return the value with letter case and stray spaces put right wherever the meaning is plain.

    `where` is the path of keys so far, each followed by a dot. Raises ValueError for an unknown key or word.
    """
    match shape, value:
        case inspect.UnionType(types=options), _:
            when_set = next(option for option in options if not isinstance(option, inspect.NoneType))
            return _tidy(value, when_set, where)
        case inspect.StructType(fields=fields), dict():
            return _tidy_fields(value, fields, where)
        case inspect.DictType(value_type=inner), dict():
            if len({key.strip() for key in value}) < len(value):
                raise ValueError(f"two names under {where.rstrip('.')!r} differ only in spaces")
            return {key.strip(): _tidy(item, inner, f"{where}{key}.") for key, item in value.items()}
        case inspect.VarTupleType(item_type=inner), list():
            return [_tidy(item, inner, where) for item in value]
        case inspect.VarTupleType(item_type=inner), str() | int():  # one item, without its brackets
            return [_tidy(value, inner, where)]
        case inspect.LiteralType(values=words), str():
            word = value.strip().casefold()
            if word not in words:
                raise ValueError(f"{where.rstrip('.')} cannot be {value!r}. {nearest(word, map(str, words))}")
            return word
        case inspect.StrType(), str():
            return value.strip()
    return value


def _tidy_fields(table: dict[str, Any], fields: tuple[inspect.Field, ...], where: str) -> dict[str, Any]:
    shapes = {field.name: field.type for field in fields}
    tidy = {}
    for key, item in table.items():
        name = key.strip().casefold().replace("-", "_")
        if name not in shapes:
            raise ValueError(f"unknown key {where + key!r}. {nearest(name, shapes)}")
        if name in tidy:
            raise ValueError(f"{where + name!r} is given twice")
        # Spaces may be meant in a command and in its variables. A lone string is a command that was not split.
        if name == "argv" or (name == "env" and isinstance(item, dict)):
            tidy[name] = item
        else:
            tidy[name] = _tidy(item, shapes[name], f"{where}{name}.")
    return tidy
