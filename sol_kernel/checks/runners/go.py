"""The go command."""

from __future__ import annotations

from pathlib import Path

from sol_kernel.checks.runners.runner import Runner, Suggestion


def _usual_check(checkout: Path) -> list[str] | None:
    return ["go", "test", "./..."] if (checkout / "go.mod").exists() else None


RUNNER = Runner(
    name="go",
    programs=("go",),
    files=("go.mod", "go.work", "go.env"),
    manifests=(r"go\.(?:mod|sum)",),
    offline={"GOPROXY": "off"},
    suggestion=Suggestion(name="go", argv=_usual_check),
)
