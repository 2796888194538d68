"""sol-package.toml, and the rules that a package's folder must keep."""

from __future__ import annotations

import hashlib
import os
import re
import stat
from collections.abc import Collection, Iterator
from pathlib import Path

from sol_kernel.base import tomlfile
from sol_kernel.base.codes import RefusalCode
from sol_kernel.base.refusal import Refusal, nearest
from sol_kernel.base.value import Value
from sol_kernel.domain.config import Argv, Positive

MAX_FILES = 5000
MAX_BYTES = 100_000_000
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}")
_SKIPPED = {".git", "__pycache__", ".venv", ".DS_Store"}

# Names that a package's tools may not have.
RESERVED = {
    # The kernel's main verbs. Adding one would break each installed package that has such a tool.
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
    """The package's manifest. Raises a refusal for the first rule that the folder breaks."""
    if not (folder / "sol-package.toml").is_file():
        raise broken(folder, "there is no sol-package.toml", "Name the package's own folder.")
    files = set(contents(folder))
    manifest = read_manifest(folder)
    tools = sorted({tool for agent in manifest.agents.values() for tool in agent.tools})
    for name in (manifest.name, *manifest.agents, *tools):
        if not _NAME.fullmatch(name):
            raise broken(folder, f"{name!r} is not a name", "Use up to 64 letters, digits, - and _.")
    if taken := [tool for tool in tools if tool.casefold() in RESERVED]:
        raise broken(folder, f"reserved tool names: {', '.join(taken)}", "Rename them.")
    if not manifest.agents or (tools and not manifest.server):
        raise broken(folder, "it needs at least one agent, and a [server] for any tools")
    for name, agent in manifest.agents.items():
        _validate_agent(folder, name, agent, files)
    if manifest.server:
        _validate_server(folder, manifest.server)
    return manifest


def _validate_agent(folder: Path, name: str, agent: Agent, files: Collection[str]) -> None:
    if agent.first_tool and agent.first_tool not in agent.tools:
        remedy = nearest(agent.first_tool, agent.tools)
        raise broken(folder, f"the first_tool of {name} is not among its tools", remedy)
    skill_files = [f"{skill}/SKILL.md" for skill in agent.skills]
    for path in (agent.prompt, *skill_files):
        if os.path.normpath(path) not in files or not (folder / path).is_file():
            raise broken(folder, f"{name} names {path!r}, which is not a file inside the package")


def _validate_server(folder: Path, server: Server) -> None:
    for word in server.argv:
        if ".." in Path(word).parts:
            raise broken(folder, f"the server's argv has {word!r}, which leaves the package")


def contents(folder: Path, *, skipped: Collection[str] = _SKIPPED) -> list[str]:
    """The package's files and links, sorted. Refuses anything else, a link that leaves it, and too large a package."""
    found = []
    size = 0
    for path in _all_but_folders(folder, skipped):
        name = path.relative_to(folder).as_posix()
        status = path.lstat()
        if stat.S_ISLNK(status.st_mode):
            if _leaves(folder, name):
                raise broken(folder, f"the link {name!r} leaves the package")
        elif not stat.S_ISREG(status.st_mode):
            raise broken(folder, f"{name!r} is neither a file nor a link")
        found.append(name)
        size += status.st_size
        if len(found) > MAX_FILES or size > MAX_BYTES:
            raise broken(folder, f"it is over the limit of {MAX_FILES:,} files or {MAX_BYTES // 10**6} MB")
    return sorted(found)


def _all_but_folders(folder: Path, skipped: Collection[str]) -> Iterator[Path]:
    for parent, subfolders, names in os.walk(folder):
        subfolders[:] = [name for name in subfolders if name not in skipped]
        links_to_folders = [name for name in subfolders if os.path.islink(os.path.join(parent, name))]
        for name in (*names, *links_to_folders):
            if name not in skipped:
                yield Path(parent, name)


def _leaves(folder: Path, link: str) -> bool:
    """Whether a link leads out of the package, here or in a copy that lies elsewhere."""
    as_written = os.path.normpath(os.path.join(os.path.dirname(link), os.readlink(folder / link)))
    resolved = Path(os.path.realpath(folder / link))
    return as_written.startswith(("/", "..")) or not resolved.is_relative_to(folder.resolve())


def digest_of(copy: Path) -> str:
    """The digest of a stored copy. No file is skipped, since planted bytecode would run too."""
    whole = hashlib.sha256()
    for name in contents(copy, skipped=()):
        whole.update(ascii((name, _content_of(copy / name))).encode())
    return whole.hexdigest()


def _content_of(path: Path) -> object:
    """A link's target; or a file's executable bit and its digest."""
    if path.is_symlink():
        return os.readlink(path)
    executable = path.stat().st_mode & stat.S_IXUSR
    with path.open("rb") as file:
        return executable, hashlib.file_digest(file, "sha256").hexdigest()
