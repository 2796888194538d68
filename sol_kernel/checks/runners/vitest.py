"""Vitest."""

from sol_kernel.checks.runners.runner import Runner

RUNNER = Runner(name="vitest", programs=("vitest",), files=("vitest.*.*", "vite.config.*", "setupTests.*"))
