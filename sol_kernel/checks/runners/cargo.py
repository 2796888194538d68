"""Cargo, with its own test harness or with nextest."""

from __future__ import annotations

import posixpath
import re
import shutil
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from sol_kernel.base import disk
from sol_kernel.checks.formats import cargo_test
from sol_kernel.checks.runners import shims
from sol_kernel.checks.runners.runner import (
    Command,
    CommandLine,
    Compiling,
    Listening,
    Printed,
    Reporting,
    ReportRequest,
    Runner,
    Suggestion,
    as_check,
    file_matches,
    starts_with,
)

# No variable says --no-fail-fast, without which the first target that fails hides the others. `-q` hides the names.
_RUN_AND_NAME_EVERY_TEST = """
words=
for word do
  case "$word" in -*|+*) ;; *) words="$words$word " ;; esac
done
case "$words" in "test "*|"t "*) last=${words%% *} ;; "nextest run "*) last=run ;; *) last= ;; esac
if [ -n "$last" ]; then
  export CARGO_TERM_QUIET=false NEXTEST_STATUS_LEVEL=skip
  for word do
    shift
    case "$word" in -q|--quiet|--fail-fast|--no-fail-fast) continue ;; esac
    set -- "$@" "$word"
    if [ "$word" = "$last" ] && [ -n "$last" ]; then
      set -- "$@" --no-fail-fast
      last=
    fi
  done
fi"""
# Not the finished programs above these: a test could start one that the change no longer builds.
_INTERMEDIATE = re.compile(r"(?:[^/]+/){1,2}(?:deps|build|\.fingerprint)/")
_LONG_AGO = 946_684_800  # the year 2000. Cargo goes by times, and so builds each of the project's own crates again


def _may_run(request: ReportRequest) -> bool:
    return request.may_run(RUNNER, "Cargo.toml")


def _ask(command: Command, request: ReportRequest) -> Command:
    if not _may_run(request):
        return command
    # A script may ask whether there is a cargo, and must not find ours in its place.
    if RUNNER not in request.trace.runners and not shutil.which("cargo", path=request.value_of("PATH", command)):
        return command
    return shims.with_shim(command, request, "cargo", _RUN_AND_NAME_EVERY_TEST)


def _is_direct(argv: Sequence[str], named: Sequence[Runner | None]) -> bool:
    return starts_with("cargo", "test")(argv, named) or starts_with("cargo", "nextest", "run")(argv, named)


def _build_scripts(paths: Sequence[str], text_of: Callable[[str], str], _scripts: Collection[str]) -> set[str]:
    """Those with another name than `build.rs`."""
    scripts = set()
    for manifest in paths:
        if posixpath.basename(manifest) == "Cargo.toml":
            for name in re.findall(r"""(?m)^build *= *["'](.+?)["']""", text_of(manifest)):
                scripts.add(posixpath.normpath(posixpath.join(posixpath.dirname(manifest), name)))
    return scripts


def _target_folders(request: ReportRequest) -> list[str]:
    if not _may_run(request):
        return []
    crates = {posixpath.dirname(path) for path in request.sources.named("Cargo.toml")}
    outermost = [crate for crate in crates if not crate or crates.isdisjoint(["", *disk.folders_above(crate)])]
    locked = crates.intersection(map(posixpath.dirname, request.sources.named("Cargo.lock")))
    return sorted(posixpath.join(crate, "target") for crate in {*outermost, *locked})


def _vendored(paths: Collection[str]) -> list[str]:
    """Cargo takes these crates to be as fixed as a registry's."""
    crates = {posixpath.dirname(path) for path in paths if path.endswith("/.cargo-checksum.json")}
    return [path for path in paths if not crates.isdisjoint(disk.folders_above(path))] if crates else []


def usual_check(checkout: Path) -> list[str] | None:
    manifest = checkout / "Cargo.toml"
    if not manifest.is_file():
        return None
    # Where the workspace's root is a package, cargo tests only that one.
    has_members = file_matches(manifest, rb"(?m)^\[workspace\]")
    chooses_members = file_matches(manifest, rb"(?m)^default-members\b")
    return ["cargo", "test", "--offline", *(["--workspace"] if has_members and not chooses_members else [])]


RUNNER: Runner = Runner(
    name="cargo",
    programs=("cargo",),
    linting_commands=("clippy", "check", "fmt"),
    files=(
        "clippy.toml",
        ".clippy.toml",
        "rustfmt.toml",
        ".rustfmt.toml",
        "build.rs",
        ".cargo/config*",
        "rust-toolchain*",
        ".config/nextest.toml",
    ),
    sections=("cargo.toml",),
    manifests=(r"Cargo\.(?:toml|lock)",),
    command=CommandLine(find_setup=_build_scripts),
    reporting=Reporting(ask=_ask, is_direct=_is_direct, is_certain=False),
    listening=Listening(applies=lambda request, _: _may_run(request), read=cargo_test.read),
    compiling=Compiling(
        folders=_target_folders,
        overlooks=_vendored,
        dated=lambda: _LONG_AGO,
        keeps=lambda path, _: bool(_INTERMEDIATE.match(path)),
    ),
    printed=Printed(total=r"^running (\d+) tests?$", skipped=r"(\d+) ignored\b"),
    suggestion=Suggestion(name="rust", check=as_check(usual_check)),
)
