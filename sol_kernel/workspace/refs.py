"""Finds the commits that the user means by a ref and a base. It only reads the repository."""

from __future__ import annotations

import difflib
from dataclasses import dataclass
from pathlib import Path

from sol_kernel.base.advice import Advice
from sol_kernel.base.codes import RefusalCode
from sol_kernel.base.fence import Fence, listed
from sol_kernel.base.refusal import Refusal, bad_input
from sol_kernel.workspace.usergit import ask, head_of, repository_of

_HEAD = "HEAD"
_TRUNKS = ("refs/heads/main", "refs/heads/master", "refs/remotes/origin/HEAD")
_SHORT_ID_LENGTH = 10
_HOW_TO_DEEPEN = "`git fetch --unshallow` brings its older commits; in GitHub Actions, check out with `fetch-depth: 0`."


@dataclass(frozen=True, kw_only=True)
class Commit:
    id: str
    name: str  # as the user typed it, or how it was found

    def __str__(self) -> str:
        short = self.id[:_SHORT_ID_LENGTH]
        return short if self.id.startswith(self.name) else f"{self.name} ({short})"


def commit_named(checkout: Path, name: str) -> Commit:
    """Raises a Refusal that names the cause if the repository has no such commit."""
    if not repository_of(checkout):
        raise bad_input(f"{checkout} is not in a git repository, so there is no {name!r}.", "Judge a patch instead.")
    if found := commit_id(checkout, name):
        return Commit(id=found, name=name)
    known = (ask(checkout, "for-each-ref", "--format=%(refname:short)") or "").split()
    if not known and not head_of(checkout):
        problem = f"The repository has no commits yet, so there is no {name!r}."
        raise bad_input(problem, "Make a first commit, or judge a patch.")
    in_another_case = [ref for ref in (_HEAD, *known) if ref.casefold() == name.casefold()]
    if len(in_another_case) == 1 and (found := commit_id(checkout, in_another_case[0])):
        return Commit(id=found, name=name)
    if ".." in name:
        raise bad_input(f"{name!r} is a range.", Advice("Name its end as the ref, and its start as {base}."))
    remedy = "Name a branch, a tag or a commit of this repository; nothing is fetched."
    if _is_shallow(checkout):
        remedy += f" This clone is shallow. {_HOW_TO_DEEPEN}"
    alike = [ref for ref in known if ref.endswith(f"/{name}")] or difflib.get_close_matches(name, known)
    hint = Fence().around(listed("similar refs", alike)) if alike else ""  # a model may have named them
    raise Refusal(RefusalCode.BAD_INPUT, f"Unknown ref {name!r}.", remedy, hint)


def base_of_working_files(checkout: Path, base: str | None) -> Commit:
    """HEAD, or where HEAD left `base`. Raises a Refusal as `commit_named` does."""
    if not base:
        return commit_named(checkout, _HEAD)
    named = commit_named(checkout, base)
    head = head_of(checkout)
    if not head:
        return named
    return _fork(checkout, head, named) or _without_a_fork(checkout, head, named)


def base_of_ref(checkout: Path, ref: Commit, base: str | None) -> Commit:
    """Where the ref left `base`, or else HEAD. Raises a Refusal if there is no such commit, or nothing came after it.

    The newest commit of `base` would not do: all that it has gained since would look like the ref's removals.
    """
    other = commit_named(checkout, base or _HEAD)
    fork = _fork(checkout, ref.id, other)
    if not fork:
        if base:
            return _without_a_fork(checkout, ref.id, other)
        cause = "This clone is too shallow to show where" if _is_shallow(checkout) else "No commit is known at which"
        raise bad_input(f"{cause} {ref.name!r} left HEAD.", Advice("Name the commit to compare it with, as {base}."))
    if fork.id != ref.id:
        return fork
    if not base and (earlier := _base_within_head(checkout, ref)):
        return earlier
    problem = f"{ref.name!r} is already part of {other.name}, so it changes nothing."
    raise bad_input(problem, Advice("Name an earlier {base}; '{value}~1' judges its last commit.", value=ref.name))


def _without_a_fork(checkout: Path, commit: str, base: Commit) -> Commit:
    """The base as it is. Raises a Refusal if it is a branch, and a shallow clone hides where the commit left it."""
    full_name = ask(checkout, "rev-parse", "--symbolic-full-name", "--verify", "--end-of-options", base.name) or ""
    if not (full_name.startswith(("refs/heads/", "refs/remotes/")) and _is_shallow(checkout)):
        return base
    header, _, _ = (ask(checkout, "cat-file", "commit", commit) or "").partition("\n\n")
    if f"parent {base.id}" in header.split("\n"):  # as in the merge commit of a pull request
        return base
    problem = f"This clone is too shallow to show where the change left {base.name!r}."
    raise bad_input(problem, f"{_HOW_TO_DEEPEN} Or give the id of the very commit to compare it with.")


def _base_within_head(checkout: Path, ref: Commit) -> Commit | None:
    """For a ref that HEAD already holds: a single commit's parent, or where a branch left the main one."""
    is_named = bool(ask(checkout, "rev-parse", "--symbolic-full-name", "--verify", "--end-of-options", ref.name))
    if not is_named:
        parent = commit_id(checkout, f"{ref.id}~1")
        return Commit(id=parent, name="its parent") if parent else None
    for trunk in _TRUNKS:
        if found := commit_id(checkout, trunk):
            fork = _fork(checkout, ref.id, Commit(id=found, name=trunk.split("/", 2)[2]))
            return fork if fork and fork.id != ref.id else None
    return None


def _fork(checkout: Path, commit: str, other: Commit) -> Commit | None:
    """The last commit that the two share, or None if none is known."""
    shared = ask(checkout, "merge-base", commit, other.id)
    if not shared:
        return None
    return other if shared == other.id else Commit(id=shared, name=f"its merge base with {other.name}")


def commit_id(checkout: Path, name: str) -> str | None:
    """None if the name is not that of a commit, or of a tag of one."""
    if "\0" in name or name.startswith(("-", "^")):
        return None
    # In two steps, since a suffix would become part of a name such as `:/message`.
    found = ask(checkout, "rev-parse", "--verify", "-q", name)
    return found and ask(checkout, "rev-parse", "--verify", "-q", f"{found}^{{commit}}")


def _is_shallow(checkout: Path) -> bool:
    return ask(checkout, "rev-parse", "--is-shallow-repository") == "true"
