"""The exact copy of a capability package that an episode is bound to."""

from __future__ import annotations

from typing import Literal

from sol_kernel.base.value import Value

Scope = Literal["private", "shared"]


class Pin(Value, frozen=True, kw_only=True):
    package: str
    agent: str
    scope: Scope
    digest: str
    folder: str
    owner: int
    first_tool: str | None = None
