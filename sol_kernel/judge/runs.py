"""Runs the check with the change and without it."""

from __future__ import annotations

import functools
import posixpath
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass

from sol_kernel.base import globs, runtime
from sol_kernel.checks.check_runner import CheckRunner
from sol_kernel.domain.filekinds import TestFiles, is_code, is_notebook, is_test
from sol_kernel.domain.inline_tests import has_inline_tests
from sol_kernel.domain.jobs import Result, Status
from sol_kernel.domain.spec import NO_CHECK, Spec
from sol_kernel.domain.testids import file_of, is_defined_in, named_by, plain
from sol_kernel.judge import guest_notes, unrun
from sol_kernel.judge.candidate import Candidate, JudgingTerms
from sol_kernel.judge.identities import Identities
from sol_kernel.judge.python_files import PythonFile


@dataclass(frozen=True, kw_only=True)
class CheckRuns:
    """The runs of one check, and what is needed to read them. An analysis can make more, with `run`."""

    candidate: Candidate
    run: CheckRunner
    base: Result  # with each test under the id that it has in `work`
    work: Result
    identities: Identities
    test_files: TestFiles
    onward: Result | None = None  # the work again, without its tolerated failures, so that a wrapper goes on
    base_listing: Collection[str] = ()  # the base's tests, where its own run did not come to an end
    not_run: Collection[str] = ()  # changed files whose tests were all skipped, or could not load

    @property
    def spec(self) -> Spec:
        return self.candidate.spec

    @functools.cached_property
    def changed(self) -> set[str]:
        return {change.path for change in self.candidate.changes}

    @property
    def has_check(self) -> bool:
        """If not, `base` and `work` are empty, and `run` serves only for acceptance tests."""
        return self.spec.check != NO_CHECK

    @functools.cached_property
    def changed_tests(self) -> set[str]:
        """The changed files that are tests, or their helpers and data."""
        return {path for path, old, _ in self.candidate.changes if self.test_files.holds(path, new=old is None)}

    @functools.cached_property
    def sources(self) -> list[PythonFile]:
        """The changed Python files that are not tests."""
        return [file for file in self.candidate.python if file.path not in self.changed_tests]

    @functools.cached_property
    def python_of_the_tests(self) -> list[str]:
        """The test modules with the change, and their helpers."""
        python = (path for path in self.candidate.paths if path.endswith(".py"))
        return [path for path in python if path.rpartition("/")[2] == "conftest.py" or self.test_files.holds(path)]

    @functools.cached_property
    def passing(self) -> list[str]:
        return [test for test, status in (self.work.tests or {}).items() if status is Status.PASSED]

    @functools.cached_property
    def concerned(self) -> list[str]:
        """The passing tests that the change is known to bear on. Empty if there is no telling which those are."""
        files = self.candidate.paths
        graph = self.candidate.imports
        before = self.base.tests or {}
        with_news = {file_of(test) for test in self.passing if before.get(test) is not Status.PASSED}
        importing = graph.reaching({file_of(test) for test in self.passing} & files, self.changed)
        bearing = {*importing, *with_news, *self.changed}
        return [test for test in self.passing if file_of(test) in bearing]

    @functools.cached_property
    def base_text(self) -> Callable[[str], str]:
        return functools.cache(self.candidate.base_text)

    def belongs(self, test: str, files: Iterable[str]) -> bool:
        """Whether a test is in one of these files. Where an id names no file, one that spells its title counts."""
        if "::" in test or self.base_text(test):
            return globs.covered(file_of(test), files)
        title = plain(test).rpartition(" > ")[2]
        possible = (path for path in (*self.changed, *self.spec.holdout) if globs.covered(path, files))
        return any(title in self.base_text(path) for path in possible)


def is_tolerable(test: str, base: Result, spec: Spec, known_failures: Sequence[str]) -> bool:
    """Whether a failing test may go on failing."""
    earlier = (base.tests or {}).get(test)
    if earlier and not earlier.failing:
        return False
    if earlier and (spec.must_pass or spec.fixes_a_cell):  # the task says what is to pass
        return True
    return named_by(known_failures)(test)


