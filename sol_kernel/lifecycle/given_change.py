"""The two trees of a change that no worker of ours made: a ref, a patch, or the working files."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from sol_kernel.base.advice import Advice
from sol_kernel.base.codes import RefusalCode
from sol_kernel.base.fence import Fence, listed
from sol_kernel.base.refusal import Refusal
from sol_kernel.domain.config_files import PROJECT_FILE
from sol_kernel.domain.trees import Snapshot
from sol_kernel.workspace import refs, usergit
from sol_kernel.workspace.capture import limit_passed
from sol_kernel.workspace.commits import sparse_paths, store_commit
from sol_kernel.workspace.patches import apply_patch
from sol_kernel.workspace.store import Store

_WORKING_FILES = "the working files"


@dataclass(frozen=True, kw_only=True)
class Wanted:
    """What the orchestrator asks to have judged. With neither a ref nor a patch, it is the working files."""

    ref: str | None = None
    patch: Path | None = None
    base: str | None = None


@dataclass(frozen=True, kw_only=True)
class GivenChange:
    base: str
    tree: str
    description: str  # from what the orchestrator typed, and the ids of commits
    base_is_the_snapshot: bool = False
    tree_is_the_snapshot: bool = False


def store_change(store: Store, checkout: Path, snapshot: Snapshot, wanted: Wanted) -> GivenChange:
    """Put both trees in the store for good. Raises a Refusal that names the cause if one cannot be had."""
    if wanted.ref:
        change = _of_ref(store, checkout, snapshot, ref=wanted.ref, base=wanted.base)
    elif wanted.patch:
        change = _of_patch(store, checkout, snapshot, patch=wanted.patch, base=wanted.base)
    else:
        change = _of_working_files(store, checkout, snapshot, base=wanted.base)
    if limit := limit_passed(store, change.base, change.tree):
        raise Refusal(
            RefusalCode.TOO_LARGE, f"The change has {limit}.", Advice("Judge a part of it, or name a nearer {base}.")
        )
    store.flush(change.base, change.tree)
    return change


def _of_ref(store: Store, checkout: Path, snapshot: Snapshot, *, ref: str, base: str | None) -> GivenChange:
    tip = refs.commit_named(checkout, ref)
    start = refs.base_of_ref(checkout, tip, base)
    before = store_commit(store, checkout, start.id, snapshot.tree)
    after = store_commit(store, checkout, tip.id, snapshot.tree)
    if moved := sorted({path for path, _ in before.absent_submodules.items() ^ after.absent_submodules.items()}):
        problem = f"{ref!r} changes a submodule that is not checked out, so that part cannot be judged."
        fenced = Fence().around(listed("submodules", moved))
        raise Refusal(RefusalCode.BAD_INPUT, problem, "Check it out with `git submodule update --init`.", fenced)
    return GivenChange(base=before.tree, tree=after.tree, description=f"{tip} against {start}")


def _of_patch(store: Store, checkout: Path, snapshot: Snapshot, *, patch: Path, base: str | None) -> GivenChange:
    before = snapshot.tree
    onto = _WORKING_FILES
    if base:
        start = refs.commit_named(checkout, base)
        before = store_commit(store, checkout, start.id, snapshot.tree).tree
        onto = str(start)
    after = apply_patch(store, before, patch, subfolder=usergit.prefix_of(checkout), onto=onto)
    description = f"the patch {patch.name} against {onto}"
    return GivenChange(base=before, tree=after, description=description, base_is_the_snapshot=not base)


def _of_working_files(store: Store, checkout: Path, snapshot: Snapshot, *, base: str | None) -> GivenChange:
    start = refs.base_of_working_files(checkout, base)
    before = store_commit(store, checkout, start.id, snapshot.tree).tree
    # The snapshot lacks these though nobody deleted them.
    before = store.edit(before, dict.fromkeys([*snapshot.left_out, *sparse_paths(checkout)]))
    # A sol.toml that was never committed is how the user set judging up. One that came with a commit is a change.
    was_committed = usergit.ask(checkout, "cat-file", "-e", f"HEAD:./{PROJECT_FILE}") is not None
    if not was_committed and not store.lookup(before, PROJECT_FILE):
        before = store.edit(before, {PROJECT_FILE: store.lookup(snapshot.tree, PROJECT_FILE)})
    description = f"{_WORKING_FILES} against {start}"
    return GivenChange(base=before, tree=snapshot.tree, description=description, tree_is_the_snapshot=True)
