"""Playwright."""

from sol_kernel.checks.runners.runner import Runner

RUNNER = Runner(name="playwright", programs=("playwright",), files=("playwright.config.*",))
