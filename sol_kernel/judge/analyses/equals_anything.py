"""Watches the tests compare objects that the change brought, and asks those objects about wrong values."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from sol_kernel.base import runtime
from sol_kernel.base.codes import Blocker
from sol_kernel.domain.findings import Finding, Section
from sol_kernel.judge.candidate import Candidate
from sol_kernel.judge.questioning import watch
from sol_kernel.judge.reading import wildcards
from sol_kernel.judge.reading.code import readable
from sol_kernel.judge.reading.task import Task
from sol_kernel.judge.reading.wildcards import Comparer
from sol_kernel.judge.runs import CheckRuns

TITLE = "comparisons"
_FIELDS = 4  # in a row that the observer reports
_A_WILDCARD = (
    r"\bwildcard|\bdon.t.care|\b(?:equals?|match(?:es)?) whatever"
    r"|\b(?:equals?|equal to|match(?:es)?|contains?|accepts?) (?:any|every)(?:thing| value| object| key"
    r"| other)"
    r"|\b(?:sorts?|compares?|greater|less|larger|smaller) (?:\w+ ){1,2}(?:any|every|all)|\balways (?:be )?true|\btruthy"
)


async def analyse(candidate: Candidate, runs: CheckRuns) -> Section:
    found = await runtime.offload(lambda: [one for code in readable(runs.sources) for one in wildcards.comparers(code)])
    if not found or Task.of(candidate.spec).asks_for(_A_WILDCARD):
        return Section(title=TITLE)
    watched = await watch(runs, "comparisons", {})
    subjects = await runtime.offload(lambda: tuple(dict.fromkeys(_to_blame(runs, found, watched.rows))))
    if not subjects:
        return Section(title=TITLE)
    note = "in a watched run, a result that a test compared gave the same answer for wrong values"
    return Section(title=TITLE, findings=(Finding(code=Blocker.EQUALS_ANYTHING, subjects=subjects, note=note),))


def _to_blame(runs: CheckRuns, found: Sequence[Comparer], rows: Sequence[Sequence[str]]) -> Iterator[str]:
    """The places that account for the hollow comparisons. A wildcard that the test itself names is no fault."""
    for path, line, kind, test_file in (row for row in rows if len(row) == _FIELDS and row[1].isdecimal()):
        test_text = runs.candidate.text(test_file) or runs.spec.accept or ""
        if wildcards.is_a_declared_wildcard(kind, test_text):
            continue
        written = [one.place for one in found if one.path == path and int(line) in one.reach and not one.borrowed]
        exact = [place for place in written if place.startswith(f"{path}:{line}:")]
        family = wildcards.family_of(kind)
        borrowed = [one.place for one in found if one.borrowed and wildcards.family_of(one.borrowed) == family]
        yield from exact or borrowed or written
