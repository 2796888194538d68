"""Jest. `node.py` asks it for a report."""

from sol_kernel.checks import setup_files
from sol_kernel.checks.runners.runner import CommandLine, Printed, Reporting, Runner, starts_with

_SETUP_KEYS = (
    "setupFiles", "setupFilesAfterEnv", "globalSetup", "globalTeardown", "testEnvironment", "testRunner", "runner",
    "testSequencer", "testResultsProcessor", "reporters", "resolver", "snapshotResolver", "snapshotSerializers",
    "preset",
)  # fmt: skip

RUNNER = Runner(
    name="jest",
    programs=("jest",),
    files=("jest.config.*", "jest.setup.*", "jest-preset.*", "setupTests.*", "babel.config.*", ".babelrc*", ".swcrc"),
    sections=("jest", "babel"),
    mentions=("JEST_WORKER",),
    command=CommandLine(find_setup=setup_files.named_by(*_SETUP_KEYS, configs=r"jest[.-].*|package\.json")),
    reporting=Reporting(is_direct=starts_with("jest"), is_certain=False, selects_files=True, isolates=True),
    printed=Printed(total=r"^Tests: .*?(\d+) total$", skipped=r"(\d+) skipped\b"),
)
