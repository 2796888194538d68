"""Ruff."""

from sol_kernel.checks.runners.runner import PythonTool, Runner

RUNNER = Runner(
    name="ruff",
    programs=("ruff",),
    is_linter=True,
    files=("ruff.toml", ".ruff.toml", ".gitignore", ".ignore"),
    sections=("ruff",),
    assumed=False,  # or every command that cannot be followed would guard .gitignore
    python=PythonTool(modules=("ruff",)),
)
