"""Checks the arguments of `Sol.fix`, and starts it."""

from __future__ import annotations

import functools
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sol_kernel.api import arguments
from sol_kernel.api.episode import Episode
from sol_kernel.api.options import FIX_OPTIONS
from sol_kernel.api.starting import Manner, Task, start
from sol_kernel.base import runtime
from sol_kernel.base.refusal import bad_input
from sol_kernel.domain.live import CELL_FILE, LiveKind
from sol_kernel.lifecycle.live.fix import Failed, Fix
from sol_kernel.lifecycle.services import Services
from sol_kernel.live.inputs import staged

# The analyses excuse what a task asks for, so this has no word of the traceback: `MergeError` would ask for a merge.
_TASK = "Fix the error that the notebook's cell raises."


def failed(
    checkout: Path, error: object, advice: object, *, cell: object, namespace: object, owns: object, share: object
) -> Failed:
    """Raises a Refusal if an argument is unfit."""
    if not isinstance(error, BaseException):
        raise bad_input(f"`error` must be an exception, not a {type(error).__name__}.", "Pass the one that was raised.")
    if namespace is None:
        namespace = vars(sys.modules["__main__"])
    if not isinstance(namespace, Mapping):
        raise bad_input(f"`namespace` must be a dict, not a {type(namespace).__name__}.", "Pass the cell's globals.")
    arguments.text("cell", cell)
    return Failed(
        error=error,
        advice="" if advice in (None, "") else arguments.text("advice", advice),
        cell=str(cell),
        namespace=namespace,
        owns=() if owns is None else arguments.paths(checkout, "owns", owns),
        share=arguments.switch("share", share),
    )


async def fix(services: Services, failed: Failed, options: Mapping[str, Any], manner: Manner) -> Episode:
    arguments.only_among(FIX_OPTIONS, options)
    task = f"{_TASK}\n\n{failed.advice}".strip()
    spec = arguments.make_spec(services.checkout, task, {**options, "owns": services.checkout / CELL_FILE})
    async with runtime.entered(staged(services.places, services.ledger)) as inputs:
        taken = await runtime.offload(Fix, services, failed, inputs)
        fixing = Task(
            identity=(spec.given, LiveKind.FIX, taken.identity, failed.owns, failed.share),
            request=functools.partial(taken.request, spec),
            is_answered_by=taken.is_answered_by,
            inputs_digest=inputs.digest,
        )
        return await start(services, fixing, manner)
