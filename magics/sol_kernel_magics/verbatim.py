"""Gets a task's text past IPython, which would strip `>>>` prompts and take a final `?` for a call for help."""

from __future__ import annotations

import re

_CELL = re.compile(r"\s*%%(delegate|correct|batch)(?:[ \t]+(.*?))?\s*")
_QUESTION = re.compile(r"([ \t]*)%(delegate|correct)[ \t]+(.*[^\s?]\?+)\s*")


def keep_as_typed(lines: list[str]) -> list[str]:
    first = next((n for n, line in enumerate(lines) if line.strip() and not line.lstrip().startswith("#")), None)
    if first is not None and (cell := _CELL.fullmatch(lines[first])):
        body = "".join(lines[first + 1 :]) or "\n"  # IPython would refuse an empty one without telling the magic
        return [f"get_ipython().run_cell_magic({cell[1]!r}, {cell[2] or ''!r}, {body!r})\n"]
    if any('"""' in line or "'''" in line for line in lines if not _QUESTION.fullmatch(line)):
        return lines  # such a line might be inside a string
    return [
        f"{found[1]}get_ipython().run_line_magic({found[2]!r}, {found[3]!r})\n"
        if (found := _QUESTION.fullmatch(line))
        else line
        for line in lines
    ]
