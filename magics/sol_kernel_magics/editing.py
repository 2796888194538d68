"""`%amend --edit PATH:LINE "text"`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from sol_kernel_magics.base import call

if TYPE_CHECKING:
    from sol_kernel import Episode


def edit_by_hand(episode: Episode, words: Sequence[str], *, with_other_flags: bool, again: bool) -> None:
    """Make the edit that follows --edit, unless it was made before. Raises a Refusal if the words do not fit."""
    from sol_kernel.api.arguments import typed_edit

    path, line, text = typed_edit(words, with_other_options=with_other_flags)
    version = episode.record.version
    call(episode.edit(path, line, text, replay=not again))
    if episode.record.version == version and not episode.outcome:
        print("Nothing was edited: the line reads so, or this edit was made before. --again repeats an edit.")
