"""What a worker said and did, step by step."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import overload

from sol_kernel.base.fence import Fence
from sol_kernel.base.wording import counted
from sol_kernel.display import markup as m
from sol_kernel.domain.steps import Step


@dataclass(frozen=True, repr=False, kw_only=True)
class Transcript:
    """A sequence of steps. A slice of it is a transcript too."""

    episode: str
    steps: tuple[Step, ...]

    def __iter__(self) -> Iterator[Step]:
        return iter(self.steps)

    def __len__(self) -> int:
        return len(self.steps)

    @overload
    def __getitem__(self, index: int) -> Step: ...

    @overload
    def __getitem__(self, index: slice) -> Transcript: ...

    def __getitem__(self, index: int | slice) -> Step | Transcript:
        if isinstance(index, slice):
            return Transcript(episode=self.episode, steps=self.steps[index])
        return self.steps[index]

    @property
    def _heading(self) -> str:
        return f"{self.episode}: {counted(len(self.steps), 'step')}"

    def __repr__(self) -> str:
        if not self.steps:
            return self._heading
        listing = "\n".join(step.listing for step in self.steps)
        return f"{self._heading}\n{Fence().around(listing)}"

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        steps = [m.fold(step.title, m.pre(step.text), opened=step.kind != "result") for step in self.steps]
        return {"text/plain": repr(self), "text/html": m.card(m.GREY, m.tag("b", self._heading), m.model_text(*steps))}
