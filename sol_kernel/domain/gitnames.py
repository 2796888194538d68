"""The names that a workspace's git takes from the user's repository."""

from __future__ import annotations

from sol_kernel.base.value import Value


class Tag(Value, frozen=True, kw_only=True):
    name: str  # may be hostile text
    distance: int  # the commits that came after it
    annotated: bool


class GitNames(Value, frozen=True, kw_only=True):
    """It holds no commit id, so a new commit changes it only where there is a tag to count from."""

    branch: str | None = "refs/heads/main"  # None if HEAD is detached
    others: tuple[str, ...] = ()  # full names, such as refs/remotes/origin/main
    origin_head: str | None = None  # the one of those that origin/HEAD stands for
    tags: tuple[Tag, ...] = ()  # where git has to choose among annotated ones, it takes the first
    first_branch: str | None = None  # init.defaultBranch


NO_NAMES = GitNames()  # those of a folder that is in no repository
