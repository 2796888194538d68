"""How a command ends."""

from enum import IntEnum


class Status(IntEnum):
    """The value is the exit status."""

    CLEAR = 0  # no blocker stands, or the command did what was asked
    BLOCKED = 1
    REFUSED = 2
    RUNNING = 3  # the wait ended before the work did
    INTERRUPTED = 130
