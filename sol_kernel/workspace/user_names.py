"""Reads the branch, the usual refs and the nearest tags of the user's repository. Nothing here writes to it."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from graphlib import TopologicalSorter
from pathlib import Path
from typing import NamedTuple

from sol_kernel.domain.gitnames import NO_NAMES, GitNames, Tag
from sol_kernel.workspace import usergit

MOST_COMMITS = 10_000  # that are searched for tags
MOST_TAGS = 100
_FARTHEST_OTHER_TAG = 1000  # commits, each of which every new workspace has to make
_LONGEST_NAME = 240  # bytes; git must be able to make a file of it
_BRANCHES = "refs/heads/"
_TAGS = "refs/tags/"
_ORIGIN_HEAD = "refs/remotes/origin/HEAD"
_USUAL_PLACES = (_BRANCHES, "refs/remotes/origin/", "refs/remotes/upstream/")
_USUAL_BRANCHES = ("main", "master", "trunk", "develop")
_PLAIN_BRANCH = re.compile(r"[\w./-]+", re.ASCII)  # it goes into a config file


class _Ref(NamedTuple):
    name: str
    oid: str
    stands_for: str
    is_head: bool


def names_of(checkout: Path) -> GitNames:
    """Return what the workspace's git shows of the checkout's repository. One that cannot be read gives no names."""
    with usergit.start(checkout, "config", "init.defaultBranch") as asking:  # beside the listing, to save time
        in_git = bool(usergit.repository_of(checkout))
        refs = _refs(checkout) if in_git else {}
        setting, _ = asking.communicate()
    first_branch = os.fsdecode(setting).strip()
    current = next((ref for ref in refs.values() if ref.is_head), None)
    if current:
        branch: str | None = current.name
        head: str | None = current.oid
    elif in_git:  # detached, or with no commit yet
        branch = usergit.ask(checkout, "symbolic-ref", "-q", "HEAD")
        head = usergit.head_of(checkout)
    else:
        branch = None
        head = None
    is_detached = bool(head) and not branch
    if not is_detached and not (branch and branch.startswith(_BRANCHES) and _is_fit(branch)):
        branch = NO_NAMES.branch

    origin_head = refs[_ORIGIN_HEAD].stands_for if _ORIGIN_HEAD in refs else ""
    wanted = {*_USUAL_BRANCHES, (branch or "").removeprefix(_BRANCHES), origin_head.removeprefix(_USUAL_PLACES[1])}
    others = {place + name for place in _USUAL_PLACES for name in wanted} & refs.keys()
    others = set(filter(_is_fit, others)) - {branch, _ORIGIN_HEAD}
    tags = tuple(ref for ref in refs.values() if ref.name.startswith(_TAGS))
    return GitNames(
        branch=branch,
        others=tuple(sorted(others)),
        origin_head=origin_head if origin_head in others else None,
        tags=_nearest_tags(checkout, head, tags) if head and tags else (),
        first_branch=first_branch if _PLAIN_BRANCH.fullmatch(first_branch) else None,
    )


def _is_fit(name: str) -> bool:
    return name.isprintable() and len(name.encode()) <= _LONGEST_NAME


def _rows(checkout: Path, *args: str) -> list[list[str]]:
    """A ref's name can hold neither a space nor a line feed, but it can hold Unicode's other ones."""
    return [line.split(" ") for line in (usergit.ask(checkout, *args) or "").split("\n") if line]


def _refs(checkout: Path) -> dict[str, _Ref]:
    columns = "--format=%(refname) %(objectname) %(symref) %(HEAD)"
    rows = _rows(checkout, "for-each-ref", columns, _TAGS, *_USUAL_PLACES)
    return {name: _Ref(name, oid, stands_for, is_head="*" in mark) for name, oid, stands_for, *mark in rows}


@functools.lru_cache(maxsize=8)
def _nearest_tags(checkout: Path, head: str, _as_of: tuple[_Ref, ...]) -> tuple[Tag, ...]:
    """The nearest of each kind, since `git describe` may be told to pass over the others."""
    columns = "--format=%(refname) %(objectname) %(*objectname)"
    rows = _rows(checkout, "for-each-ref", "--sort=-taggerdate", columns, _TAGS)
    history = _rows(checkout, "rev-list", "--parents", f"--max-count={MOST_COMMITS}", head, "--")
    distances = _distances({commit: parents for commit, *parents in history})
    targets = {name.removeprefix(_TAGS): (target or oid, bool(target)) for name, oid, target in rows if _is_fit(name)}
    tags = [
        Tag(name=name, distance=distances[commit], annotated=annotated)
        for name, (commit, annotated) in targets.items()
        if commit in distances
    ]
    if len(history) == MOST_COMMITS and not tags:
        far = usergit.ask(checkout, "describe", "--tags", "--abbrev=0", head) or ""
        if far in targets:
            _commit, annotated = targets[far]
            return (Tag(name=far, distance=MOST_COMMITS, annotated=annotated),)
    return _worth_showing(list(_nearest_of_each_kind(tags)))


def _worth_showing(nearest_first: Sequence[Tag]) -> tuple[Tag, ...]:
    """Those that `git describe` takes with and without `--tags`, and then as many others as are cheap."""
    annotated = [tag for tag in nearest_first if tag.annotated]
    near = [tag for tag in nearest_first if tag.distance <= _FARTHEST_OTHER_TAG]
    chosen = {*nearest_first[:1], *annotated[:1], *near[:MOST_TAGS]}
    return tuple(tag for tag in nearest_first if tag in chosen)


def _distances(parents: Mapping[str, Sequence[str]]) -> dict[str, int]:
    """For each commit, how many of these it does not hold. That is the number that `git describe` prints."""
    held: dict[str, int] = {}  # a bit for each commit
    for commit in TopologicalSorter(parents).static_order():
        if commit in parents:
            bits = 1 << len(held)
            for parent in parents[commit]:
                bits |= held.get(parent, 0)
            held[commit] = bits
    return {commit: len(held) - bits.bit_count() for commit, bits in held.items()}


def _nearest_of_each_kind(tags: Iterable[Tag]) -> Iterable[Tag]:
    """Tags are of one kind if they differ only in their numbers: v1.2 and v1.3, but not v1.3rc1 or docs-1.3."""
    nearest: dict[tuple[str, bool], int] = {}
    for tag in sorted(tags, key=lambda tag: tag.distance):
        kind = (re.sub(r"\d+", "0", tag.name), tag.annotated)
        if nearest.setdefault(kind, tag.distance) == tag.distance:
            yield tag
