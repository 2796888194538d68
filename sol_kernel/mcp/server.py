"""Answers the protocol's requests."""

from __future__ import annotations

import os
import threading
import time
from importlib import import_module, metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any

import anyio
import mcp_types as types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server

from sol_kernel.base.advice import Voice
from sol_kernel.base.codes import RefusalCode
from sol_kernel.base.places import find_checkout
from sol_kernel.base.refusal import Refusal
from sol_kernel.mcp import tools, values
from sol_kernel.serving.status import Status

if TYPE_CHECKING:
    from sol_kernel.serving.call import Call
    from sol_kernel.serving.desk import Desk

_PROGRESS_SECONDS = 2
# The starts of these clients' names. Given structured content, they keep a result's text from the model.
# OpenCode does so in some releases.
_HIDE_THE_TEXT = ("claude-code", "codex", "opencode", "visual studio code")

Context = ServerRequestContext[Any, Any]


class ToolServer:
    def __init__(self, folder: Path, *, patience: float, text_only: bool) -> None:
        self.desk: Desk | None = None  # until the first call
        self._folder = folder
        self._patience = patience
        self._text_only = text_only
        self._opening = threading.Lock()
        self.protocol: Server[Any] = Server(
            "sol-kernel",
            version=metadata.version("sol-kernel"),
            instructions=tools.INSTRUCTIONS,
            on_list_tools=self._list,
            on_call_tool=self._call,
        )

    async def _list(self, _context: Context, _params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[types.Tool.model_validate(tool) for tool in tools.listing()])

    async def _call(self, context: Context, params: types.CallToolRequestParams) -> types.CallToolResult:
        began = time.monotonic()
        try:
            given = values.checked(params.name, params.arguments or {})
            desk = await anyio.to_thread.run_sync(self._open_desk)
        except Refusal as refusal:
            return self._result(context, refusal.worded(Voice.TOOLS), refusal.as_facts(Voice.TOOLS), is_error=True)
        calls: list[Call] = []
        patience = max(0, self._patience - (time.monotonic() - began))
        async with anyio.create_task_group() as reporting:
            reporting.start_soon(_report_progress, context, params.name, calls, began)
            reply = await desk.serve(params.name, given, patience=patience, on_call=calls.append)
            reporting.cancel_scope.cancel()
        # A part is asked for to be read, so no client must have facts to show in its place.
        is_a_part = "show" in given and reply.status in (Status.CLEAR, Status.BLOCKED)
        facts = None if is_a_part else reply.facts
        return self._result(context, reply.text, facts, is_error=reply.status is Status.REFUSED)

    def _open_desk(self) -> Desk:
        """Raises a Refusal while the folder is in no project."""
        with self._opening:
            checkout = find_checkout(self._folder)
            if not self._folder.is_dir() or not any((checkout / mark).exists() for mark in (".git", "sol.toml")):
                problem = f"The server was started for {self._folder}, which is in no git checkout and has no sol.toml."
                remedy = "Ask the user to start it as `sol-kernel mcp --project FOLDER`."
                raise Refusal(RefusalCode.CHECKOUT_UNAVAILABLE, problem, remedy)
            os.chdir(checkout)  # so that every path in a call is read from the root
            if not self.desk:
                self.desk = import_module("sol_kernel.mcp.handlers").desk_for(checkout)
            assert self.desk
            return self.desk

    def _result(
        self, context: Context, text: str, facts: dict[str, Any] | None, *, is_error: bool
    ) -> types.CallToolResult:
        client = context.session.client_params
        hides_the_text = client and client.client_info.name.casefold().startswith(_HIDE_THE_TEXT)
        # A file's name may hold bytes that are not UTF-8, and JSON cannot carry those.
        content = types.TextContent(type="text", text=text.encode(errors="backslashreplace").decode())
        if facts is None or hides_the_text or self._text_only:
            return types.CallToolResult(content=[content], is_error=is_error)
        return types.CallToolResult(content=[content], structured_content=facts, is_error=is_error)


async def _report_progress(context: Context, tool: str, calls: list[Call], began: float) -> None:
    """Until it is cancelled. The SDK sends nothing to a client that gave no token."""
    while True:
        subject = calls[0].subject if calls else None
        record = await anyio.to_thread.run_sync(getattr, subject, "record", None)  # a batch has none
        message = f"{record.id}: {record.stage}" if record else f"{tool}: running"
        await context.session.report_progress(time.monotonic() - began, message=message)
        await anyio.sleep(_PROGRESS_SECONDS)
