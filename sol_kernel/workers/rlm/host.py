"""Prime Agent's bridge. Every feature is detected by asking for it, never by version."""

from __future__ import annotations

import asyncio
import json
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from sol_kernel.base import runtime
from sol_kernel.base.codes import Degradation, RefusalCode
from sol_kernel.base.refusal import Refusal
from sol_kernel.workers.protocol import EFFORTS

_ANSWER_SECONDS = 30  # the bridge has no timeout of its own


class HostError(Exception):
    @property
    def unsupported(self) -> bool:
        return "not available" in str(self)


def _in_repl() -> bool:
    repl = sys.modules.get("rlm.repl")
    return bool(repl and repl.is_active())


def in_rlm_host() -> bool:
    """A hint only. Programs that a host's kernel starts inherit its variables, but not its bridge."""
    return _in_repl() or ("RLM_DEPTH" in os.environ and ("rlm" in sys.modules or "ipykernel" in sys.modules))


async def request(kind: str, payload: dict[str, Any] | None = None) -> dict[str, Any]:
    try:
        asking = import_module("rlm").host_request(kind, payload or {})
        if _in_repl() and (home := runtime.caller_loop.get()):  # its replies resolve only on the kernel's own loop
            asking = asyncio.wrap_future(asyncio.run_coroutine_threadsafe(asking, home))
        # A busy cell holds that loop up for as long as it likes, so only preflight sets a deadline there.
        return dict(await asyncio.wait_for(asking, None if _in_repl() else _ANSWER_SECONDS))
    except (ImportError, AttributeError, RuntimeError, TimeoutError) as error:
        raise HostError(str(error) or f"the host did not answer {kind}") from error


async def children() -> list[dict[str, Any]]:
    return list((await request("rlm.list_subagents")).get("subagents", []))


def read_transcript(path: Path, offset: int = 0) -> tuple[list[dict[str, Any]], int]:
    """The whole lines after `offset`, and where they end."""
    entries = []
    with suppress(FileNotFoundError), path.open("rb") as file:
        file.seek(offset)
        for line in file:
            if line.endswith(b"\n"):
                offset += len(line)
                with suppress(ValueError):
                    entries += [entry] if isinstance(entry := json.loads(line), dict) else []
    return entries, offset


def last_effort(transcript: Path) -> str | None:
    with suppress(ValueError), transcript.open("rb") as file:
        levels = [json.loads(line).get("thinkingLevel") for line in file if b'"thinking_level_change"' in line]
        return next((level for level in reversed(levels) if level in EFFORTS), None)
    return None


def _own_effort() -> str | None:
    """From the orchestrator's transcript, whose file name need not be its session's id."""
    if not (folder := os.environ.get("RLM_SESSION_DIR")):
        return None
    session = Path(folder)
    sessions = Path(os.environ.get("PRIME_AGENT_CODING_AGENT_DIR") or session.parent.parent) / "sessions"
    for path in (*session.glob("*.jsonl"), *sorted(sessions.rglob("*.jsonl"), key=os.path.getmtime, reverse=True)):
        with suppress(OSError, ValueError, AttributeError), path.open("rb") as file:
            if json.loads(file.readline()).get("id") == session.name or path.parent == session:
                return last_effort(path)
    return None


async def inspect_host(selectors: Sequence[str], min_effort: str | None) -> tuple[list[str], dict[Degradation, str]]:
    """The selectors that the host cannot spawn, and what it lacks."""
    depth, most = (os.environ.get(name, "") for name in ("RLM_DEPTH", "RLM_MAX_DEPTH"))
    if depth.isdigit() and most.isdigit() and int(depth) >= int(most):
        problem = f"This agent is at depth {depth} of {most}, so it cannot start children."
        raise Refusal(RefusalCode.HOST_UNAVAILABLE, problem, "Delegate from the root agent, or raise rlmMaxDepth.")
    lacks = {}
    if (not _in_repl() and "ipykernel" not in sys.modules) or not depth:
        lacks[Degradation.UNKNOWN_RUNTIME] = "the host's kernel is of no known kind"
    if not (effort := await runtime.offload(_own_effort)):
        lacks[Degradation.EFFORT_UNCONFIRMED] = "the orchestrator's effort cannot be read"
    elif min_effort and EFFORTS.index(effort) < EFFORTS.index(min_effort):
        problem = f"The orchestrator's effort is {effort}, below the min_effort of {min_effort} in config.toml."
        raise Refusal(RefusalCode.HOST_UNAVAILABLE, problem, "Raise the thinking level.")
    try:
        async with asyncio.timeout(_ANSWER_SECONDS):
            await children()
            offered = set()
            with suppress(HostError):  # a search may leave out the parent's own model
                offered.add("{provider}/{id}".format_map({"provider": "", "id": "", **await request("model.info")}))
            for selector in selectors:
                found = await request("rlm.find_models", {"query": selector, "limit": 20})
                offered.update(str(model.get("selector")) for model in found.get("models", []))
            if not await can_message():
                lacks[Degradation.RESTART_ONLY] = "the host cannot message a child, so a correction starts a new one"
    except (HostError, TimeoutError) as error:
        problem = f"The host's child registry is unreachable: {str(error) or 'no answer'}."
        raise Refusal(
            RefusalCode.HOST_UNAVAILABLE, problem, "Run this in the host's own kernel, or set another worker."
        ) from error
    return [selector for selector in selectors if selector not in offered], lacks


async def can_message() -> bool:
    try:
        await request("agent_message.send")  # an empty message is turned away, in words that tell
    except HostError as error:
        return not error.unsupported
    return True
