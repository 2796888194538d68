"""ESLint."""

from sol_kernel.checks.runners.runner import Runner

RUNNER = Runner(
    name="eslint",
    programs=("eslint",),
    files=("eslint.config.*", ".eslintrc*", ".eslintignore"),
    sections=("eslintConfig",),
)
