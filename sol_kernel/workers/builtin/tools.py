"""The builtin worker's tools. Each is a command in the sandbox, so none can reach what the worker may not."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from typing import Annotated, Any

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType

from sol_kernel.base import disk, runtime
from sol_kernel.base.excerpts import clip_output
from sol_kernel.base.fence import clip
from sol_kernel.base.masking import Masker, text_of
from sol_kernel.base.terminal import plain_text
from sol_kernel.sandbox.process import ExecResult, Output
from sol_kernel.workers.builtin import editing, files
from sol_kernel.workers.builtin.files import FILE_SECONDS, ToolError
from sol_kernel.workers.builtin.reading import SHOWN, page_of
from sol_kernel.workers.protocol import WorkOrder

_KEPT_OUTPUT = 1 << 20  # bytes of a command's output, among which its failures are looked for
_PACKAGE_RESULT = 40_000  # characters, since its author decides what the model needs
_LONGEST_FOUND_LINE = 300
_NAME_LENGTH = 6
_USUAL_LINES = 500
_USUAL_SECONDS = 300
_MOST_SECONDS = 1800
_NOTHING_FOUND = 1  # grep's status
_IN_BASH = 'command -v bash >/dev/null && exec bash -c "$1"; exec sh -c "$1"'
# Narrow, since a file that the model prints must come through whole.
_PASSED_TEST = re.compile(
    r"^(?:\S+::.* PASSED(?: +\[ *\d+%\])?"  # pytest
    r"|test.* \.\.\. ok"  # unittest and cargo
    r"| *--- PASS: \S+ \([\d.]+s\))\n",  # go
    re.MULTILINE,
)
_MOST_PASSES_LISTED = 20
_SKIPPED_FOLDERS = (".git", ".venv", "node_modules")


async def _run(order: WorkOrder, argv: Sequence[str], timeout: float) -> tuple[ExecResult, str]:
    """Returns how a command ended, and its output, plain and masked."""
    result = await order.sandbox.run(order.sandbox_spec, argv, timeout=timeout, output=Output(_KEPT_OUTPUT))
    return result, await runtime.offload(_plain, result.output, order.masker)


def _plain(output: Output, masker: Masker) -> str:
    """The escapes go first, since one in the middle of a secret would hide it."""
    if not output.dropped:
        return masker.mask(plain_text(text_of(output.head + output.tail)))
    head, tail = (plain_text(text_of(end)).encode() for end in (output.head, output.tail))
    return masker.mask_ends(head, output.dropped, tail)


def _shortened(output: str) -> str:
    """A long list of tests that passed is only counted, since the model pays for it again with each request."""
    rest, passes = _PASSED_TEST.subn("", output)
    if passes > _MOST_PASSES_LISTED:
        output = f"{rest.rstrip()}\n[{passes} lines of tests that passed are left out]"
    return clip_output(output, SHOWN)


def _with_ending(text: str, result: ExecResult) -> str:
    text = text.rstrip("\n")
    if result.stopped:
        return f"{text}\n[stopped at the {result.stopped}]"
    if result.status:
        return f"{text}\n[exit status {result.status}]"
    return text or "[no output]"


async def _set_aside(order: WorkOrder, text: str) -> str:
    """Save an output that is too long in the sandbox's home. Returns the line that tells the model where."""
    path = f"~/output-{disk.digest(text)[:_NAME_LENGTH]}"
    try:
        await files.write_bytes(order, path, text.encode())
    except ToolError:
        return "[cut; narrow the command to see the rest]"
    return f"[cut; read or search {path} for the rest]"


# Each tool's docstring is the description that the model reads, with every request.
class Read(Struct, forbid_unknown_fields=True, kw_only=True):
    """Read a file, with line numbers."""

    path: str
    start: Annotated[int, Meta(ge=0)] = 1
    lines: Annotated[int, Meta(ge=0)] = _USUAL_LINES

    async def __call__(self, order: WorkOrder) -> str:
        try:
            data = await files.read_start(order, self.path)
        except ToolError:
            folder = files.in_sandbox(order, self.path)
            result, names = await _run(order, ["ls", "-Ap", "--", f"{folder}/"], FILE_SECONDS)
            if result.status != 0 or not folder:
                raise
            return f"[a folder, with:]\n{clip(names, SHOWN)}".rstrip()
        # Models count from 0 as often as from 1, and give 0 for what they do not care about.
        start = self.start or 1
        wanted = range(start, start + (self.lines or _USUAL_LINES))
        return await runtime.offload(page_of, self.path, data, wanted, order.masker)


