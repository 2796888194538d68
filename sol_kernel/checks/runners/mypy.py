"""mypy."""

from sol_kernel.checks.runners.runner import CommandLine, PythonTool, Runner

RUNNER = Runner(
    name="mypy",
    programs=("mypy",),
    is_linter=True,
    files=("mypy.ini", ".mypy.ini"),
    sections=("mypy",),
    command=CommandLine(loading_flags=("--config-file",)),
    python=PythonTool(modules=("mypy",)),
)
