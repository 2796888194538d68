"""Vitest. `node.py` asks it for a report."""

from sol_kernel.checks import setup_files
from sol_kernel.checks.runners.runner import CommandLine, Reporting, Runner, starts_with

_SETUP_KEYS = ("setupFiles", "globalSetup", "environment", "runner", "reporters", "snapshotSerializers")

RUNNER = Runner(
    name="vitest",
    programs=("vitest",),
    files=("vitest.*.*", "vite.config.*", "setupTests.*"),
    mentions=("VITEST",),
    command=CommandLine(find_setup=setup_files.named_by(*_SETUP_KEYS, configs=r"vitest\..*|vite\.config\..*")),
    reporting=Reporting(is_direct=starts_with("vitest"), is_certain=False, selects_files=True, isolates=True),
)
