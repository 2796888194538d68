"""Narrows two versions of a large module to the part that differs, so that only that is parsed again."""

from __future__ import annotations

import itertools
from collections import deque

from sol_kernel.judge.python_files import Version


def changed_part(old: Version, new: Version) -> tuple[str, str]:
    """The old and the new text, without the top-level statements with which both begin and end."""
    before = deque(_top_level_texts(old))
    after = deque(_top_level_texts(new))
    while before and after and before[0] == after[0]:
        before.popleft()
        after.popleft()
    while before and after and before[-1] == after[-1]:
        before.pop()
        after.pop()
    return "\n".join(before), "\n".join(after)


def _top_level_texts(version: Version) -> list[str]:
    """The text in pieces that each parse alone. One piece, if the whole does not parse."""
    lines = version.text.split("\n")
    cuts = [0]
    for statement, following in itertools.pairwise(version.module.body if version.module else []):
        last_line = statement.end_lineno or statement.lineno
        runs_on = following.lineno == last_line or lines[last_line - 1].endswith("\\")
        if not runs_on:
            cuts.append(last_line)
    return ["\n".join(lines[start:end]) for start, end in itertools.pairwise([*cuts, len(lines)])]
