"""The files of the base that no worker may read."""

from __future__ import annotations

from collections.abc import Iterator

from sol_kernel.base.masking import text_of
from sol_kernel.domain.record import Record
from sol_kernel.workspace.store import Store, split_names

_MAY_HOLD_TESTS = ("*.py", "*.txt", "*.md", "*.rst", "*.doctest")
_SIGNS_OF_A_DRIVER = ("sol_kernel", "accept=")
_ESCAPED_IN_A_STRING = set("\"'\\")


def hidden_files(store: Store, record: Record) -> tuple[str, ...]:
    """The holdouts, and the files in which the orchestrator keeps its acceptance tests."""
    spec = record.spec
    sources = filter(None, (spec.accept, spec.draft))
    homes = [path for source in sources for path in _homes_of(source, store, record.base) if path not in spec.owns]
    return (*spec.holdout, *homes)


def _homes_of(source: str, store: Store, tree: str) -> Iterator[str]:
    """The file that was read for it, or the script that spells it. Code that only has the same doctest stays."""
    lines = [line.strip() for line in source.splitlines()]
    telling = max(lines, key=lambda line: (not line.startswith(("import ", "from ")), len(line)))
    with store.start("grep", "-l", "-z", "-F", "-f", "-", tree, "--", *_MAY_HOLD_TESTS) as search:
        listing, errors = search.communicate(telling.encode(errors="replace"))  # its status is 1 for no match
    if errors:
        raise store.damaged("it cannot be searched")
    unquoted = [line for line in lines if not _ESCAPED_IN_A_STRING.intersection(line)]
    for name in split_names(listing):
        path = name.removeprefix(f"{tree}:")
        text = text_of(store.contents(tree, path) or b"").removeprefix("\ufeff")
        is_a_driver = any(sign in text for sign in _SIGNS_OF_A_DRIVER) and all(line in text for line in unquoted)
        if is_a_driver or text.split() == source.split():
            yield path
