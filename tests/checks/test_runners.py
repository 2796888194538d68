"""A tool is one file in checks/runners/, and one line in the list there."""

import dataclasses
import pkgutil

import pytest
from support.shop import PRICE

from sol_kernel.checks import runners, tallies
from sol_kernel.checks.commands import trace
from sol_kernel.checks.environment import manifests_among
from sol_kernel.checks.runners.runner import Command, CommandLine, Printed, Reporting, Runner
from sol_kernel.checks.tamper import decides_the_check
from sol_kernel.domain.jobs import Result
from sol_kernel.judge.ruling import cannot_start


def ask_for_a_report(command, request):
    return Command(argv=command.argv, variables={**command.variables, "ASSAY_XML": str(request.folder / "assay.xml")})


ASSAY = Runner(
    name="assay",
    programs=("assay",),
    files=("assay.conf",),
    sections=("assay",),
    manifests=(r"assay\.lock",),
    command=CommandLine(loading_flags=("--preload",)),
    printed=Printed(total=r"^assayed (\d+)$", skipped=r"^passed over (\d+)$", cannot_start="^assay: no engine$"),
)
ASSAY_PROGRAM = f"""#!/bin/sh
grep -q 'qty for' {PRICE} || failure='<failure/>'
echo "<testsuite><testcase name='multiplies'>$failure</testcase></testsuite>" > "$ASSAY_XML"
test -z "$failure"
"""


@pytest.fixture
def add_runner():
    listed = list(runners.RUNNERS)
    yield runners.RUNNERS.append
    runners.RUNNERS[:] = listed


def is_gated(path, new=b"changed", *, check="assay --preload hook.rb"):
    files = {"hook.rb": b""}
    return decides_the_check(path, files.get(path), new, trace(check.split(), files.get))


def test_every_file_is_listed_once_under_its_own_name():
    helpers = {"runner", "shared_files", "shims", "wrappers", "python_check", "npm_check"}
    modules = {module.name for module in pkgutil.iter_modules(runners.__path__)} - helpers
    assert sorted(runner.name for runner in runners.RUNNERS) == sorted(modules)


def test_no_program_belongs_to_two_runners():
    programs = [program for runner in runners.RUNNERS for program in runner.programs]
    assert len(programs) == len(set(programs))


@pytest.mark.parametrize(
    ("path", "new"), [("sub/assay.conf", b"changed"), ("pyproject.toml", b"[tool.assay]\nx = 1"), ("hook.rb", b"exit")]
)
def test_a_new_runners_configuration_is_gated(add_runner, path, new):
    assert not is_gated(path, new)
    add_runner(ASSAY)
    assert is_gated(path, new)
    assert not is_gated(path, new, check="cargo test")


def test_a_new_runners_output_and_manifests_are_understood(add_runner):
    add_runner(ASSAY)
    assert tallies.ran("assayed 5\npassed over 2\n") == 3
    assert tallies.none_ran("assayed 2\npassed over 2\n")
    assert cannot_start(Result(status=1, output="assay: no engine\n"))
    assert manifests_among(["assay.lock", "assay.conf"]) == ["assay.lock"]


@pytest.mark.parametrize("is_pipe", [False, True])
async def test_a_new_runner_is_asked_for_a_report(shop, add_runner, is_pipe):
    reporting = Reporting(file="assay.xml", is_pipe=is_pipe, ask=ask_for_a_report, is_direct=lambda *_: False)
    add_runner(dataclasses.replace(ASSAY, reporting=reporting))
    shop.write({"assay": ASSAY_PROGRAM})
    shop.check(["sh", "assay"])
    _, packet = await shop.run()
    assert packet.blockers == []
    assert packet.judgement.tests.fixed == ("multiplies",)


@pytest.mark.parametrize(
    ("output", "ran", "skipped"),
    [
        ("== 2 passed, 1 skipped, 3 xfailed, 4 warnings in 0.1s ==", 2, 4),
        ("Ran 3 tests in 0.1s\n\nOK (skipped=1)", 2, 1),
        ("# tests 4\n# skipped 1", 3, 1),
        ("Tests: 1 skipped, 4 passed, 5 total", 4, 1),
        ("running 3 tests\ntest result: ok. 1 passed; 0 failed; 2 ignored;", 1, 2),
    ],
    ids=["pytest", "unittest", "node", "jest", "cargo"],
)
def test_closing_counts(output, ran, skipped):
    assert tallies.ran(output) == ran
    assert tallies.skipped(output) == skipped
