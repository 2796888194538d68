"""Finds passwords by their place: in a URL, a connection string, a Basic header or a curl command."""

import base64
import binascii
import re
from collections.abc import Iterator

from sol_kernel.base.secret_rules.hit import Hit
from sol_kernel.base.secret_rules.looks import is_placeholder, looks_generated

_MIN_LENGTH = 4

_PLACES = [
    re.compile(pattern)
    for pattern in (
        # The host follows the last @, so a password may hold one.
        r"://(?P<user>[^\s/:\"'<>]{0,100}+):(?P<password>[^\s/\"'<>`,\\]{1,500})@(?=[\w\[{$%/])",
        r";(?P<user>) ?(?i:password|pwd)=(?P<password>[^\s;\"'()\\]{1,200}+)(?=[;\"'\r\n]|\Z)",
        r"curl (?:[^\n]{0,200}? )??(?:-u|--user)[ =]?[\"']?(?P<user>[^\s:\"']{0,100}+):(?P<password>[^\s\"'`\\]++)",
    )
]
_TOKEN_AS_USER = re.compile(r"://(?<!ssh://)([\w-]{20,500}+)(?::|:x-oauth-basic)?@")
_BASIC_HEADER = re.compile(r"Basic ([A-Za-z0-9+/]{12,}+={0,2})")
_EXPRESSION = re.compile(r"[{}\[\]()]|^[$%:]|^[A-Z_]+$|^\d{1,5}$")
# What manuals and tests use: a password that calls itself one, or a default.
_STOCK = re.compile(
    r"""
      [a-z_-]*(?:pass(?:w[o0]r[dt]|wd|phrase)?|pwd?|secret|token|key)(?:[_-][a-z_-]+)?\d{0,4}
    | (?:test|dummy|fake|mock|sample|admin|root|guest|user|dev|foo|bar|baz)[a-z_-]*\d{0,4}
    | postgres | mysql | redis | tiger | hunter2 | open[ ]sesame | abc123 | x+ | x-oauth-basic
    """,
    re.VERBOSE | re.IGNORECASE,
)
_MAX_STOCK_LENGTH = 40


def passwords(text: str) -> Iterator[Hit]:
    """Yield each password. Only a generated one is certain, since honest test data is full of the others."""
    for place in _PLACES:
        for match in place.finditer(text):
            if _could_be_real(match["user"], match["password"]):
                yield Hit(*match.span("password"), certain=looks_generated(match["password"]))
    for match in _TOKEN_AS_USER.finditer(text):
        if looks_generated(match[1]):
            yield Hit(*match.span(1))
    for match in _BASIC_HEADER.finditer(text):
        user, _, password = _decoded(match[1]).partition(":")
        # Some services take the key as the user, with no password.
        is_generated = looks_generated(password) or (len(password) < _MIN_LENGTH and looks_generated(user))
        if is_generated or _could_be_real(user, password):
            yield Hit(*match.span(1), certain=is_generated)


def _could_be_real(user: str, password: str) -> bool:
    if len(password) < _MIN_LENGTH or password == user or is_placeholder(password):
        return False
    is_stock = len(password) <= _MAX_STOCK_LENGTH and _STOCK.fullmatch(password)
    return not is_stock and (looks_generated(password) or not _EXPRESSION.search(password))


def _decoded(encoded: str) -> str:
    """Return the text that the base64 holds, or "" if it holds none."""
    try:
        return base64.b64decode(encoded).decode()
    except (binascii.Error, UnicodeDecodeError):
        return ""
