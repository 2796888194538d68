"""Reads and writes a worker's files, by commands in its sandbox, and in the encoding that each came in."""

from __future__ import annotations

import codecs
import re
from contextlib import suppress
from dataclasses import dataclass

from sol_kernel.base.masking import text_of
from sol_kernel.sandbox.process import Output
from sol_kernel.workers.protocol import WorkOrder

LARGEST_FILE = 20_000_000  # bytes
FILE_SECONDS = 60
STRAY_BYTE = re.compile("[\ud800-\udfff]")  # how a byte that fits no character stands in a text
UNREADABLE = "\ufffd"  # how the model sees it

_QUOTED = 300  # bytes of a command's error
_BYTE_ORDER_MARK = "\ufeff"
_WIDE_ENCODINGS = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}


class ToolError(Exception):
    """A mistake that the model is told about."""


@dataclass(frozen=True, kw_only=True)
class TextFile:
    """A file as text, from which its very bytes can be had again."""

    text: str  # without the byte order mark
    encoding: str = "utf-8"
    mark: bytes = b""

    @classmethod
    def of(cls, data: bytes) -> TextFile:
        for mark, encoding in _WIDE_ENCODINGS.items():
            if data.startswith(mark):
                with suppress(UnicodeDecodeError):
                    return cls(text=data.removeprefix(mark).decode(encoding), encoding=encoding, mark=mark)
        mark = codecs.BOM_UTF8 if data.startswith(codecs.BOM_UTF8) else b""
        text = data.removeprefix(mark).decode(errors="surrogateescape")
        has_no_utf8 = not mark and not text.isascii() and STRAY_BYTE.sub("", text).isascii()
        if has_no_utf8:
            return cls(text=data.decode("latin-1"), encoding="latin-1")
        return cls(text=text, mark=mark)

    def encoded(self, text: str) -> bytes:
        """Returns the bytes of this file with another text. Raises ToolError if its encoding cannot hold that."""
        try:
            return self.mark + text.encode(self.encoding, errors="surrogateescape")
        except UnicodeEncodeError as error:
            character = ascii(error.object[error.start])
            raise ToolError(f"the file is not UTF-8, and cannot hold {character}. Nothing was done") from error

    def rewritten(self, text: str) -> bytes:
        """Like `encoded`, for a model's text, which gets the file's line ends."""
        text = text.removeprefix(_BYTE_ORDER_MARK)
        if line_end_of(self.text) == "\r\n":
            text = text.replace("\r\n", "\n").replace("\n", "\r\n")
        return self.encoded(text)


def line_end_of(text: str) -> str:
    """The one that most of its lines have."""
    return "\r\n" if text.count("\r\n") * 2 > text.count("\n") else "\n"


def as_shown(text: str) -> str:
    """Returns a file's text as the model sees it. It has the same lines."""
    return STRAY_BYTE.sub(UNREADABLE, text.replace("\r\n", "\n"))


def in_sandbox(order: WorkOrder, path: str) -> str:
    """Returns the path with the sandbox's home in place of `~`, as its shell would."""
    return f"{order.sandbox_spec.home_folder}{path[1:]}" if path.startswith("~/") else path


async def read_start(order: WorkOrder, path: str) -> bytes:
    """Returns a file, unmasked, or a little more than LARGEST_FILE bytes of it. Raises ToolError."""
    most = LARGEST_FILE + 1
    argv = ["head", "-c", str(most), "--", in_sandbox(order, path)]
    result = await order.sandbox.run(order.sandbox_spec, argv, timeout=FILE_SECONDS, output=Output(most))
    if result.stopped:
        raise ToolError(f"reading {path} stopped at the {result.stopped}")
    if result.status:
        raise ToolError(text_of(result.output.head[:_QUOTED]).removeprefix("head: ").strip())
    return result.output.head + result.output.tail


async def read_bytes(order: WorkOrder, path: str) -> bytes:
    """Returns a whole file, unmasked. Raises ToolError."""
    data = await read_start(order, path)
    if len(data) > LARGEST_FILE:
        raise ToolError(f"{path} is too large to edit")
    return data


async def read_if_there(order: WorkOrder, path: str) -> bytes:
    """Like `read_bytes`, but a missing file is empty."""
    argv = ["test", "-s", in_sandbox(order, path)]
    result = await order.sandbox.run(order.sandbox_spec, argv, timeout=FILE_SECONDS)
    return await read_bytes(order, path) if result.status == 0 else b""


async def write_bytes(order: WorkOrder, path: str, data: bytes) -> None:
    """Write a file, and make the folders above it. Raises ToolError."""
    argv = ["sh", "-c", 'mkdir -p -- "$(dirname -- "$1")" && cat > "$1"', "sh", in_sandbox(order, path)]
    result = await order.sandbox.run(order.sandbox_spec, argv, timeout=FILE_SECONDS, feed=data)
    if result.status != 0:
        raise ToolError(text_of(result.output.head[:_QUOTED]))
