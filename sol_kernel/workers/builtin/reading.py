"""What the model sees of a file."""

from __future__ import annotations

from sol_kernel.base.masking import Masker
from sol_kernel.domain.filekinds import is_notebook
from sol_kernel.workers.builtin.files import LARGEST_FILE, TextFile, ToolError, as_shown
from sol_kernel.workers.builtin.notebooks import CellText
from sol_kernel.workspace.notebook_files import read_notebook

SHOWN = 10_000  # characters of a tool's result

_LONGEST_LINE = 2000
_SNIFFED = 8000  # characters in which a NUL marks a binary file


def page_of(path: str, data: bytes, wanted: range, masker: Masker) -> str:
    """Returns the wanted lines of a file, as far as they fit, and how to go on. Raises ToolError for a binary file."""
    notebook = read_notebook(data) if is_notebook(path) else None
    if notebook:
        cells = CellText(notebook)
        return f"{cells.advice}\n{_page(cells.shown(masker), wanted, masker)}"
    text = TextFile.of(data).text
    if "\0" in text[:_SNIFFED]:
        raise ToolError(f"{path} is a binary file")
    page = _page(text, wanted, masker)
    if len(data) > LARGEST_FILE:
        return f"{page}\n[only its first {LARGEST_FILE:,} bytes are counted; use the shell for the rest]"
    return page


def _page(text: str, wanted: range, masker: Masker) -> str:
    if not text:
        return "[empty]"
    total = text.removesuffix("\n").count("\n") + 1
    lines = numbered(text, wanted, masker)
    if not lines:
        return f"[it ends at line {total}]"
    following = wanted.start + len(lines)
    if following <= total:
        lines.append(f"[{total} lines in all; go on with start={following}]")
    return "\n".join(lines)


def numbered(text: str, wanted: range, masker: Masker, *, room: int = SHOWN) -> list[str]:
    """Returns the wanted lines, masked and after their numbers, as far as they fit in `room`. The first always does."""
    text = as_shown(text)
    lines = text.removesuffix("\n").split("\n")
    start = sum(len(line) + 1 for line in lines[: wanted.start - 1])
    end = start
    fitting: list[str] = []
    for number, line in zip(wanted, lines[wanted.start - 1 :], strict=False):
        room -= len(f"{number}\t\n") + min(len(line), _LONGEST_LINE)
        if room < 0 and fitting:
            break
        fitting.append(line)
        if len(line) > room + _LONGEST_LINE:  # masking all of a huge line would take long
            end += min(len(line), SHOWN) + 1
            break
        end += len(line) + 1
    if not fitting:
        return []
    masked = masker.mask_part(text, start, end - 1).split("\n")
    return [f"{number}\t{_cut(line, len(whole))}" for number, line, whole in zip(wanted, masked, fitting, strict=False)]


def _cut(line: str, length: int) -> str:
    if length <= _LONGEST_LINE:
        return line
    return f"{line[:_LONGEST_LINE]}[... this line has {length:,} characters; use the shell for the rest]"
