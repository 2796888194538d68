"""Mocha."""

from sol_kernel.checks.runners.runner import Runner

RUNNER = Runner(name="mocha", programs=("mocha",), files=(".mocharc*", "mocha.opts"), sections=("mocha",))
