"""A conversation with a model: each request is metered, and the messages are kept between rounds."""

from __future__ import annotations

import json
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import pydantic_ai as ai
from pydantic_ai.models import ModelRequestParameters

from sol_kernel.base import disk, runtime
from sol_kernel.base.codes import Degradation, Ending
from sol_kernel.base.fence import clip
from sol_kernel.domain.rounds import Halt, Usage
from sol_kernel.workers.builtin import compaction
from sol_kernel.workers.builtin.calls import Overflow, request
from sol_kernel.workers.builtin.clients import Client
from sol_kernel.workers.pricing import priced
from sol_kernel.workers.protocol import WorkOrder

_USUAL_CHARACTERS_PER_TOKEN = 4
_MOST_CHARACTERS_PER_TOKEN = 6
_USUAL_OUTPUT_TOKENS = 1000

_USUAL_WINDOW = 128_000  # tokens, where the model's is not known
_LARGEST_WINDOW = 200_000  # beyond it, tokens cost more and models recall less
_FULL_SHARE = 0.75  # of the window, or of what overflowed it. The rest is for the reply
_COMPACTED_SHARE = 1 / 3  # each compaction loses the provider's cache, so it frees a lot
_UNSEEN_SHARE = 0.75  # of the room: what results may keep that the model has not seen yet
_PREFACE_SHARE = 0.25
_LEAST_ROOM = 4000  # characters beside the task, below which only an overflow compacts

_CHANCES_TO_GO_ON = 2
_GO_ON = "Your reply was cut off at the output limit. Go on from exactly where it stopped, and repeat nothing."
_CALL_AGAIN = "Your reply was cut off at the output limit, and none of its calls was made. Go on, in smaller steps."
_NOTHING_SAID = "[cut off]"


