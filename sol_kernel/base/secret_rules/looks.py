"""Says, from a value alone, whether it was generated, written by a person, or stands in for the real one."""

import re

from sol_kernel.base.secret_rules.hit import MASK

# A value is judged by its start, so that a long one costs no more than a short one.
_SAMPLE_LENGTH = 256
_MIN_RANDOM_RUN = 10
_MIN_MEAN_RUN = 8
_MIN_DISTINCT_CHARACTERS = 7
_MIN_SHARE_OF_WORDS = 0.6
_MIN_SHARE_OF_VOWELS = 0.2

_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_HEX = re.compile(r"[0-9a-f]{16,}|[0-9A-F]{16,}")
_LETTERS = re.compile(r"[A-Z]?[a-z]{3,}|[A-Z]{4,}(?![a-z])")
_CAMEL_CASE = re.compile(r"(?:[a-z]{2,}+)?(?:[A-Z][a-z]{2,}+\d*+){3,}")
_VOWEL = re.compile(r"[aeiouy]")
_UNPRONOUNCEABLE = re.compile(r"[^aeiouy]{5}|q[^ul]|j[^aeiouswp]|[^aeiouynbd]j|[^aeiouy]x|[vz][^aeiouyz]")
_SEPARATORS = re.compile(r"[-_.:/\s]")
_TEMPLATE = re.compile(
    r"""
      \$\{ | \$\( | \{\{ | \{[\w.\[\]'"()]*\} | %\(\w+\) | <[\w |/.-]+>
    | ^\$[A-Za-z_]+\d?$ | ^%\w+%$ | ^%[sv]$ | ^\[.*\]$ | ^__\w+__$
    """,
    re.VERBOSE,
)
_STAND_IN = re.compile(
    r"""
      x{6} | \*{3} | \.{3} | example | placeholder | redacted | change[-_]?(?:me|this) | replace[-_]?(?:me|with|this)
    | (?<![a-z0-9])your[-_ ] | your(?:api|key|token|secret|pass) | [-_]here$ | [-_]0{12,}$
    """,
    re.VERBOSE | re.IGNORECASE,
)
# How the sample credentials of the OAuth standards start, and the fixed key of Azure's storage emulator.
_PUBLISHED = (
    "2YotnFZFEj", "tGzv3JOkF0", "gX1fBat3bV", "7Fjfp0ZBr1", "45ghiukldj", "dpf43f3p2l", "hh5s93j4hd", "hdhd0244k9",
    "nnch734d00", "pfkkdhi9sl", "9djdj82h48", "kkk9d7dh3k", "0685bd9184", "ad180jjd73", "Eby8vdM02x",
)  # fmt: skip
_COUNTING = re.compile(r"123456|abcdefg|a1b2c3|abc123|deadbeef|0{12}", re.IGNORECASE)


def is_placeholder(value: str) -> bool:
    """Return whether the value is a template's field, or the kind of stand-in that a manual prints."""
    sample = value[:_SAMPLE_LENGTH]
    if MASK in sample or sample.startswith(_PUBLISHED):
        return True
    return bool(_TEMPLATE.search(sample) or _STAND_IN.search(sample))


def is_uuid(value: str) -> bool:
    return bool(_UUID.fullmatch(value))


def reads_as_words(value: str) -> bool:
    """Return whether most of the value can be pronounced, as an identifier or a path can."""
    sample = value[:_SAMPLE_LENGTH]
    if _HEX.fullmatch(sample):
        return False
    if _CAMEL_CASE.fullmatch(sample):
        return True
    in_words = sum(len(letters) for letters in _LETTERS.findall(sample) if _is_word(letters.lower()))
    return in_words >= _MIN_SHARE_OF_WORDS * len(_SEPARATORS.sub("", sample))


def looks_generated(value: str) -> bool:
    """Return whether the value looks drawn at random. A hash does too: only its context tells it from a key."""
    sample = value[:_SAMPLE_LENGTH]
    if len(set(sample)) < _MIN_DISTINCT_CHARACTERS or is_placeholder(sample) or _COUNTING.search(sample):
        return False
    if is_uuid(sample):
        return True
    if reads_as_words(sample):
        return False
    runs = _SEPARATORS.split(sample)
    # Base64 holds a separator now and then, and a name such as "Qwen2-7B-GPTQ" holds many.
    if _kinds_of_character(sample) == 3 and len(sample) >= _MIN_MEAN_RUN * len(runs):
        return True
    long_runs = (run for run in runs if len(run) >= _MIN_RANDOM_RUN)
    return any(_kinds_of_character(run) >= 2 and not reads_as_words(run) for run in long_runs)


def _is_word(letters: str) -> bool:
    has_vowels = len(_VOWEL.findall(letters)) >= _MIN_SHARE_OF_VOWELS * len(letters)
    return has_vowels and not _UNPRONOUNCEABLE.search(letters)


def _kinds_of_character(run: str) -> int:
    """Return how many of these the run has: small letters, capitals, digits."""
    return sum(any(map(is_kind, run)) for is_kind in (str.islower, str.isupper, str.isdigit))
