"""Mocha. `node.py` asks it for a report."""

from sol_kernel.checks import setup_files
from sol_kernel.checks.runners.runner import CommandLine, Reporting, Runner, starts_with

RUNNER = Runner(
    name="mocha",
    programs=("mocha", "_mocha"),
    files=(".mocharc*", "mocha.opts"),
    sections=("mocha",),
    command=CommandLine(find_setup=setup_files.named_by("require", "file", "reporter", configs=r"\.mocharc.*")),
    reporting=Reporting(is_direct=starts_with("mocha"), is_certain=False),
)
