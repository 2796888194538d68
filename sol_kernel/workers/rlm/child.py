"""A child that the RLM host starts for us. It runs unconfined, and its transcript is all that we believe."""

from __future__ import annotations

import asyncio
import re
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec import Struct

from sol_kernel.base import disk, runtime
from sol_kernel.base.codes import Degradation, Ending
from sol_kernel.domain.rounds import Halt, Usage
from sol_kernel.workers.pricing import priced
from sol_kernel.workers.protocol import WorkOrder
from sol_kernel.workers.rlm import host
from sol_kernel.workers.rlm.host import HostError, request

_MESSAGE_LIMIT = 16_000
_POLL_SECONDS = 0.25
_STILL_RUNNING = (Ending.OVER_BUDGET, Ending.COST_LIMIT, Ending.TURN_LIMIT, Ending.FAILED)
QUIET_SECONDS = 20.0  # longer than the host's pauses between retries of a failed call

_BRIEFING = """Work only in this folder, which is your own copy of the project: {folder}
You start elsewhere, so change to it first (`os.chdir`), and use no path outside it. Start no agents.
When you are done, send no message to your parent, and end with the single word DONE."""


class _Child(Struct, kw_only=True):
    name: str
    folder: str = ""
    since: int = 0  # where this round starts in its transcript
    prompt: str = ""  # the digest of what was last sent


async def run(order: WorkOrder) -> Ending:
    file = order.memory / "child.json"
    child = disk.load(file, _Child)
    try:
        if order.adopting:
            if not child or child.prompt != disk.digest(order.prompt):
                raise Halt(Ending.INTERRUPTED, "the kernel died before the child was told")
        else:
            order.meter.check()
            await runtime.offload(order.sandbox.furnish, order.sandbox_spec)
            child = await (_correct(order, child, file) if child else _spawn(order, file))
        order.mark_resumable(await host.can_message())
        return await _follow(order, child)
    except HostError as error:
        order.mark_resumable(False)
        raise Halt(Ending.INTERRUPTED if child and child.folder else Ending.SPAWN_FAILED, str(error)) from error
    except (asyncio.CancelledError, Halt) as stop:
        if not isinstance(stop, Halt) or stop.ending in _STILL_RUNNING:
            order.mark_resumable(False)
            with suppress(HostError, TimeoutError):
                await asyncio.wait_for(request("rlm.delete_subagent", {"target": f"sol-{order.name}"}), 10)
        raise


async def _spawn(order: WorkOrder, file: Path) -> _Child:
    disk.save(file, child := _Child(name=f"sol-{order.name}", prompt=disk.digest(order.prompt)))
    options = {"name": child.name, "model": order.selector} | (
        {"thinking": order.model.effort} if order.model.effort else {}
    )
    prompt = f"{order.prompt}\n\n{_BRIEFING.format(folder=order.sandbox_spec.folder)}"
    handle = await request("rlm.run", {"prompt": prompt, "kwargs": options})
    child.folder = handle["session_dir"]
    disk.save(file, child)
    return child


async def _correct(order: WorkOrder, child: _Child, file: Path) -> _Child:
    child.since, child.prompt = sum(path.stat().st_size for path in _transcripts(child)), disk.digest(order.prompt)
    disk.save(file, child)
    text = order.prompt
    if len(text) > _MESSAGE_LIMIT - 1000:
        (long := order.memory / "correction.md").write_text(text, encoding="utf-8", errors="replace")
        text = f"Read {long}, and do as it says."
    message = f"{text}\n\n{_BRIEFING.format(folder=order.sandbox_spec.folder)}"
    while True:
        try:
            await request(
                "agent_message.send", {"message": message, "receiver_role": "child", "receiver_name": child.name}
            )
            return child
        except HostError as error:
            if not (pause := re.search(r"retry after (\d+)ms", str(error))):
                raise
            await asyncio.sleep(int(pause[1]) / 1000)


