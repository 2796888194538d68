"""Poetry."""

from sol_kernel.checks.runners.runner import CommandLine, Runner
from sol_kernel.checks.runners.wrappers import follow_run

RUNNER = Runner(
    name="poetry",
    programs=("poetry",),
    is_wrapper=True,
    files=("poetry.toml",),
    manifests=(r"poetry\.lock",),
    offline={"POETRY_VIRTUALENVS_CREATE": "false"},
    command=CommandLine(follow=follow_run("poetry", "pyproject.toml")),
)
