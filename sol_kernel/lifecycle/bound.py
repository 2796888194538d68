"""Runs a worker as the agent of a capability package."""

from __future__ import annotations

import dataclasses

from sol_kernel.base.codes import Ending, RefusalCode
from sol_kernel.base.places import Places
from sol_kernel.base.refusal import Refusal
from sol_kernel.domain import events as ev
from sol_kernel.domain.config_files import read_config
from sol_kernel.domain.record import Record
from sol_kernel.ledger.episodes import Ledger
from sol_kernel.packages.binding import Binding
from sol_kernel.packages.library import library_for
from sol_kernel.workers.kinds import run_worker
from sol_kernel.workers.protocol import WorkOrder, can_resume


def bind_package(places: Places, ledger: Ledger, record: Record) -> Binding | None:
    """The episode's package, verified again; None if it has none. Once this has refused, it refuses for good."""
    pin = record.opened.pin
    if not pin:
        return None
    if record.unpinned:
        raise Refusal(RefusalCode.PIN_BROKEN, record.unpinned.reason, "Delegate a new task.")
    library = library_for(places, read_config(places.config))
    try:
        return library.bind(pin)
    except Refusal as refusal:
        ledger.append(record.id, ev.Unpinned(reason=refusal.problem))
        raise


async def run_bound(order: WorkOrder, binding: Binding, record: Record) -> Ending:
    """Run a round with the agent's instructions, skills and tools. A worker that skips its first tool is reminded."""
    from sol_kernel.packages.server import ServerFailed, serve

    without_skills = order.sandbox_spec
    readable = (*without_skills.read_only, *binding.skill_folders)
    order.sandbox_spec = dataclasses.replace(without_skills, read_only=readable)
    order.role = binding.role
    if not binding.agent.tools:
        return await run_worker(order)
    try:
        async with serve(binding, order.sandbox, without_skills, order.masker) as server:
            order.tools = server
            ending = await server.guard(run_worker(order))
            first_tool = binding.agent.first_tool
            skipped_it = first_tool and first_tool not in server.called | record.tools_called
            if ending is Ending.FINISHED and skipped_it and can_resume(order.memory):
                order.prompt = (
                    f"Your work does not count until you call the tool {first_tool}. Call it, then check your work."
                )
                ending = await server.guard(run_worker(order))
            return ending
    except ServerFailed as failure:
        order.text = str(failure)
        return Ending.SERVER_FAILED if order.tools else Ending.SPAWN_FAILED
