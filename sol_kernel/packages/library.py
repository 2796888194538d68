"""Installed packages, and the one resolver that says which agent a caller gets."""

from __future__ import annotations

import os
import secrets
import shutil
import stat
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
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

_CURRENT = "current.json"
# Other users read a shared package, whatever the installer's umask. Nobody writes to a copy's files.
_FOLDER_MODE = 0o755
_CURRENT_MODE = 0o644
_PROGRAM_MODE = 0o555
_FILE_MODE = 0o444


class Installed(Value, frozen=True, kw_only=True):
    name: str
    scope: Scope
    digest: str
    copy: str  # a new one for each installation, so that a removed copy never comes back
    agents: dict[str, Agent]

    def __str__(self) -> str:
        agents = "; ".join(f"{name}: {', '.join(agent.tools) or 'no tools'}" for name, agent in self.agents.items())
        return f"{self.name} ({self.scope}, {self.digest[:12]}) {agents}"


@dataclass(frozen=True, kw_only=True)
class _InstalledAgent:
    package: Installed
    name: str

    @property
    def label(self) -> str:
        return f"{self.package.name}/{self.name}"

    @property
    def definition(self) -> Agent:
        return self.package.agents[self.name]


class Library:
    """Each scope's folder holds `NAME/current.json`, beside the copies of that package."""

    def __init__(self, private: Path, shared: Path | None) -> None:
        self._roots: dict[Scope, Path] = {"private": private}
        if shared:
            self._roots["shared"] = shared

    @property
    def folders(self) -> tuple[Path, ...]:
        return tuple(self._roots.values())

    def install(self, source: Path, *, shared: bool = False) -> Installed:
        """Copy a package in, and make that copy the current one. Nothing of the package runs."""
        scope = self._scope(shared=shared)
        root = self._roots[scope]
        validate(source)
        root.mkdir(parents=True, exist_ok=True)
        with disk.Lock(root / ".lock"):
            staging = root / ".staging"
            disk.remove(staging)
            try:
                _copy(source, staging)
                return self._publish(staging, scope)
            finally:
                disk.remove(staging)

    def remove(self, name: str, *, shared: bool = False) -> None:
        """Delete every copy of a package, which breaks the pins on them."""
        scope = self._scope(shared=shared)
        root = self._roots[scope]
        names = [package.name for package in self.list() if package.scope == scope]
        name = choose(f"{scope} package", name, names)
        with disk.Lock(root / ".lock"):
            disk.discard(root / name)

    def list(self) -> tuple[Installed, ...]:
        """The current copy of each package that this user can read."""
        found = []
        for root in self._roots.values():
            for home in disk.children(root):
                if home.name.startswith("."):
                    continue
                with suppress(PermissionError, NotADirectoryError):
                    if current := disk.load(home / _CURRENT, Installed):
                        found.append(current)
        return tuple(found)

    def resolve(self, tool: str | None, agent: str | None) -> Pin:
        """Pin the agent with this name, or else the one with this tool. Refuses unless exactly one fits."""
        chosen = _the_one_agent(_visible_agents(self.list()), tool=tool, agent=agent)
        tools = chosen.definition.tools
        if tool and tool not in tools:
            problem = f"The agent {chosen.name!r} does not declare the tool {tool!r}."
            raise Refusal(RefusalCode.NO_OWNER, problem, nearest(tool, tools))
        package = chosen.package
        return Pin(
            package=package.name,
            agent=chosen.name,
            scope=package.scope,
            digest=package.digest,
            folder=str(self._roots[package.scope] / package.name / package.copy),
            owner=os.getuid(),
            first_tool=chosen.definition.first_tool,
        )

    def bind(self, pin: Pin) -> Binding:
        """The pinned agent, authorised and verified again. Refuses a broken pin: no other copy stands in for it."""
        if why := self._why_broken(pin):
            problem = f"The pinned copy of {pin.package} ({pin.digest[:12]}) {why}."
            raise Refusal(RefusalCode.PIN_BROKEN, problem, "Install the package again, and delegate a new task.")
        folder = Path(pin.folder)
        manifest = read_manifest(folder)
        agent = manifest.agents[pin.agent]
        return Binding(package=pin.package, name=pin.agent, folder=folder, agent=agent, server=manifest.server)

    def _scope(self, *, shared: bool) -> Scope:
        scope: Scope = "shared" if shared else "private"
        if scope not in self._roots:
            remedy = "Set shared_packages in config.toml."
            raise Refusal(RefusalCode.CONFIG_INVALID, "No shared folder is named.", remedy)
        return scope

    def _publish(self, staging: Path, scope: Scope) -> Installed:
        """Make a staged copy the current one, unless that is the same already."""
        root = self._roots[scope]
        manifest = validate(staging)  # the source may have changed while it was copied
        digest = digest_of(staging)
        home = root / manifest.name
        current = disk.load(home / _CURRENT, Installed)
        if current and current.digest == digest and _holds(home / current.copy, digest):
            return current
        copy = f"{digest}-{secrets.token_hex(4)}"
        installed = Installed(name=manifest.name, scope=scope, digest=digest, copy=copy, agents=manifest.agents)
        home.mkdir(exist_ok=True)
        home.chmod(stat.S_IMODE(root.stat().st_mode) | _FOLDER_MODE)
        disk.publish(staging, home / copy)
        disk.save(home / _CURRENT, installed, durable=True)
        (home / _CURRENT).chmod(_CURRENT_MODE)
        return installed

    def _why_broken(self, pin: Pin) -> str | None:
        folder = Path(pin.folder)
        is_in_library = folder.parent.parent == self._roots.get(pin.scope)
        is_anothers = pin.scope == "private" and pin.owner != os.getuid()
        if not is_in_library or is_anothers:
            return "is not visible to this user"
        if not folder.is_dir():
            return "was removed"
        if not _holds(folder, pin.digest):
            return "was altered"
        return None


