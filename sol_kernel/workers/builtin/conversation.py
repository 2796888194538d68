"""A model called from the kernel, through pydantic-ai. The key never enters the sandbox."""

from __future__ import annotations

import asyncio
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

import pydantic_ai as ai
from pydantic_ai.direct import model_request
from pydantic_ai.models import Model, ModelRequestParameters

from sol_kernel.base import disk, runtime
from sol_kernel.base.codes import Degradation, Ending
from sol_kernel.base.masking import text_of
from sol_kernel.domain.rounds import Halt, Usage
from sol_kernel.workers.builtin import tools
from sol_kernel.workers.endpoints import Endpoint, endpoint_of, foreign_headers
from sol_kernel.workers.pricing import priced
from sol_kernel.workers.protocol import WorkOrder

_WITH_TOOLS = "You work on the code in the current folder, through the tools. When you are done, say so briefly."
_REWRITING = "You edit code. Reply with each changed file in full: its path on one line, then a fenced code block."
_BLOCK = re.compile(r"^(`{3,})[^\n`]*\n(.*?)^\1[ \t]*$", re.MULTILINE | re.DOTALL)
_MAX_REWRITTEN = 400_000
_RETRIES = 2
_MOST_CHARACTERS_PER_TOKEN = 6


async def run(order: WorkOrder) -> Ending:
    endpoint = endpoint_of(order.selector, order.model)
    assert endpoint
    async with _connect(order, endpoint) as chat:
        return await (_use_tools if order.model.tools else _rewrite)(order, chat)


async def _use_tools(order: WorkOrder, chat: _Chat) -> Ending:
    chat.add(ai.UserPromptPart(order.prompt))
    for _ in range(order.turns):
        response = await chat.ask(tools.definitions(order))
        if not response.tool_calls:
            chat.save()
            return Ending.FINISHED
        results = []
        for call in response.tool_calls:
            order.show(f"{call.tool_name} {call.args_as_json_str()}")
            result = await tools.call(order, call.tool_name, call.args_as_json_str())
            results.append(ai.ToolReturnPart(call.tool_name, result, call.tool_call_id))
        chat.add(*results)
    raise Halt(Ending.TURN_LIMIT, f"stopped after {order.turns} turns")


