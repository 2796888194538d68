"""What a rule reports."""

from typing import NamedTuple

MASK = "[masked]"


class Hit(NamedTuple):
    """Where a secret stands in a text. One that is not `certain` is masked, but blocks nothing."""

    start: int
    end: int
    certain: bool = True
