"""What a confined program may see, and the protocol that each back end keeps."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path
from typing import Protocol

from sol_kernel.base import disk
from sol_kernel.domain.config import Confinement
from sol_kernel.sandbox.leases import Held, Lease, redeem
from sol_kernel.sandbox.toolchain import system_folders


@dataclass(frozen=True, kw_only=True)
class StandIns:
    """Copies of another machine's files, to be shown at the paths that they have there. Only mounts can do that."""

    paths: Mapping[str, str] = field(default_factory=dict)  # by its path there: where each lies here
    home: Path | None = None  # the user's home folder there


@dataclass(frozen=True, kw_only=True)
class SandboxSpec:
    owner: str
    checkout: Path
    folder: Path  # the workspace, or its upper layer
    run: Path  # a private folder; `scratch` is the part of it that the program can write
    settings: Confinement = field(default_factory=Confinement)
    lower: tuple[Path, ...] = ()
    link_mark: Path | None = None  # a file that is created before the program makes any hard link
    home: Path | None = None  # to keep across runs
    home_files: Mapping[str, str] = field(default_factory=dict)  # by name: the text of each that the home starts with
    frozen: bool = False  # the workspace is read-only
    leases: Mapping[str, Lease] = field(default_factory=dict)  # by path in the workspace
    linked: Mapping[str, str] = field(default_factory=dict)  # likewise: files of the host, read-only
    linked_dependencies: Collection[str] = ()  # those of `linked` that get a writable layer, as each lease does
    read_only: tuple[str, ...] = ()
    in_home: tuple[str, ...] = ()  # those of `read_only` that are also found below ~, if the user has them there
    stand_ins: StandIns = field(default_factory=StandIns)
    hidden: tuple[Path, ...] = ()  # kept out of sight, even below a system folder
    env: Mapping[str, str] = field(default_factory=dict)
    untrusted: Collection[str] = ()  # the names in `env` that a project set. Nothing outside the sandbox may get those
    cwd: str = "."  # in the workspace
    ports: tuple[int, ...] = ()  # on the host's loopback
    part: str = "main"  # programs that run side by side on one workspace share nothing else

    @property
    def scratch(self) -> Path:
        return self.run / self.part / "scratch"

    @property
    def home_folder(self) -> Path:
        return self.home or self.run / self.part / "home"

    @property
    def layers(self) -> tuple[Path, ...]:
        return (self.folder, *self.lower)

    def visible(self) -> list[str]:
        """Returns the host paths that can be read, with no path listed below another."""
        hidden = [str(path) for path in (self.checkout, Path.home(), *self.hidden)]
        readable = set(_carve([*system_folders(), *self.read_only], hidden))
        kept: list[str] = []
        for path in sorted(readable, key=lambda path: path.split("/")):  # a folder comes just before its contents
            is_below_the_last = bool(kept) and path.startswith(f"{kept[-1]}/")
            if not is_below_the_last:
                kept.append(path)
        return kept

    def expect_links(self) -> None:
        """Say that a program may make hard links, and nobody will notice."""
        if self.link_mark:
            self.link_mark.touch()

    def redeem_leases(self) -> dict[str, Held]:
        """Returns the snapshot for each leased path. Raises a Refusal for a lease that is not the owner's."""
        return {name: redeem(lease, self.owner) for name, lease in self.leases.items()}

    def can_attach(self, relative: str) -> bool:
        """Whether something can be put at this path of the workspace without following a worker's link."""
        return not any(disk.through_link(layer, relative) for layer in self.layers)


def _carve(paths: Iterable[str], hidden: list[str]) -> Iterable[str]:
    """Replace each folder that holds something hidden by its other contents."""
    for path in paths:
        if path in hidden or not os.path.lexists(path):
            continue
        if any(secret.startswith(path.rstrip("/") + "/") for secret in hidden):
            yield from _carve((os.path.join(path, name) for name in os.listdir(path)), hidden)
        else:
            yield path


@dataclass(frozen=True, kw_only=True)
class Launch:
    argv: list[str]
    env: Mapping[str, str]
    plan: str = ""  # a line for the back end's `launcher`, which is then all of `argv`
    reports_exit: bool = False  # it writes {"exit-code": N} to the status channel, unless the program never ran
    marks_links: bool = False  # it creates the spec's `link_mark` when that is due; else it is created beforehand


class Channel(Enum):
    """A socket that a back end's command inherits, to speak to the kernel."""

    STATUS = auto()  # required: a line of JSON once it is up, with any "child-pid" and "temp" folder
    PORTS = auto()  # if it has a network of its own: a listening socket for each of the spec's ports


OpenChannel = Callable[[Channel], int]  # returns the descriptor


class Backend(Protocol):
    name: str

    def root(self, sandbox_spec: SandboxSpec) -> Path:
        """Returns where the program finds its workspace."""

    def launch(
        self, sandbox_spec: SandboxSpec, argv: Sequence[str], held: Mapping[str, Held], open_channel: OpenChannel
    ) -> Launch:
        """Returns the host command that runs `argv` confined. `held` has the snapshot for each leased path."""

    def launcher(self) -> list[str] | None:
        """Returns its host command, if that is the same for any program and so can be started ahead.

        Such a command gets its status channel as a last argument, and waits for a `plan` there.
        """
