"""sol-package.toml, and the rules that a package's folder must keep."""

from __future__ import annotations

import hashlib
import os
import re
import stat
from pathlib import Path

from sol_kernel.base import tomlfile
from sol_kernel.base.codes import RefusalCode
from sol_kernel.base.refusal import Refusal, nearest
from sol_kernel.base.value import Value
from sol_kernel.domain.config import Argv, Positive

MAX_FILES, MAX_BYTES = 5000, 100_000_000
_SKIPPED = {".git", "__pycache__", ".venv", ".DS_Store"}

RESERVED = {
    # The kernel's verbs.
    "acknowledge", "amend", "attach", "batch", "cancel", "close", "compare", "corpus", "correct", "delegate", "episode",
    "episodes", "evidence", "forget", "gc", "history", "packages", "plan", "preflight", "progress", "review", "ship",
    "solve", "undo", "verdict", "wait",
    # The builtin worker's tools.
    "edit", "read", "search", "shell",
    # Those of Prime Agent, OpenCode, Codex, Claude and Gemini.
    "ipython", "rlm", "agent_message", "agent_observe",
    "bash", "glob", "grep", "list", "lsp", "patch", "question", "skill", "task", "todoread", "todowrite", "webfetch",
    "websearch", "write",
    "apply_patch", "exec_command", "update_plan", "view_image", "web_search", "write_stdin",
    "agent", "notebookedit",
    "google_web_search", "grep_search", "list_directory", "read_file", "replace", "run_shell_command", "web_fetch",
    "write_file",
}  # fmt: skip


class Server(Value, frozen=True, kw_only=True):
    argv: Argv
    timeout: Positive = 60


class Agent(Value, frozen=True, kw_only=True):
    prompt: str
    tools: tuple[str, ...] = ()
    first_tool: str | None = None
    description: str = ""
    skills: tuple[str, ...] = ()
    models: tuple[str, ...] = ()


class Manifest(Value, frozen=True, kw_only=True):
    name: str
    agents: dict[str, Agent]
    server: Server | None = None


def broken(folder: Path, problem: str, remedy: str = "Fix the package, and install it again.") -> Refusal:
    return Refusal(RefusalCode.BAD_PACKAGE, f"{folder}: {problem}.", remedy)


def read_manifest(folder: Path) -> Manifest:
    return tomlfile.read(folder / "sol-package.toml", Manifest, RefusalCode.BAD_PACKAGE)


def validate(folder: Path) -> Manifest:
    if not (folder / "sol-package.toml").is_file():
        raise broken(folder, "there is no sol-package.toml", "Name the package's own folder.")
    files = set(contents(folder))
    manifest = read_manifest(folder)
    tools = sorted({tool for agent in manifest.agents.values() for tool in agent.tools})
    for name in (manifest.name, *manifest.agents, *tools):
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}", name):
            raise broken(folder, f"{name!r} is not a name", "Use up to 64 letters, digits, - and _.")
    if taken := [tool for tool in tools if tool.casefold() in RESERVED]:
        raise broken(folder, f"reserved tool names: {', '.join(taken)}", "Rename them.")
    if not manifest.agents or (tools and not manifest.server):
        raise broken(folder, "it needs at least one agent, and a [server] for any tools")
    for name, agent in manifest.agents.items():
        if agent.first_tool and agent.first_tool not in agent.tools:
            raise broken(
                folder, f"the first_tool of {name} is not among its tools", nearest(agent.first_tool, agent.tools)
            )
        for path in (agent.prompt, *(f"{skill}/SKILL.md" for skill in agent.skills)):
            if os.path.normpath(path) not in files or not (folder / path).is_file():
                raise broken(folder, f"{name} names {path!r}, which is not a file inside the package")
    for word in manifest.server.argv if manifest.server else ():
        if ".." in Path(word).parts:
            raise broken(folder, f"the server's argv has {word!r}, which leaves the package")
    return manifest


def contents(folder: Path, *, skipped: set[str] = _SKIPPED) -> list[str]:
    """The package's files and links, sorted."""
    found, size = [], 0
    for parent, subfolders, names in os.walk(folder):
        links = [name for name in subfolders if os.path.islink(os.path.join(parent, name))]
        subfolders[:] = [name for name in subfolders if name not in skipped]
        for path in (Path(parent, name) for name in (*names, *links) if name not in skipped):
            name, status = path.relative_to(folder).as_posix(), path.lstat()
            if stat.S_ISLNK(status.st_mode):
                lexical = os.path.normpath(os.path.join(os.path.dirname(name), os.readlink(path)))
                if lexical.startswith(("/", "..")) or not Path(os.path.realpath(path)).is_relative_to(folder.resolve()):
                    raise broken(folder, f"the link {name!r} leaves the package")
            elif not stat.S_ISREG(status.st_mode):
                raise broken(folder, f"{name!r} is neither a file nor a link")
            found.append(name)
            if len(found) > MAX_FILES or (size := size + status.st_size) > MAX_BYTES:
                raise broken(folder, f"it is over the limit of {MAX_FILES:,} files or {MAX_BYTES // 10**6} MB")
    return sorted(found)


def digest_of(copy: Path) -> str:
    """Of everything in a stored copy, since planted bytecode would run too."""
    whole = hashlib.sha256()
    for name in contents(copy, skipped=set()):
        if (path := copy / name).is_symlink():
            mark: object = os.readlink(path)
        else:
            with path.open("rb") as file:
                mark = path.stat().st_mode & stat.S_IXUSR, hashlib.file_digest(file, "sha256").hexdigest()
        whole.update(ascii((name, mark)).encode())
    return whole.hexdigest()
