"""Checks the arguments of `Sol.rewrite`, and starts it."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sol_kernel.api import arguments
from sol_kernel.api.episode import Episode
from sol_kernel.api.options import LIVE_OPTIONS
from sol_kernel.api.starting import Manner, Task, start
from sol_kernel.base import globs, runtime
from sol_kernel.base.advice import Advice
from sol_kernel.base.refusal import bad_input
from sol_kernel.domain.live import CELL_FILE, LiveKind
from sol_kernel.domain.spec import NO_CHECK
from sol_kernel.lifecycle.live.rewrite import Rewrite, Wanted
from sol_kernel.lifecycle.services import Services
from sol_kernel.live.cases import calls_from
from sol_kernel.live.inputs import staged
from sol_kernel.live.values.schema import schema


def wanted(
    checkout: Path, code: object, *, same_on: object, faster: object, to: object, share: object, tolerance: object
) -> Wanted:
    """Raises a Refusal if an argument is unfit."""
    if not callable(code):
        raise bad_input(
            f"Only a function or a class can be rewritten, not a {type(code).__name__}.", "Pass it uncalled."
        )
    path = None if to is None else arguments.one_path(checkout, "to", to)
    if path and (not path.endswith(".py") or globs.is_glob(path)):
        raise bad_input(f"`to` must name one Python file, not {path!r}.", "Give a path that ends in .py.")
    relative = arguments.positive("tolerance", tolerance) if tolerance != 0 else 0.0
    if relative >= 1:
        raise bad_input(f"A tolerance of {relative:g} would let any number pass.", "It is relative, such as 1e-6.")
    name = getattr(code, "__name__", "")
    return Wanted(
        code=code,
        name=name if name.isidentifier() else "function",
        calls=calls_from(same_on, code),
        faster=None if faster is None else arguments.positive("faster", faster),
        to=path,
        share=arguments.switch("share", share),
        tolerance=relative,
    )


async def rewrite(services: Services, wanted: Wanted, task: str, options: Mapping[str, Any], manner: Manner) -> Episode:
    arguments.only_among(LIVE_OPTIONS, options)
    spec = arguments.make_spec(services.checkout, task, {**options, "owns": wanted.to or CELL_FILE})
    if not wanted.to and spec.check not in (None, NO_CHECK):
        raise bad_input("The project's checks cannot run on a cell.", Advice("Move the code into a file, with {to}."))
    # The values may differ at each Run All, which must still pay nothing.
    calls = await runtime.offload(lambda: [call.typed or list(map(schema, call.values)) for call in wanted.calls])
    identity = (spec.given, LiveKind.REWRITE, wanted.name, calls, wanted.faster, wanted.share, wanted.tolerance)
    async with runtime.entered(staged(services.places, services.ledger)) as inputs:
        taken = await runtime.offload(Rewrite, services, wanted, inputs)
        rewriting = Task(
            identity=identity,
            request=functools.partial(taken.request, spec),
            is_answered_by=taken.is_answered_by,
            inputs_digest=inputs.digest,
        )
        return await start(services, rewriting, manner)
