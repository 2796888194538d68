"""Lists the tests whose results differ between the sandbox and the user's own files, each with its likely cause."""

from __future__ import annotations

import re
from collections.abc import Sequence

from sol_kernel.base.fence import one_line
from sol_kernel.base.wording import counted
from sol_kernel.checks.gaps import Gap, Scene, output_by_test, variables_withheld
from sol_kernel.domain.jobs import Result, Status
from sol_kernel.domain.testids import file_of, plain

_MOST_LISTED = 200
_LONGEST_LINE = 400
_ERROR = re.compile(r"^E +\S|\b\w*(?:Error|Exception)\b:|panicked at|\berror\b:")
# What an error in the sandbox suggests, where it names nothing that could be let in.
_SIGNS = {
    r"(?i)Read-only file system|EROFS": "it writes to a folder that is read-only in the sandbox",
    r"(?i)Invalid cross-device link|EXDEV": "it renames a folder, or links a file, across the sandbox's mounts",
    r"(?i)Operation not permitted|Permission denied|EPERM|EACCES": "it does something that the sandbox denies",
    r"(?i)connection ?refused|ECONNREFUSED": "it reaches a server; add its port to sandbox.ports",
    r"(?i)unknown revision|bad object|not a git repo": "it reads git history, which the workspace does not have",
    r"(?i)No module named|Cannot find (?:module|package)": "it imports what only your terminal's environment has",
    r"(?i)No such file|ENOENT|FileNotFound": "it reads a file that is ignored, or is outside the checkout",
}


def differences(inside: Result, outside: Result, gaps: Sequence[Gap], scene: Scene) -> list[str]:
    """Lines that say what differs. There are none if the two runs agree."""
    if not (inside.tests and outside.tests):
        return _by_status(inside, outside, gaps)
    here = inside.tests
    there = outside.tests
    # Labels can vary from run to run, so a case that only one run has counts only if its whole test is missing.
    in_both = set(map(plain, here)) & set(map(plain, there))
    files_not_run = {test for test, status in here.items() if status in (Status.UNLOADABLE, Status.FILE_SKIPPED)}
    differing = [
        test
        for test in {**here, **there}
        if here.get(test) is not there.get(test)
        and ((test in here and test in there) or plain(test) not in in_both)
        and (test in files_not_run or file_of(test) not in files_not_run)
    ]
    if not differing:
        return _by_status(inside, outside, gaps)
    outputs = {test: lines for tests, lines in output_by_test(inside) for test in tests}
    lines = [f"{counted(len(differing), 'test')} with another result than outside the sandbox:"]
    for test in differing[:_MOST_LISTED]:
        now = here.get(test)
        elsewhere = "loads" if test in files_not_run and test not in there else there.get(test, "absent")
        lines.append(f"  {one_line(test, _LONGEST_LINE)}: {elsewhere} outside, {now or 'absent'} inside")
        own_gaps = [gap for gap in gaps if test in gap.tests]
        lines.append(f"    likely cause: {_cause(now, outputs.get(test, ()), own_gaps)}")
        if not own_gaps and (withheld := variables_withheld(test, scene)):
            lines.append(f"    its file reads {one_line(', '.join(withheld))}, which sandbox.env would pass in")
    return lines


def _by_status(inside: Result, outside: Result, gaps: Sequence[Gap]) -> list[str]:
    if inside.status == outside.status:
        return []
    status = Status.FAILED if inside.status != 0 else Status.PASSED
    return [
        f"the check ends with {_ending(outside)} outside the sandbox, and with {_ending(inside)} inside",
        f"    likely cause: {_cause(status, inside.output.splitlines(), gaps)}",
    ]


def _ending(result: Result) -> str:
    return f"the {result.stopped}" if result.stopped else f"exit status {result.status}"


def _cause(inside: Status | None, output: Sequence[str], gaps: Sequence[Gap]) -> str:
    if gaps:
        return one_line("it lacks " + "; ".join(gap.advice for gap in gaps), _LONGEST_LINE)
    if inside is None:
        return "its file is ignored, or the run did not reach it"
    if inside.skipped:
        return "it skips itself for want of a program, a module, a variable or a server"
    if not inside.failing:
        return "it is flaky, or your own variables or ignored files disturb it"
    errors = [line.strip() for line in output if _ERROR.search(line)]
    guess = next((words for sign, words in _SIGNS.items() if re.search(sign, "\n".join(errors))), None)
    guess = guess or "it is flaky, or depends on a variable, your home folder or an ignored file"
    return f"{guess} ({one_line(errors[0], _LONGEST_LINE)})" if errors else guess
