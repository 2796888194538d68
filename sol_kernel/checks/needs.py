"""Gathers the parts of the host that checks are shown, and decides which may be."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from sol_kernel.checks.locate import conda, pythons
from sol_kernel.checks.programs import leads_to_a_tool
from sol_kernel.checks.workbench import Workbench
from sol_kernel.sandbox.private_files import public_parts
from sol_kernel.sandbox.toolchain import Toolchain, installation_of, is_installation


@dataclass(kw_only=True)
class Needs:
    """What the checks need of the host, as it is gathered."""

    workbench: Workbench
    tree: str
    tools: Toolchain
    manifests: dict[str, str]
    mounted: Sequence[str]  # what the operator lets in
    snapshots: dict[str, str] = field(default_factory=dict)  # path in the tree: digest
    linked: dict[str, str] = field(default_factory=dict)  # path in the tree: path on the host
    read_only: set[str] = field(default_factory=set)
    watched: set[str] = field(default_factory=set)  # a change in one of these is drift
    programs: set[str] = field(default_factory=set)  # those that a check names
    bypasses_copy: bool = False
    _added: dict[Path, bool] = field(default_factory=dict)

    @property
    def checkout(self) -> Path:
        return self.workbench.checkout

    def is_outside(self, path: str | Path) -> bool:
        return not Path(path).is_relative_to(self.checkout)

    def link(self, name: str, source: Path) -> None:
        self.linked[name] = str(source)
        self.watched.add(str(source))

    def add_dependencies(self, folder: Path) -> bool:
        """Show an environment or a node_modules. Returns False for a folder that may not be shown."""
        if folder not in self._added:
            self._added[folder] = self._add_outside(folder) if self.is_outside(folder) else self._add_inside(folder)
            if self._added[folder] and os.path.exists(folder / "pyvenv.cfg"):
                self.add_program(f"{folder}/bin/python")
                self.watched.add(os.path.realpath(folder / "bin/python"))
        return self._added[folder]

    def add_program(self, program: str) -> None:
        """Show what a program needs, unless it is a link in the checkout to something that is no tool."""
        if self.is_outside(program) or leads_to_a_tool(Path(program), self.checkout, self.tools.search):
            self.read_only.update(installation_of(program, self.tools.search))
            self.programs.add(program)

    def _add_outside(self, folder: Path) -> bool:
        source = folder.resolve()
        if not is_installation(source) or self.checkout.is_relative_to(source):
            return False
        for path in {folder, source}:
            self.read_only.update(public_parts(path))
        return True

    def _add_inside(self, folder: Path) -> bool:
        """A folder of dependencies is copied. A link to one is mounted, and watched."""
        name = os.path.relpath(folder, self.checkout)
        source = folder.resolve()
        if source == folder and self.workbench.store.lookup(self.tree, name):
            return False  # the project's own files, however they look
        if name in self.linked or folder == self.checkout:
            return name in self.linked
        if conda.is_conda(source) and is_installation(source):
            # Its path is written into its binaries, so a copy would not work everywhere. It is often huge, too.
            self._link_installation(name, source)
            self.watched.update([str(source / "conda-meta"), *pythons.site_folders(f"{source}/bin/python")])
        elif source == folder:
            self.snapshots[name] = self.workbench.dependencies.snapshot(source, self.checkout, self.manifests)
        elif source.name == "node_modules" or is_installation(source):  # a clone's link may point anywhere
            self._link_installation(name, source)
            self.watched.add(str(source))
        else:
            return False
        return True

    def _link_installation(self, name: str, source: Path) -> None:
        for part in public_parts(source):
            self.linked[os.path.normpath(f"{name}/{os.path.relpath(part, source)}")] = part
            self.read_only.add(part)
