"""Checks a tool's arguments against the table of commands. It forgives the slips that have only one meaning."""

from __future__ import annotations

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from sol_kernel.api.commands import TOOLS
from sol_kernel.api.options import Kind
from sol_kernel.base.fence import one_line
from sol_kernel.base.refusal import Refusal, bad_input, nearest
from sol_kernel.mcp.tools import arguments_of, required_by

_LONGEST_NAME = 60
_LONGEST_WORD = 4096  # a path's limit on Linux; a refusal may quote a word whole
_FREE_TEXT = ("task", "question", "text", "accept", "edit", "interfaces", "constraints")
_SWITCHES = {"true": True, "false": False}
_OTHER_NAMES_OF_THE_ID = ("episode", "episode_id")  # a result calls it the first


def checked(tool: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """The values as the handlers take them, without those that stand for none. Raises a Refusal if one is unfit."""
    if tool not in TOOLS:
        raise _unknown("There is no tool", tool, TOOLS)
    known = arguments_of(TOOLS[tool])
    values = {}
    for typed, value in given.items():
        name = typed.replace("-", "_")
        if name in _OTHER_NAMES_OF_THE_ID and "id" in known and "id" not in given and "id" not in values:
            name = "id"
        if name not in known:
            raise _unknown(f"{tool} has no argument", typed, known)
        if not _is_absent(value) and (converted := _converted(name, known[name].kind, value)) is not None:
            values[name] = converted
    if "edit" in values and values.get("waive") == []:  # an edit goes alone, and ends the waivers anyway
        del values["waive"]
    # Without an id, the handler's own refusal lists those that are open.
    if missing := [name for name in required_by(TOOLS[tool]) if name not in values and name != "id"]:
        raise bad_input(f"{tool} needs {' and '.join(missing)}.", "Call it again with that.")
    return values


def _unknown(what: str, name: str, known: Mapping[str, object]) -> Refusal:
    shown = one_line(name, _LONGEST_NAME)
    return bad_input(f"{what} {shown!r}.", nearest(shown, known))


def _is_absent(value: object) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def _converted(name: str, kind: Kind, value: object) -> object:
    if kind.is_list:
        return _list(name, kind, value)
    if kind is Kind.SWITCH:
        switch = _SWITCHES.get(value.strip().lower()) if isinstance(value, str) else value
        if not isinstance(switch, bool):
            raise _wrong_type(name, "true or false")
        return switch
    if kind in (Kind.NUMBER, Kind.COUNT):
        return _number(name, kind, value)
    if kind is Kind.SOURCE and isinstance(value, list):
        return "\n".join(_text(name, line) for line in value) or None
    return _text(name, value)


def _list(name: str, kind: Kind, value: object) -> list[str] | None:
    if isinstance(value, str) and value.lstrip().startswith("["):
        with suppress(ValueError, RecursionError):  # a glob may begin so too
            decoded = json.loads(value)
            value = decoded if all(isinstance(item, str) for item in decoded) else value
    items = [value] if isinstance(value, str) else value
    if not isinstance(items, list) or not all(isinstance(item, str) for item in items):
        raise _wrong_type(name, "a list of strings")
    texts = [_text(name, item) for item in items]
    if name != "edit":  # a line's new text may be blank
        texts = [text for text in texts if text.strip()]
    takes_waivers_back = kind is Kind.SUSPICIONS and not items
    return texts if texts or takes_waivers_back else None


def _number(name: str, kind: Kind, value: object) -> float:
    if isinstance(value, str):
        with suppress(ValueError):
            value = float(value)
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise _wrong_type(name, "a number")
    is_whole = kind is Kind.COUNT and isinstance(value, float) and value.is_integer()
    return int(value) if is_whole else value


def _text(name: str, value: object) -> str:
    if not isinstance(value, str):
        raise _wrong_type(name, "a string")
    if name not in _FREE_TEXT and (len(value) > _LONGEST_WORD or "\0" in value):
        raise bad_input(f"{name} has a NUL, or over {_LONGEST_WORD:,} characters.", "Give a name or a path.")
    return value


def _wrong_type(name: str, wanted: str) -> Refusal:
    return bad_input(f"{name} must be {wanted}.", "Call it again with that.")
