"""Does what a card's controls ask. They call the same API as the magics, and meet the same refusals."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from sol_kernel import Episode, Packet
from sol_kernel.api import cells
from sol_kernel.base import runtime
from sol_kernel.base.fence import harmless
from sol_kernel.base.refusal import bad_input
from sol_kernel.display.transcript import steps_html
from sol_kernel_magics.card import Card
from sol_kernel_magics.focus import Focus
from sol_kernel_magics.offers import assertions_to_allow

if TYPE_CHECKING:  # it loads pygments
    from sol_kernel.display.reading import Reader

Request = dict[str, Any]

_READINGS = ("file", "since", "steps", "whole", "line")


class Clicks:
    def __init__(self, card: Card, focus: Focus) -> None:
        self._card = card
        self._focus = focus
        self._is_acting = False

    async def serve(self, request: Request) -> str:
        """Return escaped markup for "file", "since", "steps" and "whole", and plain text for any other action.

        Raises a Refusal if the work is not what the page shows.
        """
        if request["action"] in _READINGS:
            return await runtime.offload(self._read, request)
        if request["action"] == "seen":
            self._note_seen(request)
            return ""
        try:
            if request["action"] == "cancel":
                return await self._cancel()
            return await self._act_alone(request)
        finally:
            await runtime.offload(self._card.catch_up)

    def _as_shown(self, request: Request) -> tuple[Episode, Packet]:
        episode = self._card.subject
        if isinstance(episode, Episode):
            packet = episode.packet
            if packet and packet.record.version == request["shown"]:
                return episode, packet
        raise bad_input("That was for earlier work, so nothing was done.", "Look at the card again.")

    def _read(self, request: Request) -> str:
        episode, packet = self._as_shown(request)
        match request["action"]:
            case "file":
                view = {name: request[name] for name in ("split", "context", "start")}
                return _reader_of(packet).file_html(_path_titled(packet, request["path"]), **view)
            case "since":
                return _reader_of(packet).since_html(request["version"])
            case "steps":
                return steps_html(episode.transcript().steps, room=math.inf)
            case "whole":
                return packet.card(whole=True)
            case _:
                return episode.line_of(_path_titled(packet, request["path"]), request["line"])

    async def _cancel(self) -> str:
        subject = self._card.subject
        assert subject
        if isinstance(subject, Episode):
            return repr(await subject.cancel())
        await subject.cancel()
        return f"Stopped {subject.id}."

    async def _act_alone(self, request: Request) -> str:
        """A second action could change the work after the first had compared it with the page."""
        if self._is_acting:
            raise bad_input("An earlier click is still at work, so nothing was done.", "Wait for it.")
        self._is_acting = True
        try:
            return await self._act(request)
        finally:
            self._is_acting = False

    async def _act(self, request: Request) -> str:
        episode, packet = self._as_shown(request)
        match request["action"]:
            case "correct":
                self._moved(episode, await episode.correct(request["text"]))
            case "rival":
                rival = next(other for other in episode.line if other.id == request["episode"])
                await runtime.offload(self._card.show, rival)
                self._moved(episode, rival)
            case "drop":
                await episode.amend(drop=[_path_titled(packet, request["path"])])
            case "edit":
                await episode.edit(_path_titled(packet, request["path"]), request["line"], request["text"])
            case "allow":
                await episode.amend(allow=[*packet.record.spec.allow, *assertions_to_allow(packet)])
            case "undo":
                return repr(await episode.undo())
            case "redo":
                return _with_news_of_cells(repr(await episode.redo()))
            case "ship":
                return _with_news_of_cells(repr(await episode.close("ship")))
            case outcome:
                return repr(await episode.close(outcome))
        return ""

    def _note_seen(self, request: Request) -> None:
        episode, _ = self._as_shown(request)
        if self._focus.subject == episode:
            self._focus.show(episode)

    def _moved(self, old: Episode, new: Episode) -> None:
        if self._focus.subject == old:
            self._focus.name(new)  # its work counts as unseen until the page says otherwise


def _reader_of(packet: Packet) -> Reader:
    if not packet.reader:
        raise bad_input("This work changes no file.", "There is no diff to read.")
    return packet.reader


def _path_titled(packet: Packet, title: str) -> str:
    """The page knows a path only with its invisible characters spelled out."""
    paths = [file.path for file in _reader_of(packet).files if harmless(file.path) == title]
    if len(paths) != 1:
        raise bad_input("That name does not tell which file of the change is meant.", "Use the API for this file.")
    return paths[0]


def _with_news_of_cells(reply: str) -> str:
    if cells.are_waiting():
        return f"{reply}\nThe new cell appears below the next one that you run."
    return reply
