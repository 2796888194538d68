"""One thing that a worker said or did."""

from __future__ import annotations

from typing import Literal

from sol_kernel.base.fence import Fence
from sol_kernel.base.value import Value

# The worker's words, a call of a tool, its result, or what sol-kernel did to the conversation.
StepKind = Literal["words", "call", "result", "note"]


class Step(Value, frozen=True, kw_only=True):
    round: int  # from 1
    kind: StepKind
    tool: str | None = None  # model text
    text: str  # model text, masked and not fenced

    @property
    def title(self) -> str:
        """Model text, since it names the tool."""
        return " ".join(filter(None, [f"round {self.round}:", self.kind, self.tool]))

    @property
    def listing(self) -> str:
        """Its text is indented, so that no line of it can pass for another step's title."""
        return "\n    ".join([self.title, *self.text.split("\n")])

    def __repr__(self) -> str:
        return Fence().around(self.listing)
