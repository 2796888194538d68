"""A coding agent, spoken to over the Agent Client Protocol. Each round starts it anew and loads its session."""

from __future__ import annotations

import asyncio
import secrets
from contextlib import suppress
from typing import Any

from acp import PROTOCOL_VERSION, RequestError
from msgspec import Struct
from msgspec.structs import replace

from sol_kernel.base import disk, runtime
from sol_kernel.base.codes import Degradation, Ending
from sol_kernel.domain.rounds import Halt, Usage
from sol_kernel.sandbox.rpc import Peer, PeerError, peer
from sol_kernel.workers.acp.launch import AgentLaunch, launch_for
from sol_kernel.workers.acp.profiles import PROFILES, Profile
from sol_kernel.workers.pricing import priced
from sol_kernel.workers.protocol import WorkOrder

_SETUP_SECONDS = 120
_ENDINGS = {"end_turn": Ending.FINISHED, "max_turn_requests": Ending.TURN_LIMIT}


class _Memory(Struct, kw_only=True):
    session: str = ""
    charged: float = 0  # the agent's running total


async def run(order: WorkOrder) -> Ending:
    profile = PROFILES[order.model.agent or ""]
    talk = _Conversation(order, profile)
    async with (
        launch_for(order, profile) as launch,
        peer(order.sandbox, launch.sandbox_spec, launch.argv, talk.hear, order.masker) as agent,
    ):
        try:
            async with asyncio.timeout(_SETUP_SECONDS):
                await talk.open(agent, launch)
        except (PeerError, RequestError, TimeoutError, LookupError, TypeError, AttributeError) as error:
            raise Halt(Ending.SPAWN_FAILED, f"the agent did not start: {_words(error)}") from error
        return await talk.prompt(agent)


def _words(error: Exception) -> str:
    return f"{error} {getattr(error, 'data', None) or ''}".strip() or type(error).__name__


