"""A child that the RLM host starts for us. It runs unconfined, and its transcript is all that we believe."""

from __future__ import annotations

import asyncio
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from sol_kernel.base import disk, runtime
from sol_kernel.base.codes import Degradation, Ending
from sol_kernel.domain.rounds import Halt, Usage
from sol_kernel.workers.pricing import priced
from sol_kernel.workers.protocol import WorkOrder
from sol_kernel.workers.rlm import host, transcript
from sol_kernel.workers.rlm.host import HostError, Throttled, request

_LONGEST_CORRECTION = 15_000  # characters; the host takes messages of 16,384, and the briefing needs room
_POLL_SECONDS = 0.25
_COLLECT_MILLISECONDS = 1000
_DELETE_SECONDS = 10
_STILL_RUNNING = (Ending.OVER_BUDGET, Ending.COST_LIMIT, Ending.TURN_LIMIT, Ending.FAILED)  # after a Halt with these
QUIET_SECONDS = 20.0  # longer than the host's pauses between retries of a failed call

_LAST_WORD = "DONE"
_BRIEFING = """Work only in this folder, which is your own copy of the project: {folder}
You start elsewhere, so change to it first (`os.chdir`), and use no path outside it. Start no agents.
When you are done, send no message to your parent, and end with the single word {last_word}."""


class _Child(Struct, kw_only=True):
    name: str
    folder: str = ""
    since: int = 0  # where this round starts in its transcript
    prompt: str = ""  # the digest of what was last sent

    def transcript(self) -> Path | None:
        if not self.folder:
            return None
        return min(Path(self.folder).glob("*.jsonl"), default=None)


async def run(order: WorkOrder) -> Ending:
    child = disk.load(_child_file(order), _Child)
    try:
        child = await _begin_round(order, child)
        order.mark_resumable(await host.can_message())
        ending = await _Follower(order, child).follow()
        if order.reply_file:
            order.text = await runtime.offload(_written_reply, order, order.sandbox_spec.folder / order.reply_file)
        return ending
    except HostError as error:
        order.mark_resumable(False)
        was_started = child and child.folder
        raise Halt(Ending.INTERRUPTED if was_started else Ending.SPAWN_FAILED, str(error)) from error
    except asyncio.CancelledError:
        await _delete_child(order)
        raise
    except Halt as halt:
        if halt.ending in _STILL_RUNNING:
            await _delete_child(order)
        raise


def _written_reply(order: WorkOrder, path: Path) -> str:
    """Returns the file's text. Without the file, the child's last words, unless they only say that it is done."""
    if not path.is_file():
        return "" if order.text.strip(" \n.*") == _LAST_WORD else order.text
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return file.read(order.room_for_words)


def _child_file(order: WorkOrder) -> Path:
    return order.memory / "child.json"


def _child_name(order: WorkOrder) -> str:
    return f"sol-{order.name}"


def _with_briefing(order: WorkOrder, text: str) -> str:
    return f"{text}\n\n{_BRIEFING.format(folder=order.sandbox_spec.folder, last_word=_LAST_WORD)}"


async def _begin_round(order: WorkOrder, child: _Child | None) -> _Child:
    """Returns the child, once it has this round's prompt. Raises Halt and HostError."""
    if order.adopting:
        if not child or child.prompt != disk.digest(order.prompt):
            raise Halt(Ending.INTERRUPTED, "the kernel died before the child was told")
        return child
    order.meter.check()
    await runtime.offload(order.sandbox.furnish, order.sandbox_spec)
    if not child:
        return await _spawn(order)
    await _correct(order, child)
    return child


async def _spawn(order: WorkOrder) -> _Child:
    child = _Child(name=_child_name(order), prompt=disk.digest(order.prompt))
    disk.save(_child_file(order), child)  # first, so that it can be found after a crash
    options = {"name": child.name, "model": order.selector}
    if order.model.effort:
        options["thinking"] = order.model.effort
    handle = await request("rlm.run", {"prompt": _with_briefing(order, order.prompt), "kwargs": options})
    child.folder = handle["session_dir"]
    disk.save(_child_file(order), child)
    return child


async def _correct(order: WorkOrder, child: _Child) -> None:
    path = child.transcript()
    child.since = path.stat().st_size if path else 0
    child.prompt = disk.digest(order.prompt)
    disk.save(_child_file(order), child)
    text = order.prompt
    if len(text) > _LONGEST_CORRECTION:
        file = order.memory / "correction.md"
        file.write_text(text, encoding="utf-8", errors="replace")
        text = f"Read {file}, and do as it says."
    message = {"message": _with_briefing(order, text), "receiver_role": "child", "receiver_name": child.name}
    while True:
        try:
            await request("agent_message.send", message)
            return
        except Throttled as throttled:
            await asyncio.sleep(throttled.seconds)


async def _delete_child(order: WorkOrder) -> None:
    order.mark_resumable(False)
    with suppress(HostError, TimeoutError):
        await asyncio.wait_for(request("rlm.delete_subagent", {"target": _child_name(order)}), _DELETE_SECONDS)


