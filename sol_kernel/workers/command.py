"""Any program. Its exit ends the round."""

from __future__ import annotations

import os
import shutil
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from sol_kernel.base import disk
from sol_kernel.base.codes import Ending
from sol_kernel.domain.rounds import Halt, Usage
from sol_kernel.sandbox.process import Output
from sol_kernel.sandbox.protocol import SandboxSpec
from sol_kernel.sandbox.toolchain import Toolchain, installation_of
from sol_kernel.workers.endpoints import gateway_variables
from sol_kernel.workers.protocol import Worker, WorkOrder

# Exit statuses from sysexits.h: how a program says that the fault is its provider's.
_ENDINGS = {os.EX_OK: Ending.FINISHED, os.EX_UNAVAILABLE: Ending.PROVIDER_ERROR, os.EX_TEMPFAIL: Ending.RATE_LIMITED}
_RECENT_BYTES = 4000  # in which to look for a line to show


def with_program(sandbox_spec: SandboxSpec, argv: Sequence[str]) -> SandboxSpec:
    """Returns a spec that also shows the program that the operator named, and the files among its arguments."""
    search = sandbox_spec.env["PATH"]
    program = argv[0] if "/" in argv[0] else shutil.which(argv[0], path=search)
    needed: list[str] = []
    for word in (program, *argv[1:]):
        if word and os.path.isabs(word) and os.path.isfile(word):
            needed += installation_of(word, search)
    outside = [path for path in needed if not Path(path).is_relative_to(sandbox_spec.checkout)]
    return replace(sandbox_spec, read_only=(*sandbox_spec.read_only, *outside))


def why_not_found(program: str, checkout: Path) -> str | None:
    """Returns why the program that the operator named cannot be run, or None if it is there."""
    search = f"{checkout}/.venv/bin:{checkout}/node_modules/.bin:{Toolchain.find(checkout).search}"
    if shutil.which(checkout / program if "/" in program else program, path=search):
        return None
    return f"its program {program!r} was not found"


class CommandWorker(Worker):
    @property
    def round_price(self) -> float:
        return self._stated_price() or 0

    def cost_of_a_round(self, tokens: Usage) -> float | None:
        return self._stated_price()

    def _stated_price(self) -> float | None:
        return self.model.price.round if self.model.price else None

    def why_unusable(self, checkout: Path) -> str | None:
        assert self.model.argv
        return why_not_found(self.model.argv[0], checkout)

    async def run(self, order: WorkOrder) -> Ending:
        argv = self.model.argv
        assert argv
        env = _environment(order, prompt_file=_write_prompt(order))
        sandbox_spec = replace(with_program(order.sandbox_spec, argv), env=env)
        output = Output(order.room_for_words)
        cost = self._stated_price()
        async with order.meter.call(cost, at_least=self.round_price) as settle:
            settle(Usage(cost=cost))
            try:
                result = await order.sandbox.run(
                    sandbox_spec, argv, timeout=None, output=output, seen=partial(_show_last_line, order)
                )
            finally:
                order.text = output.text(order.masker)
        if result.status is None:
            order.limit = result.stopped
            raise Halt(Ending.FAILED, f"stopped at the {result.stopped}")
        if result.setup_failed:
            return Ending.SPAWN_FAILED
        return _ENDINGS.get(result.status, Ending.FAILED)


def _write_prompt(order: WorkOrder) -> Path:
    file = order.sandbox_spec.scratch / "prompt.md"
    file.parent.mkdir(parents=True, exist_ok=True)
    disk.remove(file)  # an earlier round may have left a link
    file.write_text(order.prompt, encoding="utf-8", errors="surrogateescape")
    return file


def _environment(order: WorkOrder, *, prompt_file: Path) -> dict[str, str]:
    model = order.model
    env = {**order.sandbox_spec.env, "SOL_MODEL": order.selector, "SOL_PROMPT_FILE": str(prompt_file)}
    if model.effort:
        env["SOL_EFFORT"] = model.effort
    if model.key_env:
        env[model.key_env] = os.environ.get(model.key_env, "")
        env |= gateway_variables(model.key_env)
    return env


def _show_last_line(order: WorkOrder, output: Output) -> None:
    """Only a whole line is shown, since half a secret would not be masked."""
    recent = (output.head + output.tail)[-_RECENT_BYTES:]
    lines = recent.split(b"\n")[:-1]  # the last has not ended
    if len(output.head) > _RECENT_BYTES:
        lines = lines[1:]  # the first has lost its start
    for line in reversed(lines):
        if line.strip():
            order.show(line.decode(errors="replace"))
            return
