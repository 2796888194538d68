"""Pipenv."""

from sol_kernel.checks.runners.runner import CommandLine, Runner
from sol_kernel.checks.runners.wrappers import follow_run

RUNNER = Runner(
    name="pipenv",
    programs=("pipenv",),
    is_wrapper=True,
    assumed=False,
    files=("Pipfile",),  # for its scripts
    command=CommandLine(follow=follow_run("pipenv", "Pipfile", "scripts")),
)
