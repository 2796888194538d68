"""Shows which changed Python statements the tests did not run. No verdict rests on it."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from sol_kernel.base import runtime
from sol_kernel.base.wording import counted
from sol_kernel.checks import costs
from sol_kernel.domain.findings import LINES_NOT_RUN, Section
from sol_kernel.domain.jobs import Errand, Result
from sol_kernel.domain.testids import file_of
from sol_kernel.judge import own_tests
from sol_kernel.judge.python_files import doctests_of
from sol_kernel.judge.runs import CheckRuns
from sol_kernel.judge.statements import MOST_STATEMENTS, OBSERVER, Span, changed_in_source

TITLE = LINES_NOT_RUN
# The watch is to end with the check, beside which it runs after the runs of the change's own tests.
_SHARE_OF_THE_CHECK = 0.7
_SHARE_WITH_NO_IDLE_CORE = 0.1
_LEAST_SECONDS = 1
_STARTS_PROGRAMS = re.compile(r"\b(?:subprocess|runpy|pytester|pexpect)\b|\bos\.(?:system|popen)\b")


@dataclass(frozen=True, kw_only=True)
class _Watch:
    """What was seen of one check."""

    results: Sequence[Result]
    leaves_tests_out: bool

    @property
    def seen(self) -> set[str]:
        return {item for result in self.results for item in result.observed.get(OBSERVER, ())}


async def analyse(of_each_check: Sequence[CheckRuns]) -> Section:
    watchable = [runs for runs in of_each_check if runs.has_check and runs.run.trace.may_test_python]
    if not watchable:
        return Section(title=TITLE)
    wanted = await runtime.offload(changed_in_source, watchable[0])
    total = sum(map(len, wanted.values()))
    if not total:
        return Section(title=TITLE)
    if total > MOST_STATEMENTS:
        return Section(title=TITLE, summary=f"not measured, since over {MOST_STATEMENTS:,} statements changed")
    watches = await runtime.each(_watch(runs, wanted) for runs in watchable)
    seen = {item for watch in watches for item in watch.seen}
    missed = _missed(wanted, seen)
    count = sum(map(len, missed.values()))
    if not count:
        return Section(title=TITLE, summary=f"none; the tests ran {counted(total, 'changed statement')}")
    if any(result.stopped for watch in watches for result in watch.results) or "started" not in seen:
        return Section(title=TITLE, summary="not measured, since the check's Python could not be watched to its end")
    # The acceptance tests have runs of their own, which are not watched.
    whose = " of the project" if watchable[0].spec.has_hidden_tests else ""
    where = f"any test{whose}"
    if "out of time" in seen:
        where = f"the tests{whose} that there was time to watch; others may run them"
    elif any(watch.leaves_tests_out for watch in watches):
        where = f"any test{whose} that is known to bear on them"
    return Section(
        title=TITLE,
        summary=f"{count} of {counted(total, 'changed statement')} did not run in {where}",
        subjects=tuple(f"{path}:{lines}" for path, spans in missed.items() for lines in _ranges(spans)),
    )


async def _watch(runs: CheckRuns, wanted: Mapping[str, Sequence[Span]]) -> _Watch:
    """The change's own tests come first. Others are watched only for the statements that those leave."""
    own_files, own = await own_tests.watched(runs)
    results = [own]
    if own.stopped or not own.tests:
        own_files = frozenset()
        results = []
    missed = _missed(wanted, own.observed.get(OBSERVER, ()))
    if not missed:
        return _Watch(results=[own], leaves_tests_out=True)
    every_file = set(map(file_of, runs.identities.base.tests or ()))
    concerned = await runtime.offload(_files_concerned, runs, every_file, missed)
    if not concerned or not concerned <= own_files:
        share = _SHARE_WITH_NO_IDLE_CORE if costs.shards_fill_the_cores(runs.base) else _SHARE_OF_THE_CHECK
        spare = share * runs.base.seconds - own_tests.RUNS * own.seconds
        settings = {"statements": missed, "seconds": max(_LEAST_SECONDS, round(spare))}
        errand = Errand(only=tuple(sorted(concerned - own_files)), observers={OBSERVER: settings}, needs_report=False)
        results.append(await runs.run(runs.candidate.tree, errand=errand))
    return _Watch(results=results, leaves_tests_out=bool(concerned) and not every_file <= concerned | own_files)


def _files_concerned(runs: CheckRuns, every_file: set[str], sources: Collection[str]) -> set[str]:
    """The files whose tests may run these sources. Empty where there is no telling, which stands for all."""
    candidate = runs.candidate
    if not runs.run.trace.can_select_tests or not every_file <= candidate.paths or runs.base.stopped:
        return set()
    graph = candidate.imports
    with_tests = every_file | (runs.changed_tests & set(runs.test_files.collected))
    fixtures = [path for path in runs.python_of_the_tests if path.rpartition("/")[2] == "conftest.py"]
    if graph.reached(fixtures, sources) or graph.reached(with_tests, sources) != set(sources):
        return set()
    starting = {path for path in runs.python_of_the_tests if _STARTS_PROGRAMS.search(candidate.text(path))}
    if not starting <= with_tests:
        return set()
    with_doctests = {file.path for file in runs.sources if doctests_of(file.new)}
    changed = runs.changed & (with_tests | with_doctests)
    return {*graph.reaching(with_tests, sources), *starting, *changed, *own_tests.files_to_fix(runs)}


def _missed(wanted: Mapping[str, Sequence[Span]], seen: Collection[str]) -> dict[str, list[Span]]:
    ran = set(seen)
    missed = {path: [span for span in spans if f"{path}:{span.first}" not in ran] for path, spans in wanted.items()}
    return {path: spans for path, spans in missed.items() if spans}


def _ranges(spans: Sequence[Span]) -> list[str]:
    """Such as "7" and "12-15", with statements that follow each other joined."""
    joined: list[Span] = []
    for span in spans:
        if joined and span.first <= joined[-1].last + 1:
            joined[-1] = Span(joined[-1].first, max(span.last, joined[-1].last))
        else:
            joined.append(span)
    return [str(first) if first == last else f"{first}-{last}" for first, last in joined]
