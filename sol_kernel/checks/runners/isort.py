"""isort."""

from sol_kernel.checks.runners.runner import PythonTool, Runner

RUNNER = Runner(
    name="isort",
    programs=("isort",),
    is_linter=True,
    files=(".isort.cfg", ".editorconfig"),
    sections=("isort",),
    assumed=False,
    python=PythonTool(modules=("isort",)),
)
