"""Any program. Its exit ends the round."""

from __future__ import annotations

import os
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from sol_kernel.base import disk
from sol_kernel.base.codes import Ending
from sol_kernel.domain.rounds import Halt, Usage
from sol_kernel.sandbox.process import Output
from sol_kernel.sandbox.protocol import SandboxSpec
from sol_kernel.sandbox.toolchain import Toolchain, installation_of
from sol_kernel.workers.endpoints import gateway_variables
from sol_kernel.workers.protocol import Worker, WorkOrder

# From sysexits.h: how a program says that the fault is its provider's.
_ENDINGS = {0: Ending.FINISHED, 69: Ending.PROVIDER_ERROR, 75: Ending.RATE_LIMITED}


def with_program(sandbox_spec: SandboxSpec, argv: Sequence[str]) -> SandboxSpec:
    """Let a box see the program that the operator named, and the files among its arguments."""
    search = sandbox_spec.env["PATH"]
    program = argv[0] if "/" in argv[0] else shutil.which(argv[0], path=search)
    needed = [*installation_of(program, search)] if program and os.path.isabs(program) else []
    needed += [
        p for word in argv[1:] if os.path.isabs(word) and os.path.isfile(word) for p in installation_of(word, search)
    ]
    return replace(
        sandbox_spec,
        read_only=(*sandbox_spec.read_only, *(p for p in needed if not Path(p).is_relative_to(sandbox_spec.checkout))),
    )


def why_not_found(program: str, checkout: Path) -> str | None:
    """None if the program that the operator named is there."""
    search = f"{checkout}/.venv/bin:{checkout}/node_modules/.bin:{Toolchain.find(checkout).search}"
    if shutil.which(checkout / program if "/" in program else program, path=search):
        return None
    return f"its program {program!r} was not found"


class CommandWorker(Worker):
    @property
    def round_price(self) -> float:
        return (self.model.price and self.model.price.round) or 0

    def is_priced(self) -> bool:
        return self.model.price is not None and self.model.price.round is not None

    def why_unusable(self, checkout: Path) -> str | None:
        assert self.model.argv
        return why_not_found(self.model.argv[0], checkout)

    async def run(self, order: WorkOrder) -> Ending:
        return await _run(order)


async def _run(order: WorkOrder) -> Ending:
    assert order.model.argv
    sandbox_spec, output = with_program(order.sandbox_spec, order.model.argv), Output(1 << 16)
    sandbox_spec.scratch.mkdir(parents=True, exist_ok=True)
    disk.remove(prompt := sandbox_spec.scratch / "prompt.md")
    prompt.write_text(order.prompt, encoding="utf-8", errors="surrogateescape")
    env = {**sandbox_spec.env, "SOL_MODEL": order.selector, "SOL_PROMPT_FILE": str(prompt)}
    if order.model.effort:
        env["SOL_EFFORT"] = order.model.effort
    if order.model.key_env:
        env[order.model.key_env] = os.environ.get(order.model.key_env, "")
        env |= gateway_variables(order.model.key_env)
    cost = order.model.price.round if order.model.price else None

    def seen(so_far: Output) -> None:
        # Whole lines only: half a secret would not be masked.
        lines = (so_far.head + so_far.tail)[-4000:].split(b"\n")
        if complete := [line for line in lines[len(so_far.head) > 4000 : -1] if line.strip()]:
            order.show(complete[-1].decode(errors="replace"))

    async with order.meter.call(cost, at_least=cost or 0) as settle:
        settle(Usage(cost=cost))
        try:
            ran = await order.sandbox.run(
                replace(sandbox_spec, env=env), order.model.argv, timeout=None, output=output, seen=seen
            )
        finally:
            order.text = output.text(order.masker)
    if ran.stopped:
        raise Halt(Ending.FAILED, f"stopped at the {ran.stopped}")
    if ran.status and order.text.startswith("bwrap: "):
        return Ending.SPAWN_FAILED
    return _ENDINGS.get(ran.status or 0, Ending.FAILED)
