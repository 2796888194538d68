"""The closing counts that runners print. Where there is no report, they can add a blocker, but never clear one."""

from __future__ import annotations

import re

_RAN = re.compile(
    r"^Ran (\d+) tests? in "  # unittest
    r"|^\S+ tests (\d+)$"  # node
    r"|^running (\d+) tests?$"  # cargo
    r"|^Tests: .*?(\d+) total$",  # jest
    re.MULTILINE,
)
_PYTEST = re.compile(r"^=* ?(\d+ [a-z]+(?:, \d+ [a-z]+)*) in [\d.]+s", re.MULTILINE)
_SKIPPED = re.compile(
    r"^(?:OK|FAILED) \(.*?skipped=(\d+)|^\S+ skipped (\d+)$|(\d+) (?:skipped|xfailed|ignored)\b", re.MULTILINE
)
_UNITTEST_PASS = re.compile(r"^[sx]*\.[.sx]*\n-{70}$| \.\.\. ok$", re.MULTILINE)


def _sum(pattern: re.Pattern[str], text: str) -> int:
    return sum(int(match[match.lastindex or 0]) for match in pattern.finditer(text))


def were_printed(output: str) -> bool:
    return bool(_RAN.search(output) or _PYTEST.search(output))


def skipped(output: str) -> int:
    return _sum(_SKIPPED, output)


def ran(output: str) -> int:
    """How many tests were really run; none where the runner never came to its end."""
    by_pytest = re.findall(r"(\d+) (?:passed|failed|skipped|xfailed|xpassed)", " ".join(_PYTEST.findall(output)))
    return max(0, _sum(_RAN, output) + sum(map(int, by_pytest)) - skipped(output))


def none_ran(output: str) -> bool:
    """Whether the runner came to its end, and says that it ran no test.

    unittest counts a class that is skipped as a whole among its skips, but not among its tests. So where the skips
    outnumber the tests, or match them, its row of dots decides.
    """
    return were_printed(output) and not ran(output) and not _UNITTEST_PASS.search(output)
