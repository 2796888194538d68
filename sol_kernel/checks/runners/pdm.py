"""PDM."""

from sol_kernel.checks.runners.runner import Runner

RUNNER = Runner(
    name="pdm", programs=("pdm",), is_wrapper=True, files=("pdm.toml",), sections=("pdm",), manifests=(r"pdm\.lock",)
)
