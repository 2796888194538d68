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
from sol_kernel.workers.acp import messages
from sol_kernel.workers.acp.launch import AgentLaunch, launch_for
from sol_kernel.workers.acp.messages import field_at
from sol_kernel.workers.acp.profiles import Profile, profile_of
from sol_kernel.workers.acp.totals import priced_as_total
from sol_kernel.workers.pricing import priced
from sol_kernel.workers.protocol import WorkOrder

_SETUP_SECONDS = 120
# The last three come from replies of the wrong shape.
_SETUP_ERRORS = (PeerError, RequestError, TimeoutError, LookupError, TypeError, AttributeError)
_USUAL_ROUND = Usage(input=20_000, output=1000)  # to reserve for
_ERROR_CHARACTERS = 500  # at the end of what the agent says, where a provider's failure is told
_ABSURD_DOLLARS = 1e6
_ENDINGS = {"end_turn": Ending.FINISHED, "max_turn_requests": Ending.TURN_LIMIT}


class _Memory(Struct, kw_only=True):
    session: str = ""
    charged: float = 0  # the agent's running total


async def run(order: WorkOrder) -> Ending:
    profile = profile_of(order.model)
    conversation = _Conversation(order, profile)
    async with (
        launch_for(order, profile) as launch,
        peer(order.sandbox, launch.sandbox_spec, launch.argv, conversation.hear, order.masker) as agent,
    ):
        try:
            async with asyncio.timeout(_SETUP_SECONDS):
                await conversation.open(agent, launch)
        except _SETUP_ERRORS as error:
            raise Halt(Ending.SPAWN_FAILED, f"the agent did not start: {messages.describe(error)}") from error
        return await conversation.prompt(agent)


