"""Landlock and Seatbelt. Neither can mount, so the workspace stays put, and what points at the checkout moves."""

from __future__ import annotations

import json
import os
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from sol_kernel.base import disk
from sol_kernel.sandbox.leases import Held
from sol_kernel.sandbox.protocol import Launch, SandboxSpec

_LAUNCHER = Path(__file__).with_name("launcher")

# For environments outside the checkout, whose editable installs cannot be rewritten.
_SITECUSTOMIZE = """
import sys

def move(path, old={old!r}, new={new!r}, ours={ours!r}):
    if (path + "/").startswith(ours):
        return path
    return new + path[len(old):] if (path + "/").startswith(old + "/") else path

sys.path[:] = map(move, sys.path)
for name, module in list(sys.modules.items()):
    if name.startswith("__editable__") and hasattr(module, "MAPPING"):
        module.MAPPING.update({{key: move(path) for key, path in module.MAPPING.items()}})
        for paths in module.NAMESPACES.values():
            paths[:] = map(move, paths)
    elif name == "editables.redirector":
        table = module.RedirectingFinder._redirections
        table.update({{key: move(path) for key, path in table.items()}})
"""


class InPlace:
    def __init__(self, name: str) -> None:
        self.name = name

    def root(self, sandbox_spec: SandboxSpec) -> Path:
        return sandbox_spec.folder

    def launch(
        self, sandbox_spec: SandboxSpec, argv: Sequence[str], held: Mapping[str, Held], channel: Callable[[str], int]
    ) -> Launch:
        moved = furnish(sandbox_spec, held)
        env = {
            name: os.pathsep.join(_move(sandbox_spec, p) for p in value.split(os.pathsep))
            for name, value in sandbox_spec.env.items()
        }
        env["PYTHONPATH"] = os.pathsep.join(filter(None, (env.get("PYTHONPATH"), str(moved))))
        shared = [str(moved), *sandbox_spec.linked.values(), *(str(snapshot.path) for snapshot in held.values())]
        plan = {
            "backend": self.name,
            "argv": [_move(sandbox_spec, word) for word in argv],
            "cwd": str(sandbox_spec.folder),
            "env": env,
            "read": [*sandbox_spec.visible(), *shared, str(sandbox_spec.folder)],
            "write": [
                str(sandbox_spec.scratch),
                str(sandbox_spec.home_folder),
                *([] if sandbox_spec.frozen else [str(sandbox_spec.folder)]),
            ],
            "network": sandbox_spec.settings.network,
            "ports": sandbox_spec.ports,
            "processes": sandbox_spec.settings.processes,
            "init": channel("init"),
            "parent": os.getpid(),
            "sys_path": [path for path in sys.path if os.path.isabs(path) and "-packages" in path],
        }
        return Launch(argv=[sys.executable, "-IS", str(_LAUNCHER)], env={"SOL_PLAN": json.dumps(plan)})


def furnish(sandbox_spec: SandboxSpec, held: Mapping[str, Held]) -> Path:
    """Link the dependencies into the workspace. Returns the folder that holds their moved parts."""
    moved = sandbox_spec.run / "moved"
    if not moved.exists():
        moved.mkdir()
        ours = tuple(f"{state}/" for state in sandbox_spec.hidden)
        script = _SITECUSTOMIZE.format(old=str(sandbox_spec.checkout), new=str(sandbox_spec.folder), ours=ours)
        (moved / "sitecustomize.py").write_text(script)
    targets = {name: Path(path) for name, path in sandbox_spec.linked.items()}
    for name, snapshot in held.items():
        targets[name] = moved / snapshot.path.parent.name / name
        if not targets[name].exists():
            _mirror(sandbox_spec, name, snapshot, targets[name])
    for name, target in targets.items():
        if sandbox_spec.can_attach(name):
            disk.remove(link := sandbox_spec.folder / name)
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(target)
    return moved


def _move(sandbox_spec: SandboxSpec, path: str) -> str:
    old = str(sandbox_spec.checkout)
    if any(
        Path(path).is_relative_to(state) for state in sandbox_spec.hidden
    ):  # our own folders may lie in the checkout
        return path
    return str(sandbox_spec.folder) + path.removeprefix(old) if f"{path}/".startswith(f"{old}/") else path


def _mirror(sandbox_spec: SandboxSpec, name: str, snapshot: Held, mirror: Path) -> None:
    """Links to a snapshot's contents, with true copies of the few entries that must point at the workspace."""
    mention = re.compile(re.escape(os.fsencode(sandbox_spec.checkout)) + rb"(?![\w.-])")
    movable = set(snapshot.movable)
    folders = {".", *(str(parent) for path in movable for parent in Path(path).parents)}
    for folder in sorted(folders, key=len):
        (mirror / folder).mkdir(parents=True, exist_ok=True)
        for source in (snapshot.path / folder).iterdir():
            relative = source.relative_to(snapshot.path).as_posix()
            copy = mirror / relative
            if relative in folders:
                continue
            if relative in movable and source.is_symlink():
                copy.symlink_to(
                    _move(sandbox_spec, os.path.normpath(sandbox_spec.checkout / name / folder / os.readlink(source)))
                )
            elif relative in movable:
                copy.write_bytes(mention.sub(lambda _: os.fsencode(sandbox_spec.folder), source.read_bytes()))
                copy.chmod(source.stat().st_mode)
            else:
                copy.symlink_to(os.readlink(source) if source.is_symlink() else source)
