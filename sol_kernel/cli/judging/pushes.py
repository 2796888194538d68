"""Reads what git tells a pre-push hook, and finds the change that each ref brings to the remote."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path

from sol_kernel.base.refusal import bad_input
from sol_kernel.workspace import refs
from sol_kernel.workspace.usergit import ask

# The local name is as the user typed it, and may hold spaces.
_LINE = re.compile(r".+ (?P<new>[0-9a-f]{40,64}) (?P<ref>\S+) (?P<old>[0-9a-f]{40,64})", re.ASCII)
_TRUNKS = ("HEAD", "main", "master")
_BOUNDARY_MARK = "-"


@dataclass(frozen=True, kw_only=True)
class Push:
    ref: str  # on the remote
    tip: str = ""
    base: str = ""
    why_not_judged: str = ""


def pushes_in(text: str, checkout: Path, *, remote: str, base: str | None) -> list[Push]:
    """One for each line. Raises a Refusal if a line is not git's, or `base` is unknown."""
    pushes = []
    for line in filter(None, (line.strip(" \r") for line in text.split("\n"))):
        found = _LINE.fullmatch(line)
        if not found:
            raise bad_input("The input is not what git gives a pre-push hook.", "To judge a branch by hand, name it.")
        pushes.append(_push(checkout, remote=remote, base=base, **found.groupdict()))
    return pushes


def _push(checkout: Path, *, remote: str, base: str | None, ref: str, new: str, old: str) -> Push:
    if not new.strip("0"):
        return Push(ref=ref, why_not_judged="it is being deleted")
    tip = refs.commit_id(checkout, new)
    if not tip or ref.startswith("refs/notes/"):
        return Push(ref=ref, why_not_judged="it names no commit of the project")
    if base:
        start = ask(checkout, "merge-base", tip, refs.commit_named(checkout, base).id)
    else:
        start = _left_its_old_tip(checkout, tip, remote=remote, old=old)
        start = start or _left_the_remote(checkout, tip, remote)
    if not start:
        return Push(ref=ref, why_not_judged="no commit of the remote's is known to compare it with")
    if start == tip:
        return Push(ref=ref, why_not_judged="it brings no new commit")
    return Push(ref=ref, tip=tip, base=start)


def _left_its_old_tip(checkout: Path, tip: str, *, remote: str, old: str) -> str | None:
    """None for a new ref, or one whose old tip was never fetched.

    After a rebase on the main branch, or a merge of it, the change starts there: those commits are other people's.
    """
    shared = ask(checkout, "merge-base", tip, old)
    if not shared:
        return None
    trunks = (refs.commit_id(checkout, f"refs/remotes/{remote}/{name}") for name in _TRUNKS)
    trunk = next(filter(None, trunks), None)
    on_the_trunk = trunk and ask(checkout, "merge-base", tip, trunk)
    if on_the_trunk and ask(checkout, "merge-base", "--is-ancestor", on_the_trunk, shared) is None:
        return on_the_trunk
    return shared


def _left_the_remote(checkout: Path, tip: str, remote: str) -> str | None:
    """The nearest commit that the remote is known to have. For a push to a URL, any remote counts."""
    is_named = remote in (ask(checkout, "remote") or "").split("\n")
    known = f"--remotes={remote}" if is_named else "--remotes"
    rows = ask(checkout, "rev-list", "--boundary", tip, "--not", known)
    if rows == "":
        return tip
    edges = [row.removeprefix(_BOUNDARY_MARK) for row in (rows or "").split() if row.startswith(_BOUNDARY_MARK)]
    return ask(checkout, "merge-base", tip, *edges) if edges else None
