"""Places a judgement's findings, untested lines and remarks on the files and lines that they name."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from sol_kernel.domain.findings import LINES_NOT_RUN, Judgement, Remark

_PLACE = re.compile(r"(?P<path>.+?):(?P<first>\d{1,9})(?:-(?P<last>\d{1,9}))?\b", re.DOTALL)
_LONGEST_SPAN = 100_000


@dataclass(kw_only=True)
class Marks:
    """Those of one file. Lines go by their number in the new file."""

    codes: list[str] = field(default_factory=list)  # of the findings that name the file, or a line or test of it
    findings: dict[int, list[str]] = field(default_factory=dict)
    notes: dict[int, list[str]] = field(default_factory=dict)  # titles of analyses that name a line, and block nothing
    untested: set[int] = field(default_factory=set)
    remarks: dict[int, list[Remark]] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.codes or self.notes or self.untested or self.remarks)


def marks_of(judgement: Judgement, paths: Collection[str]) -> defaultdict[str, Marks]:
    """By path. A subject that names no file among `paths` marks nothing."""
    marks: defaultdict[str, Marks] = defaultdict(Marks)
    for finding in judgement.findings:
        for path, lines in _places(finding.subjects, paths):
            _add_once(marks[path].codes, finding.code)
            for line in lines[:1]:
                _add_once(marks[path].findings.setdefault(line, []), finding.code)
    for section in judgement.sections:
        for path, lines in _places(section.subjects, paths):
            if section.title == LINES_NOT_RUN:
                marks[path].untested.update(lines)
            elif lines:
                _add_once(marks[path].notes.setdefault(lines[0], []), section.title)
    for remark in judgement.review.remarks if judgement.review else ():
        if remark.file and remark.file in paths and remark.line:
            marks[remark.file].remarks.setdefault(remark.line, []).append(remark)
    return marks


def _places(subjects: Iterable[str], paths: Collection[str]) -> Iterable[tuple[str, range]]:
    """A subject is a path, a test's id, or starts with `PATH:LINE` or `PATH:FIRST-LAST`."""
    for subject in subjects:
        place = _PLACE.match(subject)
        if subject not in paths and place and place["path"] in paths:
            first = int(place["first"])
            yield place["path"], range(first, int(place["last"] or first) + 1)[:_LONGEST_SPAN]
        elif (path := subject.partition("::")[0]) in paths:
            yield path, range(0)


def _add_once(labels: list[str], label: str) -> None:
    if label not in labels:
        labels.append(label)
