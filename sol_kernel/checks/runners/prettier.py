"""Prettier."""

from sol_kernel.checks.runners.runner import Runner

RUNNER = Runner(
    name="prettier",
    programs=("prettier",),
    is_linter=True,
    files=(".prettierrc*", "prettier.config.*", ".prettierignore", ".gitignore", ".editorconfig"),
    sections=("prettier",),
    assumed=False,
)