def _at(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


class _Conversation:
    def __init__(self, order: WorkOrder, profile: Profile) -> None:
        self._order, self._profile = order, profile
        self._file = order.memory / "session.json"
        self._memory = disk.load(self._file, _Memory) or _Memory()
        if profile.cost_restarts:
            self._memory.charged = 0
        self._continuing = bool(self._memory.session)
        self._live = False  # until the prompt, updates are a replay of history
        self._halt: asyncio.Future[Halt] = asyncio.get_running_loop().create_future()
        self._steps, self._self_priced, self._provider_failed = 0, False, False

    async def open(self, agent: Peer, launch: AgentLaunch) -> None:
        order, memory = self._order, self._memory
        hello = await agent.request("initialize", {"protocolVersion": PROTOCOL_VERSION, "clientCapabilities": {}})
        can_resume = _at(hello, "agentCapabilities", "sessionCapabilities", "resume") is not None
        loadable = can_resume or bool(_at(hello, "agentCapabilities", "loadSession"))
        if self._continuing:
            method = "session/resume" if can_resume else "session/load"
            session = await agent.request(method, {**launch.session, "sessionId": memory.session})
        else:
            session = await agent.request("session/new", launch.session)
            memory.session = session["sessionId"]
        if order.model.agent in ("codex", "claude"):  # else they pay a model for a title
            with suppress(RequestError):
                await agent.request("session/set_title", {"sessionId": memory.session, "title": order.name})
        await self._choose_model(agent, session)
        disk.save(self._file, memory, durable=True)
        order.mark_resumable(loadable)

    async def _choose_model(self, agent: Peer, session: Any) -> None:
        order, options = self._order, _at(session, "configOptions") or []

        async def choose(category: str, value: str) -> str | None:
            """Set an option, and return the value that is then in force."""
            nonlocal options
            if not (option := next((o for o in options if o.get("category") == category), None)):
                return None
            request = {"sessionId": self._memory.session, "configId": option["id"], "value": value}
            options = _at(await agent.request("session/set_config_option", request), "configOptions") or []
            return next((str(o["currentValue"]) for o in options if o["id"] == option["id"]), None)

        in_force = await choose("model", order.selector if self._profile.full_selector else order.model_id)
        in_force = in_force or _at(session, "models", "currentModelId")
        order.degradations[Degradation.MODEL_UNCONFIRMED] = "the agent does not say which model answered"
        # Claude echoes an alias here, and names the model that answered in its usage.
        if in_force and order.model.agent != "claude":
            order.confirm_model(in_force)
            order.degradations[Degradation.MODEL_UNCONFIRMED] = (
                "the agent took the model, but does not say which answered"
            )
        if order.model.effort:
            with suppress(RequestError):
                order.effort = await choose("thought_level", order.model.effort)
            if order.effort != order.model.effort:
                order.degradations[Degradation.EFFORT_UNCONFIRMED] = (
                    f"the agent did not take effort {order.model.effort}"
                )

    async def prompt(self, agent: Peer) -> Ending:
        order, session = self._order, {"sessionId": self._memory.session}
        text = order.prompt if self._continuing else f"{order.role}\n\n{order.prompt}".strip()
        guess = await runtime.offload(priced, order.selector, order.model, Usage(input=20_000, output=1000))
        async with order.meter.call(guess.cost) as settle:
            self._live = True
            asking = runtime.spawn(
                agent.request("session/prompt", {**session, "prompt": [{"type": "text", "text": text}]})
            )
            try:
                either: list[asyncio.Future[Any]] = [asking, self._halt]
                await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
                if not asking.done():
                    raise self._halt.result()
                result = asking.result()
            except RequestError as error:
                raise Halt.by_provider(_words(error)) from error
            except PeerError as error:
                raise Halt(Ending.FAILED, str(error)) from error
            finally:
                await runtime.stop(asking)
            settle(self._usage(result))
        if self._halt.done() and order.wrong_model:
            raise self._halt.result()
        if self._provider_failed:
            raise Halt.by_provider(order.text[-500:])
        return _ENDINGS.get(str(_at(result, "stopReason")), Ending.FAILED)

    def _usage(self, result: Any) -> Usage:
        used, profile = _at(result, "usage"), self._profile
        names = ("inputTokens", "outputTokens", "cachedReadTokens", "cachedWriteTokens", "totalTokens")
        given, output, read, written, total = (
            n if isinstance(n := _at(used, name), int) and n > 0 else 0 for name in names
        )
        if not given:
            return Usage(cost=0 if self._self_priced else None)
        fresh = max(0, given - read - written) if profile.cached_in_input else given
        # Agents differ on whether reasoning is part of the output; the total settles it.
        usage = Usage(
            input=fresh,
            output=max(output, total - fresh - read - written),
            cache_read=read,
            cache_write=written,
            partial=profile.partial_usage,
        )
        return replace(usage, cost=0) if self._self_priced else priced(self._order.selector, self._order.model, usage)

    async def hear(self, method: str, params: Any, is_notification: bool) -> Any:
        if method == "session/request_permission":  # the sandbox is the guard
            choices = {option["kind"]: option["optionId"] for option in params["options"]}
            if choice := choices.get("allow_once", choices.get("allow_always")):
                return {"outcome": {"outcome": "selected", "optionId": choice}}
            return {"outcome": {"outcome": "cancelled"}}
        if not is_notification:
            raise RequestError.method_not_found(method)
        if method == "session/update" and self._live and not self._halt.done():
            try:
                self._update(_at(params, "update"))
            except Halt as halt:
                self._halt.set_result(halt)
        return None

    def _update(self, update: Any) -> None:
        order = self._order
        match _at(update, "sessionUpdate"):
            case "agent_message_chunk":
                order.text = (order.text + str(_at(update, "content", "text") or ""))[-100_000:]
            case "tool_call":
                order.show(str(_at(update, "title")))
                self._steps += 1
                if self._steps > order.turns:
                    raise Halt(Ending.TURN_LIMIT, f"stopped after {order.turns} tool calls")
                order.meter.check()
            case "session_info_update":
                self._provider_failed |= "systemError" in str(_at(update, "_meta"))
            case "usage_update":
                self._charge(_at(update, "cost", "amount") if _at(update, "cost", "currency") == "USD" else None)
                if isinstance(served := _at(update, "_meta", "_claude/model"), str) and served != "<synthetic>":
                    order.degradations.pop(Degradation.MODEL_UNCONFIRMED, None)
                    order.confirm_model(served)

    def _charge(self, total: object) -> None:
        """An agent reports zero for a model whose price it does not know, and the operator's price outranks its own."""
        if isinstance(total, int | float) and self._memory.charged < total < 1e6 and not self._order.model.price:
            part = Usage(input=0, output=0, cache_read=0, cache_write=0, cost=total - self._memory.charged)
            self._order.meter.count(part, secrets.token_hex(8))
            self._memory.charged, self._self_priced = total, True
            disk.save(self._file, self._memory, durable=True)