async def _rewrite(order: WorkOrder, chat: _Chat) -> Ending:
    shown, size = [], 0
    for path in order.files:
        text = ""
        with suppress(tools.ToolError):  # the task may be to create it
            text = text_of(await tools.read_bytes(order, path)).replace("\r\n", "\n")
        if (size := size + len(text) + 4000) > _MAX_REWRITTEN:
            raise Halt(Ending.SPAWN_FAILED, f"the owned files pass {_MAX_REWRITTEN:,} characters, too many to rewrite")
        fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`{3,}", text))])
        shown.append(f"{path}\n{fence}\n{text.rstrip()}\n{fence}")
    chat.add(ai.UserPromptPart("\n\n".join([*shown, order.prompt])))
    await chat.ask([])
    chat.save()
    if order.sandbox_spec.frozen:
        return Ending.FINISHED
    written: dict[str, str] = {}
    end = 0
    for block in _BLOCK.finditer(order.text):
        label, end = order.text[end : block.start()].strip().rpartition("\n")[2], block.end()
        named = [path for path in order.files if path in label or len(order.files) == 1]
        if named:
            written.setdefault(max(named, key=len), block[2])
    if not written:
        raise Halt(Ending.FAILED, "the reply holds no owned file in a code block")
    try:
        for path, text in written.items():
            await tools.rewrite(order, path, text)
    except tools.ToolError as error:
        raise Halt(Ending.FAILED, str(error)) from error
    return Ending.FINISHED


class _Chat:
    def __init__(self, order: WorkOrder, model: Model, settings: Any) -> None:
        self._order, self._model, self._settings = order, model, settings
        self._file = order.memory / "messages.json"
        self._messages = ai.ModelMessagesTypeAdapter.validate_json(disk.load(self._file, str) or "[]")

    def add(self, *parts: Any) -> None:
        order = self._order
        standing = _WITH_TOOLS if order.model.tools else _REWRITING * (not order.sandbox_spec.frozen)
        self._messages.append(ai.ModelRequest(parts, instructions=f"{order.role}\n\n{standing}".strip() or None))
        self.save()

    def save(self) -> None:
        """Never between a tool call and its result, so that the saved conversation can always go on."""
        disk.save(self._file, ai.ModelMessagesTypeAdapter.dump_json(self._messages).decode(), durable=True)
        self._order.mark_resumable()

    async def ask(self, listed: list[dict[str, Any]]) -> ai.ModelResponse:
        order = self._order
        offered = [
            ai.ToolDefinition(name=t["name"], description=t.get("description"), parameters_json_schema=t["inputSchema"])
            for t in listed
        ]
        response = await self._request(ModelRequestParameters(function_tools=offered))
        self._messages.append(response)
        order.text, order.effort = response.text or "", order.model.effort
        if response.model_name:
            order.confirm_model(response.model_name)
        else:
            order.degradations[Degradation.MODEL_UNCONFIRMED] = "the endpoint does not name the model that answered"
        if response.finish_reason in ("length", "content_filter", "error"):
            raise Halt(Ending.FAILED, f"the reply was cut off: {response.finish_reason}")
        return response

    async def _request(self, parameters: ModelRequestParameters) -> ai.ModelResponse:
        order, refusals = self._order, 0
        guess = Usage(input=self._file.stat().st_size // 4, output=1000)
        estimate = (await runtime.offload(priced, order.selector, order.model, guess)).cost
        at_least = 0.0
        if len(self._messages) == 1:  # nothing of it is cached yet, so its input is paid in full
            fewest = Usage(input=len(order.prompt) // _MOST_CHARACTERS_PER_TOKEN, output=0)
            at_least = priced(order.selector, order.model, fewest).cost or 0
        while True:
            async with order.meter.call(estimate, at_least) as settle:
                try:
                    response = await model_request(
                        self._model,
                        self._messages,
                        model_settings=self._settings,
                        model_request_parameters=parameters,
                        instrument=False,
                    )
                except ai.ModelHTTPError as error:
                    # Only a call that was turned away is tried again: it was not charged.
                    settle(None)
                    pause = 2.0**refusals if error.retry_after is None else error.retry_after
                    if error.status_code not in (429, 503, 529) or refusals == _RETRIES or pause > 60:
                        ending = Ending.RATE_LIMITED if error.status_code == 429 else Ending.PROVIDER_ERROR
                        raise Halt(ending, str(error)) from error
                except (
                    ai.ModelAPIError,
                    ai.UnexpectedModelBehavior,
                    ValueError,
                    LookupError,
                    TypeError,
                    AttributeError,
                ) as error:
                    # The provider libraries raise any of these on a malformed reply.
                    raise Halt(Ending.PROVIDER_ERROR, f"{type(error).__name__}: {error}") from error
                else:
                    settle(priced(order.selector, order.model, _usage(response.usage)))
                    return response
            refusals += 1
            await asyncio.sleep(pause)


def _usage(used: ai.RequestUsage) -> Usage:
    if not (used.input_tokens or used.output_tokens):
        return Usage()
    fresh = max(0, used.input_tokens - used.cache_read_tokens - used.cache_write_tokens)
    return Usage(
        input=fresh, output=used.output_tokens, cache_read=used.cache_read_tokens, cache_write=used.cache_write_tokens
    )


@asynccontextmanager
async def _connect(order: WorkOrder, endpoint: Endpoint) -> AsyncIterator[_Chat]:
    client, model, settings = await runtime.offload(_client, order, endpoint)
    try:
        yield _Chat(order, model, settings)
    finally:
        await client.close()


def _without(unwanted: list[str], omit: object, own: dict[str, str]) -> dict[str, Any]:
    """Headers that cancel the unwanted ones. Where one would replace our `own`, ours is set again."""
    own = {**own, "content-type": "application/json"}
    return {name: own.get(name.lower(), omit) for name in unwanted}


def _client(order: WorkOrder, endpoint: Endpoint) -> tuple[Any, Model, dict[str, Any]]:
    # The libraries' own retries could pay twice for a call that timed out.
    key = endpoint.key or "none"
    access: dict[str, Any] = {"base_url": endpoint.url, "api_key": key, "max_retries": 0}
    effort = order.model.effort
    # Effort goes under each provider's own name: the common setting is dropped for a model that is not known.
    if endpoint.api == "anthropic":
        from anthropic import AsyncAnthropic
        from anthropic import omit as anthropic_omit
        from pydantic_ai.models.anthropic import AnthropicModel
        from pydantic_ai.providers.anthropic import AnthropicProvider

        headers = _without(foreign_headers(endpoint), anthropic_omit, {"x-api-key": key})
        claude = AsyncAnthropic(**access, default_headers=headers)
        settings = {"max_tokens": 16_000, "anthropic_cache_messages": True} | (
            {"anthropic_effort": effort} if effort else {}
        )
        return claude, AnthropicModel(order.model_id, provider=AnthropicProvider(anthropic_client=claude)), settings
    from openai import AsyncOpenAI
    from openai import omit as openai_omit
    from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
    from pydantic_ai.providers.openai import OpenAIProvider

    headers = _without(foreign_headers(endpoint), openai_omit, {"authorization": f"Bearer {key}"})
    client = AsyncOpenAI(**access, default_headers=headers)
    kind = OpenAIResponsesModel if endpoint.api == "openai-responses" else OpenAIChatModel
    reasoning = {"openai_reasoning_effort": "none" if effort == "off" else effort} if effort else {}
    return client, kind(order.model_id, provider=OpenAIProvider(openai_client=client)), reasoning
