"""Prime Agent's bridge. Every feature is detected by asking for it, never by version."""

from __future__ import annotations

import asyncio
import os
import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from sol_kernel.base import runtime
from sol_kernel.base.codes import Degradation, RefusalCode
from sol_kernel.base.refusal import Refusal
from sol_kernel.workers.protocol import EFFORTS
from sol_kernel.workers.rlm.transcript import orchestrator_effort

_ANSWER_SECONDS = 30  # the bridge has no timeout of its own
_MODELS_PER_SEARCH = 20


class HostError(Exception):
    """The host turned a request down, or did not answer."""


class Unsupported(HostError):
    """This host has no such request."""


class Throttled(HostError):
    """The request came too soon after others, and can be repeated."""

    def __init__(self, message: str, *, seconds: float) -> None:
        super().__init__(message)
        self.seconds = seconds


@dataclass(frozen=True, kw_only=True)
class HostReport:
    not_offered: list[str]  # the selectors that the host cannot spawn
    lacks: dict[Degradation, str]


def _error_for(message: str) -> HostError:
    """The bridge raises a bare RuntimeError for every failure, so only the host's words tell them apart."""
    if "not available" in message:
        return Unsupported(message)
    if pause := re.search(r"retry after (\d+)ms", message):
        return Throttled(message, seconds=int(pause[1]) / 1000)
    return HostError(message)


def _in_repl() -> bool:
    repl = sys.modules.get("rlm.repl")
    return bool(repl and repl.is_active())


def in_rlm_host() -> bool:
    """A hint only. Programs that a host's kernel starts inherit its variables, but not its bridge."""
    return _in_repl() or ("RLM_DEPTH" in os.environ and ("rlm" in sys.modules or "ipykernel" in sys.modules))


async def request(kind: str, payload: dict[str, Any] | None = None) -> dict[str, Any]:
    """Returns the host's answer. Raises HostError."""
    try:
        asking = import_module("rlm").host_request(kind, payload or {})
        if not _in_repl():
            return dict(await asyncio.wait_for(asking, _ANSWER_SECONDS))
        # Here replies resolve only on the kernel's own loop. A busy cell holds that up, so there is no deadline.
        if kernel_loop := runtime.caller_loop.get():
            asking = asyncio.wrap_future(asyncio.run_coroutine_threadsafe(asking, kernel_loop))
        return dict(await asking)
    except (ImportError, AttributeError, RuntimeError, TimeoutError) as error:
        if not str(error):
            raise HostError(f"the host did not answer {kind}") from error
        raise _error_for(str(error)) from error


async def children() -> list[dict[str, Any]]:
    answer = await request("rlm.list_subagents")
    return list(answer.get("subagents", []))


async def can_message() -> bool:
    """Whether the host can pass a message to a child."""
    try:
        await request("agent_message.send")
    except Unsupported:
        return False
    except HostError:  # it knows the request, and turned the empty message down
        return True
    return True


async def inspect_host(selectors: Sequence[str], min_effort: str | None) -> HostReport:
    """Spends nothing. Raises a Refusal if the host cannot start children, or its effort is below `min_effort`."""
    _refuse_if_too_deep()
    lacks = {}
    is_known_kernel = _in_repl() or "ipykernel" in sys.modules
    if not is_known_kernel or not os.environ.get("RLM_DEPTH"):
        lacks[Degradation.UNKNOWN_RUNTIME] = "the host's kernel is of no known kind"
    effort = await runtime.offload(orchestrator_effort)
    if not effort:
        lacks[Degradation.EFFORT_UNCONFIRMED] = "the orchestrator's effort cannot be read"
    elif min_effort and EFFORTS.index(effort) < EFFORTS.index(min_effort):
        problem = f"The orchestrator's effort is {effort}, below the min_effort of {min_effort} in config.toml."
        raise Refusal(RefusalCode.HOST_UNAVAILABLE, problem, "Raise the thinking level.")
    try:
        async with asyncio.timeout(_ANSWER_SECONDS):
            await children()
            offered = await _offered_models(selectors)
            if not await can_message():
                lacks[Degradation.RESTART_ONLY] = "the host cannot message a child, so a correction starts a new one"
    except (HostError, TimeoutError) as error:
        problem = f"The host's child registry is unreachable: {str(error) or 'no answer'}."
        remedy = "Run this in the host's own kernel, or set another worker."
        raise Refusal(RefusalCode.HOST_UNAVAILABLE, problem, remedy) from error
    return HostReport(not_offered=[selector for selector in selectors if selector not in offered], lacks=lacks)


def _refuse_if_too_deep() -> None:
    depth = os.environ.get("RLM_DEPTH", "")
    deepest = os.environ.get("RLM_MAX_DEPTH", "")
    if depth.isdigit() and deepest.isdigit() and int(depth) >= int(deepest):
        problem = f"This agent is at depth {depth} of {deepest}, so it cannot start children."
        raise Refusal(RefusalCode.HOST_UNAVAILABLE, problem, "Delegate from the root agent, or raise rlmMaxDepth.")


async def _offered_models(selectors: Sequence[str]) -> set[str]:
    """Returns the parent's own model, which a search may leave out, and all that a search for each selector finds."""
    offered = set()
    with suppress(HostError):
        parent = await request("model.info")
        offered.add(f"{parent.get('provider', '')}/{parent.get('id', '')}")
    for selector in selectors:
        found = await request("rlm.find_models", {"query": selector, "limit": _MODELS_PER_SEARCH})
        offered.update(str(model.get("selector")) for model in found.get("models", []))
    return offered
