"""Where an exception of this kernel came from."""

from __future__ import annotations

import linecache
import os
import traceback
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from types import FrameType

from sol_kernel.live.failure.plain import blank_lines_above, has_a_cell_magic
from sol_kernel.live.gather.own_modules import is_own_file

_MOST_CAUSES = 10
_NO_FILE = "<string>"  # every `exec` has this name, so the text that is cached under it may be any


@dataclass(frozen=True, kw_only=True)
class Origin:
    raised: str  # the exception's class, with its module
    line: int | None  # of the cell as plain Python, if the traceback tells
    trail: tuple[str, ...]  # the text of each line of the user's code that it passed, outermost first
    ends_in_a_file: bool  # the last of those lines is in a module, and not in the notebook
    files: tuple[Path, ...]  # the user's own, in its frames and in those of its causes


def origin_of(error: BaseException, typed: str, plain: str, namespace: Mapping[str, object]) -> Origin:
    """`typed` is the cell as it ran, and `plain` the same as Python."""
    trail = []
    at_the_top = []
    ends_in_a_file = False
    for frame, line in _frames_from_the_cell(error, namespace):
        file_name = frame.f_code.co_filename
        if _is_a_cell(frame, namespace):
            at_the_top.append((file_name, line))
        elif file_name != _NO_FILE and (frame.f_globals is namespace or _is_the_users(file_name)):
            text = linecache.getline(file_name, line or 0).strip()
            trail += [text] if text else []
            ends_in_a_file = frame.f_globals is not namespace
    kind = type(error)
    return Origin(
        raised=f"{kind.__module__}.{kind.__qualname__}".removeprefix("builtins."),
        line=_line_in_the_cell(at_the_top, typed, plain),
        trail=tuple(trail),
        ends_in_a_file=ends_in_a_file,
        files=_files_of(error, namespace),
    )


def _is_a_cell(frame: FrameType, namespace: Mapping[str, object]) -> bool:
    return frame.f_globals is namespace and frame.f_code.co_name == "<module>"


def _frames_from_the_cell(error: BaseException, namespace: Mapping[str, object]) -> list[tuple[FrameType, int]]:
    """Without those of the program that ran it."""
    frames = list(traceback.walk_tb(error.__traceback__))
    first = next((number for number, (frame, _) in enumerate(frames) if _is_a_cell(frame, namespace)), 0)
    return frames[first:]


def _line_in_the_cell(at_the_top: list[tuple[str, int]], typed: str, plain: str) -> int | None:
    """IPython compiles a cell without its leading blank lines, and the body of `%%time` by itself."""
    if has_a_cell_magic(plain):
        body = plain.partition("\n")[2]
        return 1 + blank_lines_above(body) + at_the_top[1][1] if at_the_top[1:] else None
    if not at_the_top:
        return None
    file_name, line = at_the_top[0]
    ran = "" if file_name == _NO_FILE else "".join(linecache.getlines(file_name))
    return line - blank_lines_above(ran or typed)


def _is_the_users(file_name: str) -> bool:
    return is_own_file(file_name) and os.path.isfile(file_name)


def _files_of(error: BaseException, namespace: Mapping[str, object]) -> tuple[Path, ...]:
    errors = [error]
    names = []
    for one in errors:  # the list grows as causes are found
        names += [frame.f_code.co_filename for frame, _ in _frames_from_the_cell(one, namespace)]
        if isinstance(one, SyntaxError) and one.filename:
            names.append(one.filename)
        causes = [one.__cause__ or one.__context__, *(one.exceptions if isinstance(one, BaseExceptionGroup) else ())]
        errors += [cause for cause in causes if cause is not None][: max(0, _MOST_CAUSES - len(errors))]
    return tuple(Path(os.path.realpath(name)) for name in dict.fromkeys(names) if _is_the_users(name))
