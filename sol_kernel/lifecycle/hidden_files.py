"""The files of the base that no worker may read."""

from __future__ import annotations

from collections.abc import Iterator

from sol_kernel.base.masking import text_of
from sol_kernel.domain.record import Record
from sol_kernel.workspace.store import Store, split_names

_MAY_HOLD_TESTS = ("*.py", "*.txt", "*.md", "*.rst", "*.doctest")
_SIGNS_OF_A_DRIVER = ("sol_kernel", "accept=")


def hidden_files(store: Store, record: Record) -> tuple[str, ...]:
    """The holdouts, and the files in which the orchestrator keeps its acceptance tests."""
    spec = record.spec
    sources = filter(None, (spec.accept, spec.draft))
    homes = [path for source in sources for path in _homes_of(source, store, record.base) if path not in spec.owns]
    return (*spec.holdout, *homes)


def _homes_of(source: str, store: Store, tree: str) -> Iterator[str]:
    """The file that was read for it, or the script that spells it. Code that only has the same doctest stays."""
    longest_line = max((line.strip() for line in source.splitlines()), key=len)
    with store.start("grep", "-l", "-z", "-F", "-f", "-", tree, "--", *_MAY_HOLD_TESTS) as search:
        listing, _ = search.communicate(longest_line.encode(errors="replace"))  # its status is 1 for no match
    for name in split_names(listing):
        path = name.removeprefix(f"{tree}:")
        text = text_of(store.contents(tree, path) or b"").removeprefix("\ufeff")
        if text.split() == source.split() or any(sign in text for sign in _SIGNS_OF_A_DRIVER):
            yield path
