"""Runs a check on the user's own files, as their terminal would, for `doctor --outside`.

It has no sandbox. So it is no executor, takes no tree but the checkout, and none of its results is recorded.
"""

from __future__ import annotations

import asyncio
import os
import signal
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from sol_kernel.base import runtime
from sol_kernel.base.masking import Masker
from sol_kernel.checks import errands, reports
from sol_kernel.checks.check_runner import CheckRunner
from sol_kernel.checks.check_setup import LAUNCHERS
from sol_kernel.checks.outcomes import Sources
from sol_kernel.checks.report_files import read_regular, report_pipes
from sol_kernel.checks.run_evidence import RunEvidence
from sol_kernel.checks.runners.runner import ReportRequest
from sol_kernel.checks.transcript import Transcript
from sol_kernel.domain.config import Check
from sol_kernel.domain.jobs import Job, Result
from sol_kernel.sandbox.process import ExecResult
from sol_kernel.sandbox.protocol import SandboxSpec

_EXIT_POLL_SECONDS = 0.05
_LAST_OUTPUT_SECONDS = 1


async def run_outside(run: CheckRunner, check: Check, checkout: Path, masker: Masker) -> Result:
    """`check` is as sol.toml has it. `run` is the same check in the sandbox, and says where its program is found."""
    job = Job(
        tree=run.base,
        head=run.base,
        argv=check.argv,
        timeout=check.timeout,
        report=check.report,
        setting="",
        cwd=check.cwd,
        env=check.env,
    )
    search = run.check.env.get("PATH") or run.executor.setting.environment.variables["PATH"]
    users_own = (folder for folder in search.split(os.pathsep) if not Path(folder).is_relative_to(LAUNCHERS))
    variables = {**os.environ, "PATH": os.pathsep.join(users_own), **check.env}
    variables.pop("PYTEST_CURRENT_TEST", None)  # with it, pytest would count as one that a test started
    with tempfile.TemporaryDirectory(prefix="sol-", ignore_cleanup_errors=True) as name:
        private = Path(name)
        # What a sandboxed run would add to its workspace goes to a folder of ours, and not into the checkout.
        layout = SandboxSpec(owner="doctor", checkout=checkout, folder=private / "unused", run=private, env=variables)
        layout.scratch.mkdir(parents=True)
        request = ReportRequest(
            trace=run.trace,
            folder=layout.scratch,
            root=checkout,
            cwd=check.cwd,
            variables=variables,
            sources=Sources.of_tree(run.store, run.base, root=checkout, cwd=check.cwd),
        )
        command = await runtime.offload(reports.with_reporting, check.argv, request)
        variables |= command.variables
        variables |= await runtime.offload(
            errands.install, job, layout, root=checkout, store=run.store, trace=run.trace
        )
        began = time.time()
        transcript = Transcript()
        async with report_pipes(layout.scratch) as piped:
            finished = await _execute(command.argv, checkout / check.cwd, variables, transcript, check.timeout)
        named = [checkout / check.cwd / check.report] if check.report else map(checkout.joinpath, run.trace.reports)
        fresh = b"".join(read_regular(file) for file in named if file.exists() and file.stat().st_mtime >= int(began))
        evidence = RunEvidence(request=request, in_tree=fresh, piped=piped, transcript=transcript)
        return await runtime.offload(evidence.result, job, finished, masker)


async def _execute(
    argv: Sequence[str], folder: Path, variables: Mapping[str, str], transcript: Transcript, timeout: float
) -> ExecResult:
    began = time.monotonic()
    child = await asyncio.create_subprocess_exec(
        "/usr/bin/env",  # it gives a missing program a status and a message, as a shell would
        *argv,
        cwd=folder,
        env=variables,
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
        start_new_session=True,
    )
    assert child.stdout
    reading = runtime.spawn(transcript.drain(child.stdout))
    try:
        # `wait()` would also wait for a server that the tests left running, since that holds the pipe.
        while child.returncode is None and time.monotonic() - began < timeout:
            await asyncio.sleep(_EXIT_POLL_SECONDS)
        status = child.returncode
    finally:
        with suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)
        await asyncio.wait([reading], timeout=_LAST_OUTPUT_SECONDS)
        await runtime.stop(reading)
    stopped = f"time limit of {timeout:g} s" if status is None else None
    return ExecResult(status=status, stopped=stopped, output=transcript, seconds=time.monotonic() - began)
