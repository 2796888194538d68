"""Shares the work among processes, each with its own scratch checkout."""

from __future__ import annotations

import functools
import multiprocessing
import os
import tempfile
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path

from benchmarks.real_work.commits import Commit
from benchmarks.real_work.patches import TaskPatches
from benchmarks.real_work.records import Results
from benchmarks.real_work.scratch import Scratch

Work = Commit | TaskPatches


def run(clone: Path, work: Sequence[Work], results: Results, *, jobs: int, survey_only: bool) -> None:
    """Survey each piece of work unless that is on record, and judge it unless the survey leaves it out."""
    fresh_processes = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory(prefix="real-work-") as folder:
        pool = ProcessPoolExecutor(jobs, mp_context=fresh_processes)
        do = functools.partial(_do, clone, Path(folder).resolve(), results, survey_only=survey_only)
        try:
            for done in as_completed([pool.submit(do, piece) for piece in work]):
                done.result()
        finally:
            pool.shutdown(cancel_futures=True)


@functools.cache
def _scratch_of_this_process(clone: Path, folder: Path) -> Scratch:
    return Scratch(clone, folder / str(os.getpid()))


def _do(clone: Path, folder: Path, results: Results, work: Work, *, survey_only: bool) -> None:
    scratch = _scratch_of_this_process(clone, folder)
    survey = results.surveys.read().get(work.id)
    if not survey:
        survey = work.survey(scratch)
        results.surveys.append(survey)
    if not survey.left_out and not survey_only:
        work.judge(scratch, survey, results)
