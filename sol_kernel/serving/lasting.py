"""Ends a command that may have left work running."""

from __future__ import annotations

from sol_kernel.base import runtime
from sol_kernel.serving.desk import Desk
from sol_kernel.serving.detaching import Caller


def answer_and_finish(caller: Caller, desk: Desk, status: int) -> None:
    """Give the caller its status, and return once this process has nothing left to do."""
    caller.answer(status)
    if not runtime.block(desk.is_idle()):
        caller.leave()
        runtime.block(desk.until_idle())
