"""Runs a job on this machine, in the sandbox."""

from __future__ import annotations

import dataclasses
import os
import posixpath
from dataclasses import dataclass

from msgspec.structs import replace

from sol_kernel.base import disk, runtime
from sol_kernel.base.codes import RefusalCode
from sol_kernel.base.masking import Masker
from sol_kernel.base.refusal import Refusal
from sol_kernel.checks import errands, failures, reports
from sol_kernel.checks.build_caches import BuildCache, build_caches
from sol_kernel.checks.build_output import rebuilt_in
from sol_kernel.checks.bytecode import BytecodeCache
from sol_kernel.checks.commands import trace_in
from sol_kernel.checks.confinement import confine
from sol_kernel.checks.environment import has_drifted, has_drifted_already
from sol_kernel.checks.outcomes import Sources
from sol_kernel.checks.report_files import read_regular, report_pipes
from sol_kernel.checks.run_evidence import RunEvidence
from sol_kernel.checks.runners.runner import ReportRequest
from sol_kernel.checks.transcript import Transcript
from sol_kernel.checks.workbench import Workbench
from sol_kernel.domain.jobs import Job, Result, Setting
from sol_kernel.sandbox.process import Sandbox
from sol_kernel.sandbox.protocol import SandboxSpec
from sol_kernel.workspace.capture import altered
from sol_kernel.workspace.views import View


class _CacheDamaged(OSError):
    """The run read other files than its job names, so it counts for nothing."""


@dataclass(kw_only=True)
class LocalExecutor:
    workbench: Workbench
    sandbox: Sandbox
    masker: Masker
    setting: Setting

    async def run(self, job: Job) -> Result:
        if job.setting != self.setting.digest or await runtime.offload(has_drifted_already, self.setting.environment):
            return Result(drifted=True)
        try:
            try:
                return await self._attempt(job, verify_first=False)
            except OSError as error:  # a damaged copy may not even let the run start
                if not isinstance(error, _CacheDamaged) and await runtime.offload(self._dependencies_are_intact):
                    raise
                return await self._attempt(job, verify_first=True)  # what was damaged is made anew
        except Refusal as refusal:
            if refusal.code is not RefusalCode.BAD_LEASE:
                raise
            return Result(drifted=True)

    async def _attempt(self, job: Job, *, verify_first: bool) -> Result:
        workbench = self.workbench
        environment = self.setting.environment
        names = environment.git
        opening = workbench.views.open(job.tree, job.head, overlay=self.sandbox.overlays, names=names, verify=False)
        async with (
            runtime.entered(opening) as view,
            runtime.entered(
                confine(
                    workbench,
                    view,
                    environment,
                    self.setting.sandbox,
                    without_output=job.without_output,
                    verify=verify_first,
                )
            ) as spec,
        ):
            editions = self._editions()
            spec.scratch.mkdir(parents=True)
            found = await runtime.offload(trace_in, workbench.store, job.head, job.argv, job.cwd)
            root = self.sandbox.backend.root(spec)
            spec = dataclasses.replace(spec, cwd=job.cwd, env={**spec.env, **job.env}, untrusted=tuple(job.env))
            passed = {name: os.environ[name] for name in spec.settings.env if name in os.environ}
            request = ReportRequest(
                trace=found,
                folder=spec.scratch,
                root=root,
                cwd=job.cwd,
                variables={**passed, **spec.env},
                leave_out=job.leave_out,
                list_only=job.list_only,
                only=job.errand.only if job.errand else (),
                shard=job.shard,
                sources=Sources.of_tree(workbench.store, job.tree, root=root, cwd=job.cwd),
            )
            command = await runtime.offload(reports.with_reporting, job.argv, request)
            report_files = [posixpath.normpath(f"{job.cwd}/{job.report}")] if job.report else sorted(found.reports)
            for stale in filter(spec.can_attach, report_files):
                disk.remove(view.folder / stale)
            spec = dataclasses.replace(spec, env={**spec.env, **command.variables})
            bytecode = BytecodeCache.among(workbench.views.kept)
            of_guest = await runtime.offload(
                errands.install, job, spec, root=root, store=workbench.store, trace=found, bytecode=bytecode
            )
            spec = bytecode.shown_in(spec) if of_guest else spec
            builds = await runtime.offload(self._lend_builds, job, spec, request)
            transcript = Transcript()
            async with report_pipes(spec.scratch) as piped, failures.told_to_the_listener(spec.scratch, self.masker):
                reporting_spec = dataclasses.replace(spec, env={**spec.env, **of_guest})
                finished = await self.sandbox.run(reporting_spec, command.argv, timeout=job.timeout, output=transcript)

            def conclude() -> Result:
                self._require_sound_cache(view, editions)
                bytecode.take_from(job, spec)
                in_tree = b"".join(read_regular(view.folder / name) for name in report_files if spec.can_attach(name))
                evidence = RunEvidence(request=request, in_tree=in_tree, piped=piped, transcript=transcript)
                result = replace(
                    evidence.result(job, finished, self.masker),
                    observed=self._observed(spec),
                    home=str(spec.home_folder),
                    altered=tuple(path for path in altered(workbench.store, view) if path not in report_files),
                    rebuilt=rebuilt_in(view, environment.built),
                    drifted=has_drifted(self.setting.environment),
                )
                for build in builds if not finished.stopped else ():  # a tool that was killed may leave half a file
                    build.take_back()
                return result

            return await runtime.offload(conclude)

    def _lend_builds(self, job: Job, spec: SandboxSpec, request: ReportRequest) -> list[BuildCache]:
        store = self.workbench.store
        kept = self.workbench.views.kept
        builds = build_caches(job, spec, request, store=store, environment=self.setting.environment, kept=kept)
        for build in builds:
            build.lend()
        return builds

    def _observed(self, spec: SandboxSpec) -> dict[str, tuple[str, ...]]:
        log = errands.log_of(spec)
        if disk.through_link(spec.scratch, str(log.relative_to(spec.scratch))):
            return {}
        return errands.read_log(read_regular(log), self.masker.mask)

    def _editions(self) -> list[str | None]:
        return list(map(self.workbench.dependencies.edition, self.setting.environment.snapshots.values()))

    def _dependencies_are_intact(self) -> bool:
        return all(map(self.workbench.dependencies.is_intact, self.setting.environment.snapshots.values()))

    def _require_sound_cache(self, view: View, editions: list[str | None]) -> None:
        """Asked after the run, which also covers damage that came during it, and that another run has mended since."""
        dependencies_held = self._dependencies_are_intact() and self._editions() == editions
        if not self.workbench.views.was_sound(view) or not dependencies_held:
            raise _CacheDamaged("the cache was damaged while the check ran")
