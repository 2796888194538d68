"""The go command."""

from sol_kernel.checks.runners.runner import Runner

RUNNER = Runner(
    name="go",
    programs=("go",),
    files=("go.mod", "go.work", "go.env"),
    manifests=(r"go\.(?:mod|sum)",),
    offline={"GOPROXY": "off"},
)
