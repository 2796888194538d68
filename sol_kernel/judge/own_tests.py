"""The test files that a change brings or is to fix, and one watched run of them that serves several analyses."""

from __future__ import annotations

import ast
import re
from collections.abc import Collection

from sol_kernel.base import runtime
from sol_kernel.domain.jobs import Errand, Result
from sol_kernel.domain.testids import file_of, named_by
from sol_kernel.judge import statements
from sol_kernel.judge.probes import run_limited
from sol_kernel.judge.python_files import PythonFile
from sol_kernel.judge.runs import CheckRuns

RUNS = 4  # of these files in a usual judgement: watched, as they were, and twice on the base
LEFTOVERS = "leftovers"  # an observer, and the topic of its items
_WATCHED = "leftovers watched"
# With these, a test file can reach the tests of others in a way that is over, or hidden, when the observer looks.
_FAR_REACHING = re.compile(
    r"""scope\s*=\s*(?!["'](?:function|class|module)["'])|\bpytest_plugins\b|\bpluginmanager\b|\b_pytest\b"""
    r"|\brequest\.session\b|\bsys\.(?:modules|meta_path|path_hooks|settrace|setprofile)\b|\bgc\.get_|\batexit\b"
    # State that libraries keep out of its sight.
    r"|(?<![\w.])setattr\(|\bpatch\b.*\.start\(\)|\.(?:seed|seterr|set_option|setlocale|tzset|[gs]etcontext)\("
)
_SNAPSHOT = re.compile(r"__snapshots__/([^/]+)\.snap\Z")
_WIDE_FIXTURE = re.compile(r"""scope\s*=\s*["'](?:session|package)""")
_STORES_IN = re.compile(r"(?m)^\s*(\w+)(?:\.\w+|\[[^=]*?\])+\s*[-+*|]?=(?!=)")
# Going by its name, such a call changes a library's state, as do `mimetypes.add_type` and `copyreg.pickle`.
_CHANGES_STATE_OF = re.compile(
    r"(?<![\w.])(\w+)(?:\.\w+|\([^()]*\))*"
    r"\.(?:set|register|unregister|add|install|configure|basicConfig|disable|enable|activate|umask|pickle|signal"
    r"|update|append|extend|insert|pop|remove|clear|reload|__setitem__|__setattr__)\w*\("
)


def own_files(runs: CheckRuns) -> frozenset[str]:
    """The changed test modules, those that import them, and those that fail on the base but are expected to pass.

    Empty if no test changed, the check cannot select tests, or any test may depend on what changed.
    """
    changed = runs.changed_tests
    collected = set(runs.test_files.collected)
    base = runs.identities.base
    if not changed or not runs.run.trace.can_select_tests or not base.tests or base.stopped or base.bad_report:
        return frozenset()
    if not changed <= collected or not all(path.endswith(".py") for path in changed):
        return frozenset()  # a helper, or data
    importers = runs.candidate.imports.reaching([*runs.python_of_the_tests, *runs.changed], changed)
    if not importers <= collected:
        return frozenset()
    return frozenset({*changed, *importers, *files_to_fix(runs)})


def isolated_files(runs: CheckRuns) -> frozenset[str]:
    """Like `own_files`, for JavaScript and Go. A changed snapshot stands for its test file."""
    changed = {_SNAPSHOT.sub(r"\1", path) for path in runs.changed_tests}
    collected = set(runs.test_files.collected)
    base = runs.identities.base
    if not base.tests or base.stopped or base.bad_report or runs.identities.renames.files or not changed <= collected:
        return frozenset()
    helpers = [path for path in runs.candidate.paths if runs.test_files.holds(path)]
    importers = runs.candidate.imports.reaching([*helpers, *runs.changed], changed)
    if not importers <= collected:
        return frozenset()
    return frozenset({*changed, *importers, *files_to_fix(runs)})


def files_to_fix(runs: CheckRuns) -> set[str]:
    is_known = named_by(runs.run.check.known_failures)
    return {file_of(test) for test in runs.identities.base.failing if not is_known(test)}


async def watched(runs: CheckRuns) -> tuple[frozenset[str], Result]:
    """Return `own_files`, and their run on the work. It shows which changed lines they run, and what they leave."""
    files = await runtime.offload(own_files, runs)
    if not files:
        return files, Result()
    observers: dict[str, object] = {LEFTOVERS: {}}
    if wanted := await runtime.offload(statements.to_watch, runs):
        observers[statements.OBSERVER] = {"statements": wanted, "seconds": None}
    errand = Errand(only=tuple(sorted(files)), observers=observers)
    return files, await run_limited(runs, runs.candidate.tree, errand)


def may_reach_further(runs: CheckRuns) -> bool:
    """Whether the edits to the tests may bear on other tests in a way that no watched run shows."""
    read = {file.path: file for file in runs.candidate.python}
    if runs.identities.renames.files or not runs.changed_tests <= read.keys():
        return True
    return any(_reaches_far(read[path]) for path in runs.changed_tests)


def _reaches_far(file: PythonFile) -> bool:
    old = file.old.text if file.old else ""
    new = file.new.text if file.new else ""
    edits = "\n".join(set(old.splitlines()) ^ set(new.splitlines()))
    if _FAR_REACHING.search(edits) or _WIDE_FIXTURE.search(old + new):  # the edit may lie inside that fixture
        return True
    stored_in = {*_STORES_IN.findall(edits), *_CHANGES_STATE_OF.findall(edits)}
    if not stored_in or not file.new:
        return False
    if not file.new.module:
        return True
    aliases = (node for node in ast.walk(file.new.module) if isinstance(node, ast.alias))
    return any((alias.asname or alias.name.partition(".")[0]) in stored_in for alias in aliases)


def leave_the_same(one: Result, other: Result) -> bool:
    """Whether two watched runs were seen to leave the same things behind for other tests."""
    if any(run.observed.get(_WATCHED) != ("whole",) or run.stopped for run in (one, other)):
        return False
    return set(one.observed.get(LEFTOVERS, ())) == set(other.observed.get(LEFTOVERS, ()))


def stands_for_the_whole(runs: CheckRuns, files: Collection[str], partial: Result) -> bool:
    """Whether these files fared alone as in the whole run, and every other test as it did on the base."""
    alone = partial.tests or {}
    of_the_files = ((test, status) for test, status in (runs.work.tests or {}).items() if file_of(test) in files)
    return all(alone.get(test) is status for test, status in of_the_files) and others_fare_as_before(runs, files)


def others_fare_as_before(runs: CheckRuns, files: Collection[str]) -> bool:
    before = runs.base.tests or {}
    return all(before.get(test) is status or file_of(test) in files for test, status in (runs.work.tests or {}).items())
