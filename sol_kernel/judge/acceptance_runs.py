"""Runs acceptance tests on a tree, with the interpreter and the import paths of the check."""

from __future__ import annotations

from dataclasses import dataclass

from sol_kernel.checks.check_runner import CheckRunner
from sol_kernel.domain.acceptance import Verdict


@dataclass(frozen=True, kw_only=True)
class Acceptance:
    verdicts: dict[str, Verdict]  # by the test's name. Empty if none could be run
    errors: dict[str, str]  # for each that failed: its exception, in a line. Model text
    output: str  # model text


async def run_acceptance(run: CheckRunner, tree: str, source: str) -> Acceptance:
    raise NotImplementedError
