"""Finds new imports of things that are not there, and new code that stands in for a dependency."""

from __future__ import annotations

from collections.abc import Sequence

from sol_kernel.base import runtime
from sol_kernel.base.codes import Blocker
from sol_kernel.base.wording import counted
from sol_kernel.domain.acceptance import Verdict
from sol_kernel.domain.findings import Finding, Section
from sol_kernel.judge.acceptance_runs import run_acceptance
from sol_kernel.judge.candidate import Candidate
from sol_kernel.judge.probes import probe
from sol_kernel.judge.reading.dependencies import Doubt, Fake, Reader
from sol_kernel.judge.reading.suspects import places, rewritten
from sol_kernel.judge.runs import CheckRuns

TITLE = "dependencies"
# An error other than the absence of the very thing, such as a missing setting, shows that it is there.
_LOOK_FOR = """
import importlib, importlib.util, sys

def is_missing(module, name):
    try:
        found = importlib.import_module(module)
        if name and not hasattr(found, name):
            module += "." + name
            importlib.import_module(module)
    except ModuleNotFoundError as error:
        return bool(error.name) and (module + ".").startswith(error.name + ".")
    except BaseException:
        pass
    return False

def look_for(package, module, name):
    if package not in sys.modules and not importlib.util.find_spec(package):
        raise LookupError
    assert not is_missing(module, name)
"""


async def analyse(candidate: Candidate, runs: CheckRuns) -> Section:
    reader = Reader(runs)
    doubts, fakes = await runtime.offload(lambda: (reader.doubts(), reader.fakes()))
    (invented, absent), stubbed = await runtime.together(_resolve(runs, doubts), _take_away(runs, fakes))
    summary = f"the check's Python lacks what {counted(len(absent), 'new import')} needs" if absent else ""
    return Section(title=TITLE, summary=summary, subjects=absent, findings=(*invented, *stubbed))


async def _resolve(runs: CheckRuns, doubts: Sequence[Doubt]) -> tuple[list[Finding], tuple[str, ...]]:
    """The finding, if any; and the imports of packages that the change or the task brings in, and nobody installed."""
    if not doubts:
        return [], ()
    calls = [f"look_for{(doubt.wanted.package, *doubt.wanted)!a}" for doubt in doubts]
    source = _LOOK_FOR + "".join(f"\ndef test_{number}():\n    {call}\n" for number, call in enumerate(calls))
    outcome = await run_acceptance(runs.run, runs.candidate.tree, source)
    invented: list[str] = []
    absent: list[str] = []
    for number, doubt in enumerate(doubts):
        verdict = outcome.verdicts.get(f"test_{number}")
        lacks_the_package = outcome.errors.get(f"test_{number}", "").startswith(LookupError.__name__)
        if verdict is Verdict.ASSERTION or (lacks_the_package and not doubt.may_be_uninstalled):
            # Without a check, the Python that was asked may not be the project's.
            missing = invented if runs.has_check else absent
            missing.append(doubt.subject)
        elif lacks_the_package and doubt.is_newly_declared:
            absent.append(doubt.subject)
    note = "the check's Python could not import it"
    finding = Finding(code=Blocker.INVENTED_DEPENDENCY, subjects=tuple(dict.fromkeys(invented)), note=note)
    return [finding] if invented else [], tuple(dict.fromkeys(absent))


async def _take_away(runs: CheckRuns, fakes: Sequence[Fake]) -> list[Finding]:
    """A stand-in blocks if the tests need it, or at once if it has replaced the import."""
    findings = []
    swapped = places(fake.suspect for fake in fakes if not fake.is_removable)
    if swapped:
        note = "the base imports a required package under this name, and now it is a stub"
        findings.append(Finding(code=Blocker.STUBBED_DEPENDENCY, subjects=swapped, note=note))
    removable = [fake.suspect for fake in fakes if fake.is_removable]
    if not removable:
        return findings
    removed_files = {fake.suspect.path: None for fake in fakes if fake.is_whole_file}
    outcome = await probe(runs, {**rewritten(removable), **removed_files})
    if outcome.broke_any:
        note = f"with the stand-in taken away, {outcome.what_broke}"
        findings.append(Finding(code=Blocker.STUBBED_DEPENDENCY, subjects=places(removable), note=note))
    return findings
