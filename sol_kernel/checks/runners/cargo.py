"""Cargo."""

from __future__ import annotations

from pathlib import Path

from sol_kernel.checks.runners.runner import Printed, Runner, Suggestion


def _usual_check(checkout: Path) -> list[str] | None:
    return ["cargo", "test", "--offline"] if (checkout / "Cargo.toml").exists() else None


RUNNER = Runner(
    name="cargo",
    programs=("cargo",),
    files=("Cargo.toml", "build.rs", ".cargo/config*", "rust-toolchain*", ".config/nextest.toml"),
    manifests=(r"Cargo\.(?:toml|lock)",),
    printed=Printed(total=r"^running (\d+) tests?$", skipped=r"(\d+) ignored\b"),
    suggestion=Suggestion(name="rust", argv=_usual_check),
)
