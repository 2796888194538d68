"""A diff in few tokens: whole files while they fit, and the sizes of the rest. All of it is model text."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from sol_kernel.base.fence import listed, one_line, shown_size
from sol_kernel.display.diff_files import HUNK, NOTE, FileDiff, Line, files_of, narrowed
from sol_kernel.domain.filekinds import is_test
from sol_kernel.domain.findings import Judgement

_CONTEXT = 1
_TINY_BYTES = 250  # such a file keeps all of git's context
_MOST_SHRINKING = 8  # times that a file's diff may get smaller by losing its context
_MOST_LISTED = 8


@dataclass(frozen=True, kw_only=True)
class ShortDiff:
    text: str
    is_complete: bool  # it has every changed line


def short_diff(judgement: Judgement, room: int, *, first: Collection[str] = ()) -> ShortDiff:
    """The files of `first` have the first claim on the room, then source, then tests. No file is shown in part."""
    files = files_of(judgement.patch, judgement.cells)
    if not files:
        names = listed("changed files", judgement.files) if judgement.files else ""
        return ShortDiff(text="\n".join(filter(None, [names, judgement.patch[:room]])), is_complete=not names)
    texts = []
    left_out = []
    for file in sorted(files, key=lambda file: (file.path not in first, is_test(file.path, ()), len(file.body))):
        text = _text_of(file) if len(file.body) <= room * _MOST_SHRINKING else ""
        if text and shown_size(text) <= room:
            texts.append(text)
            room -= shown_size(text) + 1
        else:
            left_out.append(f"{_title(file)} +{file.added} -{file.removed}")
    if left_out:
        texts.append(listed("not shown", left_out, _MOST_LISTED))
    is_complete = not left_out and not any(file.by_cells for file in files)
    return ShortDiff(text="\n".join(texts), is_complete=is_complete)


def _title(file: FileDiff) -> str:
    status = f"renamed from {file.old_path}" if file.old_path != file.path else file.status
    notes = ", ".join(filter(None, [status, "by cells" if file.by_cells else ""]))
    return f"{file.path} ({notes})" if notes else file.path


def _text_of(file: FileDiff) -> str:
    title = f"diff {one_line(_title(file))}"
    if len(file.body) <= _TINY_BYTES or file.by_cells:
        return "\n".join(filter(None, [title, file.body.strip("\n")]))
    lines = [line for line in file.lines if line.sign == NOTE]
    for _header, *hunk in file.hunks():
        lines += narrowed(hunk, _CONTEXT)
    return "\n".join([title, *_written(lines)])


def _written(lines: list[Line]) -> Iterator[str]:
    for line in lines:
        yield line.text if line.sign == HUNK else line.sign + line.text
        if line.lacks_newline:
            yield "\\ No newline at end of file"
