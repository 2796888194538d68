"""A conversation with a model: each request is metered, and the messages are kept between rounds."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import pydantic_ai as ai
from pydantic_ai.models import ModelRequestParameters

from sol_kernel.base import disk, runtime
from sol_kernel.base.codes import Degradation, Ending
from sol_kernel.domain.rounds import Halt, Usage
from sol_kernel.workers.builtin.calls import request
from sol_kernel.workers.builtin.clients import Client
from sol_kernel.workers.pricing import priced
from sol_kernel.workers.protocol import WorkOrder

_USUAL_CHARACTERS_PER_TOKEN = 4
_MOST_CHARACTERS_PER_TOKEN = 6
_USUAL_OUTPUT_TOKENS = 1000


class Chat:
    def __init__(self, order: WorkOrder, client: Client, *, instructions: str) -> None:
        self._order = order
        self._client = client
        self._instructions = instructions
        self._file = order.memory / "messages.json"
        self._messages = ai.ModelMessagesTypeAdapter.validate_json(disk.load(self._file, str) or "[]")

    def add(self, *parts: ai.ModelRequestPart) -> None:
        self._messages.append(ai.ModelRequest(parts, instructions=self._instructions or None))
        self.save()

    def save(self) -> None:
        """Never call it between a tool call and its result, or the saved conversation could not go on."""
        disk.save(self._file, ai.ModelMessagesTypeAdapter.dump_json(self._messages).decode(), durable=True)
        self._order.mark_resumable()

    async def ask(self, tools: Sequence[dict[str, Any]] = ()) -> ai.ModelResponse:
        """Returns the model's next message. Raises Halt if there is none, it is cut off, or another model sent it."""
        order = self._order
        response = await self._request(ModelRequestParameters(function_tools=[_definition(tool) for tool in tools]))
        self._messages.append(response)
        order.text = response.text or ""
        order.effort = order.model.effort
        if response.model_name:
            order.confirm_model(response.model_name)
        else:
            order.degradations[Degradation.MODEL_UNCONFIRMED] = "the endpoint does not name the model that answered"
        if response.finish_reason in ("length", "content_filter", "error"):
            raise Halt(Ending.FAILED, f"the reply was cut off: {response.finish_reason}")
        return response

    async def _request(self, parameters: ModelRequestParameters) -> ai.ModelResponse:
        order = self._order
        estimate = await runtime.offload(self._likely_cost)
        at_least = self._least_cost()
        return await request(order, self._client, self._messages, parameters, estimate=estimate, at_least=at_least)

    def _likely_cost(self) -> float | None:
        tokens = self._file.stat().st_size // _USUAL_CHARACTERS_PER_TOKEN
        return priced(self._order.selector, self._order.model, Usage(input=tokens, output=_USUAL_OUTPUT_TOKENS)).cost

    def _least_cost(self) -> float:
        """Only the first request is sure to cost anything: none of it is cached, so its input is paid in full."""
        if len(self._messages) != 1:
            return 0.0
        tokens = len(self._order.prompt) // _MOST_CHARACTERS_PER_TOKEN
        return priced(self._order.selector, self._order.model, Usage(input=tokens, output=0)).cost or 0.0


def _definition(tool: dict[str, Any]) -> ai.ToolDefinition:
    return ai.ToolDefinition(
        name=tool["name"], description=tool.get("description"), parameters_json_schema=tool["inputSchema"]
    )
