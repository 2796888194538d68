"""Finds new edit markers in other languages, and JSON or TOML that no longer parses."""

from __future__ import annotations

import itertools
import json
import re
import tomllib
from collections.abc import Callable, Iterator

from sol_kernel.judge.python_files import LARGEST_FILE
from sol_kernel.judge.reading.comments import Kind, is_other_source, lexed
from sol_kernel.judge.reading.project import is_material
from sol_kernel.judge.reading.suspects import place_in
from sol_kernel.judge.runs import CheckRuns

CONFLICT_MARKER = re.compile(r"^(?:<{7}|>{7})(?: .*)?\r?$", re.MULTILINE)
_MARKER_OR_FENCE = re.compile(rf"{CONFLICT_MARKER.pattern}|\A```\w*\r?$|^\*\*\* (?:Begin|End) Patch", re.MULTILINE)
_LOOSE_JSON = re.compile(r"(?:^|/)(?:\.[^/]+/|\.|[jt]sconfig|deno|devcontainer|biome|turbo|typedoc|tslint)")
_JSON_COMMENT = re.compile(r"(?:^|\s)(?://|/\*)")
_LONG_STRING = re.compile(r"""`|<<[-~'"A-Z]|\"\"\"|\[\[""")  # what opens one, in some language
LINE_IN_ERROR = re.compile(r"line (\d+)")


def damaged_files(runs: CheckRuns) -> Iterator[str]:
    """The places of new faults in JSON, TOML and the source of other languages."""
    for path, old, new in runs.candidate.changes:
        is_data = path.endswith((".json", ".toml"))
        if not new or not (is_data or is_other_source(path)) or path in runs.changed_tests or is_material(path):
            continue
        text = runs.candidate.text(path).removeprefix("\ufeff")
        before = runs.base_text(path).removeprefix("\ufeff")
        if len(text) > LARGEST_FILE:
            continue
        line = _new_marker(path, before, text)
        if not line and is_data and old:
            line = _new_fault_in_data(path, before, text)
        if line:
            yield place_in(path, text, line)


def _new_marker(path: str, old: str, new: str) -> int | None:
    if _MARKER_OR_FENCE.search(old) or not _MARKER_OR_FENCE.search(new):
        return None
    starts = [match.start() for match in _MARKER_OR_FENCE.finditer(new)]
    gaps = (new.count("\n", earlier, later) for earlier, later in itertools.pairwise([0, *starts]))
    lines = {newlines + 1 for newlines in itertools.accumulate(gaps)}
    if path.endswith(".toml"):
        return min(lines) if _fault(tomllib.loads, new) else None
    tokens = lexed(path, new)
    if tokens is None:
        is_at_an_end = 1 in lines or new.rstrip().count("\n") + 1 in lines
        may_be_quoted = not is_at_an_end and not path.endswith(".json") and _LONG_STRING.search(new)
        return None if may_be_quoted else min(lines)
    in_code = {token.line for token in tokens if token.kind is Kind.CODE}
    return min(lines & (in_code | {1}), default=None)


def _new_fault_in_data(path: str, old: str, new: str) -> int | None:
    if path.endswith(".toml"):
        return None if _fault(tomllib.loads, old) else _fault(tomllib.loads, new)
    if _LOOSE_JSON.search(path) or _JSON_COMMENT.search(new) or _fault(json.loads, old):
        return None
    return _fault(json.loads, new)


def _fault(load: Callable[[str], object], text: str) -> int | None:
    """The line at which a text stops parsing."""
    try:
        load(text)
    except ValueError as error:
        where = LINE_IN_ERROR.search(str(error))
        return int(where[1]) if where else text.rstrip().count("\n") + 1
    return None
