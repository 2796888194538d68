"""Black."""

from sol_kernel.checks.runners.runner import PythonTool, Runner

RUNNER = Runner(
    name="black",
    programs=("black",),
    is_linter=True,
    files=(".gitignore",),
    sections=("black",),
    assumed=False,
    python=PythonTool(modules=("black",)),
)
