"""What the lifecycle knows of a model that the kernel calls itself."""

from __future__ import annotations

import os
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from sol_kernel.base import runtime
from sol_kernel.base.codes import Ending
from sol_kernel.workers.endpoints import endpoint_of
from sol_kernel.workers.protocol import Worker, WorkOrder

_LIBRARY_OF_EXTRA = {"bedrock": "boto3", "vertex": "google.genai"}


def _is_installed(module: str) -> bool:
    try:
        return find_spec(module) is not None
    except ModuleNotFoundError:  # its parent is missing too
        return False


class BuiltinWorker(Worker):
    @property
    def takes_packages(self) -> bool:
        return self.model.tools

    def why_unusable(self, checkout: Path) -> str | None:
        endpoint = endpoint_of(self.selector, self.model)
        if not endpoint:
            return "its provider needs a base_url"
        if endpoint.api in _LIBRARY_OF_EXTRA and not _is_installed(_LIBRARY_OF_EXTRA[endpoint.api]):
            return f"it needs an extra: install sol-kernel[{endpoint.api}]"
        if endpoint.provider == "azure" and not endpoint.url:
            return "AZURE_OPENAI_ENDPOINT is not set"
        if endpoint.key_env and not endpoint.key:
            return f"{endpoint.key_env} is not set"
        if endpoint.api == "vertex" and not (endpoint.url or endpoint.key or os.environ.get("GOOGLE_CLOUD_PROJECT")):
            return "GOOGLE_CLOUD_PROJECT is not set"
        return None

    async def run(self, order: WorkOrder) -> Ending:
        # Model libraries take seconds to import, which must not stall the other episodes.
        await runtime.offload(import_module, f"{__package__}.conversation")
        from sol_kernel.workers.builtin import conversation

        return await conversation.run(order)