class Search(Struct, forbid_unknown_fields=True, kw_only=True):
    """Search files for an extended regex."""

    pattern: str
    path: str = "."

    async def __call__(self, order: WorkOrder) -> str:
        skipped = [f"--exclude-dir={name}" for name in _SKIPPED_FOLDERS]
        argv = ["grep", "-rnIE", *skipped, "-e", self.pattern, "--", files.in_sandbox(order, self.path)]
        result, text = await _run(order, argv, FILE_SECONDS)
        if result.status == _NOTHING_FOUND and not text:
            return "[no match]"
        lines = [
            line[:_LONGEST_FOUND_LINE] + "[...]" if line[_LONGEST_FOUND_LINE:] else line for line in text.split("\n")
        ]
        found = "\n".join(lines)
        if len(found) > SHOWN:
            found = found[: found.rindex("\n", 0, SHOWN) + 1] + await _set_aside(order, text)
        return _with_ending(found, result)


class Edit(Struct, forbid_unknown_fields=True, kw_only=True):
    """Replace the text `old` with `new`. Omit `old` to create a file."""

    path: str
    old: str | UnsetType = UNSET
    new: str
    replace_all: bool = False

    async def __call__(self, order: WorkOrder) -> str:
        if self.old is UNSET or not self.old:
            data = await files.read_if_there(order, self.path)
            if data and self.old is UNSET:
                raise ToolError(f'{self.path} exists. Give `old`, or set it to "" to replace all of the file')
            edited = await runtime.offload(editing.write_whole, self.path, data, self.new)
        else:
            data = await files.read_bytes(order, self.path)
            edited = await runtime.offload(
                editing.edit,
                self.path,
                data,
                old=self.old,
                new=self.new,
                everywhere=self.replace_all,
                masker=order.masker,
            )
        await files.write_bytes(order, self.path, edited.data)
        return order.masker.mask(edited.told)


class Shell(Struct, forbid_unknown_fields=True, kw_only=True):
    """Run a bash command. No network; no process outlives it. timeout is in seconds."""

    command: str
    timeout: Annotated[float, Meta(ge=0)] = _USUAL_SECONDS

    async def __call__(self, order: WorkOrder) -> str:
        timeout = min(self.timeout or _USUAL_SECONDS, _MOST_SECONDS)
        result, text = await _run(order, ["sh", "-c", _IN_BASH, "sh", self.command], timeout)
        short = await runtime.offload(_shortened, text)
        if short != text:
            short = f"{short.rstrip()}\n{await _set_aside(order, text)}"
        return _with_ending(short, result)


Tool = Read | Search | Edit | Shell
TOOLS: dict[str, type[Tool]] = {"read": Read, "search": Search, "edit": Edit, "shell": Shell}


def definitions(order: WorkOrder) -> list[dict[str, Any]]:
    """Returns the tools of this turn, in MCP's shape."""
    listed = [_definition(name) for name, tool in TOOLS.items() if not (tool is Edit and order.sandbox_spec.frozen)]
    if order.tools:
        listed += order.tools.listed
    return listed


@functools.cache
def _definition(name: str) -> dict[str, Any]:
    """It has only the names and types of the arguments. A mistake in one is explained when it is made."""
    tool = TOOLS[name]
    full = msgspec.json.schema(tool)["$defs"][tool.__name__]
    properties = {field: {"type": schema["type"]} for field, schema in full["properties"].items()}
    schema = {"type": "object", "properties": properties, "required": full["required"]}
    return {"name": name, "description": tool.__doc__, "inputSchema": schema}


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
        return "\n".join(str(part.get("text", "")) for part in result.get("content", []))[:_PACKAGE_RESULT]
    except (ToolError, ValueError, OSError, msgspec.DecodeError) as error:
        return clip(order.masker.mask(f"Error: {error}"), SHOWN)
