"""Shortens a conversation: its older turns become a list of what was done. No model is asked, so it costs nothing."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence

import pydantic_ai as ai

from sol_kernel.base.excerpts import clip_output
from sol_kernel.base.fence import one_line

# Keys of a request's metadata, which is stored with it and never sent.
ASIDE = "aside"  # it is neither the task nor a correction
_ASKED = "asked"  # of a compacted start: the task and the corrections
_NOTES = "notes"  # likewise: what was done

_NOTES_SHARE = 0.25
_FRAME_CHARACTERS = 60  # what a provider puts around a part
_NOTE_CHARACTERS = 160
_WORDS_CHARACTERS = 400
_SHORTEST_RESULT = 200
_HEADING = "Your earlier steps were dropped to save room. Your edits are in the files (`git diff`). The last of them:"

Messages = Sequence[ai.ModelMessage]


def size_of(messages: Messages) -> int:
    """In characters."""
    total = 0
    for message in messages:
        for part in message.parts:
            text = part.args_as_json_str() if isinstance(part, ai.ToolCallPart) else str(getattr(part, "content", ""))
            total += len(text) + _FRAME_CHARACTERS
    return total


def kept_size(messages: Messages) -> int:
    """The characters that no compaction removes: the task and the corrections."""
    return sum(len(text) + _FRAME_CHARACTERS for text in _asked(messages))


def compacted(messages: Messages, room: int, *, room_for_unseen: int) -> list[ai.ModelMessage]:
    """Returns the task, the corrections, and about `room` characters of the rest: notes, then the latest turns.

    A turn is a reply with all that answers it, so no tool call is parted from its result. If even the last
    turn does not fit, it stays alone, and is cut to `room_for_unseen`.
    """
    room_for_notes = int(room * _NOTES_SHARE)
    room -= room_for_notes
    turns = [index for index, message in enumerate(messages) if isinstance(message, ai.ModelResponse)]
    cut = len(messages)
    for start in reversed(turns):
        turn = messages[start:cut]
        size = size_of(turn) - kept_size(turn)
        if size > room:
            break
        room -= size
        cut = start
    latest = list(messages[cut:])
    if turns and not latest:  # the model has not yet seen these results, and would only ask for them again
        latest = _squeezed(messages[turns[-1] :], room_for_unseen)
        cut -= len(latest)
    return [_start_from(messages[:cut], room_for_notes), *latest]


def _squeezed(turn: Messages, room: int) -> list[ai.ModelMessage]:
    """Returns the turn with its results cut to fit, or nothing if they cannot be."""
    results = [part for message in turn for part in message.parts if isinstance(part, ai.ToolReturnPart)]
    if not results:
        return []
    each = (room - size_of(turn[:1])) // len(results) - _FRAME_CHARACTERS
    if each < _SHORTEST_RESULT:
        return []

    def shortened(part: ai.ModelRequestPart) -> ai.ModelRequestPart:
        if isinstance(part, ai.ToolReturnPart):
            return ai.ToolReturnPart(part.tool_name, clip_output(str(part.content), each), part.tool_call_id)
        return part

    return [
        dataclasses.replace(message, parts=list(map(shortened, message.parts)))
        if isinstance(message, ai.ModelRequest)
        else message
        for message in turn
    ]


def _start_from(dropped: Messages, room: int) -> ai.ModelRequest:
    notes: list[str] = []
    room -= len(_HEADING)
    for note in reversed(list(_notes(dropped))):
        room -= len(note) + 1
        if room < 0:
            break
        notes.append(note)
    notes.reverse()
    return _start(dropped, asked=list(_asked(dropped)), notes=notes)


def _start(messages: Messages, *, asked: Sequence[str], notes: Sequence[str]) -> ai.ModelRequest:
    task, *corrections = asked
    done = ["\n".join([_HEADING, *notes])] if notes else []
    text = "\n\n".join([task, *done, *(f"A correction: {correction}" for correction in corrections)])
    first = messages[0]
    assert isinstance(first, ai.ModelRequest)
    return dataclasses.replace(first, parts=[ai.UserPromptPart(text)], metadata={_ASKED: asked, _NOTES: notes})


def without_preface(messages: Messages, preface: str) -> list[ai.ModelMessage]:
    """Returns the conversation without the text that was put before its task."""
    task, *corrections = _asked(messages[:1])
    asked = [task.removeprefix(preface), *corrections]
    return [_start(messages, asked=asked, notes=list(_notes(messages[:1]))), *messages[1:]]


def _asked(messages: Messages) -> Iterator[str]:
    for message in messages:
        metadata = message.metadata or {}
        if _ASKED in metadata:
            yield from metadata[_ASKED]
        elif ASIDE not in metadata:
            yield from (str(part.content) for part in message.parts if isinstance(part, ai.UserPromptPart))


def _notes(messages: Messages) -> Iterator[str]:
    """A line for each thing that the model said, and for each call, with the last line of its result."""
    calls: dict[str, ai.ToolCallPart] = {}
    for message in messages:
        yield from (message.metadata or {}).get(_NOTES, ())
        for part in message.parts:
            if isinstance(part, ai.TextPart) and part.content.strip():
                yield f"- you said: {one_line(part.content.strip(), _WORDS_CHARACTERS)}"
            elif isinstance(part, ai.ToolCallPart):
                calls[part.tool_call_id] = part
            elif isinstance(part, ai.ToolReturnPart) and (call := calls.get(part.tool_call_id)):
                arguments = one_line(call.args_as_json_str(), _NOTE_CHARACTERS)
                last_line = one_line(str(part.content).rstrip().rpartition("\n")[2], _NOTE_CHARACTERS)
                yield f"- {call.tool_name} {arguments} -> {last_line}"
