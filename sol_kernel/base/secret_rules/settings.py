"""Says which values of environment variables and of settings files are secrets."""

import os
import re

from sol_kernel.base.secret_rules.looks import is_placeholder, is_uuid, looks_generated
from sol_kernel.base.secret_rules.names import Holds, what_it_holds
from sol_kernel.base.secret_rules.passwords import passwords

_MIN_LENGTH = 8
_MIN_LENGTH_OF_ONE_WORD = 16
_MIN_LENGTH_BY_LOOK = 16

_SETTING = re.compile(
    r"""
    (?<![\w.-]) (?P<name>[\w.-]{1,80}+) ["']? [ \t]{0,40}+ [=:] [ \t]*+
    (?: "(?P<double>[^"\n]*+)" | '(?P<single>[^'\n]*+)' | (?P<bare>[^\s"'{\[][^\s"']*+) )
    """,
    re.VERBOSE,
)
_URL = re.compile(r"[a-z][a-z0-9+.-]{0,30}://")
_PATH = re.compile(r"[.~]{0,2}/[\w. -]+(?:/[\w. -]+)*/?|[\w./-]+\.(?:json|pem|key|txt|toml|ya?ml)")
_PART_OF_URL = re.compile(r"[^/?&=@:#.]+")


def could_be_secret(value: str) -> bool:
    """Return whether the value is rare enough to search for. Masking a short word or a path would spoil honest text."""
    is_one_word = value.isalpha() and value.islower() and len(value) < _MIN_LENGTH_OF_ONE_WORD
    is_existing_path = value.startswith("/") and os.path.exists(value)
    return len(value) >= _MIN_LENGTH and not is_one_word and not is_existing_path


def secrets_in_setting(name: str, value: str, *, by_look: bool = False) -> list[str]:
    """Return the value if it is a secret, and any password inside it.

    With `by_look`, a generated value counts even if its name says nothing.
    """
    found = [value[hit.start : hit.end] for hit in passwords(value)]
    holds = what_it_holds(name)
    if _URL.match(value):
        may_hold_a_key = by_look or holds in (Holds.SECRET, Holds.MAYBE_SECRET) or "webhook" in name.lower()
        if may_hold_a_key:
            found += [part for part in _PART_OF_URL.findall(value) if _is_token(part)]
    elif _is_secret(holds, value, by_look=by_look):
        found.append(value)
    return found


def assigned_secrets(text: str) -> list[str]:
    """Return the secret values among the settings of a .env, INI, YAML or JSON file."""
    found = []
    for setting in _SETTING.finditer(text):
        value = setting["double"] or setting["single"] or setting["bare"] or ""
        found += secrets_in_setting(setting["name"], value)
    return found


def _is_secret(holds: Holds, value: str, *, by_look: bool) -> bool:
    is_path = _PATH.fullmatch(value) and ("." in value or not looks_generated(value))
    if is_path or is_placeholder(value):
        return False
    if holds is Holds.SECRET:
        return True
    if holds is Holds.MAYBE_SECRET:
        has_digit_and_letter = any(map(str.isdigit, value)) and any(map(str.isalpha, value))
        return has_digit_and_letter or looks_generated(value)
    return by_look and holds is Holds.UNKNOWN and _is_token(value) and not is_uuid(value)


def _is_token(value: str) -> bool:
    return len(value) >= _MIN_LENGTH_BY_LOOK and looks_generated(value)
