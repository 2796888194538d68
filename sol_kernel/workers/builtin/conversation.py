"""A model called from the kernel, through pydantic-ai. The key never enters the sandbox."""

from __future__ import annotations

import re
from collections.abc import Sequence

import pydantic_ai as ai

from sol_kernel.base import runtime
from sol_kernel.base.code_blocks import as_code_block
from sol_kernel.base.codes import Ending
from sol_kernel.domain.rounds import Halt
from sol_kernel.workers.builtin import files, tools
from sol_kernel.workers.builtin.chat import Chat
from sol_kernel.workers.builtin.clients import connect
from sol_kernel.workers.builtin.files import TextFile, ToolError
from sol_kernel.workers.endpoints import endpoint_of
from sol_kernel.workers.protocol import WorkOrder

_WITH_TOOLS = "You work on the code in the current folder, through the tools. When you are done, say so briefly."
# Small models answer in prose unless one of these two is the last thing that they read.
_FIRST_STEP = (
    "Code in a reply changes nothing, so make each change with a tool call. "
    "Start now, with a tool call that reads the code concerned."
)
_READING = "You read the code in the current folder, through the tools. It cannot be changed."
_REPLY_WITH_FILES = "Now make the change, and reply with each changed file in full."
_REWRITING = "You edit code. Reply with each changed file in full: its path on one line, then a fenced code block."
_BLOCK = re.compile(r"^(?P<fence>`{3,})[^\n`]*\n(?P<code>.*?)^(?P=fence)[ \t]*$", re.MULTILINE | re.DOTALL)
_OPENED_BLOCK = re.compile(r"^`{3,}[^\n`]*\n(?P<first_line>[^\n]*)", re.MULTILINE)
_MAX_REWRITTEN = 400_000  # characters
_CHARACTERS_PER_FILE = 4000  # counted beside its text, which bounds the number of files too


async def run(order: WorkOrder) -> Ending:
    endpoint = endpoint_of(order.selector, order.model)
    assert endpoint
    client = await runtime.offload(connect, endpoint, order.model_id, effort=order.model.effort)
    try:
        chat = Chat(order, client, instructions=_instructions(order))
        if order.model.tools:
            await _use_tools(order, chat)
        else:
            await _rewrite(order, chat)
    finally:
        await client.close()
    return Ending.FINISHED


def _instructions(order: WorkOrder) -> str:
    if order.model.tools:
        return f"{order.role}\n\n{_READING if order.sandbox_spec.frozen else _WITH_TOOLS}".strip()
    if order.sandbox_spec.frozen:
        return order.role.strip()
    return f"{order.role}\n\n{_REWRITING}".strip()


async def _use_tools(order: WorkOrder, chat: Chat) -> None:
    """Carry out the model's tool calls until it makes none. Raises Halt at the turn limit."""
    if chat.is_new:
        has_its_own_way = order.role or order.sandbox_spec.frozen
        prompt = order.prompt if has_its_own_way else f"{order.prompt}\n\n{_FIRST_STEP}"
        chat.say(prompt, preface=await runtime.offload(order.briefing))
    else:
        chat.say(order.prompt)
    for _ in range(order.turns):
        response = await chat.ask(tools.definitions(order))
        if not response.tool_calls:
            chat.save()
            return
        results = []
        for call in response.tool_calls:
            order.step("call", _spelled_out(call), tool=call.tool_name)
            result = await tools.call(order, call.tool_name, call.args_as_json_str())
            order.step("result", result, tool=call.tool_name)
            results.append(ai.ToolReturnPart(call.tool_name, result, call.tool_call_id))
        chat.add(*results)
    raise Halt(Ending.TURN_LIMIT, f"stopped after {order.turns} turns")


def _spelled_out(call: ai.ToolCallPart) -> str:
    """Its arguments without JSON's escapes, which are hard to read, and would hide the shape of a secret."""
    return "\n".join(f"{name}: {value}" for name, value in call.args_as_dict().items())


async def _rewrite(order: WorkOrder, chat: Chat) -> None:
    """Show the owned files, and write back those in the reply. Raises Halt if none can be written."""
    listings = await _listings(order)
    closing = [] if order.sandbox_spec.frozen else [_REPLY_WITH_FILES]
    chat.say("\n\n".join([*listings, order.prompt, *closing]))
    await chat.ask(join=_joined)
    chat.save()
    if order.sandbox_spec.frozen:
        return
    rewritten = _files_in(order.text, owned=order.files)
    if not rewritten:
        raise Halt(Ending.FAILED, "the reply holds no owned file in a code block")
    try:
        for path, text in rewritten.items():
            before = TextFile.of(await files.read_if_there(order, path))
            await files.write_bytes(order, path, before.rewritten(text))
    except ToolError as error:
        raise Halt(Ending.FAILED, str(error)) from error


def _joined(unfinished: str, sequel: str) -> str:
    """One reply from two. A code block that was cut off is dropped if the model starts it again."""
    closed = max((block.end() for block in _BLOCK.finditer(unfinished)), default=0)
    cut = _OPENED_BLOCK.search(unfinished, closed)
    again = _OPENED_BLOCK.search(sequel)
    if cut and again and _BLOCK.search(sequel) and again["first_line"].startswith(cut["first_line"]):
        return unfinished[: cut.start()] + sequel
    if cut and again and not sequel[: again.start()].strip() and not again[0].startswith("```\n"):
        return unfinished + sequel[again.start("first_line") :]  # it goes on, but in a block of its own
    return unfinished + sequel


async def _listings(order: WorkOrder) -> list[str]:
    """Returns each owned file as its path and a code block. Raises Halt if they are too large together."""
    listings = []
    size = 0
    for path in order.files:
        try:
            text = files.as_shown(TextFile.of(await files.read_bytes(order, path)).text)
        except ToolError:  # the task may be to create it
            text = ""
        size += len(text) + _CHARACTERS_PER_FILE
        if size > _MAX_REWRITTEN:
            raise Halt(Ending.SPAWN_FAILED, f"the owned files pass {_MAX_REWRITTEN:,} characters, too many to rewrite")
        listings.append(f"{path}\n{as_code_block(text)}")
    return listings


def _files_in(reply: str, *, owned: Sequence[str]) -> dict[str, str]:
    """Returns the first code block for each owned file. The line above a block names it, unless only one is owned."""
    texts: dict[str, str] = {}
    end_of_last_block = 0
    for block in _BLOCK.finditer(reply):
        prose = reply[end_of_last_block : block.start()].strip()
        end_of_last_block = block.end()
        label = prose.rpartition("\n")[2]
        named = owned if len(owned) == 1 else [path for path in owned if path in label]
        if named:
            texts.setdefault(max(named, key=len), block["code"])
    return texts
