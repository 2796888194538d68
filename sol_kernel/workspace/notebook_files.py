"""Reads a notebook's JSON, and writes it in the style that it came in."""

from __future__ import annotations

import codecs
import json
import re
from typing import Any

Cell = dict[str, Any]
Notebook = dict[str, Any]

_INDENT = re.compile(r"\s*\{\r?\n([ \t]*)")
_AFTER_THE_KEY = re.compile(r'"cells"(\s*:[ ]?)')
_ESCAPED_LETTER = re.compile(rb"(?<!\\)(?:\\\\)*\\u(?!00[0-7])[0-9a-fA-F]{4}")


def read_notebook(content: bytes) -> Notebook | None:
    """Return the notebook, or None if the bytes are not one of format 4."""
    try:
        notebook = json.loads(content.decode("utf-8-sig"))
    except (ValueError, RecursionError):
        return None
    if not isinstance(notebook, dict) or not isinstance(notebook.get("cells"), list):
        return None
    has_a_version = isinstance(notebook.get("nbformat_minor", 0), int)
    return notebook if has_a_version and all(map(_is_cell, notebook["cells"])) else None


def _is_cell(cell: object) -> bool:
    if not isinstance(cell, dict):
        return False
    source = cell.get("source")
    lines = source if isinstance(source, list) else [source]
    texts = [cell.get("cell_type"), cell.get("id", ""), *lines]
    return all(isinstance(text, str) for text in texts) and isinstance(cell.get("metadata", {}), dict)


def source_of(cell: Cell) -> str:
    return "".join(cell["source"])


def written_like(notebook: Notebook, model: bytes) -> bytes:
    """Return the notebook with the indent, escapes, line endings and byte order mark of the file `model`."""
    model_text = model.decode("utf-8-sig")
    indent = _INDENT.match(model_text)
    after_the_key = _AFTER_THE_KEY.search(model_text)
    colon = after_the_key[1] if after_the_key else ": "
    comma = ", " if not indent and colon.endswith(" ") else ","
    text = json.dumps(
        notebook,
        indent=indent[1] if indent else None,
        separators=(comma, colon),
        ensure_ascii=model_text.isascii() and bool(_ESCAPED_LETTER.search(model)),
    )
    if "\r\n" in model_text:
        text = text.replace("\n", "\r\n")
    text += model_text[len(model_text.rstrip()) :]
    mark = codecs.BOM_UTF8 if model.startswith(codecs.BOM_UTF8) else b""
    return mark + text.encode(errors="backslashreplace")  # half a surrogate pair becomes JSON's escape for it
