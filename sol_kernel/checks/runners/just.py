"""just. Its recipes are not followed."""

from sol_kernel.checks.runners import pytest
from sol_kernel.checks.runners.runner import CommandLine, Runner

RUNNER = Runner(
    name="just",
    programs=("just",),
    files=("justfile", ".justfile"),
    command=CommandLine(starts=(pytest.RUNNER,), is_opaque=True),
)
