"""A changed notebook as a diff of its cells."""

from __future__ import annotations

import difflib
import hashlib
import json

_MAX_LINES = 5000
_HEADER_LINES = 2  # of a unified diff, which name the files
_DIGEST_LENGTH = 12
_SHOWN_BY_DIGEST = ("outputs", "metadata", "attachments")  # so that a change there is seen, and not spelled out


def cell_diff(old: bytes | None, new: bytes | None) -> str:
    """Hunks of a unified diff. Empty if a version is too long or is no notebook: the plain diff then has to serve."""
    try:
        before = _lines(old)
        after = _lines(new)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return ""
    if max(len(before), len(after)) > _MAX_LINES:
        return ""
    diff = list(difflib.unified_diff(before, after, lineterm=""))
    return "\n".join(diff[_HEADER_LINES:])


def _lines(notebook: bytes | None) -> list[str]:
    if notebook is None:
        return []
    document = json.loads(notebook)
    lines = [f"[notebook metadata {_digest(document.get('metadata'))}]"]
    for cell in document["cells"]:
        lines.append(f"[{cell['cell_type']} cell]")
        source = "".join(cell["source"])
        lines += [f"  {line}" for line in source.split("\n")]
        lines += [f"[{key} {_digest(cell[key])}]" for key in _SHOWN_BY_DIGEST if cell.get(key)]
    return lines


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:_DIGEST_LENGTH]
