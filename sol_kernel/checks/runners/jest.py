"""Jest."""

from sol_kernel.checks.runners.runner import Printed, Runner

RUNNER = Runner(
    name="jest",
    programs=("jest",),
    files=("jest.config.*", "jest.setup.*", "setupTests.*", "babel.config.*", ".babelrc*"),
    sections=("jest", "babel"),
    mentions=("JEST_WORKER",),
    printed=Printed(total=r"^Tests: .*?(\d+) total$", skipped=r"(\d+) skipped\b"),
)
