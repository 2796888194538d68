"""uv."""

from sol_kernel.checks.runners.runner import CommandLine, Runner

RUNNER = Runner(
    name="uv",
    programs=("uv",),
    is_wrapper=True,
    files=("uv.toml", ".python-version"),
    sections=("uv",),
    manifests=(r"uv\.lock",),
    offline={"UV_NO_SYNC": "1", "UV_OFFLINE": "1"},
    command=CommandLine(loading_flags=("--config-file", "--env-file", "--project")),
)