async def run_check(candidate: Candidate, terms: JudgingTerms, run: CheckRunner) -> CheckRuns:
    """Run the check on both trees at once. A job runs once: asking for it again returns its recorded result."""
    if candidate.spec.check == NO_CHECK:
        by_name = TestFiles(extra=terms.tests, collected=(), linked=())
        unrun_ids = Identities(candidate, run, base=Result(), work=Result())
        return CheckRuns(
            candidate=candidate, run=run, base=Result(), work=Result(), identities=unrun_ids, test_files=by_name
        )
    beside_the_base = runtime.spawn(run(candidate.tree))  # `every_step` below picks its result up
    try:
        base, _ = await run.every_step(candidate.base)
        if await run.gives_up_shards(base, await beside_the_base):
            base, _ = await run.every_step(candidate.base)
    finally:
        await runtime.stop(beside_the_base)
    base = guest_notes.unless_cut_short(base)

    def is_excused(test: str) -> bool:
        return is_tolerable(test, base, candidate.spec, run.check.known_failures)

    work, onward = await run.every_step(candidate.tree, is_excused)
    work = guest_notes.with_new_subtest_skips(base, guest_notes.unless_cut_short(work))
    base = guest_notes.without_gatherers(base, work)
    test_files = await runtime.offload(tell_test_files, candidate, terms, base, work)
    identities = Identities(candidate, run, base=base, work=work)
    return CheckRuns(
        candidate=candidate,
        run=run,
        base=await identities.follow(),
        identities=identities,
        work=work,
        onward=onward,
        test_files=test_files,
        base_listing=await identities.relocated(await _base_listing(run, base, work)),
        not_run=await runtime.offload(_changes_not_run, candidate, work, test_files),
    )


async def _base_listing(run: CheckRunner, base: Result, work: Result) -> tuple[str, ...]:
    """The base's tests, if its run hung or crashed before it reported them all, and its runner can list them."""
    reported_all = base.tests is not None and not base.stopped and not base.bad_report
    if reported_all or not work.tests or not run.trace.can_select_tests:
        return ()
    listing = await run(run.base, list_only=True)
    return () if listing.stopped else tuple(listing.tests or ())


def _changes_not_run(candidate: Candidate, work: Result, test_files: TestFiles) -> set[str]:
    paths = (change.path for change in candidate.changes)
    sources = [path for path in paths if is_code(path) and not test_files.holds(path)]
    if not sources or not work.tests or not unrun.files_not_run(work.tests):
        return set()
    files = candidate.store.paths(candidate.tree)
    return unrun.changes_not_run(sources, work.tests, files, functools.cache(candidate.text))


def tell_test_files(candidate: Candidate, terms: JudgingTerms, base: Result, work: Result) -> TestFiles:
    collected = _collected_from(base, candidate.base_text) | _collected_from(work, candidate.text)
    links = candidate.store.links(candidate.base) if base.tests else {}
    linked = [
        posixpath.normpath(posixpath.join(posixpath.dirname(link), target))
        for link, target in links.items()
        if is_test(link, terms.tests)
    ]
    return TestFiles(extra=terms.tests, collected=collected, linked=linked)


def _collected_from(result: Result, text_of_file: Callable[[str], str]) -> set[str]:
    """The files that the runner took tests from. A module that only has doctests is still source, as is a notebook."""
    one_test_each = {file_of(test): test for test in result.tests or () if "::" in test}
    one_test_each = {file: test for file, test in one_test_each.items() if not has_inline_tests(file, text_of_file)}

    def holds_tests(file: str) -> bool:
        if file.endswith(".py"):
            return is_defined_in(one_test_each[file], text_of_file(file))
        return not is_notebook(file)

    return set(filter(holds_tests, one_test_each))
