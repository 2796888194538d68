"""The builtin worker's tools. Each is a command in the sandbox, so none can reach what the worker may not."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated, Any

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType

from sol_kernel.base.masking import text_of
from sol_kernel.sandbox.process import Output
from sol_kernel.workers.protocol import WorkOrder

_SHOWN = 40_000  # bytes of a tool's result
_EDITABLE = 20_000_000  # bytes of a file
_QUOTED = 300  # bytes of a command's error
_FILE_SECONDS = 60
_BYTE_ORDER_MARK = "\ufeff"


class ToolError(Exception):
    """A mistake that the model is told about."""


async def _shown(order: WorkOrder, argv: Sequence[str], timeout: float = _FILE_SECONDS) -> str:
    """Run a command. Returns its output for the model, and how it ended unless it succeeded."""
    result = await order.sandbox.run(order.sandbox_spec, argv, timeout=timeout, output=Output(_SHOWN))
    text = result.output.text(order.masker)
    if result.stopped:
        return f"{text}\n[stopped at the {result.stopped}]"
    if result.status:
        return f"{text}\n[exit status {result.status}]"
    return text or "[no output]"


async def read_bytes(order: WorkOrder, path: str) -> bytes:
    """Returns a whole file, unmasked. Raises ToolError."""
    argv = ["cat", "--", path]
    result = await order.sandbox.run(order.sandbox_spec, argv, timeout=_FILE_SECONDS, output=Output(_EDITABLE))
    if result.status:
        raise ToolError(text_of(result.output.head[:_QUOTED]))
    if result.stopped or result.output.dropped:
        raise ToolError(f"{path} is too large to edit")
    return result.output.head + result.output.tail


async def write_bytes(order: WorkOrder, path: str, data: bytes) -> None:
    """Write a file, and make the folders above it. Raises ToolError."""
    argv = ["sh", "-c", 'mkdir -p -- "$(dirname -- "$1")" && cat > "$1"', "sh", path]
    result = await order.sandbox.run(order.sandbox_spec, argv, timeout=_FILE_SECONDS, feed=data)
    if result.status != 0:
        raise ToolError(text_of(result.output.head[:_QUOTED]))


async def _has_content(order: WorkOrder, path: str) -> bool:
    result = await order.sandbox.run(order.sandbox_spec, ["test", "-s", path], timeout=_FILE_SECONDS)
    return result.status == 0


def _encode_like(original: bytes, text: str) -> bytes:
    """Encode text with the line ends of the file that it goes into."""
    data = text.encode(errors="replace")
    is_mostly_crlf = original.count(b"\r\n") * 2 > original.count(b"\n")
    if is_mostly_crlf:
        return data.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")
    return data


# Each tool's docstring is the description that the model reads.
class Read(Struct, forbid_unknown_fields=True, kw_only=True):
    """Read lines of a file."""

    path: str
    start: Annotated[int, Meta(ge=1)] = 1
    lines: Annotated[int, Meta(ge=1)] = 500

    async def __call__(self, order: WorkOrder) -> str:
        last = self.start + self.lines - 1
        return await _shown(order, ["sh", "-c", 'sed -n "$1" < "$2"', "sh", f"{self.start},{last}p", self.path])


class Search(Struct, forbid_unknown_fields=True, kw_only=True):
    """Search files for an extended regular expression."""

    pattern: str
    path: str = "."

    async def __call__(self, order: WorkOrder) -> str:
        skipped = [f"--exclude-dir={name}" for name in (".git", ".venv", "node_modules")]
        return await _shown(order, ["grep", "-rnIE", *skipped, "-e", self.pattern, "--", self.path])


class Edit(Struct, forbid_unknown_fields=True, kw_only=True):
    """Replace the one occurrence of `old` in a file with `new`. Leave `old` out to create a file."""

    path: str
    new: str
    old: str | UnsetType = UNSET

    async def __call__(self, order: WorkOrder) -> str:
        if self.old is UNSET or not self.old:
            return await self._write_whole(order)
        data = await read_bytes(order, self.path)
        old = _encode_like(data, self.old)
        if old not in data:  # the file may mix its line ends
            old = self.old.encode(errors="replace")
        occurrences = data.count(old)
        if occurrences != 1:
            raise ToolError(f"`old` occurs {occurrences} times; it must occur once")
        await write_bytes(order, self.path, data.replace(old, _encode_like(data, self.new)))
        return "Edited."

    async def _write_whole(self, order: WorkOrder) -> str:
        has_content = await _has_content(order, self.path)
        if has_content and self.old is UNSET:
            raise ToolError(f'{self.path} exists. Give `old`, or set it to "" to replace all of the file')
        await rewrite(order, self.path, self.new)
        return "Replaced the whole file." if has_content else "Written."


class Shell(Struct, forbid_unknown_fields=True, kw_only=True):
    """Run a shell command in the workspace. There is no network, and nothing outlives the command."""

    command: str
    timeout: Annotated[float, Meta(gt=0, le=1800)] = 300

    async def __call__(self, order: WorkOrder) -> str:
        return await _shown(order, ["sh", "-c", self.command], self.timeout)


async def rewrite(order: WorkOrder, path: str, text: str) -> None:
    """Write a whole file, keeping its line ends and byte order mark."""
    try:
        original = await read_bytes(order, path)
    except ToolError:
        original = b""
    text = text.removeprefix(_BYTE_ORDER_MARK)
    if original.startswith(_BYTE_ORDER_MARK.encode()):
        text = _BYTE_ORDER_MARK + text
    await write_bytes(order, path, _encode_like(original, text))


Tool = Read | Search | Edit | Shell
TOOLS: dict[str, type[Tool]] = {"read": Read, "search": Search, "edit": Edit, "shell": Shell}


def definitions(order: WorkOrder) -> list[dict[str, Any]]:
    """Returns the tools of this turn, in MCP's shape."""
    listed = []
    for name, tool in TOOLS.items():
        if tool is Edit and order.sandbox_spec.frozen:
            continue
        schema = msgspec.json.schema(tool)["$defs"][tool.__name__]
        listed.append({"name": name, "description": tool.__doc__, "inputSchema": schema})
    if order.tools:
        listed += order.tools.listed
    return listed


def _decode(name: str, arguments: str) -> Tool:
    """Raises ToolError for an unknown argument too, since a call without it would not do what was meant."""
    tool = TOOLS[name]
    try:
        return msgspec.json.decode(arguments, type=tool, strict=False)
    except msgspec.ValidationError as error:
        raise ToolError(f"{error}. Nothing was done. {name} takes: {', '.join(tool.__struct_fields__)}") from error


async def call(order: WorkOrder, name: str, arguments: str) -> str:
    """Returns the tool's result. A mistake of the model's comes back as text, and is not raised."""
    try:
        if name in TOOLS:
            return await _decode(name, arguments)(order)
        if not order.tools:
            raise ToolError(f"there is no tool {name!r}")
        result = await order.tools.call(name, msgspec.json.decode(arguments, type=dict))
        return "\n".join(str(part.get("text", "")) for part in result.get("content", []))[:_SHOWN]
    except (ToolError, ValueError, OSError, msgspec.DecodeError) as error:
        return f"Error: {error}"