def _transcripts(child: _Child) -> list[Path]:
    return sorted(Path(child.folder).glob("*.jsonl"))[:1] if child.folder else []


async def _follow(order: WorkOrder, child: _Child) -> Ending:
    offset, calls, changed = child.since, 0, time.monotonic()
    for path in _transcripts(child):  # its level was set when it started
        order.effort = host.last_effort(path)
    last: dict[str, Any] = {}
    collects = not child.since
    while True:
        row = next((row for row in await host.children() if row.get("session_name") == child.name), None)
        if not row:
            raise HostError("the host no longer knows the child")
        child.folder = child.folder or row["session_dir"]
        # Asked before reading, so that the transcript is whole by then. In a correction the status stays `completed`.
        busy = row.get("status") in ("running", "queued") or (await _is_active(child) if child.since else False)
        for path in _transcripts(child):
            entries, end = host.read_transcript(path, offset)
            for number, entry in enumerate(entries):
                last = _take(order, entry, f"{entry.get('id') or (offset, number)}") or last
                calls += entry.get("message", {}).get("role") == "assistant"
            offset, changed = end, time.monotonic() if entries else changed
        stop = last.get("stopReason") if last.get("role") == "assistant" else None
        quiet = time.monotonic() - changed > QUIET_SECONDS
        if not busy:
            if stop == "error" and (busy is not None or quiet):
                raise Halt.by_provider(str(last.get("errorMessage")))
            if row.get("status") in ("error", "cancelled") or stop in ("aborted", "length"):
                return Ending.FAILED
            if stop == "stop":
                return Ending.FINISHED
            if busy is not None and quiet:
                return Ending.INTERRUPTED if order.adopting else Ending.FAILED
        if stop == "toolUse" or last.get("role") == "toolResult":
            order.meter.check()
            if calls >= order.turns:
                raise Halt(Ending.TURN_LIMIT, f"stopped after {order.turns} turns")
        collects = await _pause(child, collects and bool(busy))


async def _pause(child: _Child, collects: bool) -> bool:
    """Wait on the host's own signal where it has one. Returns whether it has."""
    if collects:
        with suppress(HostError):
            await request("rlm.collect", {"targets": [child.name], "timeout_ms": 1000})
            return True
    await asyncio.sleep(_POLL_SECONDS)
    return False


async def _is_active(child: _Child) -> bool | None:
    with suppress(HostError, LookupError):
        return bool((await request("agent_observe.get", {"target": child.name}))["agent"]["isSessionActive"])
    return None


def _take(order: WorkOrder, entry: dict[str, Any], ref: str) -> dict[str, Any] | None:
    """Note what a transcript entry says, and return its message."""
    if entry.get("type") == "thinking_level_change":
        order.effort = entry.get("thinkingLevel")
    if not isinstance(message := entry.get("message"), dict):
        return None
    if message.get("role") == "assistant":
        used = message.get("usage") or {}
        if message.get("stopReason") != "error" or used.get("totalTokens"):
            fresh, output, read, written = (used.get(name) for name in ("input", "output", "cacheRead", "cacheWrite"))
            # The host reports zero for a model whose price it was never given.
            cost = None if order.model.price else (used.get("cost") or {}).get("total") or None
            usage = (
                Usage(input=fresh, output=output, cache_read=read, cache_write=written, cost=cost)
                if used.get("totalTokens")
                else Usage()
            )
            order.meter.count(usage if cost else priced(order.selector, order.model, usage), ref)
        parts = message.get("content")
        order.text = "".join(p.get("text", "") for p in parts if isinstance(p, dict)) if isinstance(parts, list) else ""
        order.show(order.text or "using a tool")
        if served := message.get("model"):
            order.confirm_model(str(served))
        else:
            order.degradations[Degradation.MODEL_UNCONFIRMED] = "the child's transcript names no model"
    return message
