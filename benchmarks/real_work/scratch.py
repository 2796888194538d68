"""A throwaway checkout, with sol-kernel's state beside it. Each process of a run has its own."""

from __future__ import annotations

import json
import math
import os
import resource
import shutil
import subprocess
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.real_work.tools import PYTEST, TOOLS, Tool

_MOST_SECONDS = 600  # for a run without sol-kernel
_CHECK_TIMEOUT = 120  # a patch can make a test hang
_PYC_FLAGS = slice(4, 8)
_BY_MODIFICATION_TIME = bytes(4)
_GIT_VARIABLES = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_LITERAL_PATHSPECS": "1",
    "GIT_AUTHOR_NAME": "benchmark",
    "GIT_AUTHOR_EMAIL": "benchmark@localhost",
    "GIT_COMMITTER_NAME": "benchmark",
    "GIT_COMMITTER_EMAIL": "benchmark@localhost",
}


class SetUpError(Exception):
    """The clone, the environment or the data is not as the benchmark needs it."""


def git(folder: Path, *arguments: str, stdin: bytes = b"") -> bytes:
    """Return what git prints. Raises a SetUpError if it fails."""
    command = ["git", "-C", str(folder), *arguments]
    done = subprocess.run(command, input=stdin, capture_output=True, env=os.environ | _GIT_VARIABLES)
    if done.returncode:
        raise SetUpError(f"git {arguments[0]} failed in {folder}: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout


@dataclass(frozen=True, kw_only=True)
class Outcomes:
    """One run without sol-kernel. A file that did not load is among `failed`, by its path."""

    passed: frozenset[str] = frozenset()
    failed: frozenset[str] = frozenset()
    cpu_seconds: float

    @property
    def unloadable(self) -> set[str]:
        return {test for test in self.failed if "::" not in test}


class Scratch:
    def __init__(self, clone: Path, folder: Path) -> None:
        """Borrow the clone's objects, and point this process's sol-kernel at a home inside `folder`."""
        self.folder = folder
        self.checkout = folder / "checkout"
        self._bytecode = folder / "bytecode"
        for name in ("bytecode", "sol", "plugin", "home"):
            (folder / name).mkdir(parents=True)
        for tool in TOOLS.values():
            shutil.copy(tool.recorder, folder / "plugin")
        git(folder, "clone", "--quiet", "--shared", "--no-checkout", str(clone), "checkout")

        self._variables = {"PYTHONPYCACHEPREFIX": str(self._bytecode), "PYTHONHASHSEED": "0"}
        config = ["[sandbox]", f"read_only = {_toml([str(self._bytecode)])}", f"env = {_toml(self._variables)}"]
        (folder / "sol" / "config.toml").write_text("\n".join(config), encoding="utf-8")
        os.environ.update(self._variables, SOL_HOME=str(folder / "sol"))

    def switch_to(self, commit: str) -> None:
        """Make the working files exactly those of a commit."""
        git(self.checkout, "checkout", "--quiet", "--force", "--detach", commit)
        git(self.checkout, "clean", "-qffdx")

    def apply(self, patch: str) -> None:
        git(self.checkout, "apply", "--index", stdin=patch.encode())

    def paths_in(self, patch: str) -> list[str]:
        """The files that a patch writes or deletes."""
        lines = git(self.checkout, "apply", "--numstat", "-z", stdin=patch.encode()).decode().split("\0")
        return [line.split("\t", 2)[-1] for line in lines if line]

    def make_base(self, argv: Sequence[str], known_failures: Iterable[str], tool: Tool = PYTEST) -> None:
        """Commit what is staged, with a sol.toml for this check."""
        lines = [
            "[checks.unit]",
            f"argv = {_toml(argv)}",
            f"timeout = {_CHECK_TIMEOUT}",
            f"known_failures = {_toml(known_failures)}",
            *(f"env.{name} = {json.dumps(value)}" for name, value in tool.variables.items()),
        ]
        (self.checkout / "sol.toml").write_text("\n".join(lines) + "\n", encoding="utf-8")
        git(self.checkout, "add", "--force", "sol.toml")
        git(self.checkout, "commit", "--quiet", "--allow-empty", "--message", "Name the check")
        self.switch_to("HEAD")

    def run_tests(
        self, argv: Sequence[str], tool: Tool = PYTEST, *, most_cpu_seconds: float = _MOST_SECONDS
    ) -> Outcomes:
        """Run the tool alone on the working files. It has no sandbox, so they must be upstream's own, never a model's.

        A run that is stopped or cannot start has no tests in its outcomes.
        """
        report = self.folder / "outcomes.json"
        report.unlink(missing_ok=True)
        variables = {
            **self._variables,
            "PATH": os.pathsep.join([str(Path(argv[0]).parent), os.defpath]),
            "HOME": str(self.folder / "home"),
            "LANG": "C.UTF-8",
            "PYTHONPATH": os.pathsep.join(
                filter(None, [str(self.folder / "plugin"), tool.variables.get("PYTHONPATH")])
            ),
            "OUTCOMES_FILE": str(report),
        }
        limit = ["sh", "-c", f'ulimit -t {math.ceil(most_cpu_seconds)}; exec "$@"', "sh"]
        started = _cpu_seconds_of_children()
        command = [*limit, *argv, *tool.recording]
        subprocess.run(command, cwd=self.checkout, env=variables, input=b"", capture_output=True, timeout=_MOST_SECONDS)
        cpu_seconds = round(_cpu_seconds_of_children() - started, 2)
        if not report.exists():
            return Outcomes(cpu_seconds=cpu_seconds)
        tests = json.loads(report.read_text(encoding="utf-8"))
        return Outcomes(passed=frozenset(tests["passed"]), failed=frozenset(tests["failed"]), cpu_seconds=cpu_seconds)

    def compile_imports(self, argv: Sequence[str], tool: Tool = PYTEST) -> None:
        """Compile what the tests import, once, for all the sandboxed runs that follow.

        The workspace is a copy with other modification times, so the bytecode must be tied to a hash of its source.
        Python checks that hash, and compiles anew whatever a change has touched.
        """
        self.run_tests([*argv, *tool.load_only], tool)
        root = self._bytecode / self.checkout.relative_to(self.checkout.anchor)
        sources = []
        for compiled in root.rglob("*.pyc"):
            source = self.checkout / compiled.relative_to(root).with_suffix("").with_suffix(".py")
            with compiled.open("rb") as file:
                flags = file.read(_PYC_FLAGS.stop)[_PYC_FLAGS]
            if flags == _BY_MODIFICATION_TIME:
                compiled.unlink()
                sources.append(str(source))
        command = [argv[0], "-m", "compileall", "-qq", "--invalidation-mode", "checked-hash", "-i", "-"]
        listing = "\n".join(sources).encode()
        subprocess.run(command, cwd=self.folder, env=self._variables, input=listing, capture_output=True)


def _toml(strings: Iterable[str]) -> str:
    return json.dumps(list(strings), ensure_ascii=False)


def _cpu_seconds_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
