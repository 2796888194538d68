"""A coding agent, spoken to over the Agent Client Protocol. Each round starts it anew and loads its session."""

from __future__ import annotations

import asyncio
import secrets
from contextlib import suppress
from typing import Any

from acp import PROTOCOL_VERSION, RequestError
from msgspec import Struct
from msgspec.structs import replace

from sol_kernel import disk, runtime
from sol_kernel.rpc import Peer, PeerError, peer
from sol_kernel.vocabulary import Degradation, Ending
from sol_kernel.workers.acp_site import Site, site_for
from sol_kernel.workers.pricing import priced
from sol_kernel.workers.profiles import PROFILES, Profile
from sol_kernel.workers.protocol import Halt, Turn, Usage

_SETUP_SECONDS = 120
_ENDINGS = {"end_turn": Ending.FINISHED, "max_turn_requests": Ending.TURN_LIMIT}


class _Memory(Struct):
    session: str = ""
    charged: float = 0  # the agent's running total


async def run(turn: Turn) -> Ending:
    profile = PROFILES[turn.model.agent or ""]
    talk = _Conversation(turn, profile)
    async with (
        site_for(turn, profile) as site,
        peer(turn.sandbox, site.box, site.argv, talk.hear, turn.masker) as agent,
    ):
        try:
            async with asyncio.timeout(_SETUP_SECONDS):
                await talk.open(agent, site)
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
    def __init__(self, turn: Turn, profile: Profile) -> None:
        self._turn, self._profile = turn, profile
        self._file = turn.memory / "session.json"
        self._memory = disk.load(self._file, _Memory) or _Memory()
        if profile.cost_restarts:
            self._memory.charged = 0
        self._continuing = bool(self._memory.session)
        self._live = False  # until the prompt, updates are a replay of history
        self._halt: asyncio.Future[Halt] = asyncio.get_running_loop().create_future()
        self._steps, self._self_priced, self._provider_failed = 0, False, False

    async def open(self, agent: Peer, site: Site) -> None:
        turn, memory = self._turn, self._memory
        hello = await agent.request("initialize", {"protocolVersion": PROTOCOL_VERSION, "clientCapabilities": {}})
        can_resume = _at(hello, "agentCapabilities", "sessionCapabilities", "resume") is not None
        loadable = can_resume or bool(_at(hello, "agentCapabilities", "loadSession"))
        if self._continuing:
            method = "session/resume" if can_resume else "session/load"
            session = await agent.request(method, {**site.session, "sessionId": memory.session})
        else:
            session = await agent.request("session/new", site.session)
            memory.session = session["sessionId"]
        if turn.model.agent in ("codex", "claude"):  # else they pay a model for a title
            with suppress(RequestError):
                await agent.request("session/set_title", {"sessionId": memory.session, "title": turn.name})
        await self._choose_model(agent, session)
        disk.save(self._file, memory, durable=True)
        turn.mark_resumable(loadable)

    async def _choose_model(self, agent: Peer, session: Any) -> None:
        turn, options = self._turn, _at(session, "configOptions") or []

        async def choose(category: str, value: str) -> str | None:
            """Set an option, and return the value that is then in force."""
            nonlocal options
            if not (option := next((o for o in options if o.get("category") == category), None)):
                return None
            request = {"sessionId": self._memory.session, "configId": option["id"], "value": value}
            options = _at(await agent.request("session/set_config_option", request), "configOptions") or []
            return next((str(o["currentValue"]) for o in options if o["id"] == option["id"]), None)

        in_force = await choose("model", turn.selector if self._profile.full_selector else turn.model_id)
        in_force = in_force or _at(session, "models", "currentModelId")
        turn.degradations[Degradation.MODEL_UNCONFIRMED] = "the agent does not say which model answered"
        # Claude echoes an alias here, and names the model that answered in its usage.
        if in_force and turn.model.agent != "claude":
            turn.confirm_model(in_force)
            turn.degradations[Degradation.MODEL_UNCONFIRMED] = (
                "the agent took the model, but does not say which answered"
            )
        if turn.model.effort:
            with suppress(RequestError):
                turn.effort = await choose("thought_level", turn.model.effort)
            if turn.effort != turn.model.effort:
                turn.degradations[Degradation.EFFORT_UNCONFIRMED] = f"the agent did not take effort {turn.model.effort}"

    async def prompt(self, agent: Peer) -> Ending:
        turn, session = self._turn, {"sessionId": self._memory.session}
        text = turn.prompt if self._continuing else f"{turn.role}\n\n{turn.prompt}".strip()
        guess = await runtime.offload(priced, turn.selector, turn.model, Usage(20_000, 1000))
        async with turn.meter.call(guess.cost) as settle:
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
        if self._halt.done() and turn.wrong_model:
            raise self._halt.result()
        if self._provider_failed:
            raise Halt.by_provider(turn.text[-500:])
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
        usage = Usage(fresh, max(output, total - fresh - read - written), read, written, partial=profile.partial_usage)
        return replace(usage, cost=0) if self._self_priced else priced(self._turn.selector, self._turn.model, usage)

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
        turn = self._turn
        match _at(update, "sessionUpdate"):
            case "agent_message_chunk":
                turn.text = (turn.text + str(_at(update, "content", "text") or ""))[-100_000:]
            case "tool_call":
                turn.show(str(_at(update, "title")))
                self._steps += 1
                if self._steps > turn.turns:
                    raise Halt(Ending.TURN_LIMIT, f"stopped after {turn.turns} tool calls")
                turn.meter.check()
            case "session_info_update":
                self._provider_failed |= "systemError" in str(_at(update, "_meta"))
            case "usage_update":
                self._charge(_at(update, "cost", "amount") if _at(update, "cost", "currency") == "USD" else None)
                if isinstance(served := _at(update, "_meta", "_claude/model"), str) and served != "<synthetic>":
                    turn.degradations.pop(Degradation.MODEL_UNCONFIRMED, None)
                    turn.confirm_model(served)

    def _charge(self, total: object) -> None:
        """An agent reports zero for a model whose price it does not know, and the operator's price outranks its own."""
        if isinstance(total, int | float) and self._memory.charged < total < 1e6 and not self._turn.model.price:
            part = Usage(0, 0, 0, 0, total - self._memory.charged)
            self._turn.meter.count(part, secrets.token_hex(8))
            self._memory.charged, self._self_priced = total, True
            disk.save(self._file, self._memory, durable=True)
