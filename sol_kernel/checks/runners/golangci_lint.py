"""golangci-lint."""

from sol_kernel.checks.runners.runner import Runner

RUNNER = Runner(
    name="golangci_lint", programs=("golangci-lint",), is_linter=True, files=(".golangci.*",), assumed=False
)
