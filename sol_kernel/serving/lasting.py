"""Ends a command that may have left work running."""

from __future__ import annotations

import logging
import time
import traceback
from contextlib import suppress

from sol_kernel.base import runtime
from sol_kernel.base.places import Places
from sol_kernel.serving.desk import Desk
from sol_kernel.serving.detaching import Caller

_LOG_NAME = "errors.log"
_MOST_LOG_BYTES = 1 << 20


class _ErrorLog(logging.Handler):
    """Stands in for stderr. It leaves out an error's own words, which may quote a secret or a forgotten episode."""

    def emit(self, record: logging.LogRecord) -> None:
        lines = [f"{time.strftime('%Y-%m-%d %H:%M:%S')} {record.getMessage()}\n"]
        if record.exc_info and (error := record.exc_info[1]):
            lines += traceback.format_tb(error.__traceback__)
            lines.append(f"{type(error).__name__} {getattr(error, 'strerror', None) or ''}\n")
        path = Places.current().data / _LOG_NAME
        with suppress(OSError):
            is_full = path.exists() and path.stat().st_size > _MOST_LOG_BYTES
            with path.open("w" if is_full else "a", errors="backslashreplace") as file:
                file.writelines(lines)


def answer_and_finish(caller: Caller, desk: Desk, status: int) -> None:
    """Give the caller its status, and return once this process has nothing left to do."""
    caller.answer(status)
    if not runtime.block(desk.is_idle()):
        runtime.log.addHandler(_ErrorLog(logging.WARNING))
        caller.leave()
        runtime.block(desk.until_idle())
