"""Gives each model of the allowlist its worker, and finds out which of them can run here."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from sol_kernel.base.codes import Degradation, Ending
from sol_kernel.domain.config import Config, Model, WorkerKind
from sol_kernel.domain.config_files import is_url
from sol_kernel.domain.record import Record
from sol_kernel.domain.rounds import Halt
from sol_kernel.workers import prompts
from sol_kernel.workers.acp.worker import AgentWorker
from sol_kernel.workers.builtin.worker import BuiltinWorker
from sol_kernel.workers.command import CommandWorker
from sol_kernel.workers.endpoints import gateway_variable, through_gateway
from sol_kernel.workers.protocol import Worker, WorkOrder
from sol_kernel.workers.retirements import retirement_notice
from sol_kernel.workers.rlm import host
from sol_kernel.workers.rlm.worker import HostedWorker

_KINDS: dict[WorkerKind, type[Worker]] = {
    "builtin": BuiltinWorker,
    "command": CommandWorker,
    "acp": AgentWorker,
    "rlm": HostedWorker,
}


@dataclass(kw_only=True)
class Inspection:
    usable: dict[str, Worker] = field(default_factory=dict)  # by selector, in the allowlist's order
    dropped: dict[str, str] = field(default_factory=dict)  # selector: why
    degradations: dict[str, dict[Degradation, str]] = field(default_factory=dict)  # by selector


def _kind_of(model: Model) -> WorkerKind:
    if model.worker:
        return model.worker
    if model.agent:
        return "acp"
    return "rlm" if host.in_rlm_host() and not model.base_url else "builtin"


def worker_for(selector: str, model: Model) -> Worker:
    return _KINDS[_kind_of(model)](selector, model)


def worker_of(record: Record) -> Worker:
    return worker_for(record.model, record.opened.terms.model)


async def inspect_models(config: Config, checkout: Path, *, timeout: float | None = None) -> Inspection:
    """Spends nothing. Raises a Refusal if models need an RLM host that cannot serve them.

    `timeout` is the task's own limit for a round, if it has one.
    """
    found = Inspection()
    for selector in config.allowlist:
        entry = config.models.get(selector, Model())
        # An episode stores the entry, so all that the environment decides is written into it now.
        worker = worker_for(selector, through_gateway(selector, replace(entry, worker=_kind_of(entry))))
        why = _why_no_access(worker) or worker.why_unusable(checkout)
        if not why and isinstance(worker, AgentWorker):
            why = worker.why_no_access(round_seconds=timeout or config.limits.timeout)
        if why:
            found.dropped[selector] = why
        else:
            found.usable[selector] = worker
    hosted = [selector for selector, worker in found.usable.items() if isinstance(worker, HostedWorker)]
    if hosted:
        report = await host.inspect_host(hosted, config.min_effort)
        found.degradations = dict.fromkeys(hosted, report.lacks)
        for selector in report.not_offered:
            del found.usable[selector]
            found.dropped[selector] = "the host does not offer it"
    for selector, worker in found.usable.items():
        if not isinstance(worker, CommandWorker) and (notice := retirement_notice(selector)):
            found.degradations[selector] = {**found.degradations.get(selector, {}), Degradation.MODEL_RETIRED: notice}
    return found


def _why_no_access(worker: Worker) -> str | None:
    model = worker.model
    if model.base_url and not is_url(model.base_url):  # that of a config.toml is checked as it is read
        return f"{gateway_variable(worker.selector)} does not start with http:// or https://"
    if model.key_env and not os.environ.get(model.key_env):
        return f"{model.key_env} is not set"
    return None


async def run_worker(order: WorkOrder) -> Ending:
    """Run one round. If the worker is halted, the reason is added to its last words."""
    order.memory.mkdir(parents=True, exist_ok=True)
    try:
        ending = await worker_for(order.selector, order.model).run(order)
    except Halt as halt:
        order.text = f"{order.text}\n[{halt}]".strip()
        ending = halt.ending
    # A program may decline with any exit status, and a model without tools does so by rewriting no file.
    ended_by_itself = ending in (Ending.FINISHED, Ending.FAILED) and not order.wrong_model
    return Ending.DECLINED if ended_by_itself and prompts.declines(order.text) else ending
