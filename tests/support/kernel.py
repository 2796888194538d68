"""A real ipykernel, driven as a front end would drive it."""

import os
import shutil
import tempfile
from dataclasses import dataclass, field

from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import KernelManager


@dataclass
class Cell:
    ok: bool = False
    outputs: dict = field(default_factory=dict)  # each as last updated
    updates: int = 0
    added: str | None = None  # the text of a new cell below

    @property
    def text(self):
        return "\n".join(bundle.get("text/plain", "") for bundle in self.outputs.values())


class Kernel:
    def __init__(self, folder, **env):
        self._sockets = tempfile.mkdtemp(prefix="k-")
        specs = KernelSpecManager(kernel_dirs=[])
        self.manager = KernelManager(kernel_spec_manager=specs, transport="ipc", ip=f"{self._sockets}/k")
        self.manager.start_kernel(cwd=folder, env={**os.environ, **env})
        self.on_comm = lambda message: None
        self._connect()

    def _connect(self):
        self.client = self.manager.client()
        self.client.start_channels()
        self.client.wait_for_ready(90)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.client.stop_channels()
        self.manager.shutdown_kernel(now=True)
        shutil.rmtree(self._sockets)

    def restart(self):
        self.client.stop_channels()
        self.manager.restart_kernel(now=True)
        self._connect()

    def collect(self, request, seen=lambda cell: None):
        cell = Cell()
        while True:
            message = self.client.get_iopub_msg(timeout=120)
            content = message["content"]
            kind = message["msg_type"]
            if kind == "comm_open":
                self.on_comm(message)
            if message["parent_header"].get("msg_id") != request:
                continue
            if content.get("execution_state") == "idle":
                break
            key = content.get("transient", {}).get("display_id", len(cell.outputs))
            if kind in ("stream", "error"):
                cell.outputs[key] = {"text/plain": content.get("text") or "\n".join(content["traceback"])}
            elif kind in ("display_data", "execute_result") or (kind == "update_display_data" and key in cell.outputs):
                cell.updates += key in cell.outputs
                cell.outputs[key] = content["data"]
            seen(cell)
        while (reply := self.client.get_shell_msg(timeout=60))["parent_header"]["msg_id"] != request:
            pass
        for page in reply["content"].get("payload", ()):
            if page["source"] == "set_next_input":
                cell.added = page["text"]
            else:
                cell.outputs["page"] = page["data"]
        cell.ok = reply["content"]["status"] == "ok"
        return cell

    def attempt(self, code):
        return self.collect(self.client.execute(code, stop_on_error=False))

    def run(self, code):
        cell = self.attempt(code)
        assert cell.ok, cell.text
        return cell.text
