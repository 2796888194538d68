"""Poetry."""

from sol_kernel.checks.runners.runner import Runner

RUNNER = Runner(
    name="poetry", programs=("poetry",), is_wrapper=True, files=("poetry.toml",), manifests=(r"poetry\.lock",)
)
