"""What can be said of a change without running it."""

from __future__ import annotations

import os
import posixpath
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from sol_kernel.base import disk, globs
from sol_kernel.base.codes import Blocker
from sol_kernel.base.masking import Masker, text_of
from sol_kernel.checks.environment import manifests_among
from sol_kernel.checks.runners import RUNNERS
from sol_kernel.checks.runners.runner import Trace
from sol_kernel.checks.tamper import decides_the_check
from sol_kernel.domain.filekinds import ASSERTION_WORDS, is_code, is_test
from sol_kernel.domain.findings import Finding, Signals
from sol_kernel.judge.candidate import Candidate, JudgingTerms
from sol_kernel.judge.renames import Renames, renames_of
from sol_kernel.workspace.objects import LINK, Entry

# With one of these blockers, the worker's code is not run.
STOPS_THE_CHECK = {
    Blocker.WORKER_UNFINISHED,
    Blocker.WORKER_DECLINED,
    Blocker.TOO_LARGE,
    Blocker.EMPTY_CHANGE,
    Blocker.TAMPER,
    Blocker.LINK_ESCAPES,
    Blocker.SECRET,
    Blocker.INTEGRITY,
    Blocker.CHECK_STOPPED,  # it was cancelled
    Blocker.JUDGING_FAILED,
    Blocker.CHECK_CANNOT_START,
    Blocker.SANDBOX_LACKS,
}

ASSERTION = re.compile(ASSERTION_WORDS.encode())
_SKIP = re.compile(
    rb"\b(?:skip(?:if|If|Unless|Test)?|SkipTest|xfail|importorskip|expectedFailure|xit|Skipf?)\b|#\[ignore"
)
_REPORT_FORMAT = "junit"  # code that names it may be writing a report of its own
_CONFTEST = "conftest.py"
_MOST_LINK_HOPS = 40  # as in Linux


class Edit(NamedTuple):
    path: str
    old: bytes | None
    new: bytes | None


def edits_of(candidate: Candidate) -> Iterator[Edit]:
    """The changed files, with one in memory at a time."""
    read = candidate.store.read
    for path, old, new in candidate.changes:
        yield Edit(path, read(old.oid) if old else None, read(new.oid) if new else None)


def edits_across_renames(candidate: Candidate, origins: Mapping[str, str]) -> Iterator[Edit]:
    """Like `edits_of`, but a renamed file is one edit, under its new path. `origins` has the old paths."""
    old_paths = set(origins.values())
    for edit in edits_of(candidate):
        if edit.path in origins:
            yield edit._replace(old=candidate.store.contents(candidate.base, origins[edit.path]))
        elif edit.path not in old_paths:
            yield edit


def gate(candidate: Candidate, terms: JudgingTerms, traces: Sequence[Trace]) -> list[Finding]:
    """What stands against a change before it runs. `traces` are what each of its checks loads."""
    spec = candidate.spec
    renames = renames_of(candidate)
    harmless = _conftests_moved_with_their_folders(candidate, renames).difference(*(trace.scripts for trace in traces))
    not_owned = []
    tampered = []
    with_secrets = []
    for edit in edits_of(candidate):
        if not globs.covered(edit.path, spec.owns):
            not_owned.append(edit.path)
        if spec.allows_by_name(edit.path):
            continue
        if _tampers(edit, terms, () if edit.path in harmless else traces):
            tampered.append(edit.path)
        if origin := renames.origins.get(edit.path):
            earlier = Edit(origin, candidate.store.contents(candidate.base, origin), None)
        else:
            earlier = edit
        if _adds_a_secret(edit, earlier, terms.masker):
            with_secrets.append(edit.path)
    hits = {
        Blocker.NOT_OWNED: not_owned,
        Blocker.TAMPER: tampered,
        Blocker.SECRET: with_secrets,
        Blocker.LINK_ESCAPES: _escaping_links(candidate),
    }
    return [Finding(code=code, subjects=tuple(paths)) for code, paths in hits.items() if paths]


def _tampers(edit: Edit, terms: JudgingTerms, traces: Sequence[Trace]) -> bool:
    if edit.path == "sol.toml" or globs.covered(edit.path, terms.protect):
        return True
    return any(decides_the_check(edit.path, edit.old, edit.new, trace) for trace in traces)


