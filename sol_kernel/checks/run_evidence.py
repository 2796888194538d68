"""Makes one result of all that a run reported: JUnit XML, the runners' own formats, and what was printed."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from msgspec.structs import replace

from sol_kernel.base.masking import Masker
from sol_kernel.base.terminal import plain_text
from sol_kernel.checks import reports
from sol_kernel.checks.outcomes import MAX_TESTS, TOO_MANY, Reading, Register
from sol_kernel.checks.report_files import read_regular
from sol_kernel.checks.runners import RUNNERS, reportings
from sol_kernel.checks.runners.runner import ReportRequest
from sol_kernel.checks.transcript import MAX_TRANSCRIPT, STORED_CHARACTERS, Transcript, for_keeping
from sol_kernel.domain.jobs import Job, Result, Status
from sol_kernel.sandbox.process import ExecResult

_MOST_REASONS = 5
LONGEST_REASON = 500


@dataclass(frozen=True, kw_only=True)
class RunEvidence:
    request: ReportRequest
    in_tree: bytes  # the JUnit XML that the check's own settings put in the workspace
    piped: Mapping[str, bytearray]
    transcript: Transcript

    def result(self, job: Job, finished: ExecResult, masker: Masker) -> Result:
        """A result with how the run ended, its output, and what the reports say."""
        output = self.transcript.plain
        for runner in RUNNERS:
            if runner.listening:
                output = runner.listening.tidy(output, self.request)
        try:
            reported = self._reported(job, finished, masker)
        except reports.BadReport as why:
            reported = Result(bad_report=str(why))
        return replace(
            reported,
            output=for_keeping(output, masker),
            is_cut=len(output) > STORED_CHARACTERS,
            root=str(self.request.root),
            status=finished.status,
            stopped=finished.stopped,
            setup_failed=finished.setup_failed,
            seconds=finished.seconds,
        )

    def _reported(self, job: Job, finished: ExecResult, masker: Masker) -> Result:
        if job.errand and not job.errand.needs_report:
            return Result()
        junit = self.in_tree
        readings: list[Reading] = []
        if not (job.report and junit):
            junit += self._junit()
            if not finished.stopped:  # else the last test would seem to have failed
                readings = self._readings(has_junit=bool(junit.strip()))
        if not junit.strip() and not readings:
            return Result()

        sources = self.request.sources
        seconds: dict[str, float] = {}
        register = Register(reports.read_report(junit, str(sources.root), sources.paths, seconds))
        for reading in readings:
            seconds.update((file, time) for file, time in reading.seconds.items() if file in sources.paths)
        outcomes = [outcome for reading in readings for outcome in reading.outcomes]
        if len(outcomes) > MAX_TESTS:
            raise reports.BadReport(TOO_MANY)
        for outcome in outcomes:
            if outcome.status is Status.UNLOADABLE or outcome.test in sources.paths:
                register.add_file(outcome.test, outcome.status)
            else:
                register.add(outcome.test, outcome.status)
        statuses = set(register.tests.values())

        problem = next((reading.problem for reading in readings if reading.problem), None)
        if problem and (not statuses or finished.status == 0):
            raise reports.BadReport(problem)
        reasons = []
        if Status.UNLOADABLE in statuses or Status.PASSED not in statuses:
            reasons = [*reports.reasons_not_run(junit), *(outcome.reason for outcome in outcomes if outcome.reason)]
        distinct = list(dict.fromkeys(reasons))[:_MOST_REASONS]
        return Result(
            tests=reports.masked_ids(register.tests, masker.mask_name),
            timings={} if job.errand else {masker.mask(file): round(time * 1000) for file, time in seconds.items()},
            bad_report=problem,
            reasons=tuple(masker.mask(plain_text(reason))[-LONGEST_REASON:] for reason in distinct),
        )

    def _written(self, name: str) -> bytes:
        return bytes(self.piped[name]) if name in self.piped else read_regular(self.request.folder / name)

    def _junit(self) -> bytes:
        names = dict.fromkeys(reporting.file for reporting in reportings() if reporting.file and not reporting.read)
        return b"".join(map(self._written, names))

    def _readings(self, *, has_junit: bool) -> list[Reading]:
        """What the runners with formats of their own reported. Raises BadReport."""
        sources = self.request.sources
        readings = []
        for reporting in reportings():
            if reporting.file and reporting.read and (data := self._written(reporting.file)):
                reports.require_size(data)
                readings.append(reporting.read(data, sources))
        for runner in RUNNERS:
            listening = runner.listening
            if not listening or not listening.applies(self.request, has_junit or bool(readings)):
                continue
            reading = listening.read(self.transcript.plain, sources)
            if not reading.outcomes and not reading.problem:
                continue
            if not self.transcript.is_whole:
                raise reports.BadReport(f"the output, which holds the results, is over {MAX_TRANSCRIPT >> 20} MiB")
            readings.append(reading)
        return readings
