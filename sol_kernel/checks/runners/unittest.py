"""unittest, which gives no report."""

from sol_kernel.checks.runners.runner import Printed, Runner

RUNNER = Runner(
    name="unittest",
    programs=(),  # it is started as `python -m unittest`, which is traced as Python
    printed=Printed(
        total=r"^Ran (\d+) tests? in ",
        skipped=r"^(?:OK|FAILED) \(.*?skipped=(\d+)",
        # A class that is skipped whole counts among the skips, but not among the tests. So the row of dots decides.
        passed=r"^[sx]*\.[.sx]*\n-{70}$| \.\.\. ok$",
    ),
)
