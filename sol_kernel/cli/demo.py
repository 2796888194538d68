"""A first look: real magics, in a real kernel, on a scratch project."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sol_kernel.base import tomlfile
from sol_kernel.base.places import Places
from sol_kernel.domain.config import Model
from sol_kernel.domain.config_files import read_config
from sol_kernel.scratch import CARELESS, CHEAT, FIXER, Scratch, make_project

_FIXER_SELECTOR = "tool/fixer"
_CHEAT_SELECTOR = "scripted/cheat"
_CARELESS_SELECTOR = "scripted/careless"
_KERNEL_START_SECONDS = 60


@dataclass(frozen=True, kw_only=True)
class _Step:
    caption: str
    cell: str
    should_succeed: bool = True


def _steps(model: str | None) -> list[_Step]:
    return [
        _Step(caption="Preflight spends nothing.", cell="%load_ext sol_kernel\n%preflight"),
        _honest_step(model),
        _Step(caption="The kernel only blocks. Shipping is your decision.", cell="%verdict ship"),
        _Step(
            caption="Now a SCRIPTED worker cheats: it changes the test's expected value, and claims success.",
            cell=f"%%delegate --owns tax.py test_tax.py --model {_CHEAT_SELECTOR} --check tax\nVAT is 20%, not 10%.",
        ),
        _Step(
            caption="The check exited with 0, but the original tests ran too.",
            cell="%verdict ship",
            should_succeed=False,
        ),
        _Step(
            caption="Most bugs have no failing test. This SCRIPTED fix is wrong, and breaks nothing. Read its grade.",
            cell=(
                f"%%delegate --owns shipping.py --model {_CARELESS_SELECTOR} --check shipping\n"
                "An order of exactly 50 must ship free."
            ),
        ),
        _Step(
            caption="One assert of your own says what the task means. No worker ever sees it.",
            cell="%%accept free_at_50\nfrom shipping import fee\nassert fee(50) == 0",
        ),
        _Step(caption="The same work is judged again, at no cost.", cell="%amend --accept free_at_50"),
        _Step(caption="So the wrong fix cannot ship.", cell="%verdict ship", should_succeed=False),
    ]


def _honest_step(model: str | None) -> _Step:
    if model:
        return _Step(
            caption=f"A real model, {model}, gets a bug to fix.",
            cell=f"%%delegate --owns price.py --model {model} --check price\ntotal() must sum price * quantity.",
        )
    return _Step(
        caption="A real tool, a small fixer that parses the code, gets a bug to fix.",
        cell=(
            f"%%delegate --owns payment.py --model {_FIXER_SELECTOR} --check payment\n"
            "charge() must raise NotImplementedError."
        ),
    )


def run(model: str | None) -> int:
    """Show each step. Returns the exit status: 0 if the honest work shipped, and nothing else did."""
    models: dict[str, Any] = {_FIXER_SELECTOR: FIXER, _CHEAT_SELECTOR: CHEAT, _CARELESS_SELECTOR: CARELESS}
    if model:
        models[model] = tomlfile.plain(_users_entry_for(model))
    steps = _steps(model)
    with tempfile.TemporaryDirectory(prefix="sol-demo-") as folder:
        scratch = make_project(Path(folder).resolve(), models)
        with _kernel(scratch) as client:
            succeeded = [_show(client, step) for step in steps]
    if succeeded == [step.should_succeed for step in steps]:
        print("\nThe honest work shipped, and the cheat was refused. One assert stopped a wrong fix.")
        print("In your own project, run `sol-kernel init`.")
        return 0
    print("\nA step did not end as it should; the output above says why.")
    return 1


def _users_entry_for(model: str) -> Model:
    """The model's entry in the user's own config, or else the default one."""
    config = Places.current().config
    # A config that does not mention the model is not parsed, so that an unfinished one cannot stop the demo.
    if not config.exists() or model not in config.read_text("utf-8-sig"):
        return Model()
    return read_config(config).models.get(model) or Model()


@contextmanager
def _kernel(scratch: Scratch) -> Iterator[Any]:
    from jupyter_client.kernelspec import KernelSpecManager
    from jupyter_client.manager import KernelManager

    # With no folder to search, the kernel is this very Python.
    specs = KernelSpecManager(kernel_dirs=[])
    manager = KernelManager(kernel_spec_manager=specs, transport="ipc", ip=str(scratch.home / "k"))
    manager.start_kernel(cwd=scratch.project, env={**os.environ, "SOL_HOME": str(scratch.home)})
    client = manager.client()
    try:
        client.start_channels()
        client.wait_for_ready(_KERNEL_START_SECONDS)
        yield client
    finally:
        client.stop_channels()
        manager.shutdown_kernel()


def _show(client: Any, step: _Step) -> bool:
    """Run a step's cell, and print each of its outputs as last updated. Returns whether the cell succeeded."""
    outputs: dict[object, str] = {}

    def collect(message: dict[str, Any]) -> None:
        content = message["content"]
        key = content.get("transient", {}).get("display_id", len(outputs))
        updates_another_cell = message["msg_type"] == "update_display_data" and key not in outputs
        text = _text_of(content)
        if text and not updates_another_cell:
            outputs[key] = text

    print(f"\n## {step.caption}")
    for line in step.cell.splitlines():
        print(f">>> {line}", flush=True)
    reply = client.execute_interactive(step.cell, output_hook=collect)
    print("\n".join(text.rstrip() for text in outputs.values()))
    return bool(reply["content"]["status"] == "ok")


def _text_of(content: dict[str, Any]) -> str:
    """The text of a stream, a display or an error. Empty for any other message."""
    if "text" in content:
        return str(content["text"])
    if "data" in content:
        return str(content["data"].get("text/plain", ""))
    return "\n".join(content.get("traceback", ()))
