"""The TypeScript compiler."""

from sol_kernel.checks.runners.runner import CommandLine, Runner

RUNNER = Runner(
    name="tsc",
    programs=("tsc",),
    is_linter=True,
    files=("tsconfig*.json",),
    command=CommandLine(loading_flags=("--project",)),
)
