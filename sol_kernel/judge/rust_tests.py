"""Runs the unit tests that a change adds to Rust's source files on the old version of those files."""

from __future__ import annotations

import re
from collections.abc import Sequence

from sol_kernel.base import runtime
from sol_kernel.domain.inline_tests import is_rust_module
from sol_kernel.domain.testids import file_of
from sol_kernel.judge.probes import compare_with_work, run_limited
from sol_kernel.judge.runs import CheckRuns

# As rustfmt lays them out: the module ends at the first brace that starts a line.
_TEST_MODULE_START = re.compile(r"^#\[cfg\(test\)\]\s+(?:#\[.*\s+)*(?:pub\S* )?mod (\w+) \{[ \t\r]*$", re.MULTILINE)
_TEST_MARK = re.compile(r"#\[[\w:]*test\b")
_MODULE_END = "\n}"


async def failing_on_the_base(runs: CheckRuns) -> Sequence[str]:
    """The added tests that fail, or do not compile, once their module is put into the base's source."""
    files = _edited_modules(runs)
    before = runs.base.tests or {}
    if not files or runs.base.stopped or runs.base.bad_report:
        return ()
    added = [test for test in runs.passing if file_of(test) in files and test not in before]
    added = [test for test in added if file_of(test) not in before]  # its file did not compile at the base anyway
    if not added or not (tree := await runtime.offload(_base_with_the_tests, runs, set(map(file_of, added)))):
        return ()
    return (await compare_with_work(runs, tree, added)).broken


async def foresee(runs: CheckRuns) -> None:
    """Make the runs that `failing_on_the_base` will probably want. They need no result of the work's."""

    def has_more_tests(file: str) -> bool:
        return len(_TEST_MARK.findall(runs.candidate.text(file))) > len(_TEST_MARK.findall(runs.base_text(file)))

    files = await runtime.offload(lambda: set(filter(has_more_tests, _edited_modules(runs))))
    if files and (tree := await runtime.offload(_base_with_the_tests, runs, files)):
        first = await run_limited(runs, tree, None)
        if set(first.failing) - set(runs.base.failing):
            await run_limited(runs, tree, None, attempt=2)


def _edited_modules(runs: CheckRuns) -> set[str]:
    return {path for path, old, new in runs.candidate.changes if old and new and is_rust_module(path)}


def _base_with_the_tests(runs: CheckRuns, files: set[str]) -> str | None:
    candidate = runs.candidate
    texts = {file: with_test_modules(runs.base_text(file), candidate.text(file)) for file in files}
    tree = candidate.edited(candidate.base, texts)
    return None if tree == candidate.base else tree


def with_test_modules(old: str, new: str) -> str:
    """The old source, with the test modules of the new one in place of its own."""
    old_modules = _test_modules(old)
    for name, module in _test_modules(new).items():
        old = old.replace(old_modules[name], module) if name in old_modules else f"{old}\n{module}\n"
    return old


def _test_modules(source: str) -> dict[str, str]:
    """Those that can be told apart from the code around them, by name."""
    modules = {}
    for start in _TEST_MODULE_START.finditer(source):
        end = source.find(_MODULE_END, start.end())
        text = source[start.start() : end + len(_MODULE_END)]
        # A brace in a string may also start a line. A module that was cut there would not compile, and seem to fail.
        if end >= 0 and text.count("{") == text.count("}"):
            modules[start[1]] = text
    return modules
