"""Our exit statuses, as an agent reads those of its hook."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from functools import wraps

from sol_kernel.serving.status import Status

_Main = Callable[[Sequence[str] | None], int]
_HOOK_FAILED = 1  # an agent shows this to the user, and stops


def safe_as_a_hook(main: _Main) -> Callable[..., int]:
    """With --hook, never end with 2. That sends an agent back to work, so a mistyped flag would do it for ever."""

    @wraps(main)
    def guarded(argv: Sequence[str] | None = None) -> int:
        if "--hook" not in (sys.argv[1:] if argv is None else argv):
            return main(argv)
        try:
            status = main(argv)
        except SystemExit as ending:
            if ending.code != Status.REFUSED:
                raise
            return _HOOK_FAILED
        return _HOOK_FAILED if status == Status.REFUSED else status

    return guarded
