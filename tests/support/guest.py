"""Runs a check's command with the guest code and no sandbox, which is quick enough for many cases.

SOL_TEST_PYTHON names another Python to try it on. That one needs Django, coverage and pytest.
"""

import dataclasses
import hashlib
import os
import subprocess
import sys
import textwrap
from types import SimpleNamespace

from sol_kernel.checks import errands, reports
from sol_kernel.checks.commands import trace_in
from sol_kernel.checks.runners import pytest, unittest
from sol_kernel.checks.runners.runner import ReportRequest
from sol_kernel.domain.jobs import Job, Result
from sol_kernel.sandbox.protocol import SandboxSpec

PYTHON = os.environ.get("SOL_TEST_PYTHON", sys.executable)


class Files:
    """Stands in for the store, with one tree."""

    def __init__(self, files):
        self.files = {path: textwrap.dedent(text).encode() for path, text in files.items()}
        self._by_id = {hashlib.sha256(data).hexdigest(): data for data in self.files.values()}

    def paths(self, _tree):
        return sorted(self.files)

    def contents(self, _tree, path):
        return self.files.get(path)

    def lookup(self, _tree, path):
        return SimpleNamespace(oid=hashlib.sha256(self.files[path]).hexdigest())

    def read(self, oid):
        return self._by_id[oid]


def run_check(folder, files, command, **job_fields):
    """The result of a command, in which `PY` stands for Python."""
    run = folder.resolve() / str(len(list(folder.iterdir())))
    root = run / "tree"
    store = Files({path: text.replace("$PY", PYTHON) for path, text in files.items()})
    for path, data in store.files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(data)
    argv = tuple(PYTHON if word == "PY" else word for word in command.split())
    job = Job(tree="", head="", argv=argv, timeout=60, report=None, setting="", **job_fields)
    spec = SandboxSpec(owner="test", checkout=root, folder=root, run=run, env={"PATH": os.defpath, **job.env})
    spec.scratch.mkdir(parents=True)
    trace = trace_in(store, "", argv, job.cwd)
    request = ReportRequest(
        trace=trace,
        folder=spec.scratch,
        root=root,
        cwd=job.cwd,
        variables=spec.env,
        leave_out=job.leave_out,
        list_only=job.list_only,
    )
    asked = reports.with_reporting(argv, request)
    spec = dataclasses.replace(spec, env={**spec.env, **asked.variables})
    env = {**spec.env, **errands.install(job, spec, root=root, store=store, trace=trace)}
    done = subprocess.run(asked.argv, cwd=root / job.cwd, env=env, capture_output=True, text=True, timeout=job.timeout)
    report = b"".join(_read(spec.scratch / tool.RUNNER.reporting.file) for tool in (pytest, unittest))
    return Result(
        status=done.returncode,
        output=done.stdout + done.stderr,
        tests=reports.read_report(report, str(root), set(store.files)) if report else None,
        observed=errands.read_log(_read(errands.log_of(spec)), str),
    )


def _read(path):
    return path.read_bytes() if path.exists() else b""
