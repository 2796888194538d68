"""Cargo."""

from sol_kernel.checks.runners.runner import Printed, Runner

RUNNER = Runner(
    name="cargo",
    programs=("cargo",),
    files=("Cargo.toml", "build.rs", ".cargo/config*", "rust-toolchain*", ".config/nextest.toml"),
    manifests=(r"Cargo\.(?:toml|lock)",),
    printed=Printed(total=r"^running (\d+) tests?$", skipped=r"(\d+) ignored\b"),
)
