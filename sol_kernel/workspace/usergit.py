"""Asks the user's own git what belongs to the checkout. Nothing here writes to it."""

from __future__ import annotations

import hashlib
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

from platformdirs.unix import Unix

from sol_kernel.base.codes import RefusalCode
from sol_kernel.base.refusal import Refusal
from sol_kernel.workspace.spawning import start_git
from sol_kernel.workspace.store import Store

MAX_FILES = 500_000
# Each row of a listing starts with a tag: one character and a space.
UNTRACKED_TAG = "? "
TAG_LENGTH = len(UNTRACKED_TAG)
_READ_BYTES = 1 << 20
# Reading a file that a partial clone or git-lfs has left on the server would write it into the repository.
_NO_DOWNLOADS = {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": "", "GIT_LFS_SKIP_SMUDGE": "1"}


@dataclass(frozen=True, kw_only=True)
class IgnoreFile:
    path: Path
    prefix: str  # the checkout's path as the file's rules see it: "", or with a final slash


def start(folder: Path, *args: str) -> subprocess.Popen[bytes]:
    """Start the user's git in a folder of the checkout."""
    env = {name: value for name, value in os.environ.items() if _is_passed_on(name)}
    return start_git("--no-optional-locks", "-c", "core.fsmonitor=false", *args, cwd=folder, env=env | _NO_DOWNLOADS)


def _is_passed_on(variable: str) -> bool:
    """The user's settings count, but not a variable such as GIT_DIR, which would point git at another repository."""
    return variable.startswith("GIT_CONFIG") or not variable.startswith("GIT_")


def ask(folder: Path, *args: str) -> str | None:
    """Return git's output without its last line break, or None if git fails."""
    process = start(folder, *args)
    output, _ = process.communicate()
    return None if process.returncode else os.fsdecode(output).removesuffix("\n")


def head_of(checkout: Path) -> str | None:
    """Return the commit that is checked out, or None if there is none."""
    if not checkout.is_dir() or not repository_of(checkout):
        return None
    return ask(checkout, "rev-parse", "--verify", "-q", "HEAD")


def has_commit(checkout: Path, commit: str) -> bool:
    return bool(repository_of(checkout)) and ask(checkout, "cat-file", "-t", commit) == "commit"


def repository_of(folder: Path) -> Path | None:
    """Return the top of the repository that `folder` lies in. None if there is none, or if it ignores the folder."""
    if (folder / ".git").exists():
        return folder
    for above in folder.parents:
        if (above / ".git").exists():
            is_ignored = ask(folder, "check-ignore", ".") is not None
            return None if is_ignored else above
    return None


def prefix_of(folder: Path) -> str:
    """Return the folder's path in its repository, with a final slash. Empty at the top, and outside a repository."""
    top = repository_of(folder) or folder
    return "".join(f"{part}/" for part in folder.relative_to(top).parts)


def listing(store: Store, folder: Path, *, in_git: bool, skipped: list[str]) -> bytes:
    """Return the tracked and the unignored files, each behind a tag and before a NUL.

    Raises a Refusal if there are too many, or if git cannot list them.
    """
    excludes = [f"--exclude={pattern}" for pattern in skipped]
    args = ["ls-files", "-zt", "--cached", "--others", "--exclude-standard", *excludes]
    chunks = []
    files = 0
    process = start(folder, *args) if in_git else store.start(*args, files=folder)
    with process:
        assert process.stdout and process.stderr
        while chunk := process.stdout.read(_READ_BYTES):
            chunks.append(chunk)
            files += chunk.count(b"\0")
            if files > MAX_FILES:
                process.kill()
                problem = f"{folder} has more than {MAX_FILES:,} files."
                remedy = "Attach the project's own folder, or list data in .gitignore."
                raise Refusal(RefusalCode.TOO_LARGE, problem, remedy)
        errors = process.stderr.read()
    if process.returncode:
        problem = f"git cannot list {folder}: {' '.join(os.fsdecode(errors).split())}"
        raise Refusal(RefusalCode.CHECKOUT_UNAVAILABLE, problem, "Fix the repository so that `git status` works.")
    return b"".join(chunks)


def outer_ignore_files(checkout: Path) -> list[IgnoreFile]:
    """Return the places outside the checkout's tree where git looks for ignore rules, weakest first."""
    top = repository_of(checkout) if checkout.is_dir() else None
    if not top:
        return []

    def seen_from(folder: Path) -> str:
        return "".join(f"{part}/" for part in checkout.relative_to(folder).parts)

    of_user = ask(checkout, "config", "--path", "core.excludesFile") or Unix("git").user_config_path / "ignore"
    of_repository = ask(checkout, "rev-parse", "--git-path", "info/exclude") or os.devnull
    files = [IgnoreFile(path=checkout / path, prefix=seen_from(top)) for path in (of_user, of_repository)]
    for folder in reversed(checkout.parents):
        if folder.is_relative_to(top):
            files.append(IgnoreFile(path=folder / ".gitignore", prefix=seen_from(folder)))
    return files


def git_fingerprint(checkout: Path) -> dict[str, str]:
    """Return digests of the repository's HEAD, refs, hooks and config, by name. Empty outside a repository."""
    if not repository_of(checkout):
        return {}
    hooks_folder = checkout / (ask(checkout, "rev-parse", "--git-path", "hooks") or ".git/hooks")
    hooks = [path for path in sorted(hooks_folder.glob("*")) if path.is_file()]
    parts = {
        "git HEAD": (ask(checkout, "rev-parse", "HEAD"), ask(checkout, "symbolic-ref", "HEAD")),
        "git refs": ask(checkout, "for-each-ref"),
        "git config": ask(checkout, "config", "--list"),
        "git hooks": [(hook.name, hook.stat().st_mode, hook.read_bytes()) for hook in hooks],
    }
    return {name: hashlib.sha256(ascii(value).encode()).hexdigest() for name, value in parts.items()}
