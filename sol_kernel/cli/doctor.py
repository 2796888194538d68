"""Prints the state of the set-up."""

from __future__ import annotations

import glob
import os
from collections.abc import Iterator

from sol_kernel.api.sol import attach
from sol_kernel.base import runtime
from sol_kernel.base.codes import RefusalCode
from sol_kernel.base.fence import one_line
from sol_kernel.base.refusal import Refusal
from sol_kernel.domain.config_files import folder_of_section
from sol_kernel.lifecycle.doctor import Diagnosis, examine_checks, examine_nodes
from sol_kernel.lifecycle.preflight import PreflightReport, preflight_of_checks
from sol_kernel.lifecycle.services import Services
from sol_kernel.sandbox.channels import answers

_MOST_LEDGER_PROBLEMS = 20
_MAY_CONCERN_ONLY_MODELS = (RefusalCode.CONFIG_MISSING, RefusalCode.CONFIG_INVALID, RefusalCode.NO_USABLE_MODEL)


async def examine(*, outside: bool) -> bool:
    """Print the state of the ledger, of preflight and of each check. Returns whether all are healthy.

    Raises a Refusal of preflight's, but only after it has run the checks, if they can run without models.
    """
    sol = attach()
    services = sol.services
    problems = await runtime.offload(services.ledger.verify)
    print(f"config: {services.places.config}")
    print(f"ledger: {'; '.join(problems[:_MOST_LEDGER_PROBLEMS]) or 'intact'}")
    try:
        report = await sol.preflight()
    except Refusal as refusal:
        if refusal.code in _MAY_CONCERN_ONLY_MODELS:
            await _print_checks_if_they_run(services, outside=outside)
        raise
    diagnoses = await print_checks(services, report, outside=outside)
    async for node, diagnosis in examine_nodes(services.workbench, services.ledger, report):
        print(f"node {node}: {diagnosis.text}", flush=True)
        diagnoses.append(diagnosis)
    has_unfit_nodes = bool(report.cluster and report.cluster.unfit)
    return all(diagnosis.healthy for diagnosis in diagnoses) and not problems and not has_unfit_nodes


async def _print_checks_if_they_run(services: Services, *, outside: bool) -> None:
    try:
        report = await preflight_of_checks(services.places, services.scanner, services.workbench)
    except Refusal:  # the first one is the one to show
        return
    await print_checks(services, report, outside=outside)


def _unmet(report: PreflightReport) -> Iterator[str]:
    """The sandbox's settings that let nothing in here. They may be meant for another project, or be mistyped."""
    sandbox = report.config.sandbox
    for name in sandbox.read_only:
        if not (report.checkout / os.path.expanduser(name)).exists():
            yield f"sandbox.read_only has {name!r}, which this project lacks."
    for pattern in sandbox.include_ignored:
        if not glob.glob(pattern, root_dir=report.checkout, include_hidden=True):
            yield f"sandbox.include_ignored has {pattern!r}, which matches nothing here."
    yield from (f"sandbox.env has {name}, which is not set." for name in sandbox.env if name not in os.environ)
    yield from (f"sandbox.ports has {port}, where no server answers." for port in sandbox.ports if not answers(port))


async def print_checks(services: Services, report: PreflightReport, *, outside: bool = False) -> list[Diagnosis]:
    """Print the report, and run each check. Returns what was found of each."""
    print(report, flush=True)
    for name in report.config.projects:
        if not folder_of_section(name):
            print(f"config.toml has a section for {name!r}, which is not the full path of a folder here.")
    for remark in _unmet(report):
        print(one_line(remark))
    diagnoses = []
    async for name, diagnosis in examine_checks(services.workbench, services.ledger, report, outside=outside):
        print(f"check {name}: {diagnosis.text}", flush=True)
        diagnoses.append(diagnosis)
    return diagnoses
