"""What a worker is given, and what it gives back."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Protocol

from sol_kernel.base.codes import Degradation, Ending
from sol_kernel.base.fence import clip, one_line
from sol_kernel.base.masking import Masker
from sol_kernel.domain.config import Model
from sol_kernel.domain.rounds import Halt, Reply, Usage
from sol_kernel.domain.steps import StepKind
from sol_kernel.sandbox.process import Sandbox
from sol_kernel.sandbox.protocol import SandboxSpec
from sol_kernel.workers.aliases import is_same_model
from sol_kernel.workers.pricing import priced

EFFORTS = ("off", "minimal", "low", "medium", "high", "xhigh", "max")
_RESUMABLE = "resumable"
_REPLY_BYTES = 20_000
_REPLY_TAIL_SHARE = 0.8
_MODEL_NAME_CHARACTERS = 200
_STEP_BYTES = 2000
_LEAST_ROOM_FOR_WORDS = 100_000
_STEP_TAIL_SHARE = 0.5


def can_resume(memory: Path) -> bool:
    """Whether a correction can go to the worker in its own context."""
    return (memory / _RESUMABLE).exists()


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


@dataclass(kw_only=True)
class WorkOrder:
    """All that a worker may have. It fills in the fields below `text` as it goes, so a cancelled round keeps them."""

    name: str
    selector: str
    model: Model
    prompt: str
    sandbox: Sandbox
    sandbox_spec: SandboxSpec
    memory: Path  # for the conversation, between rounds
    meter: Meter
    masker: Masker
    turns: int
    show: Callable[[str], None]
    record_step: Callable[[StepKind, str | None, str], None] = lambda _kind, _tool, _text: None  # workers call `step`
    briefing: Callable[[], str] = str  # for a worker that does not learn the project by itself. It blocks
    files: Sequence[str] = ()  # for a model that rewrites them
    role: str = ""  # a bound agent's own instructions
    tools: Tools | None = None
    adopting: bool = False  # the prompt was sent before a restart
    longest_reply: int = _REPLY_BYTES
    reply_file: str | None = None  # in the workspace: where a worker whose words would arrive unfenced puts them

    text: str = ""
    served: str | None = None
    wrong_model: bool = False
    limit: str | None = None  # of the sandbox, if that stopped the worker's own program
    effort: str | None = None
    degradations: dict[Degradation, str] = field(default_factory=dict)
    _words_recorded: str = field(default="", init=False)  # `text`, as it was at the latest step of words

    def step(self, kind: StepKind, text: str, *, tool: str | None = None) -> None:
        """Add to the episode's transcript, masked and cut. A call is also shown, as what the worker is doing."""
        if kind == "words":
            self._words_recorded = self.text
        if kind == "call":
            self.show(f"{tool or ''} {text}".strip())
        if tool or text.strip():
            short = clip(self.masker.mask(text.strip("\n")), _STEP_BYTES, tail=_STEP_TAIL_SHARE)
            self.record_step(kind, tool and one_line(self.masker.mask(tool)), short)

    def record_new_words(self) -> None:
        """Add as much of `text` as is not in the transcript yet."""
        self.step("words", self.text.lstrip().removeprefix(self._words_recorded.strip()))

    def mark_resumable(self, resumable: bool = True) -> None:
        """On disk, so that it is known after a crash too."""
        if resumable:
            (self.memory / _RESUMABLE).touch()
        else:
            (self.memory / _RESUMABLE).unlink(missing_ok=True)

    @property
    def room_for_words(self) -> int:
        """How much of its text a worker keeps. It is more than a reply holds, so that `reply` marks any cut."""
        return max(_LEAST_ROOM_FOR_WORDS, 2 * self.longest_reply)

    @property
    def model_id(self) -> str:
        return self.selector.partition("/")[2]

    def confirm_model(self, served: str) -> None:
        """Note the model that answered. Raises Halt if it is not the one that was asked for."""
        self.served = served
        if not is_same_model(self.selector, served) and served not in self.model.served_as:
            self.wrong_model = True
            raise Halt(Ending.FAILED, f"asked for {self.selector}, but {served} answered")

    def reply(self, ending: Ending) -> Reply:
        whole = self.masker.mask(self.text)
        text = clip(whole, self.longest_reply, tail=_REPLY_TAIL_SHARE)
        return Reply(
            ending=ending,
            text=text,
            is_cut=text != whole,
            limit=self.limit,
            served=self.served and self.masker.mask(self.served)[:_MODEL_NAME_CHARACTERS],
            wrong_model=self.wrong_model,
            effort=self.effort if self.effort in EFFORTS else None,
            tools_called=tuple(sorted(self.tools.called)) if self.tools else (),
            degradations=self.degradations,
        )


class Worker(ABC):
    """One model, behind one kind of worker. The lifecycle asks it what it can do, and never what kind it is."""

    confined: ClassVar[bool] = True  # else it runs with the user's permissions, and the checkout is watched
    survives_restart: ClassVar[bool] = False  # it goes on working when the kernel dies
    makes_own_calls: ClassVar[bool] = False  # so a budget can stop it only after it reports them
    reply_reaches_orchestrator: ClassVar[bool] = False  # its last words are shown there, unfenced

    def __init__(self, selector: str, model: Model) -> None:
        self.selector = selector
        self.model = model

    @abstractmethod
    def why_unusable(self, checkout: Path) -> str | None:
        """What keeps it from running here, if anything. Nothing is spent."""

    @abstractmethod
    async def run(self, order: WorkOrder) -> Ending:
        """Do one round of work. Raises Halt to end it early."""

    def can_be_resumed_here(self) -> bool:
        """Whether this kernel can pick up a round that goes on from before a restart."""
        return False

    @property
    def takes_packages(self) -> bool:
        """Whether it can be given a capability package's agent and tools."""
        return False

    @property
    def litter(self) -> tuple[str, ...]:
        """Ignore patterns for what it leaves in a workspace."""
        return ()

    @property
    def round_price(self) -> float:
        """The dollars that a round is sure to cost."""
        return 0

    def cost_of_a_round(self, tokens: Usage) -> float | None:
        """The dollars that a round with these tokens would cost, or None if no price is known."""
        return priced(self.selector, self.model, tokens).cost

    def is_priced(self) -> bool:
        return self.cost_of_a_round(Usage(input=1, output=1)) is not None

    def secrets(self) -> list[str]:
        """The values that it is given, and that must be masked."""
        return [os.environ.get(self.model.key_env or "", "")]
