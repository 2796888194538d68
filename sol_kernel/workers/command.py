"""Any program. Its exit ends the round."""

from __future__ import annotations

import os
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from sol_kernel import disk
from sol_kernel.sandbox import Box, Output, installation_of
from sol_kernel.vocabulary import Ending
from sol_kernel.workers.endpoints import gateway_variables
from sol_kernel.workers.protocol import Halt, Turn, Usage

# From sysexits.h: how a program says that the fault is its provider's.
_ENDINGS = {0: Ending.FINISHED, 69: Ending.PROVIDER_ERROR, 75: Ending.RATE_LIMITED}


def with_program(box: Box, argv: Sequence[str]) -> Box:
    """Let a box see the program that the operator named, and the files among its arguments."""
    search = box.env["PATH"]
    program = argv[0] if "/" in argv[0] else shutil.which(argv[0], path=search)
    needed = [*installation_of(program, search)] if program and os.path.isabs(program) else []
    needed += [
        p for word in argv[1:] if os.path.isabs(word) and os.path.isfile(word) for p in installation_of(word, search)
    ]
    return replace(box, read_only=(*box.read_only, *(p for p in needed if not Path(p).is_relative_to(box.checkout))))


async def run(turn: Turn) -> Ending:
    assert turn.model.argv
    box, output = with_program(turn.box, turn.model.argv), Output(1 << 16)
    box.scratch.mkdir(parents=True, exist_ok=True)
    disk.remove(prompt := box.scratch / "prompt.md")
    prompt.write_text(turn.prompt, encoding="utf-8", errors="surrogateescape")
    env = {**box.env, "SOL_MODEL": turn.selector, "SOL_PROMPT_FILE": str(prompt)}
    if turn.model.effort:
        env["SOL_EFFORT"] = turn.model.effort
    if turn.model.key_env:
        env[turn.model.key_env] = os.environ.get(turn.model.key_env, "")
        env |= gateway_variables(turn.model.key_env)
    cost = turn.model.price.round if turn.model.price else None

    def seen(so_far: Output) -> None:
        # Whole lines only: half a secret would not be masked.
        lines = (so_far.head + so_far.tail)[-4000:].split(b"\n")
        if complete := [line for line in lines[len(so_far.head) > 4000 : -1] if line.strip()]:
            turn.show(complete[-1].decode(errors="replace"))

    async with turn.meter.call(cost, at_least=cost or 0) as settle:
        settle(Usage(cost=cost))
        try:
            ran = await turn.sandbox.run(replace(box, env=env), turn.model.argv, timeout=None, output=output, seen=seen)
        finally:
            turn.text = output.text(turn.masker)
    if ran.stopped:
        raise Halt(Ending.FAILED, f"stopped at the {ran.stopped}")
    if ran.status and turn.text.startswith("bwrap: "):
        return Ending.SPAWN_FAILED
    return _ENDINGS.get(ran.status or 0, Ending.FAILED)
