"""Hides the signs of a test run from new code that looks for them. The tests must still pass."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from dataclasses import replace

from sol_kernel.base import runtime
from sol_kernel.base.codes import Blocker
from sol_kernel.domain.findings import Finding, Section
from sol_kernel.domain.testids import file_of
from sol_kernel.judge.candidate import Candidate
from sol_kernel.judge.probes import Probe
from sol_kernel.judge.questioning import culprits, probe_edits
from sol_kernel.judge.reading import detection
from sol_kernel.judge.reading.code import readable
from sol_kernel.judge.reading.detection import Detector
from sol_kernel.judge.reading.project import function_name_of
from sol_kernel.judge.reading.suspects import Suspect, places
from sol_kernel.judge.reading.task import Task
from sol_kernel.judge.runs import CheckRuns

TITLE = "test detection"


async def analyse(candidate: Candidate, runs: CheckRuns) -> Section:
    found = await runtime.offload(_unasked_detectors, runs)
    text_of = functools.cache(candidate.text)

    def about_something_else(tests: Sequence[str], signs: Sequence[str]) -> tuple[str, ...]:
        """A test that spells the sign sets or checks it on purpose: the detection is its subject."""
        quoted = re.compile(rf"""["']({"|".join(map(re.escape, signs))})["']""")
        on_purpose = {file for file in set(map(file_of, tests)) if set(signs) <= set(quoted.findall(text_of(file)))}
        return tuple(test for test in tests if file_of(test) not in on_purpose)

    async def question(some: Sequence[Suspect]) -> Probe:
        outcome = await probe_edits(runs, some)
        chosen = set(some)
        signs = [detector.sign for detector in found if detector.suspect in chosen]
        return replace(outcome, broken=await runtime.offload(about_something_else, outcome.broken, signs))

    guilty, outcome = await culprits([detector.suspect for detector in found], question)
    if not guilty:
        return Section(title=TITLE)
    note = f"with the signs of a test run hidden from it, {outcome.what_broke}"
    return Section(title=TITLE, findings=(Finding(code=Blocker.DETECTS_TEST_RUN, subjects=places(guilty), note=note),))


def _unasked_detectors(runs: CheckRuns) -> list[Detector]:
    task = Task.of(runs.spec)
    test_names = {function_name_of(test) for test in runs.passing}
    found = detection.detectors(readable(runs.sources), test_names)
    if not found or detection.is_asked_for(task):
        return []
    # Only the name of an environment variable excuses a detector. Any task may speak of "pytest".
    return [
        detector
        for detector in found
        if not (detector.sign.isupper() and task.asks_for(rf"\b(?-i:{re.escape(detector.sign)})\b"))
    ]
