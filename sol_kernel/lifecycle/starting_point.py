"""The tree that a worker starts from: the checkout's snapshot, with any earlier work that the task builds on."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from sol_kernel.base import globs
from sol_kernel.base.advice import Advice
from sol_kernel.base.codes import RefusalCode
from sol_kernel.base.refusal import Refusal, bad_input, nearest
from sol_kernel.domain import events as ev
from sol_kernel.domain.live import Live
from sol_kernel.domain.origin import Origin
from sol_kernel.domain.record import Record
from sol_kernel.domain.spec import EVERYTHING, Spec
from sol_kernel.domain.trees import LeftOut
from sol_kernel.ledger.episodes import Ledger
from sol_kernel.lifecycle.mistyped import require_no_slip
from sol_kernel.lifecycle.preflight import PreflightReport
from sol_kernel.lifecycle.rebase import conflict_refusal, rebase, require_files
from sol_kernel.lifecycle.request import Request
from sol_kernel.workspace.merge import Conflict, merge
from sol_kernel.workspace.objects import FOLDER, Entry
from sol_kernel.workspace.store import Store


@dataclass(frozen=True, kw_only=True)
class StartingPoint:
    tree: str
    spec: Spec  # with the earlier work's `owns`, `allow` and `holdout`, and each holdout as a file
    parent: str | None  # the last episode that it builds on
    earlier: tuple[Record, ...]  # all those that it builds on directly
    carried: tuple[ev.Carried, ...]
    must_differ: bool  # leaving the earlier work as it is would leave this task undone


def starting_point(
    ledger: Ledger, store: Store, request: Request, spec: Spec, report: PreflightReport
) -> StartingPoint:
    """Raises a Refusal if the earlier work conflicts with the checkout, or a path of the spec cannot be meant."""
    starts = request.starts
    # What a task's first episode was given. A later one inherits it, and the kernel's own code needs no typing.
    typed = () if request.lineage.link or (spec.live and not spec.fixes_a_cell) else spec.owns
    if spec.start_from and request.lineage.link != "correction":
        starts = (_episode_to_build_on(ledger, spec.start_from, report.checkout), *starts)
    tree = report.snapshot.tree
    moves_code = bool(spec.live and not spec.live.is_cell and not starts)
    if spec.live and moves_code:
        tree = _with_the_code_moved(store, spec.live, tree)
    carried: dict[str, ev.Carried] = {}
    for earlier in starts:
        spec = replace(spec, holdout=_union(spec.holdout, earlier.spec.holdout))
        if earlier.landed:
            continue
        tree = rebase(ledger, store, earlier, tree, carried)
        carried |= {older.episode: older for older in earlier.opened.carried}
        had_no_owner = earlier.origin is Origin.JUDGED and EVERYTHING in earlier.spec.owns
        carried[earlier.id] = ev.Carried(
            episode=earlier.id, base=earlier.base, tree=earlier.tree, had_no_owner=had_no_owner
        )
        # Its work is judged again, as part of this episode's change.
        spec = replace(spec, allow=_union(spec.allow, earlier.spec.allow))
        if not had_no_owner:
            spec = replace(spec, owns=_union(spec.owns, earlier.spec.owns))
    for path in spec.owns:
        _require_ownable(store, report, tree, path)
    for path in typed:
        require_no_slip(store, tree, path, task=spec.task, owns=typed)
    return StartingPoint(
        tree=tree,
        spec=replace(spec, holdout=holdout_files(store, tree, spec.holdout)),
        parent=starts[-1].id if starts else None,
        earlier=starts,
        carried=tuple(carried.values()),
        must_differ=moves_code or any(old.spec.task != spec.task or old.left_its_task_undone for old in starts),
    )


def _with_the_code_moved(store: Store, live: Live, tree: str) -> str:
    try:
        return merge(store, live.before, tree, live.reference)
    except Conflict as conflict:
        raise conflict_refusal("The file that the code moves to was edited.", "Rewrite it again.", conflict) from None


def with_inherited_tests(ledger: Ledger, request: Request, checkout: Path) -> Request:
    """A task that starts from unshipped work keeps that work's acceptance tests, unless it has its own."""
    spec = request.spec
    if not spec.start_from or request.lineage.link == "correction":
        return request
    earlier = _episode_to_build_on(ledger, spec.start_from, checkout)
    if earlier.landed or spec.accept:
        return request
    inherited = replace(spec, accept=earlier.spec.accept, draft=spec.draft or earlier.spec.draft)
    return dataclasses.replace(request, spec=inherited)


