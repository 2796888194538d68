"""coverage.py."""

from sol_kernel.checks.runners.runner import CommandLine, PythonTool, Runner

RUNNER = Runner(
    name="coverage",
    programs=("coverage",),
    files=(".coveragerc",),
    sections=("coverage",),
    command=CommandLine(loading_flags=("--rcfile",)),
    python=PythonTool(modules=("coverage",), program_prefix="coverage"),
)
