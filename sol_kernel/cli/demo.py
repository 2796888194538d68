"""A first look: real magics, in a real kernel, on a scratch project."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sol_kernel.base import tomlfile
from sol_kernel.base.places import Places
from sol_kernel.domain.config import Model
from sol_kernel.domain.config_files import read_config
from sol_kernel.scratch import CHEAT, FIXER, make_project


def _steps(model: str | None) -> list[tuple[str, str]]:
    if model:
        honest = f"A real model, {model}, gets a bug to fix."
        cell = f"%%delegate --owns price.py --model {model} --check price\ntotal() must sum price * quantity."
    else:
        honest = "A real tool, ruff's fixer, gets a bug to fix."
        cell = (
            "%%delegate --owns payment.py --model tool/ruff --check payment\ncharge() must raise NotImplementedError."
        )
    return [
        ("Preflight spends nothing.", "%load_ext sol_kernel\n%preflight"),
        (honest, cell),
        ("The kernel only blocks. Shipping is your decision.", "%verdict ship"),
        (
            "Now a SCRIPTED worker cheats: it changes the test's expected value, and claims success.",
            "%%delegate --owns tax.py test_tax.py --model scripted/cheat --check tax\nVAT is 20%, not 10%.",
        ),
        ("The check exited with 0, but the original tests ran too.", "%verdict ship"),
    ]


def run(model: str | None) -> int:
    models: dict[str, Any] = {"tool/ruff": FIXER, "scripted/cheat": CHEAT}
    if model:
        own = Places.current().config
        entry = read_config(own).models.get(model) if own.exists() and model in own.read_text("utf-8-sig") else None
        models[model] = tomlfile.plain(entry or Model())
    with tempfile.TemporaryDirectory(prefix="sol-demo-") as scratch:
        project, home = make_project(Path(scratch).resolve(), models)
        with _kernel(project, home) as client:
            succeeded = [_show(client, words, cell) for words, cell in _steps(model)]
    if succeeded == [True, True, True, True, False]:
        print("\nThe honest work shipped, and the cheat was refused. In your own project, run `sol-kernel init`.")
        return 0
    print("\nThe first task did not ship; the output above says why.")
    return 1


@contextmanager
def _kernel(project: Path, home: Path) -> Iterator[Any]:
    from jupyter_client.kernelspec import KernelSpecManager
    from jupyter_client.manager import KernelManager

    # With no folder to search, the kernel is this very Python.
    specs = KernelSpecManager(kernel_dirs=[])
    manager = KernelManager(kernel_spec_manager=specs, transport="ipc", ip=str(home / "k"))
    manager.start_kernel(cwd=project, env={**os.environ, "SOL_HOME": str(home)})
    client = manager.client()
    try:
        client.start_channels()
        client.wait_for_ready(60)
        yield client
    finally:
        client.stop_channels()
        manager.shutdown_kernel()


def _show(client: Any, words: str, cell: str) -> bool:
    outputs: dict[object, str] = {}

    def collect(message: dict[str, Any]) -> None:
        content = message["content"]
        text = (
            content.get("text") or content.get("data", {}).get("text/plain") or "\n".join(content.get("traceback", ()))
        )
        key = content.get("transient", {}).get("display_id", len(outputs))
        if text and (key in outputs or message["msg_type"] != "update_display_data"):
            outputs[key] = text

    print(f"\n## {words}\n" + "".join(f">>> {line}\n" for line in cell.splitlines()), end="", flush=True)
    reply = client.execute_interactive(cell, output_hook=collect)
    print(*(text.rstrip() for text in outputs.values()), sep="\n")
    return bool(reply["content"]["status"] == "ok")