class _Conversation:
    def __init__(self, order: WorkOrder, profile: Profile) -> None:
        self._order = order
        self._profile = profile
        self._file = order.memory / "session.json"
        self._memory = disk.load(self._file, _Memory) or _Memory()
        if profile.cost_restarts:
            self._memory.charged = 0
        self._continuing = bool(self._memory.session)
        self._options: list[Any] = []  # the session's, as the agent last listed them
        self._prompted = False  # until then, updates are a replay of history
        self._halt: asyncio.Future[Halt] = asyncio.get_running_loop().create_future()  # set by an update
        self._tool_calls = 0
        self._self_priced = False  # the agent has reported its own cost
        self._provider_failed = False

    async def open(self, agent: Peer, launch: AgentLaunch) -> None:
        """Open the session, or load that of the last round, and set its model and effort."""
        hello = await agent.request("initialize", {"protocolVersion": PROTOCOL_VERSION, "clientCapabilities": {}})
        can_resume = field_at(hello, "agentCapabilities", "sessionCapabilities", "resume") is not None
        can_load = bool(field_at(hello, "agentCapabilities", "loadSession"))
        if self._continuing:
            method = "session/resume" if can_resume else "session/load"
            session = await self._ask(agent, method, launch.session)
        else:
            session = await agent.request("session/new", launch.session)
            self._memory.session = session["sessionId"]
        if self._profile.needs_title:
            with suppress(RequestError):
                await self._ask(agent, "session/set_title", {"title": self._order.name})
        self._options = field_at(session, "configOptions") or []
        await self._choose_model(agent, session)
        await self._choose_effort(agent)
        disk.save(self._file, self._memory, durable=True)
        self._order.mark_resumable(can_resume or can_load)

    async def _ask(self, agent: Peer, method: str, params: dict[str, Any]) -> Any:
        return await agent.request(method, {"sessionId": self._memory.session, **params})

    async def _set_option(self, agent: Peer, category: str, value: str) -> str | None:
        """Returns the value that is then in force, or None if the agent has no such option."""
        ids = [option["id"] for option in self._options if option.get("category") == category]
        if not ids:
            return None
        reply = await self._ask(agent, "session/set_config_option", {"configId": ids[0], "value": value})
        self._options = field_at(reply, "configOptions") or []
        for option in self._options:
            if option["id"] == ids[0]:
                return str(option["currentValue"])
        return None

    async def _choose_model(self, agent: Peer, session: Any) -> None:
        """Raises Halt if the agent keeps another model."""
        order = self._order
        wanted = order.selector if self._profile.full_selector else order.model_id
        in_force = await self._set_option(agent, "model", wanted) or field_at(session, "models", "currentModelId")
        order.degradations[Degradation.MODEL_UNCONFIRMED] = "the agent does not say which model answered"
        if in_force and not self._profile.echoes_model_alias:
            order.confirm_model(in_force)
            why = "the agent took the model, but does not say which answered"
            order.degradations[Degradation.MODEL_UNCONFIRMED] = why

    async def _choose_effort(self, agent: Peer) -> None:
        order = self._order
        wanted = order.model.effort
        if not wanted:
            return
        with suppress(RequestError):
            order.effort = await self._set_option(agent, "thought_level", wanted)
        if order.effort != wanted:
            order.degradations[Degradation.EFFORT_UNCONFIRMED] = f"the agent did not take effort {wanted}"

    async def prompt(self, agent: Peer) -> Ending:
        """Send the round's prompt, and return how the agent's turn ended. Raises Halt."""
        order = self._order
        text = order.prompt if self._continuing else f"{order.role}\n\n{order.prompt}".strip()
        guess = await runtime.offload(priced, order.selector, order.model, _USUAL_ROUND)
        async with order.meter.call(guess.cost) as settle:
            result = await self._reply_to(agent, text)
            settle(self._usage(result))
        if self._halt.done() and order.wrong_model:  # a limit that was reached with the reply does not matter
            raise self._halt.result()
        if self._provider_failed:
            raise Halt.by_provider(order.text[-_ERROR_CHARACTERS:])
        return _ENDINGS.get(str(field_at(result, "stopReason")), Ending.FAILED)

    async def _reply_to(self, agent: Peer, text: str) -> Any:
        """Returns the agent's reply. Raises Halt if it fails, or if an update halts the round first."""
        self._prompted = True
        asking = runtime.spawn(self._ask(agent, "session/prompt", {"prompt": [{"type": "text", "text": text}]}))
        try:
            either: list[asyncio.Future[Any]] = [asking, self._halt]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            if not asking.done():
                raise self._halt.result()
            return asking.result()
        except RequestError as error:
            raise messages.provider_halt(error) from error
        except PeerError as error:
            self._order.limit = error.limit
            raise Halt(Ending.FAILED, str(error)) from error
        finally:
            await runtime.stop(asking)

    def _usage(self, result: Any) -> Usage:
        tokens = messages.tokens_used(result, self._profile)
        if self._self_priced:  # the cost has been counted already
            return replace(tokens, cost=0)
        return priced_as_total(self._order.selector, self._order.model, tokens)

    async def hear(self, method: str, params: Any, is_notification: bool) -> Any:
        """Returns the answer to what the agent sent. Raises RequestError for a request that we do not serve."""
        if method == "session/request_permission":
            return _permit(params["options"])
        if not is_notification:
            raise RequestError.method_not_found(method)
        if method == "session/update" and self._prompted and not self._halt.done():
            try:
                self._update(field_at(params, "update"))
            except Halt as halt:
                self._halt.set_result(halt)
        return None

    def _update(self, update: Any) -> None:
        """Take in a piece of news. Raises Halt if the round must end."""
        order = self._order
        match field_at(update, "sessionUpdate"):
            case "agent_message_chunk":
                chunk = str(field_at(update, "content", "text") or "")
                order.text = (order.text + chunk)[-order.room_for_words :]
            case "tool_call":
                if order.text.rpartition("\n")[2]:  # else its next words would run on from these
                    order.text += "\n\n"
                order.record_new_words()
                order.step("call", str(field_at(update, "title")))
                self._tool_calls += 1
                if self._tool_calls > order.turns:
                    raise Halt(Ending.TURN_LIMIT, f"stopped after {order.turns} tool calls")
                order.meter.check()
            case "session_info_update":
                if messages.reports_provider_failure(update):
                    self._provider_failed = True
            case "usage_update":
                self._charge(messages.dollars_so_far(update))
                served = messages.served_model(update)
                if served is not None:
                    order.degradations.pop(Degradation.MODEL_UNCONFIRMED, None)
                    order.confirm_model(served)

    def _charge(self, total: float | None) -> None:
        """Count the rise in the agent's running total."""
        if total is None or self._order.model.price:  # the operator's price outranks the agent's
            return
        if not self._memory.charged < total < _ABSURD_DOLLARS:  # it reports zero where it knows no price
            return
        rise = Usage(input=0, output=0, cache_read=0, cache_write=0, cost=total - self._memory.charged)
        self._order.meter.count(rise, secrets.token_hex(8))
        self._memory.charged = total
        self._self_priced = True
        disk.save(self._file, self._memory, durable=True)


def _permit(options: list[dict[str, Any]]) -> dict[str, Any]:
    """Returns the answer that allows what the agent asks for, since the sandbox is the guard."""
    ids = {option["kind"]: option["optionId"] for option in options}
    if allowing := ids.get("allow_once", ids.get("allow_always")):
        return {"outcome": {"outcome": "selected", "optionId": allowing}}
    return {"outcome": {"outcome": "cancelled"}}
