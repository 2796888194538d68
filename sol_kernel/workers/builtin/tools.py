"""The builtin worker's tools. Each is a command in the sandbox, so none can reach what the worker may not."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated, Any

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType

from sol_kernel.base.masking import text_of
from sol_kernel.sandbox.process import Output
from sol_kernel.workers.protocol import WorkOrder

_SHOWN, _EDITABLE = 40_000, 20_000_000


class ToolError(Exception):
    pass


async def _shown(order: WorkOrder, argv: Sequence[str], timeout: float = 60) -> str:
    ran = await order.sandbox.run(order.sandbox_spec, argv, timeout=timeout, output=Output(_SHOWN))
    end = f"\n[stopped at the {ran.stopped}]" if ran.stopped else f"\n[exit status {ran.status}]" if ran.status else ""
    return ran.output.text(order.masker) + end or "[no output]"


async def read_bytes(order: WorkOrder, path: str) -> bytes:
    ran = await order.sandbox.run(order.sandbox_spec, ["cat", "--", path], timeout=60, output=Output(_EDITABLE))
    if ran.status != 0 or ran.output.dropped:
        raise ToolError(text_of(ran.output.head[:300]) if ran.status else f"{path} is too large to edit")
    return ran.output.head + ran.output.tail


async def write_bytes(order: WorkOrder, path: str, data: bytes) -> None:
    argv = ["sh", "-c", 'mkdir -p -- "$(dirname -- "$1")" && cat > "$1"', "sh", path]
    if (ran := await order.sandbox.run(order.sandbox_spec, argv, timeout=60, feed=data)).status != 0:
        raise ToolError(text_of(ran.output.head[:300]))


def like(original: bytes, text: str) -> bytes:
    """Encode text with the line ends of the file that it goes into."""
    data = text.encode(errors="replace")
    crlf = original.count(b"\r\n") * 2 > original.count(b"\n")
    return data.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n") if crlf else data


class Read(Struct, forbid_unknown_fields=True, kw_only=True):
    """Read lines of a file."""

    path: str
    start: Annotated[int, Meta(ge=1)] = 1
    lines: Annotated[int, Meta(ge=1)] = 500

    async def __call__(self, order: WorkOrder) -> str:
        return await _shown(
            order, ["sh", "-c", 'sed -n "$1" < "$2"', "sh", f"{self.start},{self.start + self.lines - 1}p", self.path]
        )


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
            has_content = (
                await order.sandbox.run(order.sandbox_spec, ["test", "-s", self.path], timeout=60)
            ).status == 0
            if has_content and self.old is UNSET:
                raise ToolError(f'{self.path} exists. Give `old`, or set it to "" to replace all of the file')
            await rewrite(order, self.path, self.new)
            return "Replaced the whole file." if has_content else "Written."
        data = await read_bytes(order, self.path)
        old = like(data, self.old) if like(data, self.old) in data else self.old.encode(errors="replace")
        if (found := data.count(old)) != 1:
            raise ToolError(f"`old` occurs {found} times; it must occur once")
        await write_bytes(order, self.path, data.replace(old, like(data, self.new)))
        return "Edited."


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
    mark = "\ufeff" * original.startswith("\ufeff".encode())
    await write_bytes(order, path, like(original, mark + text.removeprefix("\ufeff")))


TOOLS: dict[str, type[Read | Search | Edit | Shell]] = {"read": Read, "search": Search, "edit": Edit, "shell": Shell}


def definitions(order: WorkOrder) -> list[dict[str, Any]]:
    """The tools of this turn, in MCP's shape."""
    own = [
        {"name": name, "description": tool.__doc__, "inputSchema": msgspec.json.schema(tool)["$defs"][tool.__name__]}
        for name, tool in TOOLS.items()
        if not (order.sandbox_spec.frozen and tool is Edit)
    ]
    return own + (order.tools.listed if order.tools else [])


def _decode(name: str, arguments: str) -> Read | Search | Edit | Shell:
    """An argument under another name is an error: passing over it would do something else than was meant."""
    tool = TOOLS[name]
    try:
        return msgspec.json.decode(arguments, type=tool, strict=False)
    except msgspec.ValidationError as error:
        raise ToolError(f"{error}. Nothing was done. {name} takes: {', '.join(tool.__struct_fields__)}") from error


async def call(order: WorkOrder, name: str, arguments: str) -> str:
    """A mistake of the model's comes back to it as text."""
    try:
        if name in TOOLS:
            return await _decode(name, arguments)(order)
        if not order.tools:
            raise ToolError(f"there is no tool {name!r}")
        result = await order.tools.call(name, msgspec.json.decode(arguments, type=dict))
        return "\n".join(str(part.get("text", "")) for part in result.get("content", []))[:_SHOWN]
    except (ToolError, ValueError, OSError, msgspec.DecodeError) as error:
        return f"Error: {error}"
