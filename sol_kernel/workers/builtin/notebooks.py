"""A notebook as plain text, cell by cell, and the way back from an edit of that text."""

from __future__ import annotations

import re
import secrets
from collections.abc import Iterator
from typing import Any, NamedTuple

from sol_kernel.base.masking import Masker
from sol_kernel.base.terminal import plain_text
from sol_kernel.workers.builtin.files import ToolError
from sol_kernel.workspace.notebook_files import Cell, Notebook, source_of

NEW_NOTEBOOK = b'{\n "cells": [],\n "metadata": {},\n "nbformat": 4,\n "nbformat_minor": 5\n}\n'

_FIRST_MINOR_WITH_IDS = 5
_OUTPUT_LINES = 5  # of one cell
_OUTPUT_LINE_LENGTH = 160
_OUTPUT_CHARACTERS_READ = 2000
_LOOKS_LIKE_A_MARK = re.compile(r"^(<{2,})(?:cell|out)\b", re.MULTILINE)
# While text is replaced, the marks are spelled in private characters, so that no word of a quote is found in one.
_PRIVATE_PLANE = 0x100000
_SEAL = {code: _PRIVATE_PLANE + code for code in range(128)}
_UNSEAL = {private: code for code, private in _SEAL.items()}


class _Written(NamedTuple):
    number: int | None
    kind: str
    source: str


class CellText:
    """Each cell follows a line like `<<cell 3: code>>`. Its outputs, cut short, are lines that start with `<<out>>`."""

    def __init__(self, notebook: Notebook) -> None:
        self._notebook = notebook
        taken = [mark for cell in notebook["cells"] for mark in _LOOKS_LIKE_A_MARK.findall(source_of(cell))]
        self._opening = max(taken, key=len, default="<") + "<"
        self._out = f"{self._opening}out>>"
        self._heading = re.compile(rf"^{self._opening}cell(?: (\d{{1,9}}))?: (\w+)>>$", re.MULTILINE)
        self._output = re.compile(rf"^{self._out}.*", re.MULTILINE)

    @property
    def advice(self) -> str:
        return f"[a notebook: edit this text. A line {self._opening}cell: code>> starts a new cell]"

    def shown(self, masker: Masker) -> str:
        """Only the outputs are masked, since they are cut."""
        lines = []
        for number, cell in enumerate(self._notebook["cells"], start=1):
            lines += [f"{self._opening}cell {number}: {cell['cell_type']}>>", source_of(cell)]
            lines += [f"{self._out} {line}" for line in _output_lines(cell, masker)]
        return "".join(f"{line}\n" for line in lines)

    def is_cell_text(self, text: str) -> bool:
        return bool(self._heading.match(text.lstrip()))

    def sealed(self, text: str) -> str:
        """Returns the text, with the same lines, in the form that is edited: without outputs, and its marks sealed."""
        text = self._output.sub(self._out.translate(_SEAL), text)
        return self._heading.sub(lambda heading: heading[0].translate(_SEAL), text)

    def notebook_from(self, sealed: str) -> Notebook:
        """Returns the notebook with these cells. Each that it had keeps its id, metadata and outputs.

        Raises ToolError if the text is not a list of cells.
        """
        written = list(self._cells_in(sealed.translate(_UNSEAL)))
        unclaimed: dict[int, Cell] = dict(enumerate(self._notebook["cells"], start=1))
        claimed: dict[int, Cell] = {}
        # A model may number a new cell as it likes, so an unchanged text counts for more than a number.
        for index, one in enumerate(written):
            if one.number in unclaimed and source_of(unclaimed[one.number]) == one.source:
                claimed[index] = unclaimed.pop(one.number)
        by_source = {source_of(cell): number for number, cell in unclaimed.items()}
        for index, one in enumerate(written):
            if index not in claimed and one.source in by_source:
                claimed[index] = unclaimed.pop(by_source.pop(one.source))
        for index, one in enumerate(written):
            if index not in claimed and one.number in unclaimed:
                claimed[index] = unclaimed.pop(one.number)
        return {**self._notebook, "cells": [self._cell(one, claimed.get(index)) for index, one in enumerate(written)]}

    def _cells_in(self, text: str) -> Iterator[_Written]:
        headings = list(self._heading.finditer(text))
        starts = [*(heading.start() for heading in headings), len(text)]
        if text[: starts[0]].strip():
            raise ToolError(f"text must follow a line like {self._opening}cell: code>>. Nothing was done")
        for heading, end in zip(headings, starts[1:], strict=True):
            lines = text[heading.end() + 1 : end].removesuffix("\n").split("\n")
            source = "\n".join(line for line in lines if line != self._out)
            self._require_no_broken_mark(source)
            yield _Written(int(heading[1]) if heading[1] else None, heading[2], source)

    def _require_no_broken_mark(self, source: str) -> None:
        """Raises ToolError for a mark that an edit broke, or joined to another line."""
        for line in source.split("\n"):
            is_broken = re.search(rf"{self._opening}(?:cell\b|out>>)", line)
            if is_broken and not any(line in source_of(cell) for cell in self._notebook["cells"]):
                raise ToolError(f"{self._opening}cell: code>> must be a line of its own. Nothing was done")

    def _cell(self, written: _Written, before: Cell | None) -> Cell:
        if before and before["cell_type"] == written.kind:
            cell = dict(before)
        elif written.kind in ("code", "markdown", "raw"):
            cell = {"cell_type": written.kind, "metadata": before.get("metadata", {}) if before else {}, "source": []}
            if written.kind == "code":
                cell |= {"execution_count": None, "outputs": []}
            if self._notebook.get("nbformat_minor", 0) >= _FIRST_MINOR_WITH_IDS:
                cell["id"] = (before and before.get("id")) or secrets.token_hex(4)
            cell = dict(sorted(cell.items()))
        else:
            raise ToolError("a cell is code, markdown or raw. Nothing was done")
        if source_of(cell) != written.source:
            is_one_string = isinstance(cell["source"], str)
            cell["source"] = written.source if is_one_string else written.source.splitlines(keepends=True)
        return cell


def _output_lines(cell: Cell, masker: Masker) -> list[str]:
    outputs = cell.get("outputs")
    texts = [_text_of(output) for output in outputs if isinstance(output, dict)] if isinstance(outputs, list) else []
    text = plain_text("\n".join(part.rstrip("\n") for part in texts if part))
    if not text:
        return []
    count = text.count("\n") + 1
    start = masker.mask_part(text, 0, min(len(text), _OUTPUT_CHARACTERS_READ))
    lines = [line[:_OUTPUT_LINE_LENGTH] for line in start.split("\n")[:_OUTPUT_LINES]]
    if count > len(lines):
        lines.append(f"[{count - len(lines):,} more lines]")
    return lines


def _text_of(output: dict[str, Any]) -> str:
    if "ename" in output:
        return f"{output['ename']}: {output.get('evalue', '')}"
    data = output.get("data")
    text = output.get("text", "")
    if isinstance(data, dict):
        images = [kind for kind in data if kind.startswith("image/")]
        text = f"[{images[0]}]" if images else data.get("text/plain", f"[{', '.join(data)}]")
    return "".join(map(str, text)) if isinstance(text, list) else str(text)