def library_for(places: Places, config: Config | None) -> Library:
    """The user's own packages, and those in the shared folder that the config names."""
    shared = None
    if config and config.shared_packages:
        shared = places.config.parent / Path(config.shared_packages).expanduser()
    return Library(places.data / "packages", shared)


def _visible_agents(packages: Sequence[Installed]) -> list[_InstalledAgent]:
    """The agents, by label. A private one hides a shared one of its name, even if it lacks that one's tools."""
    agents = [_InstalledAgent(package=package, name=name) for package in packages for name in package.agents]
    private_names = {agent.name for agent in agents if agent.package.scope == "private"}
    visible = {}
    for agent in agents:
        if agent.package.scope == "private" or agent.name not in private_names:
            visible[agent.label] = agent
    return [visible[label] for label in sorted(visible)]


def _the_one_agent(visible: Sequence[_InstalledAgent], *, tool: str | None, agent: str | None) -> _InstalledAgent:
    if agent:
        wanted = f"is named {agent!r}"
        fitting = [each for each in visible if agent in (each.label, each.name)]
        known = {each.name for each in visible}
    else:
        wanted = f"declares the tool {tool!r}"
        fitting = [each for each in visible if tool in each.definition.tools]
        known = {name for each in visible for name in each.definition.tools}
    if not fitting:
        suggestion = nearest(agent or tool or "", known)
        remedy = f"{suggestion} Installed agents: {_labels(visible) or 'none'}."
        raise Refusal(RefusalCode.NO_OWNER, f"No installed agent {wanted}.", remedy)
    if len(fitting) > 1:
        problem = f"More than one agent {wanted}: {_labels(fitting)}."
        raise Refusal(RefusalCode.AMBIGUOUS_OWNER, problem, "Pick one of those with `agent`.")
    return fitting[0]


def _labels(agents: Sequence[_InstalledAgent]) -> str:
    return ", ".join(agent.label for agent in agents)


def _holds(copy: Path, digest: str) -> bool:
    with suppress(Refusal, OSError):
        return digest_of(copy) == digest
    return False


def _copy(source: Path, target: Path) -> None:
    for name in contents(source):
        copy = target / name
        copy.parent.mkdir(parents=True, exist_ok=True)
        try:
            shutil.copyfile(source / name, copy, follow_symlinks=False)
        except PermissionError as error:
            raise broken(source, f"{name!r} cannot be read") from error
        if not copy.is_symlink():
            is_program = (source / name).stat().st_mode & stat.S_IXUSR
            copy.chmod(_PROGRAM_MODE if is_program else _FILE_MODE)
    for folder, _, _ in os.walk(target):
        os.chmod(folder, _FOLDER_MODE)
