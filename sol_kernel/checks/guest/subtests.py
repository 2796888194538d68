"""Reports what became of each subtest. A test whose other parts pass has passed, though a subtest was skipped.

The kernel compares these rows with the base's, to find a subtest that is newly skipped.
"""

from __future__ import annotations

import json
import re
from typing import NamedTuple, Sequence

from . import report

_LONGEST_LABEL = 200
_ADDRESS = re.compile(r"0x[0-9a-f]{6,}")


class Subtest(NamedTuple):
    label: str
    status: str  # "passed", "failed", "skipped" or "diverted"


def report_subtests(test: str, subtests: Sequence[Subtest], *, has_failed: bool) -> None:
    """Nothing needs saying of a test that passed in every part."""
    if not has_failed and all(subtest.status == "passed" for subtest in subtests):
        return
    for number, subtest in enumerate(subtests):
        label = _ADDRESS.sub("*", subtest.label)[:_LONGEST_LABEL]
        report(f"subtests {subtest.status}", f"{test}\t{number}\t{json.dumps(label)}")
