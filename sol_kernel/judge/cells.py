"""A changed notebook as a diff of its cells."""

from __future__ import annotations

import difflib
import hashlib
import json

_MAX_LINES = 5000


def _lines(notebook: bytes | None) -> list[str]:
    if notebook is None:
        return []
    document = json.loads(notebook)

    def mark(value: object) -> str:
        return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]

    lines = [f"[notebook metadata {mark(document.get('metadata'))}]"]
    for cell in document["cells"]:
        lines += [f"[{cell['cell_type']} cell]", *(f"  {line}" for line in "".join(cell["source"]).split("\n"))]
        # Shown by a digest, so that a change there is seen and not spelled out.
        lines += [f"[{key} {mark(cell[key])}]" for key in ("outputs", "metadata", "attachments") if cell.get(key)]
    return lines


def cell_diff(old: bytes | None, new: bytes | None) -> str:
    """Hunks of a unified diff; empty where the plain diff has to serve."""
    try:
        before, after = _lines(old), _lines(new)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return ""
    if max(len(before), len(after)) > _MAX_LINES:
        return ""
    return "\n".join(list(difflib.unified_diff(before, after, lineterm=""))[2:])
