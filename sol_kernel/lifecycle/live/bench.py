"""A sandbox in which the kernel's own code, from any tree, runs on the user's values."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from sol_kernel.base import runtime
from sol_kernel.base.masking import Masker
from sol_kernel.checks.confinement import confine
from sol_kernel.checks.kernel_environment import what_is_installed
from sol_kernel.checks.workbench import Workbench
from sol_kernel.domain.config import Confinement
from sol_kernel.domain.jobs import Setting
from sol_kernel.domain.live import Live
from sol_kernel.live.inputs import Inputs, files_below
from sol_kernel.live.installing import PACKAGE, install_guest
from sol_kernel.sandbox.process import Sandbox
from sol_kernel.sandbox.protocol import SandboxSpec

LONGEST_RUN_SECONDS = 600  # of one call of the old code, or of the cell
# The order of a set of strings would otherwise differ from one process to the next.
_VARIABLES = {"PYTHONHASHSEED": "0", "PYTHONDONTWRITEBYTECODE": "1", "MPLBACKEND": "agg"}


@dataclass(frozen=True, kw_only=True)
class Bench:
    workbench: Workbench
    sandbox: Sandbox
    settings: Confinement
    live: Live
    inputs: Inputs
    masker: Masker

    @asynccontextmanager
    async def opened(self, tree: str) -> AsyncIterator[SandboxSpec]:
        """A fresh copy of the tree, with the values, the data files and the guest code. Nothing of it lasts."""
        live = self.live
        opening = self.workbench.views.open(tree, live.reference, overlay=self.sandbox.overlays, private=True)
        async with (
            runtime.entered(opening) as view,
            runtime.entered(confine(self.workbench, view, live.environment, self.settings)) as spec,
        ):
            await runtime.offload(install_guest, spec.scratch)
            data = {name: str(self.inputs.files / name) for name in files_below(self.inputs.files)}
            compiled = {"PYTHONPYCACHEPREFIX": str(self.inputs.bytecode)} if self.inputs.bytecode.exists() else {}
            yield dataclasses.replace(
                spec,
                read_only=(*spec.read_only, str(self.inputs.shown)),
                linked={**spec.linked, **data},
                env={**spec.env, **_VARIABLES, **compiled},
            )

    def command(self, spec: SandboxSpec, module: str, more: Mapping[str, Any]) -> list[str]:
        """Calls `main(plan)` in a module of live/guest/. The plan has `more`, and what `guest/setting.py` reads."""
        live = self.live
        plan = {
            "scratch": str(spec.scratch),
            "values": str(self.inputs.values),
            "modules": str(self.inputs.modules),
            "file": live.file,
            "cwd": live.cwd,
            "import_path": live.import_path,
            **more,
        }
        program = (
            "import json, sys; plan = json.loads(sys.argv.pop()); sys.path.append(plan['scratch']); "
            f"from {PACKAGE}.{module} import main; main(plan)"
        )
        return [live.python, "-P", "-c", program, json.dumps(plan)]

    def setting(self) -> Setting:
        """With the packages as they are now: people install more while a notebook is open."""
        now = replace(self.live.environment, outside={path: what_is_installed(path) for path in self.live.packages})
        return Setting(environment=now, backend=self.sandbox.backend.name, sandbox=self.settings)
