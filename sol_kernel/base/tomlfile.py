"""Reads a TOML file, as people really type it, into typed values."""

from __future__ import annotations

import functools
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import inspect

from sol_kernel.base.codes import RefusalCode
from sol_kernel.base.refusal import Refusal, nearest

T = TypeVar("T")
MAX_BYTES = 1 << 20


def read(path: Path, kind: type[T], cause: RefusalCode = RefusalCode.CONFIG_INVALID) -> T:
    if (size := path.stat().st_size) > MAX_BYTES:
        raise Refusal(cause, f"{path} has {size:,} bytes, over the limit of {MAX_BYTES:,}.", "Shorten it.")
    try:
        return convert(tomllib.loads(path.read_text(encoding="utf-8-sig")), kind)
    except UnicodeDecodeError:
        raise Refusal(cause, f"{path} is not UTF-8 text.", "Save it as UTF-8.") from None
    except (ValueError, msgspec.ValidationError) as error:
        raise Refusal(
            cause, f"{path}: {str(error).replace('$.', '').rstrip('.')}.".replace("?.", "?"), "Fix that file."
        ) from None


def plain(value: object) -> Any:
    """A value as TOML can hold it: without what is unset or empty."""
    match msgspec.to_builtins(value):
        case dict(fields):
            return {name: plain(item) for name, item in fields.items() if item not in (None, (), {})}
        case other:
            return other


def convert(document: object, kind: type[T]) -> T:
    return msgspec.convert(_tidy(document, _shape(kind), ""), kind)


_shape: Callable[[Any], inspect.Type] = functools.cache(inspect.type_info)


def _tidy(value: Any, shape: inspect.Type, where: str) -> Any:
    """Forgive letter case and stray spaces wherever the meaning is plain, and name what is unknown."""
    match shape, value:
        case inspect.UnionType(types=options), _:
            return _tidy(value, next(o for o in options if not isinstance(o, inspect.NoneType)), where)
        case inspect.StructType(fields=fields), dict():
            known, tidy = {field.name: field.type for field in fields}, {}
            for key, item in value.items():
                name = key.strip().casefold().replace("-", "_")
                if name not in known:
                    raise ValueError(f"unknown key {where + key!r}. {nearest(name, known)}")
                if name in tidy:
                    raise ValueError(f"{where + name!r} is given twice")
                tidy[name] = item if name == "argv" else _tidy(item, known[name], f"{where}{name}.")
            return tidy
        case inspect.DictType(value_type=inner), dict():
            if len({key.strip() for key in value}) < len(value):
                raise ValueError(f"two names under {where.rstrip('.')!r} differ only in spaces")
            return {key.strip(): _tidy(item, inner, f"{where}{key}.") for key, item in value.items()}
        case inspect.VarTupleType(item_type=inner), list():
            return [_tidy(item, inner, where) for item in value]
        case inspect.LiteralType(values=words), str():
            if (word := value.strip().casefold()) not in words:
                raise ValueError(f"{where.rstrip('.')} cannot be {value!r}. {nearest(word, map(str, words))}")
            return word
        case inspect.StrType(), str():
            return value.strip()
    return value
