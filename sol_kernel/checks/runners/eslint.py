"""ESLint."""

from sol_kernel.checks.runners.runner import Runner

RUNNER = Runner(
    name="eslint",
    programs=("eslint",),
    is_linter=True,
    files=("eslint.config.*", ".eslintrc*", ".eslintignore"),
    sections=("eslintConfig",),
)
