"""What a worker said and did, step by step."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import overload

from sol_kernel.base.fence import Fence
from sol_kernel.base.wording import counted
from sol_kernel.display import markup as m
from sol_kernel.domain.steps import Step

_GIST_LENGTH = 100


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


def steps_html(steps: Sequence[Step], *, room: float) -> m.Html:
    """A line for each step, which unfolds if it has more. Those beyond `room` bytes are counted."""
    parts = []
    for step in steps:
        html = _step_html(step)
        room -= m.saved_size(html)
        if room < 0:
            break
        parts.append(html)
    if left_out := len(steps) - len(parts):
        parts.append(m.more(f"{counted(left_out, 'step')} not shown; episode.transcript() has them all", 0))
    return m.div(*parts, style=m.MONO + m.WRAP) if parts else m.div("No step was recorded.", style=m.FAINT)


def _step_html(step: Step) -> m.Html:
    title = m.tag("b", step.title.replace("\n", "\\n"))
    text = step.text.strip()
    gist = text.partition("\n")[0][:_GIST_LENGTH]
    if gist == text:
        return m.div(title, f"  {gist}", style="margin:4px 0;")
    return m.fold(m.join([title, f"  {gist} …"]), m.div(step.text, style="padding-left:16px;"))
