"""PDM."""

from sol_kernel.checks.runners.runner import CommandLine, Runner
from sol_kernel.checks.runners.wrappers import follow_run

RUNNER = Runner(
    name="pdm",
    programs=("pdm",),
    is_wrapper=True,
    files=("pdm.toml", ".pdm-python"),
    sections=("pdm",),
    manifests=(r"pdm\.lock",),
    offline={"PDM_CHECK_UPDATE": "false"},
    command=CommandLine(follow=follow_run("pdm", "pyproject.toml", "tool", "pdm", "scripts")),
)
