"""Which of a task's checks serves for what."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from sol_kernel.checks.check_runner import CheckRunner


def testing(runners: Sequence[CheckRunner]) -> Sequence[CheckRunner]:
    """Those that can show that the work is right. Beside a test suite, a linter that now passes shows no such thing."""
    return [run for run in runners if not run.only_lints] or runners


def nearest(runners: Sequence[CheckRunner], paths: Collection[str]) -> CheckRunner:
    """The one that is likeliest to test the Python code at these paths. Of equals, the first."""

    def fitness(run: CheckRunner) -> tuple[bool, bool, bool]:
        return run.trace.may_test_python, covers(run, paths), run.trace.can_select_tests

    return max(testing(runners), key=fitness)


def covers(run: CheckRunner, paths: Collection[str]) -> bool:
    """Whether any of the paths lies in the folder where the check runs."""
    cwd = run.check.cwd
    return cwd == "." or any(f"{path}/".startswith(f"{cwd}/") for path in paths)
