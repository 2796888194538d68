"""Tells a key from a stretch of a checksum or of encoded data that only happens to start like one."""

import re

from sol_kernel.base.secret_rules.looks import reads_as_words

_CONTEXT_LENGTH = 96
_MIN_DATA_LENGTH = 40

# An escape such as \n or %3D, or a terminal's colour, ends in a letter but is no part of a word.
_ESCAPE_AT_END = re.compile(r"(?:\\[nrt]|%[0-9A-F]{2}|\[[\d;]*m)\Z")
_CHECKSUM_AT_END = re.compile(r"sha\d{1,3}[-=:][\w+/-]*\Z")
_ENCODED_DATA = re.compile(rf"[\w+/-]{{{_MIN_DATA_LENGTH}}}")


def stands_alone(text: str, start: int) -> bool:
    """Return whether a word starts here, outside a checksum and outside data such as a notebook's image."""
    before = text[max(0, start - _CONTEXT_LENGTH) : start]
    if before[-1:].isalnum():
        return bool(_ESCAPE_AT_END.search(before))
    nearest = before[-_MIN_DATA_LENGTH:]
    is_in_data = _ENCODED_DATA.fullmatch(nearest) and not nearest.islower() and not reads_as_words(nearest)
    return not is_in_data and not _CHECKSUM_AT_END.search(before)
