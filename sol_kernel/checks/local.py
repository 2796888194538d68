"""Runs a job on this machine, in the sandbox."""

from __future__ import annotations

import asyncio
import dataclasses
import os
import posixpath
import stat
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from sol_kernel.base import disk, runtime
from sol_kernel.base.codes import RefusalCode
from sol_kernel.base.masking import Masker
from sol_kernel.base.refusal import Refusal
from sol_kernel.checks import errands, reports
from sol_kernel.checks.commands import trace_in
from sol_kernel.checks.confinement import confine
from sol_kernel.checks.environment import has_drifted
from sol_kernel.checks.runners import reportings
from sol_kernel.checks.runners.runner import ReportRequest
from sol_kernel.checks.workbench import Workbench
from sol_kernel.domain.jobs import Job, Result, Setting, Status
from sol_kernel.sandbox.process import Sandbox
from sol_kernel.sandbox.protocol import SandboxSpec
from sol_kernel.workspace.capture import altered
from sol_kernel.workspace.views import View

_MOST_REASONS = 5
_LONGEST_REASON = 500
_PIPE_CHUNK = 1 << 20


class _CacheDamaged(OSError):
    """The run read other files than its job names, so it counts for nothing."""


@dataclass(kw_only=True)
class LocalExecutor:
    workbench: Workbench
    sandbox: Sandbox
    masker: Masker
    setting: Setting

    async def run(self, job: Job) -> Result:
        if job.setting != self.setting.digest or await runtime.offload(has_drifted, self.setting.environment):
            return Result(drifted=True)
        try:
            try:
                return await self._attempt(job)
            except _CacheDamaged:  # what was damaged is gone by now, and is made anew
                return await self._attempt(job)
        except Refusal as refusal:
            if refusal.code is not RefusalCode.BAD_LEASE:
                raise
            return Result(drifted=True)

    async def _attempt(self, job: Job) -> Result:
        workbench = self.workbench
        names = self.setting.environment.git
        opening = workbench.views.open(job.tree, job.head, overlay=self.sandbox.overlays, names=names, verify=False)
        async with (
            runtime.entered(opening) as view,
            runtime.entered(confine(workbench, view, self.setting.environment, self.setting.sandbox)) as spec,
        ):
            spec.scratch.mkdir(parents=True)
            found = await runtime.offload(trace_in, workbench.store, job.head, job.argv, job.cwd)
            root = self.sandbox.backend.root(spec)
            spec = dataclasses.replace(spec, cwd=job.cwd, env={**spec.env, **job.env}, untrusted=tuple(job.env))
            request = ReportRequest(
                trace=found,
                folder=spec.scratch,
                root=root,
                cwd=job.cwd,
                variables=spec.env,
                leave_out=job.leave_out,
                list_only=job.list_only,
            )
            command = reports.with_reporting(job.argv, request)
            report_files = [posixpath.normpath(f"{job.cwd}/{job.report}")] if job.report else sorted(found.reports)
            for stale in filter(spec.can_attach, report_files):
                disk.remove(view.folder / stale)
            spec = dataclasses.replace(spec, env={**spec.env, **command.variables})
            of_guest = await runtime.offload(errands.install, job, spec, root=root, store=workbench.store, trace=found)
            async with _report_pipes(spec.scratch) as piped:
                reporting_spec = dataclasses.replace(spec, env={**spec.env, **of_guest})
                finished = await self.sandbox.run(reporting_spec, command.argv, timeout=job.timeout)

            def conclude() -> Result:
                self._require_sound_cache(view)
                report = b"".join(_regular(view.folder / name) for name in report_files if spec.can_attach(name))
                if not (job.report and report):
                    report += b"".join(piped) + _report_files(spec.scratch)
                if job.errand and not job.errand.needs_report:
                    report = b""
                return replace(
                    self._read_report(report, str(root), job.tree),
                    observed=self._observed(spec) if job.errand else {},
                    status=finished.status,
                    stopped=finished.stopped,
                    setup_failed=finished.setup_failed,
                    seconds=finished.seconds,
                    output=finished.output.text(self.masker),
                    altered=tuple(path for path in altered(workbench.store, view) if path not in report_files),
                    drifted=has_drifted(self.setting.environment),
                )

            return await runtime.offload(conclude)

    def _observed(self, spec: SandboxSpec) -> dict[str, tuple[str, ...]]:
        log = errands.log_of(spec)
        if disk.through_link(spec.scratch, str(log.relative_to(spec.scratch))):
            return {}
        return errands.read_log(_regular(log), self.masker.mask)

    def _require_sound_cache(self, view: View) -> None:
        """Asked after the run, which also covers damage that came during it."""
        snapshots = self.setting.environment.snapshots.values()
        dependencies_held = all(map(self.workbench.dependencies.is_intact, snapshots))
        if not self.workbench.views.was_sound(view) or not dependencies_held:
            raise _CacheDamaged("the cache was damaged while the check ran")

    def _read_report(self, report: bytes, root: str, tree: str) -> Result:
        """A result with only the fields that come from the test report."""
        if not report.strip():
            return Result()
        try:
            tests = reports.read_report(report, root, set(self.workbench.store.paths(tree)))
        except reports.BadReport as why:
            return Result(bad_report=str(why))
        reasons = []
        if Status.UNLOADABLE in tests.values() or Status.PASSED not in tests.values():
            reasons = reports.reasons_not_run(report)[:_MOST_REASONS]
        return Result(
            tests=reports.masked_ids(tests, self.masker.mask),
            reasons=tuple(self.masker.mask(reason)[-_LONGEST_REASON:] for reason in reasons),
        )


def _regular(path: Path) -> bytes:
    """The start of a regular file. Anything else that tested code left there reads as empty."""
    with suppress(OSError):
        if stat.S_ISREG(path.lstat().st_mode):
            with path.open("rb") as file:
                return file.read(reports.MAX_REPORT + 1)
    return b""


def _report_files(folder: Path) -> bytes:
    """The reports of the runners that write to a file."""
    return b"".join(_regular(folder / reporting.file) for reporting in reportings() if not reporting.is_pipe)


@asynccontextmanager
async def _report_pipes(folder: Path) -> AsyncIterator[list[bytearray]]:
    """The reports of the runners that write to a pipe. They are whole once the block ends."""
    async with AsyncExitStack() as stack:
        pipes = [folder / reporting.file for reporting in reportings() if reporting.is_pipe]
        yield [await stack.enter_async_context(_collecting(pipe)) for pipe in pipes]


@asynccontextmanager
async def _collecting(pipe: Path) -> AsyncIterator[bytearray]:
    """Make a named pipe, and gather what is written to it during the block."""
    os.mkfifo(pipe)
    fd = os.open(pipe, os.O_RDWR | os.O_NONBLOCK)
    data = bytearray()
    loop = asyncio.get_running_loop()

    def take() -> bool:
        with suppress(BlockingIOError):
            room = reports.MAX_REPORT + 1 - len(data)
            data.extend(os.read(fd, _PIPE_CHUNK)[:room])
            return True
        return False

    loop.add_reader(fd, take)
    try:
        yield data
        while take():
            pass
    finally:
        loop.remove_reader(fd)
        os.close(fd)
