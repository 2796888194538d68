"""The notice on a result that was recorded earlier, and is only shown again."""

from __future__ import annotations

import datetime
from dataclasses import dataclass

from sol_kernel.base.advice import Voice
from sol_kernel.base.wording import counted


@dataclass(frozen=True, kw_only=True)
class Replay:
    recorded_at: float
    files_changed: int | None  # in the checkout since; None if that cannot be told
    inputs_changed: bool = False  # of work on the kernel's own code

    def __str__(self) -> str:
        return self.worded(Voice.API)

    def worded(self, voice: Voice) -> str:
        when = datetime.datetime.fromtimestamp(self.recorded_at).strftime("%Y-%m-%d %H:%M")
        sentences = [f"This is a replay from {when}, and nothing new was started."]
        if self.files_changed is None:
            sentences.append("The checkout may have changed since.")
        elif self.files_changed:
            sentences.append(f"The checkout has changed since, in {counted(self.files_changed, 'file')}.")
        if self.inputs_changed:
            sentences.append("Your inputs are no longer the ones that it was checked on.")
        again = "again=true" if voice is Voice.TOOLS else "--again"
        sentences.append(f"{again} pays for a new attempt.")
        return " ".join(sentences)
