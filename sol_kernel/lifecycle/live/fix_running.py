"""Runs a tree's cell in a sandbox. See live/guest/cell.py."""

from __future__ import annotations

import json
import re
import secrets
from collections.abc import Mapping, Sequence
from contextlib import suppress

import msgspec

from sol_kernel.base import disk, runtime
from sol_kernel.base.masking import text_of
from sol_kernel.lifecycle.live.bench import Bench
from sol_kernel.lifecycle.live.calling import CannotStart
from sol_kernel.live.failure.layout import Layout
from sol_kernel.live.failure.runs import IMPORTS_FILE, Note, Run
from sol_kernel.sandbox.process import Output

_MOST_REPLY_BYTES = 1_000_000


def text_in(bench: Bench, tree: str, path: str) -> str:
    return bench.workbench.store.text(tree, path).removeprefix("\ufeff").replace("\r\n", "\n")


async def run_cell(
    bench: Bench,
    tree: str,
    *,
    limit: float,
    lines: Mapping[str, Sequence[tuple[int, int]]] | None = None,
    names: Sequence[str] = (),
) -> Run:
    """The run says which of `lines` it reached, and which of `names` it bound. Raises CannotStart."""
    live = bench.live
    layout, old = await runtime.offload(
        lambda: [Layout.of(text_in(bench, side, live.file)) for side in (tree, live.reference)]
    )
    imports = disk.load(bench.inputs.root / IMPORTS_FILE, dict[str, str]) or {}
    used = set(re.findall(r"(?<![\w.])\w+", f"{layout.helpers}\n{layout.cell}"))
    token = secrets.token_hex(16)
    order = {
        "token": token,
        # A file with no marker is all cell, and the kernel still has the old helpers.
        "helpers": layout.helpers if layout.lines_above else old.helpers,
        "cell": layout.cell,
        "imports": {name: address for name, address in imports.items() if name in used},
        "lines_above": layout.lines_above,
        "lines": lines or {},
        "names": names,
    }
    async with bench.opened(tree) as spec:
        result = await bench.sandbox.run(
            spec,
            bench.command(spec, "cell", {}),
            timeout=limit,
            feed=json.dumps(order).encode(),
            output=Output(_MOST_REPLY_BYTES),
        )
    before, has_started, after = (result.output.head + result.output.tail).partition(token.encode())
    if not has_started and not result.stopped:
        raise CannotStart(text_of(before))
    note = None
    with suppress(ValueError, RecursionError):
        note = msgspec.convert(json.loads(after.partition(token.encode())[2]), Note)
    return Run(note=None if result.stopped else note, stopped=result.stopped, seconds=result.seconds)
