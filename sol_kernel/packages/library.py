"""Installed packages, and the one resolver that says which agent a caller gets."""

from __future__ import annotations

import os
import secrets
import shutil
import stat
from contextlib import suppress
from pathlib import Path

from sol_kernel.base import disk
from sol_kernel.base.codes import RefusalCode
from sol_kernel.base.places import Places
from sol_kernel.base.refusal import Refusal, choose, nearest
from sol_kernel.base.value import Value
from sol_kernel.domain.config import Config
from sol_kernel.domain.pin import Pin, Scope
from sol_kernel.packages.binding import Binding
from sol_kernel.packages.manifest import Agent, broken, contents, digest_of, read_manifest, validate


class Installed(Value, frozen=True, kw_only=True):
    name: str
    scope: Scope
    digest: str
    copy: str  # a new one for each installation, so that a removed copy never comes back
    agents: dict[str, Agent]

    def __str__(self) -> str:
        agents = "; ".join(f"{name}: {', '.join(agent.tools) or 'no tools'}" for name, agent in self.agents.items())
        return f"{self.name} ({self.scope}, {self.digest[:12]}) {agents}"


class Library:
    """Each scope's folder holds `NAME/current.json`, beside the copies of that package."""

    def __init__(self, private: Path, shared: Path | None) -> None:
        self._roots: dict[Scope, Path] = {"private": private}
        if shared:
            self._roots["shared"] = shared

    @property
    def folders(self) -> tuple[Path, ...]:
        return tuple(self._roots.values())

    def _root(self, shared: bool) -> tuple[Scope, Path]:
        scope: Scope = "shared" if shared else "private"
        if scope not in self._roots:
            raise Refusal(
                RefusalCode.CONFIG_INVALID, "No shared folder is named.", "Set shared_packages in config.toml."
            )
        return scope, self._roots[scope]

    def install(self, source: Path, *, shared: bool = False) -> Installed:
        scope, root = self._root(shared)
        validate(source)
        root.mkdir(parents=True, exist_ok=True)
        with disk.Lock(root / ".lock"):
            disk.remove(staging := root / ".staging")
            try:
                _copy(source, staging)
                manifest, digest = validate(staging), digest_of(staging)  # the source may have changed meanwhile
                home = root / manifest.name
                current = disk.load(home / "current.json", Installed)
                if current and current.digest == digest and _holds(home / current.copy, digest):
                    return current
                installed = Installed(
                    name=manifest.name,
                    scope=scope,
                    digest=digest,
                    copy=f"{digest}-{secrets.token_hex(4)}",
                    agents=manifest.agents,
                )
                home.mkdir(exist_ok=True)
                home.chmod(stat.S_IMODE(root.stat().st_mode) | 0o755)
                disk.publish(staging, home / installed.copy)
                disk.save(home / "current.json", installed, durable=True)
                (home / "current.json").chmod(0o644)
            finally:
                disk.remove(staging)
        return installed

    def remove(self, name: str, *, shared: bool = False) -> None:
        scope, root = self._root(shared)
        name = choose(f"{scope} package", name, (p.name for p in self.list() if p.scope == scope))
        with disk.Lock(root / ".lock"):
            disk.discard(root / name)

    def list(self) -> tuple[Installed, ...]:
        found = []
        for root in self._roots.values():
            for home in disk.children(root):
                if not home.name.startswith("."):
                    with suppress(PermissionError, NotADirectoryError):
                        found.append(disk.load(home / "current.json", Installed))
        return tuple(filter(None, found))

    def resolve(self, tool: str | None, agent: str | None) -> Pin:
        everything = [(package, name) for package in self.list() for name in package.agents]
        own = {name for package, name in everything if package.scope == "private"}
        # Shadowing comes first, so a private copy that lacks the tool still hides a shared one that has it.
        visible = {f"{p.name}/{name}": (p, name) for p, name in everything if p.scope == "private" or name not in own}
        if agent:
            candidates = sorted(label for label, (_, name) in visible.items() if agent in (label, name))
        else:
            candidates = sorted(label for label, (p, name) in visible.items() if tool in p.agents[name].tools)
        wanted = f"is named {agent!r}" if agent else f"declares the tool {tool!r}"
        if not candidates:
            known = (
                {n for _, n in visible.values()}
                if agent
                else {t for p, n in visible.values() for t in p.agents[n].tools}
            )
            remedy = f"{nearest(agent or tool or '', known)} Installed agents: {', '.join(sorted(visible)) or 'none'}."
            raise Refusal(RefusalCode.NO_OWNER, f"No installed agent {wanted}.", remedy)
        if len(candidates) > 1:
            problem = f"More than one agent {wanted}: {', '.join(candidates)}."
            raise Refusal(RefusalCode.AMBIGUOUS_OWNER, problem, "Pick one of those with `agent`.")
        package, name = visible[candidates[0]]
        if tool and tool not in (tools := package.agents[name].tools):
            raise Refusal(
                RefusalCode.NO_OWNER, f"The agent {name!r} does not declare the tool {tool!r}.", nearest(tool, tools)
            )
        folder = self._roots[package.scope] / package.name / package.copy
        return Pin(
            package=package.name,
            agent=name,
            scope=package.scope,
            digest=package.digest,
            folder=str(folder),
            owner=os.getuid(),
            first_tool=package.agents[name].first_tool,
        )

    def bind(self, pin: Pin) -> Binding:
        """Authorise and verify a pin again. There is no fallback."""
        folder = Path(pin.folder)
        if folder.parent.parent != self._roots.get(pin.scope) or (pin.scope == "private" and pin.owner != os.getuid()):
            why = "is not visible to this user"
        elif not folder.is_dir():
            why = "was removed"
        elif not _holds(folder, pin.digest):
            why = "was altered"
        else:
            manifest = read_manifest(folder)
            return Binding(
                package=pin.package,
                name=pin.agent,
                folder=folder,
                agent=manifest.agents[pin.agent],
                server=manifest.server,
            )
        problem = f"The pinned copy of {pin.package} ({pin.digest[:12]}) {why}."
        raise Refusal(RefusalCode.PIN_BROKEN, problem, "Install the package again, and delegate a new task.")


def library_for(places: Places, config: Config | None) -> Library:
    """The user's own packages, and those in the shared folder that the config names."""
    shared = None
    if config and config.shared_packages:
        shared = places.config.parent / Path(config.shared_packages).expanduser()
    return Library(places.data / "packages", shared)


def _holds(copy: Path, digest: str) -> bool:
    with suppress(Refusal, OSError):
        return digest_of(copy) == digest
    return False


def _copy(source: Path, target: Path) -> None:
    for name in contents(source):
        (copy := target / name).parent.mkdir(parents=True, exist_ok=True)
        try:
            shutil.copyfile(source / name, copy, follow_symlinks=False)
        except PermissionError as error:
            raise broken(source, f"{name!r} cannot be read") from error
        if not copy.is_symlink():
            copy.chmod(0o555 if (source / name).stat().st_mode & stat.S_IXUSR else 0o444)
    for folder, _, _ in os.walk(target):
        os.chmod(folder, 0o755)
