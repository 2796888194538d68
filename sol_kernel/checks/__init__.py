"""Runs a project's check on one captured tree, with recorded dependencies."""

from sol_kernel.checks.commands import Trace, trace
from sol_kernel.checks.dependencies import Dependencies
from sol_kernel.checks.environment import Environment, confine, is_manifest, prepare
from sol_kernel.checks.jobs import Checker, Job, Result, Reuse
from sol_kernel.checks.reports import Status, Tests

__all__ = [
    "Checker",
    "Dependencies",
    "Environment",
    "Job",
    "Result",
    "Reuse",
    "Status",
    "Tests",
    "Trace",
    "confine",
    "is_manifest",
    "prepare",
    "trace",
]
