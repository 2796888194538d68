"""Reads and replaces one line of a file, and leaves every other byte as it is."""

from __future__ import annotations

import codecs
import io
import tokenize
from contextlib import suppress

from sol_kernel.base.advice import Advice
from sol_kernel.base.refusal import bad_input
from sol_kernel.base.wording import counted

_PYTHON_SUFFIXES = (".py", ".pyi", ".pyw")
_LINE_ENDS = (b"\r\n", b"\n")


class TextFile:
    """Its lines are numbered as git numbers them: from 1, and each ends at a line feed."""

    def __init__(self, path: str, content: bytes) -> None:
        """Raises a Refusal if the file is binary."""
        if b"\0" in content:
            raise bad_input("That file is binary, and has no lines.", "Drop it, or send a correction.")
        self._mark = codecs.BOM_UTF8 if content.startswith(codecs.BOM_UTF8) else b""
        body = content.removeprefix(self._mark)
        self._lines = io.BytesIO(body).readlines()
        self._encoding = _encoding_of(path, body)
        self.text = self._leniently(body)

    def _leniently(self, data: bytes) -> str:
        return data.decode(self._encoding, errors="replace")

    def _index(self, number: int) -> int:
        if not 1 <= number <= len(self._lines):
            problem = f"That file has {counted(len(self._lines), 'line')}, so there is no line {number}."
            raise bad_input(problem, "Give the line's number as it is after the change.")
        return number - 1

    def offset_of(self, number: int) -> int:
        """Where the line starts in `text`."""
        return len(self._leniently(b"".join(self._lines[: self._index(number)])))

    def line(self, number: int) -> str:
        """The line without its end. Raises a Refusal if there is none, or it cannot be decoded."""
        line = self._lines[self._index(number)]
        try:
            return line.removesuffix(_end_of(line)).decode(self._encoding)
        except UnicodeError:
            problem = f"Line {number} is in an encoding that its file does not name."
            raise bad_input(problem, Advice("Replace all of it, with {edit}.")) from None

    def with_line(self, number: int, text: str | None) -> bytes:
        """The file with `text` in place of the line, or without the line. Raises a Refusal if the text does not fit."""
        index = self._index(number)
        lines = list(self._lines)
        if text is None:
            del lines[index]
        else:
            end = _end_of(lines[index])
            between = end or _end_of(lines[0]) or b"\n"  # the last line may have no end
            typed = text.replace("\r\n", "\n").removesuffix("\n").split("\n")
            lines[index] = between.join(map(self._encoded, typed)) + end
        return self._mark + b"".join(lines)

    def _encoded(self, line: str) -> bytes:
        if "\0" in line:
            raise bad_input("The text holds a NUL character.", "Take it out.")
        try:
            return line.encode(self._encoding)
        except UnicodeError:
            problem = "The text has a character that cannot be written in that file's encoding."
            raise bad_input(problem, "Write it as an escape, or keep to ASCII.") from None


def _end_of(line: bytes) -> bytes:
    return next((end for end in _LINE_ENDS if line.endswith(end)), b"")


def _encoding_of(path: str, body: bytes) -> str:
    """The one that a Python file declares, or else UTF-8. ASCII where that does not fit, since it cannot be known."""
    with suppress(SyntaxError, UnicodeError, LookupError):
        encoding = "utf-8"
        if path.endswith(_PYTHON_SUFFIXES):
            encoding, _ = tokenize.detect_encoding(io.BytesIO(body).readline)
        body.decode(encoding)
        return encoding
    return "ascii"
