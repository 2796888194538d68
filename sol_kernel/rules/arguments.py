"""What a rule is given. Each call gets a copy of its own, so a rule that alters it changes nothing."""

from __future__ import annotations

import copy
from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import asdict

from sol_kernel.domain.origin import Origin
from sol_kernel.domain.spec import Spec


class Task(Spec, frozen=True, kw_only=True):
    """The `spec` of a preflight rule or a routing rule: the options of `delegate`, and the kind of episode."""

    origin: Origin = Origin.DELEGATED

    @classmethod
    def of(cls, spec: Spec, origin: Origin) -> Task:
        return cls(**copy.deepcopy(asdict(spec)), origin=origin)


@dataclass(kw_only=True)
class Change:
    """What a verdict rule is given."""

    files: list[str]  # model text
    whole_diff: str | None = field(repr=False)  # None if it is too long to have been read whole
    facts: dict[str, Any] = field(repr=False)  # `packet.facts`, as they stand before any rule and the review

    @property
    def diff(self) -> str:
        """Model text, masked. Raises ValueError if it is too long, so that no rule passes what it has not seen."""
        if self.whole_diff is None:
            raise ValueError("The diff is too long to be given whole.")
        return self.whole_diff

    @diff.setter
    def diff(self, text: str) -> None:
        self.whole_diff = text
