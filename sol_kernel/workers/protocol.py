"""What a worker is given, and what it gives back."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from sol_kernel.config import Model, Value
from sol_kernel.evidence.fence import clip
from sol_kernel.masking import Masker
from sol_kernel.sandbox import Box, Sandbox
from sol_kernel.vocabulary import Degradation, Ending

EFFORTS = ("off", "minimal", "low", "medium", "high", "xhigh", "max")
_RESUMABLE = "resumable"
_RELEASE = re.compile(r"[-@:](?:\d{8}|\d{4}-\d\d-\d\d|\d{3,4}|latest)$|\.gguf$|\[\w+\]$")
_RATE_LIMIT = re.compile(r"\b429\b|rate.?limit|too many requests|quota", re.IGNORECASE)


def can_resume(memory: Path) -> bool:
    """Whether a correction can go to the worker in its own context."""
    return (memory / _RESUMABLE).exists()


class Usage(Value, frozen=True):
    """None is unknown. `input` leaves out cached tokens, whatever the provider's habit."""

    input: int | None = None
    output: int | None = None
    cache_read: int | None = None
    cache_write: int | None = None
    cost: float | None = None
    partial: bool = False

    @staticmethod
    def total(parts: Sequence[Usage]) -> Usage:
        def add(name: str) -> Any:
            values = [getattr(part, name) for part in parts]
            return None if not values or None in values else sum(values)

        sums = {name: add(name) for name in Usage.__struct_fields__ if name != "partial"}
        return Usage(**sums, partial=any(part.partial for part in parts))


class Reply(Value, frozen=True):
    ending: Ending
    text: str = ""  # model text
    served: str | None = None  # the provider's word
    wrong_model: bool = False
    effort: str | None = None
    tools_called: tuple[str, ...] = ()
    degradations: dict[Degradation, str] = {}


class Halt(Exception):
    """Ends a round early."""

    def __init__(self, ending: Ending, why: str) -> None:
        super().__init__(why)
        self.ending = ending

    @classmethod
    def by_provider(cls, message: str) -> Halt:
        return cls(Ending.RATE_LIMITED if _RATE_LIMIT.search(message) else Ending.PROVIDER_ERROR, message)


class Meter(Protocol):
    def call(
        self, estimate: float | None, at_least: float = 0
    ) -> AbstractAsyncContextManager[Callable[[Usage | None], None]]:
        """Reserve for one paid call. Hand the result its usage, or None if it was not charged.

        Raises Halt if a budget is used up, or has less left than the call is sure to cost.
        """

    def count(self, usage: Usage, ref: str) -> None:
        """Record a call that someone else made, once for each `ref`."""

    def check(self) -> None:
        """Raise Halt if a budget is used up."""


class Tools(Protocol):
    """A capability package's tools, in MCP's shapes."""

    listed: list[dict[str, Any]]
    called: set[str]

    async def call(self, name: str, arguments: dict[str, Any]) -> dict[str, Any]: ...


@dataclass
class Turn:
    """All that a worker may have. It fills in the fields below `text` as it goes, so a cancelled round keeps them."""

    name: str
    selector: str
    model: Model
    prompt: str
    sandbox: Sandbox
    box: Box
    memory: Path  # for the conversation, between rounds
    meter: Meter
    masker: Masker
    turns: int
    show: Callable[[str], None]
    files: Sequence[str] = ()  # for a model that rewrites them
    role: str = ""  # a bound agent's own instructions
    tools: Tools | None = None
    adopting: bool = False  # the prompt was sent before a restart

    text: str = ""
    served: str | None = None
    wrong_model: bool = False
    effort: str | None = None
    degradations: dict[Degradation, str] = field(default_factory=dict)

    def mark_resumable(self, resumable: bool = True) -> None:
        """On disk, so that it is known after a crash too."""
        if resumable:
            (self.memory / _RESUMABLE).touch()
        else:
            (self.memory / _RESUMABLE).unlink(missing_ok=True)

    @property
    def model_id(self) -> str:
        return self.selector.partition("/")[2]

    def confirm_model(self, served: str) -> None:
        """Stop if another model answered. A dated release of the same one is the same."""
        self.served = served
        asked, got = (name.rpartition("/")[2].casefold() for name in (self.selector, served))
        same = got == asked or _RELEASE.sub("", got) == asked.removesuffix("-latest") or _RELEASE.sub("", asked) == got
        if not same and served not in self.model.served_as:
            self.wrong_model = True
            raise Halt(Ending.FAILED, f"asked for {self.selector}, but {served} answered")

    def reply(self, ending: Ending) -> Reply:
        return Reply(
            ending,
            clip(self.masker.mask(self.text), 20_000, tail=0.8),
            self.served and self.masker.mask(self.served)[:200],
            self.wrong_model,
            self.effort if self.effort in EFFORTS else None,
            tuple(sorted(self.tools.called)) if self.tools else (),
            self.degradations,
        )
