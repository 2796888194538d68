"""Finds secrets in text, and masks them before the text is cut, stored or shown."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Iterable, Mapping

MASK = "[masked]"

_SECRET_NAME = re.compile(r"KEY|TOKEN|SECRET|PASSW|PASSPHRASE|CREDENTIAL|(?:^|_)(?:AUTH|PASS|PAT|DSN)$", re.IGNORECASE)
_ASSIGNMENT = re.compile(r"""\b([\w.-]{1,80})"?[ \t]{0,9}[=:][ \t]*["']?([^\s"'{]+)""")
# Each shape starts with a literal and every repeat is bounded or final, so a scan stays linear.
_SHAPES = [
    re.compile(shape)
    for shape in (
        r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY[A-Z ]{0,6}-----(?:[\s+-]{0,12}(?:\\n)?[A-Za-z0-9+/=]{16,}+)*+",
        r"sk-(?<![A-Za-z0-9]sk-)(?=[\w-]{0,60}\d)[A-Za-z0-9_-]{20,}",
        r"k_live_[A-Za-z0-9]{16,}",
        r"A(?:KIA|SIA)[A-Z0-9]{16}\b",
        r"gh[pousr]_[A-Za-z0-9]{30,}",
        r"github_pat_\w{30,}",
        r"glpat-[\w-]{20,}",
        r"xox[abeprs]-[A-Za-z0-9-]{10,}",
        r"AIza[\w-]{35}",
        r"hf_[A-Za-z0-9]{30,}",
        r"npm_[A-Za-z0-9]{36}",
        r"pypi-AgE[\w-]{50,}",
        r"eyJ[\w-]{10,500}\.eyJ[\w-]{10,4000}\.[\w-]{10,}",
    )
]
# Too common in honest test data to block on, but not worth printing.
_PASSWORDS = re.compile(r"(://[^\s/:@]{1,100}:(?=[^\s/@]{3,200}@)|Bearer (?=[\w.~+=-]{20}))[^\s/@'\"]+")


@functools.lru_cache(maxsize=1024)
def _is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name))


def _could_be_secret(value: str) -> bool:
    ordinary = value.isalpha() and value.islower() and len(value) < 16
    return len(value) >= 8 and not ordinary and not (value.startswith("/") and os.path.exists(value))


def assigned_secrets(text: str) -> list[str]:
    """The values of secret-looking settings in a .env, INI, YAML or JSON file."""
    return [value for name, value in _ASSIGNMENT.findall(text) if _is_secret_name(name)]


class Masker:
    def __init__(self, values: Iterable[str] = (), environ: Mapping[str, str] = os.environ) -> None:
        named = (environ.get(name, "") for name in environ if _is_secret_name(name))
        self._values = sorted({v for v in (*values, *named) if _could_be_secret(v)}, key=len, reverse=True)

    def find(self, text: str) -> set[str]:
        found = {value for value in self._values if value in text}
        return found.union(*(shape.findall(text) for shape in _SHAPES))

    def mask(self, text: str) -> str:
        for value in self._values:
            text = text.replace(value, MASK)
        for shape in _SHAPES:
            text = shape.sub(MASK, text)
        return _PASSWORDS.sub(rf"\1{MASK}", text)

    def mask_ends(self, head: bytes, dropped: int, tail: bytes) -> str:
        """Mask what was kept of a long stream. Half a secret cannot be recognised, so the cut edges go too."""
        if not dropped:
            return self.mask(text_of(head + tail))
        start, end = self.mask(text_of(head))[:-4096], self.mask(text_of(tail))[4096:]
        return f"{start}\n[... about {dropped + 8192:,} bytes cut ...]\n{end}"


def text_of(data: bytes) -> str:
    return data.decode(errors="backslashreplace")
