"""A model called from the kernel, through pydantic-ai. The key never enters the sandbox."""

from __future__ import annotations

import re
from collections.abc import Sequence

import pydantic_ai as ai

from sol_kernel.base import runtime
from sol_kernel.base.codes import Ending
from sol_kernel.base.masking import text_of
from sol_kernel.domain.rounds import Halt
from sol_kernel.workers.builtin import tools
from sol_kernel.workers.builtin.chat import Chat
from sol_kernel.workers.builtin.clients import connect
from sol_kernel.workers.endpoints import endpoint_of
from sol_kernel.workers.protocol import WorkOrder

_WITH_TOOLS = "You work on the code in the current folder, through the tools. When you are done, say so briefly."
_REWRITING = "You edit code. Reply with each changed file in full: its path on one line, then a fenced code block."
_BLOCK = re.compile(r"^(?P<fence>`{3,})[^\n`]*\n(?P<code>.*?)^(?P=fence)[ \t]*$", re.MULTILINE | re.DOTALL)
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
        return f"{order.role}\n\n{_WITH_TOOLS}".strip()
    if order.sandbox_spec.frozen:
        return order.role.strip()
    return f"{order.role}\n\n{_REWRITING}".strip()


async def _use_tools(order: WorkOrder, chat: Chat) -> None:
    """Carry out the model's tool calls until it makes none. Raises Halt at the turn limit."""
    chat.add(ai.UserPromptPart(order.prompt))
    for _ in range(order.turns):
        response = await chat.ask(tools.definitions(order))
        if not response.tool_calls:
            chat.save()
            return
        results = []
        for call in response.tool_calls:
            arguments = call.args_as_json_str()
            order.show(f"{call.tool_name} {arguments}")
            result = await tools.call(order, call.tool_name, arguments)
            results.append(ai.ToolReturnPart(call.tool_name, result, call.tool_call_id))
        chat.add(*results)
    raise Halt(Ending.TURN_LIMIT, f"stopped after {order.turns} turns")


async def _rewrite(order: WorkOrder, chat: Chat) -> None:
    """Show the owned files, and write back those in the reply. Raises Halt if none can be written."""
    listings = await _listings(order)
    chat.add(ai.UserPromptPart("\n\n".join([*listings, order.prompt])))
    await chat.ask()
    chat.save()
    if order.sandbox_spec.frozen:
        return
    rewritten = _files_in(order.text, owned=order.files)
    if not rewritten:
        raise Halt(Ending.FAILED, "the reply holds no owned file in a code block")
    try:
        for path, text in rewritten.items():
            await tools.rewrite(order, path, text)
    except tools.ToolError as error:
        raise Halt(Ending.FAILED, str(error)) from error


async def _listings(order: WorkOrder) -> list[str]:
    """Returns each owned file as its path and a code block. Raises Halt if they are too large together."""
    listings = []
    size = 0
    for path in order.files:
        try:
            text = text_of(await tools.read_bytes(order, path)).replace("\r\n", "\n")
        except tools.ToolError:  # the task may be to create it
            text = ""
        size += len(text) + _CHARACTERS_PER_FILE
        if size > _MAX_REWRITTEN:
            raise Halt(Ending.SPAWN_FAILED, f"the owned files pass {_MAX_REWRITTEN:,} characters, too many to rewrite")
        longest_inside = max(re.findall("`{3,}", text), key=len, default="``")
        fence = longest_inside + "`"
        listings.append(f"{path}\n{fence}\n{text.rstrip()}\n{fence}")
    return listings


def _files_in(reply: str, *, owned: Sequence[str]) -> dict[str, str]:
    """Returns the first code block for each owned file. The line above a block names it, unless only one is owned."""
    files: dict[str, str] = {}
    end_of_last_block = 0
    for block in _BLOCK.finditer(reply):
        prose = reply[end_of_last_block : block.start()].strip()
        end_of_last_block = block.end()
        label = prose.rpartition("\n")[2]
        named = owned if len(owned) == 1 else [path for path in owned if path in label]
        if named:
            files.setdefault(max(named, key=len), block["code"])
    return files
