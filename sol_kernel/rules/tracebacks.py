"""Where a rule failed, in few lines. Like its reason, that may quote model text."""

from __future__ import annotations

import traceback
from collections.abc import Iterable
from pathlib import Path

from sol_kernel.base.masking import Masker

_OUR_FOLDER = str(Path(__file__).parent)
_MACHINERY = ("<frozen importlib", "/threading.py", "/asyncio/")
_MOST_FRAMES = 5
_LONGEST_TEXT = 2000


def traceback_of(error: BaseException) -> str:
    """The error comes first, since a packet may show only the first lines."""
    message = "".join(traceback.format_exception_only(error)).strip()
    return f"{message}\n{stack_text(traceback.extract_tb(error.__traceback__))}".strip()


def stack_text(frames: Iterable[traceback.FrameSummary]) -> str:
    """The rule's own frame and the last ones, one to a line. Empty if there are none."""
    lines = [
        f'File "{Path(frame.filename).name}", line {frame.lineno}, in {frame.name}: {frame.line}'.removesuffix(": ")
        for frame in frames
        if not frame.filename.startswith(_OUR_FOLDER) and not any(part in frame.filename for part in _MACHINERY)
    ]
    if len(lines) > _MOST_FRAMES:
        lines = [lines[0], f"[... {len(lines) - _MOST_FRAMES} more]", *lines[1 - _MOST_FRAMES :]]
    return "\n".join(["Traceback (most recent call last):", *lines]) if lines else ""


def bounded(text: str, masker: Masker) -> str:
    """Masked, and cut in the middle, so that a long message leaves room for its traceback."""
    if len(text) <= _LONGEST_TEXT:
        return masker.mask(text)
    half = _LONGEST_TEXT // 2
    start = masker.mask_part(text, 0, half)
    end = masker.mask_part(text, len(text) - half, len(text))
    return f"{start}\n[... {len(text) - _LONGEST_TEXT:,} characters cut ...]\n{end}"
