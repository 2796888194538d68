"""Works out the bytes of an edited file, and what the model is told of its edit."""

from __future__ import annotations

import json
import re
import tomllib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import PurePosixPath

from sol_kernel.base import python_syntax
from sol_kernel.base.masking import Masker
from sol_kernel.domain.filekinds import is_notebook
from sol_kernel.workers.builtin.files import TextFile, ToolError, as_shown
from sol_kernel.workers.builtin.notebooks import NEW_NOTEBOOK, CellText
from sol_kernel.workers.builtin.reading import numbered
from sol_kernel.workers.builtin.replacing import Ambiguous, NotFound, Replaced, replace
from sol_kernel.workspace.notebook_files import Notebook, read_notebook, source_of, written_like

_NEAREST_CHARACTERS = 2000
_IPYTHON_SYNTAX = re.compile(r"^\s*(?:[\w, ]+=\s*)?[%!?]|\?\s*$", re.MULTILINE)
_PARSERS: dict[str, Callable[[bytes], object]] = {
    ".py": python_syntax.require_it_compiles,
    ".pyi": python_syntax.require_it_compiles,
    ".json": json.loads,
    ".ipynb": json.loads,
    ".toml": lambda data: tomllib.loads(data.decode("utf-8-sig")),
}


@dataclass(frozen=True, kw_only=True)
class Edited:
    data: bytes
    report: str
    syntax_error: str | None  # one that the file did not have before

    @property
    def told(self) -> str:
        return f"{self.report} But it has a syntax error now: {self.syntax_error}" if self.syntax_error else self.report


def edit(path: str, data: bytes, *, old: str, new: str, everywhere: bool, masker: Masker) -> Edited:
    """Replace `old` with `new`. Raises ToolError if it is not found, or found in several places unasked."""
    notebook = read_notebook(data) if is_notebook(path) else None
    file = TextFile.of(data)
    cells = CellText(notebook) if notebook else None
    shown = cells.shown(masker) if cells else file.text
    seal = cells.sealed if cells else str
    replacing = partial(replace, seal(shown), seal(old), seal(new), everywhere=everywhere)

    def outcome(replaced: Replaced) -> Edited:
        after = written_like(cells.notebook_from(replaced.text), data) if cells else file.encoded(replaced.text)
        return Edited(data=after, report=_report(replaced), syntax_error=_new_syntax_error(path, data, after))

    try:
        edited = outcome(replacing())
    except Ambiguous as ambiguous:
        places = ", ".join(map(str, ambiguous.lines))
        raise ToolError(f"`old` matches at lines {places}. Quote more of one, or set replace_all") from None
    except NotFound as missing:
        lines = numbered(shown, missing.nearest, masker, room=_NEAREST_CHARACTERS) if missing.nearest else []
        nearest = "\n".join([" The nearest is:", *lines]) if lines else ""
        raise ToolError(f"`old` was not found.{nearest}") from None
    if edited.syntax_error:  # a line that is quoted without its indentation is found as it is, too
        with suppress(ToolError):
            reindented = outcome(replacing(by_lines=True))
            if not reindented.syntax_error:
                return reindented
    return edited


def write_whole(path: str, data: bytes, new: str) -> Edited:
    """Replace all of a file, in its own encoding and line ends. `data` is empty for a new file. Raises ToolError."""
    after = TextFile.of(data).rewritten(new)
    model = data or NEW_NOTEBOOK
    if is_notebook(path) and (notebook := read_notebook(model)):
        cells = CellText(notebook)
        if cells.is_cell_text(new):
            after = written_like(cells.notebook_from(cells.sealed(as_shown(new))), model)
        elif not read_notebook(after):
            raise ToolError(f"that is not a notebook. Nothing was done. {cells.advice}")
    report = "Replaced the whole file." if data else "Written."
    return Edited(data=after, report=report, syntax_error=_new_syntax_error(path, data, after))


def _report(replaced: Replaced) -> str:
    places = f" in {replaced.count} places" if replaced.count > 1 else ""
    how = ", with the file's indentation" if replaced.reindented else ""
    return f"Edited{places}{how}."


def _new_syntax_error(path: str, before: bytes, after: bytes) -> str | None:
    """None too if the file did not parse before: it may be a template, or for a newer Python than this one."""
    notebook = read_notebook(after) if is_notebook(path) else None
    if notebook:
        earlier = read_notebook(before)
        errors = _errors_in_cells(notebook)
        had = _errors_in_cells(earlier) if earlier else {}
        fresh = [error for source, error in errors.items() if source not in had]
        return fresh[0] if len(errors) > len(had) else None
    parse = _PARSERS.get(PurePosixPath(path).suffix.lower())
    if not parse or not after:
        return None
    error = _error_of(partial(parse, after))
    return None if error and before and _error_of(partial(parse, before)) else error


def _errors_in_cells(notebook: Notebook) -> dict[str, str]:
    """By the cell's source. Only plain Python is read."""
    metadata = notebook.get("metadata")
    kernel = metadata.get("kernelspec") if isinstance(metadata, dict) else None
    if isinstance(kernel, dict) and kernel.get("language", "python") != "python":
        return {}
    errors = {}
    for number, cell in enumerate(notebook["cells"], start=1):
        source = source_of(cell)
        is_python = cell["cell_type"] == "code" and not _IPYTHON_SYNTAX.search(source)
        if is_python and (error := _error_of(partial(python_syntax.parse, source))):
            errors[source] = f"cell {number}, {error}"
    return errors


def _error_of(parse: Callable[[], object]) -> str | None:
    try:
        parse()
    except SyntaxError as error:
        return f"line {error.lineno}: {error.msg}" if error.lineno else error.msg
    except python_syntax.UNPARSABLE as error:  # those of JSON and TOML are ValueErrors
        return str(error) or type(error).__name__
    return None
