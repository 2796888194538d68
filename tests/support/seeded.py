"""What the seeded property tests share."""

import pytest

from support.marks import slow

# `rng` is a fixture, so that what a test draws does not depend on which tests ran before it.
seeds = pytest.mark.parametrize("rng", range(3), indirect=True)
one_seed_unless_slow = pytest.mark.parametrize("rng", [0, slow(1), slow(2)], indirect=True)


PIECES = [
    "\x1b[2J",
    "\r",
    "\u202e",
    "\u200b",
    "\u2028",
    "\x00",
    "\x85",
    "\udcff",
    "<script>",
    "&",
    '"',
    "$x$",
    "é",
    "\n",
    "a",
    "\ufe01",
]
