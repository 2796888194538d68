"""Gets tasks and tests past IPython, which would strip `>>>` prompts and take a final `?` for a call for help."""

from __future__ import annotations

import re

_CELL = re.compile(r"\s*%%(delegate|correct|batch|judge|accept|draft|try|rewrite|fix|ask)(?:[ \t]+(.*?))?\s*")
_QUESTION = re.compile(r"([ \t]*)%(delegate|correct|fix|ask)[ \t]+(.*[^\s?]\?+)\s*")


def keep_as_typed(lines: list[str]) -> list[str]:
    """An input transformer. It turns our magics into plain calls, before IPython's own transformers see them."""
    if call := _cell_as_call(lines):
        return [call]
    other_lines = [line for line in lines if not _QUESTION.fullmatch(line)]
    if any('"""' in line or "'''" in line for line in other_lines):
        return lines  # what looks like a magic might be inside a string
    return [_question_as_call(line) for line in lines]


def _cell_as_call(lines: list[str]) -> str | None:
    """None unless the first line of code is one of our cell magics."""
    for number, line in enumerate(lines):
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        magic = _CELL.fullmatch(line)
        if not magic:
            return None
        name, flags = magic.groups(default="")
        body = "".join(lines[number + 1 :]) or "\n"  # IPython would refuse an empty one without telling the magic
        return f"get_ipython().run_cell_magic({name!r}, {flags!r}, {body!r})\n"
    return None


def _question_as_call(line: str) -> str:
    question = _QUESTION.fullmatch(line)
    if not question:
        return line
    indent, name, text = question.groups()
    return f"{indent}get_ipython().run_line_magic({name!r}, {text!r})\n"
