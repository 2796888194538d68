"""Files in a prompt, for a model that has no tools to read them with."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from sol_kernel.base.code_blocks import as_code_block

MOST_CHARACTERS_SHOWN = 60_000
MOST_FILES_SEARCHED = 2000


def as_many_as_fit(files: Iterable[tuple[str, str]]) -> Iterator[str]:
    """Yield each path with its text in a code block, passing over those for which no room is left."""
    room = MOST_CHARACTERS_SHOWN
    for path, text in files:
        listing = f"{path}\n{as_code_block(text)}"
        if text.strip() and len(listing) <= room:
            room -= len(listing)
            yield listing