class Chat:
    def __init__(self, order: WorkOrder, client: Client, *, instructions: str) -> None:
        self._order = order
        self._client = client
        self._instructions = instructions
        self._file = order.memory / "messages.json"
        self._messages = ai.ModelMessagesTypeAdapter.validate_json(disk.load(self._file, str) or "[]")
        self._preface = ""
        self._characters_per_token: float = _USUAL_CHARACTERS_PER_TOKEN
        self._overflow_file = order.memory / "overflow.json"
        self._overflowed_at = disk.load(self._overflow_file, int) or math.inf  # the least characters that ever did

    @property
    def is_new(self) -> bool:
        return not self._messages

    def say(self, prompt: str, *, preface: str = "") -> None:
        """Add the task, or a correction. A task's `preface` is cut or given up if the model has no room for it."""
        preface = clip(preface, int(self._most_characters() * _PREFACE_SHARE))
        self._preface = preface and f"{preface}\n\n"
        self.add(ai.UserPromptPart(self._preface + prompt))

    def add(self, *parts: ai.ModelRequestPart, metadata: dict[str, Any] | None = None) -> None:
        self._messages.append(ai.ModelRequest(parts, instructions=self._instructions or None, metadata=metadata))
        self.save()

    def save(self) -> None:
        """Never call it between a tool call and its result, or the saved conversation could not go on."""
        disk.save(self._file, ai.ModelMessagesTypeAdapter.dump_json(self._messages).decode(), durable=True)
        self._order.mark_resumable()

    async def ask(
        self, tools: Sequence[dict[str, Any]] = (), *, join: Callable[[str, str], str] = operator.add
    ) -> ai.ModelResponse:
        """Returns the model's next message. Raises Halt if there is none, it stays cut off, or another model sent it.

        Its words become the order's text. `join` makes one text of a reply that was cut off and of its sequel.
        """
        order = self._order
        unfinished = ""
        for chances in reversed(range(_CHANCES_TO_GO_ON + 1)):
            response = await self._request_within_the_window(tools)
            words = response.text or ""
            order.text = join(unfinished, words) if unfinished else words
            order.step("words", words)
            self._confirm(response)
            if response.finish_reason != "length" or not chances:
                break
            # Half a call cannot be sent back, and providers refuse reasoning without the call that followed it.
            self._messages.append(ai.ModelResponse([ai.TextPart(words if words.strip() else _NOTHING_SAID)]))
            starts_again = bool(response.tool_calls) or not words.strip()
            nudge = _CALL_AGAIN if tools and starts_again else _GO_ON
            unfinished = "" if response.tool_calls else order.text
            order.step("note", "The reply was cut off at the output limit, and the model was asked to go on.")
            self.add(ai.UserPromptPart(nudge), metadata={compaction.ASIDE: True})
        if response.finish_reason in ("length", "content_filter", "error"):
            raise Halt(Ending.FAILED, f"the reply was cut off: {response.finish_reason}")
        self._messages.append(response)
        return response

    def _confirm(self, response: ai.ModelResponse) -> None:
        order = self._order
        order.effort = self._client.effort_in_force(order.model.effort)
        if response.model_name:
            order.confirm_model(response.model_name)
        else:
            order.degradations[Degradation.MODEL_UNCONFIRMED] = "the endpoint does not name the model that answered"

    async def _request_within_the_window(self, tools: Sequence[dict[str, Any]]) -> ai.ModelResponse:
        """Compacts the conversation if it is nearly too long, and again for as long as the provider says that it is."""
        parameters = ModelRequestParameters(function_tools=[_definition(tool) for tool in tools])
        fixed = len(self._instructions) + len(json.dumps(tools))
        room = max(_LEAST_ROOM, self._most_characters() - fixed - compaction.kept_size(self._messages))
        if self._droppable() > room:
            self._compact(room)
        while True:
            size = fixed + compaction.size_of(self._messages)
            try:
                response = await self._request(parameters, size)
            except Overflow:
                self._overflowed_at = min(self._overflowed_at, size)
                disk.save(self._overflow_file, self._overflowed_at)
                if not (self._compact(int(self._droppable() * _FULL_SHARE)) or self._drop_preface()):
                    self._order.mark_resumable(False)  # a correction then starts a new conversation
                    raise
            else:
                if tokens := response.usage.input_tokens:  # some text takes far more tokens than code does
                    self._characters_per_token = min(_USUAL_CHARACTERS_PER_TOKEN, max(1, size / tokens))
                return response

    def _most_characters(self) -> int:
        window = min(self._client.context_window or _USUAL_WINDOW, _LARGEST_WINDOW)
        return int(min(window * self._characters_per_token, self._overflowed_at) * _FULL_SHARE)

    def _droppable(self) -> int:
        return compaction.size_of(self._messages) - compaction.kept_size(self._messages)

    def _compact(self, room: int) -> bool:
        """`room` is the most characters that may stand beside the task."""
        kept = int(room * _COMPACTED_SHARE)
        return self._shorten_to(compaction.compacted(self._messages, kept, room_for_unseen=int(room * _UNSEEN_SHARE)))

    def _drop_preface(self) -> bool:
        return self._shorten_to(compaction.without_preface(self._messages, self._preface))

    def _shorten_to(self, messages: list[ai.ModelMessage]) -> bool:
        """Take these messages if they are shorter, and return whether they are."""
        before = compaction.size_of(self._messages)
        after = compaction.size_of(messages)
        if after >= before:
            return False
        self._messages = messages
        self.save()
        self._order.step("note", f"The conversation was compacted from {before:,} characters to {after:,}.")
        return True

    async def _request(self, parameters: ModelRequestParameters, size: int) -> ai.ModelResponse:
        order = self._order
        estimate = await runtime.offload(self._likely_cost, size)
        at_least = self._least_cost()
        return await request(order, self._client, self._messages, parameters, estimate=estimate, at_least=at_least)

    def _likely_cost(self, size: int) -> float | None:
        tokens = int(size / self._characters_per_token)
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
