"""Runs a test tool as a check would, but with no sandbox, and reads what it reports."""

import asyncio
import dataclasses
import os
from pathlib import Path

from msgspec.structs import replace

from sol_kernel.base.masking import Masker
from sol_kernel.checks.commands import trace
from sol_kernel.checks.errands import read_log
from sol_kernel.checks.outcomes import Sources
from sol_kernel.checks.report_files import read_regular, report_pipes
from sol_kernel.checks.reports import with_reporting
from sol_kernel.checks.run_evidence import RunEvidence
from sol_kernel.checks.runners.runner import ReportRequest
from sol_kernel.checks.transcript import Transcript
from sol_kernel.domain.jobs import Job
from sol_kernel.sandbox.process import ExecResult

_INHERITED = ("PATH", "HOME", "RUSTUP_HOME")


def sources_of(files, root="/project", cwd="."):
    return Sources(
        root=Path(root),
        cwd=cwd,
        list_paths=files.keys,
        read=lambda path: files[path].encode() if path in files else None,
    )


def request_for(argv, files, folder, *, root="/project", cwd=".", variables=None):
    sources = sources_of(files, root, cwd)
    found = trace(argv, sources.read, lambda: list(files), cwd)
    return ReportRequest(
        trace=found, folder=folder, root=Path(root), cwd=cwd, variables=variables or {}, sources=sources
    )


def statuses(reading):
    return {outcome.test: outcome.status.value for outcome in reading.outcomes}


async def transcript_of(output, **limit):
    stream = asyncio.StreamReader()
    stream.feed_data(output.encode())
    stream.feed_eof()
    transcript = Transcript(**limit)
    await transcript.drain(stream)
    return transcript


def result_of(request, transcript, status, piped=None):
    job = Job(tree="", head="", argv=(), timeout=1, report=None, setting="")
    finished = ExecResult(status=status, stopped=None, output=transcript, seconds=0)
    evidence = RunEvidence(request=request, in_tree=b"", piped=piped or {}, transcript=transcript)
    return evidence.result(job, finished, Masker(environ={}))


async def run_tool(folder, files, argv, *, cwd=".", env=None, node_modules=None, **selecting):
    """Write the files below the folder and run the command there. Returns the result."""
    root = folder.resolve() / "project"
    scratch = folder.resolve() / "scratch space"
    scratch.mkdir(parents=True)
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    variables = {name: os.environ[name] for name in _INHERITED if name in os.environ} | (env or {})
    if node_modules:
        (root / "node_modules").symlink_to(node_modules)
        variables["PATH"] = f"{root}/node_modules/.bin:{variables['PATH']}"
    request = request_for(argv, files, scratch, root=root, cwd=cwd, variables=variables)
    request = dataclasses.replace(request, **selecting)
    command = with_reporting(argv, request)
    transcript = Transcript()
    async with report_pipes(scratch) as piped:
        child = await asyncio.create_subprocess_exec(
            *command.argv,
            cwd=root / cwd,
            env={**variables, **command.variables},
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
        )
        await transcript.drain(child.stdout)
        await child.wait()
    result = result_of(request, transcript, child.returncode, piped)
    return replace(result, observed=read_log(read_regular(request.notes), str))