class _Follower:
    """Reads a child's transcript as it grows, until the round is over."""

    def __init__(self, order: WorkOrder, child: _Child) -> None:
        self._order = order
        self._child = child
        self._is_correction = child.since > 0
        self._can_collect = not self._is_correction  # the host signals the end of the first round alone
        self._offset = child.since
        self._last_news = time.monotonic()
        self._last_message: dict[str, Any] = {}
        self._calls = 0

    async def follow(self) -> Ending:
        """Returns how the round ended. Raises Halt at a limit or a provider's failure, and HostError."""
        if path := self._child.transcript():  # its level was set when it started
            self._order.effort = transcript.last_effort(path)
        while True:
            status = await self._status()
            busy = await self._is_busy(status)  # before reading, so that the transcript is whole if it is not
            self._read_on()
            if not busy:
                ending = self._ending(status, known_idle=busy is not None)
                if ending:
                    return ending
                self._can_collect = False
            self._check_limits()
            await self._pause()

    async def _status(self) -> str | None:
        for row in await host.children():
            if row.get("session_name") == self._child.name:
                self._child.folder = self._child.folder or row["session_dir"]
                return row.get("status")
        raise HostError("the host no longer knows the child")

    async def _is_busy(self, status: str | None) -> bool | None:
        """Returns None if the host cannot tell."""
        if status in ("running", "queued"):
            return True
        if not self._is_correction:
            return False
        with suppress(HostError, LookupError):  # in a correction the status stays `completed`
            seen = await request("agent_observe.get", {"target": self._child.name})
            return bool(seen["agent"]["isSessionActive"])
        return None

    def _read_on(self) -> None:
        path = self._child.transcript()
        if not path:
            return
        excerpt = transcript.read_from(path, self._offset)
        for number, entry in enumerate(excerpt.entries):
            self._take(entry, ref=str(entry.get("id") or (self._offset, number)))
            self._last_news = time.monotonic()
        self._offset = excerpt.end

    def _take(self, entry: dict[str, Any], *, ref: str) -> None:
        if entry.get("type") == "thinking_level_change":
            self._order.effort = entry.get("thinkingLevel")
        message = entry.get("message")
        if not message or not isinstance(message, dict):
            return
        self._last_message = message
        if message.get("role") == "assistant":
            self._calls += 1
            _count_call(self._order, message, ref)
            _note_reply(self._order, message)

    @property
    def _stop_reason(self) -> str | None:
        """Why the model stopped, if its reply is the last message."""
        if self._last_message.get("role") != "assistant":
            return None
        return self._last_message.get("stopReason")

    def _ending(self, status: str | None, *, known_idle: bool) -> Ending | None:
        """Returns how the round ended, or None if it may still go on. Raises Halt for a provider's failure."""
        quiet = time.monotonic() - self._last_news > QUIET_SECONDS
        if self._stop_reason == "error" and (known_idle or quiet):
            # The transcript has the provider's words, and no status code.
            raise Halt.by_provider(str(self._last_message.get("errorMessage")))
        if status in ("error", "cancelled") or self._stop_reason in ("aborted", "length"):
            return Ending.FAILED
        if self._stop_reason == "stop":
            return Ending.FINISHED
        if known_idle and quiet:
            return Ending.INTERRUPTED if self._order.adopting else Ending.FAILED
        return None

    def _check_limits(self) -> None:
        """Raises Halt if the child is going to make another call, and may not."""
        if self._stop_reason == "toolUse" or self._last_message.get("role") == "toolResult":
            self._order.meter.check()
            if self._calls >= self._order.turns:
                raise Halt(Ending.TURN_LIMIT, f"stopped after {self._order.turns} turns")

    async def _pause(self) -> None:
        """Wait for the host's own signal where it has one, and otherwise for a moment."""
        if self._can_collect:
            try:
                await request("rlm.collect", {"targets": [self._child.name], "timeout_ms": _COLLECT_MILLISECONDS})
                return
            except HostError:
                self._can_collect = False
        await asyncio.sleep(_POLL_SECONDS)


def _count_call(order: WorkOrder, reply: dict[str, Any], ref: str) -> None:
    used = reply.get("usage") or {}
    if used.get("totalTokens"):
        order.meter.count(_usage(order, used), ref)
    elif reply.get("stopReason") != "error":  # a failed call without tokens was not charged
        order.meter.count(Usage(), ref)


def _usage(order: WorkOrder, used: dict[str, Any]) -> Usage:
    """Returns the tokens, at the operator's price, else the host's, else the published one."""
    tokens = Usage(
        input=used.get("input"),
        output=used.get("output"),
        cache_read=used.get("cacheRead"),
        cache_write=used.get("cacheWrite"),
    )
    reported = (used.get("cost") or {}).get("total")  # zero for a model whose price the host was never given
    if reported and not order.model.price:
        return replace(tokens, cost=reported)
    return priced(order.selector, order.model, tokens)


def _note_reply(order: WorkOrder, reply: dict[str, Any]) -> None:
    """Keep the reply's text. Raises Halt if another model sent it."""
    content = reply.get("content")
    parts = content if isinstance(content, list) else []
    order.text = "".join(part.get("text", "") for part in parts if isinstance(part, dict))
    order.show(order.text or "using a tool")
    order.step("words", order.text)
    if served := reply.get("model"):
        order.confirm_model(str(served))
    else:
        order.degradations[Degradation.MODEL_UNCONFIRMED] = "the child's transcript names no model"
