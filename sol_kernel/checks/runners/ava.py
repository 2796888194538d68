"""AVA."""

from sol_kernel.checks.runners.runner import Runner

RUNNER = Runner(name="ava", programs=("ava",), files=("ava.config.*",), sections=("ava",))