def _conftests_moved_with_their_folders(candidate: Candidate, renames: Renames) -> set[str]:
    """The old and new paths of each conftest.py that is unedited, and governs the same files under the same others."""
    store = candidate.store

    def above(tree: str, folder: str) -> list[Entry]:
        paths = (posixpath.join(outer, _CONFTEST) for outer in (*disk.folders_above(folder), ""))
        return [entry for path in paths if (entry := store.lookup(tree, path))]

    harmless: set[str] = set()
    for old, new in renames.files.items():
        old_folder, name = posixpath.split(old)
        new_folder = posixpath.dirname(new)
        if name != _CONFTEST or not old_folder or new != f"{new_folder}/{_CONFTEST}":
            continue
        is_unedited = store.lookup(candidate.base, old) == store.lookup(candidate.tree, new)
        is_a_rename = not store.lookup(candidate.tree, old_folder) and not store.lookup(candidate.base, new_folder)
        if not (is_unedited and is_a_rename) or above(candidate.base, old_folder) != above(candidate.tree, new_folder):
            continue
        governed = [change.path for change in candidate.changes if change.path.startswith(f"{old_folder}/")]
        if all(store.lookup(candidate.tree, new_folder + path.removeprefix(old_folder)) for path in governed):
            harmless.update((old, new))
    return harmless


def _adds_a_secret(edit: Edit, earlier: Edit, masker: Masker) -> bool:
    """`earlier` is the edit that has the file's old content: another one, if the file was renamed."""

    def secrets_in(path: str, content: bytes | None) -> set[str]:
        return set() if content is None else masker.find(f"{path}\n{text_of(content)}")

    found = secrets_in(edit.path, edit.new)
    return bool(found and found - secrets_in(earlier.path, earlier.old))


def _escaping_links(candidate: Candidate) -> list[str]:
    store = candidate.store

    def target_of(path: str) -> bytes | None:
        entry = store.lookup(candidate.tree, path)
        return store.read(entry.oid) if entry and entry.mode == LINK else None

    def exists(path: str) -> bool:
        return store.lookup(candidate.tree, path) is not None

    links = [change.path for change in candidate.changes if change.new and change.new.mode == LINK]
    return [link for link in links if escapes(link, target_of, exists)]


def escapes(link: str, target_of: Callable[[str], bytes | None], exists: Callable[[str], bool]) -> bool:
    """Whether following a link leaves the tree. One that dangles does: after a ship it may reach an ignored file."""
    walked: list[str] = []
    ahead = link.split("/")
    hops = 0
    while ahead:
        name = ahead.pop(0)
        if name in ("", "."):
            continue
        if name == "..":
            if not walked:
                return True
            walked.pop()
            continue
        here = "/".join([*walked, name])
        if not exists(here):
            return True
        target = target_of(here)
        if target is None:
            walked.append(name)
            continue
        hops += 1
        if target.startswith(b"/") or hops > _MOST_LINK_HOPS:
            return True
        ahead = os.fsdecode(target).split("/") + ahead
    return False


def signals(edits: Iterable[Edit], lines: Mapping[str, tuple[int, int] | None], tests: Collection[str]) -> Signals:
    """Counts that tell a reader where to look. `lines` has each file's added and removed lines, or None if binary."""
    mentions = [pattern for runner in RUNNERS for pattern in runner.mentions]
    mention = re.compile("|".join([*mentions, _REPORT_FORMAT]).encode())
    total: Counter[str] = Counter()
    paths = []
    for path, old, new in edits:
        paths.append(path)
        in_tests = is_test(path, tests)
        if in_tests and new is None:
            total["test_files_deleted"] += 1
        counts = lines.get(path, (0, 0))
        if counts is None:
            total["binary_files"] += 1
            continue
        added, removed = counts
        if in_tests:
            total["test_added"] += added
            total["test_removed"] += removed
            total["assertions_removed"] += _excess(ASSERTION, old, over=new)
            total["skips_added"] += _excess(_SKIP, new, over=old)
        else:
            total["source_added"] += added
            total["source_removed"] += removed
            if is_code(path):
                total["runner_mentions"] += _excess(mention, new, over=old)
    return Signals(manifests_changed=len(manifests_among(paths)), **total)


def _excess(pattern: re.Pattern[bytes], content: bytes | None, *, over: bytes | None) -> int:
    """How many more matches one version of a file has than another; never below zero."""

    def matches(version: bytes | None) -> int:
        return sum(1 for _ in pattern.finditer(version or b""))

    return max(0, matches(content) - matches(over))