def _union(first: tuple[str, ...], second: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys((*first, *second)))


def _episode_to_build_on(ledger: Ledger, episode: str, checkout: Path) -> Record:
    record = ledger.record(episode)
    require_files(record)
    if record.origin is Origin.DRAFT:
        raise bad_input(
            f"{episode} is a draft of tests, which no worker may see.", Advice("Pass the draft as {accept}.")
        )
    if not record.origin.makes_a_change:
        raise bad_input(
            f"{episode} is a {record.origin}, and has no work to build on.", Advice("Leave {start_from} out.", episode)
        )
    if record.spec.cell_file:
        raise bad_input(f"{episode} is work on a cell, and not on the checkout.", "Correct it, or ship it first.")
    if record.checkout != str(checkout):
        raise bad_input(f"{episode} belongs to another checkout.", "Start from one of this checkout's episodes.")
    if not record.settled:
        raise Refusal(RefusalCode.BUSY, f"{episode} is still running.", "Wait for it first.")
    return record


def _require_ownable(store: Store, report: PreflightReport, tree: str, path: str) -> None:
    if notebook := _only_a_driver(store, report, tree, path):
        problem = f"{notebook!r} drives sol-kernel, so no worker sees it, whether or not git tracks it."
        remedy = "To change one of its functions, use %%rewrite. With --to FILE, that also moves it into a module."
        raise bad_input(problem, remedy)
    if why := report.snapshot.left_out.get(path):
        remedy = "Own another file." if why == LeftOut.DRIVER else "Own another file, or `git add` this one."
        raise bad_input(f"{path!r} is left out of the workspace ({why}).", remedy)
    if not store.lookup(tree, path) and (report.checkout / path).is_file():
        problem = f"{path!r} is ignored, or lies behind a link, so no worker sees it."
        raise bad_input(problem, "Own a file that git would list.")
    actual = _in_its_own_case(store, report.snapshot.tree, path)
    if actual != path:
        problem = f"{path!r} differs from a path of the checkout only in letter case."
        raise bad_input(problem, f"Did you mean {actual!r}?")


def _only_a_driver(store: Store, report: PreflightReport, tree: str, pattern: str) -> str | None:
    """A notebook that drives the work, if the file, folder or glob covers it and no file that a worker sees."""
    drivers = [path for path, why in report.snapshot.left_out.items() if why == LeftOut.DRIVER]
    covered = [path for path in drivers if path.endswith(".ipynb") and globs.matches(path, pattern)]
    if not covered or pattern == EVERYTHING or any(globs.matches(path, pattern) for path in store.paths(tree)):
        return None
    return covered[0]


def _in_its_own_case(store: Store, tree: str, path: str) -> str:
    """The path as the tree spells it. Unchanged if the tree has it under no spelling."""
    spelled = []
    entry = Entry(FOLDER, tree)
    for typed in path.split("/"):
        entries = store.entries(entry.oid) if entry.mode == FOLDER else {}
        alike = [typed] if typed in entries else [name for name in entries if name.casefold() == typed.casefold()]
        if not alike:
            return path
        spelled.append(alike[0])
        entry = entries[alike[0]]
    return "/".join(spelled)


def holdout_files(store: Store, tree: str, patterns: Sequence[str]) -> tuple[str, ...]:
    """The tree's files that the patterns cover. Raises a Refusal if one covers none."""
    files = store.paths(tree) if patterns else ()
    for pattern in patterns:
        if not any(globs.matches(file, pattern) for file in files):
            problem = f"The holdout {pattern!r} matches no file that git would list."
            raise bad_input(problem, nearest(pattern, files))
    return tuple(file for file in files if globs.covered(file, patterns))
