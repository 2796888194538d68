"""Finds secrets in text, and masks them before the text is cut, stored or shown."""

from __future__ import annotations

import functools
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from urllib.parse import quote

from sol_kernel.base.secret_rules.assignments import assigned_keys
from sol_kernel.base.secret_rules.catalog import catalog_keys
from sol_kernel.base.secret_rules.hit import MASK, Hit
from sol_kernel.base.secret_rules.looks import looks_generated
from sol_kernel.base.secret_rules.passwords import passwords
from sol_kernel.base.secret_rules.prefixes import prefixed_keys, web_tokens
from sol_kernel.base.secret_rules.private_keys import private_keys
from sol_kernel.base.secret_rules.settings import could_be_secret, secrets_in_setting

_RULES = (catalog_keys, prefixed_keys, web_tokens, private_keys, passwords, assigned_keys)
# Masking one secret can uncover the edge of the next. The limit keeps a long chain of them linear.
_MAX_PASSES = 8
_CUT_EDGE_LENGTH = 4096
_WITHIN_A_LINE = re.compile(r"[^\r\n]+")
_MOST_NAMES_KEPT = 100_000
_LONGEST_NAME_KEPT = 300
_shapeless_names: set[str] = set()  # in which no rule found a secret by its shape


# Each delegation makes several maskers, from the same variables.
_secrets_in_variable = functools.lru_cache(maxsize=1024)(secrets_in_setting)


class Masker:
    """Knows some secrets by their value, and any other by its shape.

    `values` are known to be secrets. So are the variables of `environ` whose names say so. `passed` names the variables
    that the operator passes into the sandbox, which count also when their value looks generated.
    """

    def __init__(
        self, values: Iterable[str] = (), environ: Mapping[str, str] = os.environ, *, passed: Iterable[str] = ()
    ) -> None:
        passed_names = set(passed)
        known = list(values)
        for name, value in environ.items():
            known += _secrets_in_variable(name, value, by_look=name in passed_names)
        secrets = filter(could_be_secret, map(str.strip, known))
        self._values: set[str] = set()
        for secret in secrets:
            self._values |= _spellings(secret)

    def find(self, text: str) -> set[str]:
        """Return the secrets in the text that are certain enough to block on."""
        return {text[hit.start : hit.end] for hit in self._hits(text) if hit.certain}

    def mask(self, text: str) -> str:
        """Return the text with MASK in place of each secret, certain or not. Every line break stays."""
        for _ in range(_MAX_PASSES):
            masked = _covered(text, self._hits(text))
            if masked == text:
                break
            text = masked
        return text

    def mask_name(self, name: str) -> str:
        """`mask`, for short texts that come by the thousand and come again, such as the ids of tests."""
        if name in _shapeless_names and not any(value in name for value in self._values):
            return name
        masked = self.mask(name)
        if masked == name and len(name) <= _LONGEST_NAME_KEPT:
            if len(_shapeless_names) >= _MOST_NAMES_KEPT:
                _shapeless_names.clear()
            _shapeless_names.add(name)
        return masked

    def mask_ends(self, head: bytes, dropped: int, tail: bytes) -> str:
        """Return the ends of a long stream, masked. Half a secret cannot be recognised, so the cut edges go too."""
        if not dropped:
            return self.mask(text_of(head + tail))
        start = self.mask(text_of(head))[:-_CUT_EDGE_LENGTH]
        end = self.mask(text_of(tail))[_CUT_EDGE_LENGTH:]
        return f"{start}\n[... about {dropped + 2 * _CUT_EDGE_LENGTH:,} bytes cut ...]\n{end}"

    def mask_part(self, text: str, start: int, end: int) -> str:
        """Return `text[start:end]`, masked as it would be in the whole, at the cost of only the text around it.

        Where the part starts or ends within a line that holds a secret, it gives up that line.
        """
        outer_start = max(0, start - _CUT_EDGE_LENGTH)
        outer = text[outer_start : end + _CUT_EDGE_LENGTH]
        masked_lines = self.mask(outer).split("\n")
        kept = []
        line_start = outer_start
        for line, masked in zip(outer.split("\n"), masked_lines, strict=True):
            line_end = line_start + len(line)
            if start <= line_start and line_end <= end:
                kept.append(masked)
            elif line_start <= end and start <= line_end:
                inside = line[max(0, start - line_start) : end - line_start]
                kept.append(MASK if inside and line != masked else inside)
            line_start = line_end + 1
        return "\n".join(kept)

    def _hits(self, text: str) -> Iterator[Hit]:
        for value in self._values:
            start = text.find(value)
            while start >= 0:
                yield Hit(start, start + len(value))
                start = text.find(value, start + len(value))
        # Each other character becomes one "?", so offsets hold in both texts.
        ascii_text = text.encode("ascii", errors="replace").decode()
        for rule in _RULES:
            yield from rule(ascii_text)


def text_of(data: bytes) -> str:
    return data.decode(errors="backslashreplace")


def _spellings(secret: str) -> set[str]:
    """Return the secret as it is, as JSON and a URL write it, and each generated line, which a diff would set apart."""
    lines = filter(looks_generated, map(str.strip, secret.splitlines()))
    return {secret, json.dumps(secret)[1:-1], quote(secret, safe="", errors="replace"), *lines}


def _covered(text: str, hits: Iterable[Hit]) -> str:
    """Return the text with one MASK for each line of each stretch of hits that overlap."""
    stretches: list[Hit] = []
    for hit in sorted(hits):
        if stretches and hit.start < stretches[-1].end:
            stretches[-1] = Hit(stretches[-1].start, max(stretches[-1].end, hit.end))
        else:
            stretches.append(hit)
    pieces = []
    position = 0
    for start, end, _ in stretches:
        pieces.append(text[position:start])
        pieces.append(_WITHIN_A_LINE.sub(MASK, text[start:end]))
        position = end
    pieces.append(text[position:])
    return "".join(pieces)
