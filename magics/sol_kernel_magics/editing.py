"""`%amend --edit PATH:LINE "text"`."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from IPython.core.error import UsageError

from sol_kernel_magics.base import call

if TYPE_CHECKING:
    from sol_kernel import Episode

_PLACE = re.compile(r"(?P<path>.+):(?P<line>[0-9]{1,9})")


def edit_by_hand(episode: Episode, words: Sequence[str], *, with_other_flags: bool, again: bool) -> None:
    """Make the edit that follows --edit, unless it was made before. Raises UsageError if the words do not fit."""
    first, *texts = words
    place = _PLACE.fullmatch(first.strip())
    if not place or len(texts) != 1:
        raise UsageError('%amend: --edit takes PATH:LINE and one text in quotes, as in --edit price.py:12 "x = 1".')
    if with_other_flags:
        raise UsageError("%amend: --edit goes alone. Give the other flags to a second %amend.")
    version = episode.record.version
    call(episode.edit(place["path"], int(place["line"]), texts[0], replay=not again))
    if episode.record.version == version and not episode.outcome:
        print("Nothing was edited: the line reads so, or this edit was made before. --again repeats an edit.")
