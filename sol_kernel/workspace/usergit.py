"""Asks the user's own git what belongs to the checkout. Nothing here writes to it."""

from __future__ import annotations

import hashlib
import os
import subprocess
from pathlib import Path

from platformdirs.unix import Unix

from sol_kernel.base.codes import RefusalCode
from sol_kernel.base.refusal import Refusal
from sol_kernel.workspace.spawning import start_git
from sol_kernel.workspace.store import Store

MAX_FILES = 500_000


def _start(folder: Path, *args: str) -> subprocess.Popen[bytes]:
    env = {k: v for k, v in os.environ.items() if not k.startswith("GIT_") or k.startswith("GIT_CONFIG")}
    return start_git("--no-optional-locks", "-c", "core.fsmonitor=false", *args, cwd=folder, env=env)


def ask(folder: Path, *args: str) -> str | None:
    """One line from git, or None where it has no answer."""
    process = _start(folder, *args)
    output, _ = process.communicate()
    return None if process.returncode else os.fsdecode(output).removesuffix("\n")


def head_of(checkout: Path) -> str | None:
    return (
        ask(checkout, "rev-parse", "--verify", "-q", "HEAD") if checkout.is_dir() and repository_of(checkout) else None
    )


def has_commit(checkout: Path, commit: str) -> bool:
    return bool(repository_of(checkout)) and ask(checkout, "cat-file", "-t", commit) == "commit"


def repository_of(folder: Path) -> Path | None:
    """The top of the repository whose rules govern `folder`."""
    top = next((above for above in (folder, *folder.parents) if (above / ".git").exists()), None)
    return top if top in (None, folder) or ask(folder, "check-ignore", ".") is None else None


def listing(store: Store, folder: Path, in_git: bool, skipped: list[str]) -> bytes:
    """Tracked and unignored files, NUL-separated, each behind a tag: `? ` for an untracked one."""
    args = ["ls-files", "-zt", "--cached", "--others", "--exclude-standard", *(f"--exclude={s}" for s in skipped)]
    chunks, files = [], 0
    with _start(folder, *args) if in_git else store.start(*args, files=folder) as process:
        assert process.stdout and process.stderr
        while chunk := process.stdout.read(1 << 20):
            chunks.append(chunk)
            if (files := files + chunk.count(b"\0")) > MAX_FILES:
                process.kill()
                problem = f"{folder} has more than {MAX_FILES:,} files."
                raise Refusal(
                    RefusalCode.TOO_LARGE, problem, "Attach the project's own folder, or list data in .gitignore."
                )
        errors = process.stderr.read()
    if process.returncode:
        problem = f"git cannot list {folder}: {' '.join(os.fsdecode(errors).split())}"
        raise Refusal(RefusalCode.CHECKOUT_UNAVAILABLE, problem, "Fix the repository so that `git status` works.")
    return b"".join(chunks)


def outer_ignore_files(checkout: Path) -> list[tuple[str, Path]]:
    """Ignore files outside the checkout's tree, weakest first, each with the checkout's path as it sees it."""
    if not checkout.is_dir() or not (top := repository_of(checkout)):
        return []

    def seen_from(folder: Path) -> str:
        return "".join(f"{part}/" for part in checkout.relative_to(folder).parts)

    own = ask(checkout, "config", "--path", "core.excludesFile") or Unix("git").user_config_path / "ignore"
    local = ask(checkout, "rev-parse", "--git-path", "info/exclude") or os.devnull
    above = [(seen_from(f), f / ".gitignore") for f in reversed(checkout.parents) if f.is_relative_to(top)]
    return [(seen_from(top), checkout / own), (seen_from(top), checkout / local), *above]


def git_fingerprint(checkout: Path) -> dict[str, str]:
    """Digests of the repository's HEAD, refs, hooks and config, by name."""
    if not repository_of(checkout):
        return {}
    hooks = checkout / (ask(checkout, "rev-parse", "--git-path", "hooks") or ".git/hooks")
    parts = {
        "git HEAD": (ask(checkout, "rev-parse", "HEAD"), ask(checkout, "symbolic-ref", "HEAD")),
        "git refs": ask(checkout, "for-each-ref"),
        "git config": ask(checkout, "config", "--list"),
        "git hooks": [(f.name, f.stat().st_mode, f.read_bytes()) for f in sorted(hooks.glob("*")) if f.is_file()],
    }
    return {name: hashlib.sha256(ascii(value).encode()).hexdigest() for name, value in parts.items()}
