"""What it takes to run code on one checkout's trees."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

from sol_kernel.checks.admission import Admission
from sol_kernel.checks.cluster_choice import ClusterChoice
from sol_kernel.checks.dependencies import Dependencies
from sol_kernel.sandbox.protocol import StandIns
from sol_kernel.workspace.store import Store
from sol_kernel.workspace.views import Views


@dataclass(frozen=True, kw_only=True)
class Workbench:
    checkout: Path
    store: Store
    views: Views
    dependencies: Dependencies
    admission: Admission
    hidden: tuple[Path, ...]  # sol-kernel's own config and state
    cluster: ClusterChoice = field(default_factory=ClusterChoice)
    stand_ins: StandIns = field(default_factory=StandIns)  # only on a cluster's node
