"""Landlock and Seatbelt. Neither can mount, so the workspace stays put, and what points at the checkout moves."""

from __future__ import annotations

import json
import os
import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from sol_kernel.base import disk
from sol_kernel.sandbox.home import link_into_home
from sol_kernel.sandbox.leases import Held
from sol_kernel.sandbox.mirrors import make_mirror
from sol_kernel.sandbox.protocol import Launch, OpenChannel, SandboxSpec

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
        self, sandbox_spec: SandboxSpec, argv: Sequence[str], held: Mapping[str, Held], open_channel: OpenChannel
    ) -> Launch:
        moved = furnish(sandbox_spec, held)
        link_into_home(sandbox_spec.home_folder, sandbox_spec.in_home, sandbox_spec.stand_ins.home)
        snapshots = [snapshot.path for snapshot in held.values()]
        readable = [*sandbox_spec.visible(), moved, *sandbox_spec.linked.values(), *snapshots, sandbox_spec.folder]
        writable = [sandbox_spec.scratch, sandbox_spec.home_folder]
        if not sandbox_spec.frozen:
            writable.append(sandbox_spec.folder)
        plan = {
            "argv": [_move(sandbox_spec, word) for word in argv],
            "cwd": str(sandbox_spec.folder / sandbox_spec.cwd),
            "env": _moved_environment(sandbox_spec, moved),
            "read": [str(path) for path in readable],
            "write": [str(path) for path in writable],
            "network": sandbox_spec.settings.network,
            "ports": sandbox_spec.ports,
            "processes": sandbox_spec.settings.processes,
            "link_mark": str(sandbox_spec.link_mark or ""),
            "parent": os.getpid(),
        }
        return Launch(argv=self.launcher(), env={}, plan=json.dumps(plan), marks_links=self.name == "landlock")

    def launcher(self) -> list[str]:
        packages = [path for path in sys.path if os.path.isabs(path) and "-packages" in path]
        return [sys.executable, "-IS", str(_LAUNCHER), self.name, json.dumps(packages)]


def _moved_environment(sandbox_spec: SandboxSpec, moved: Path) -> dict[str, str]:
    env = {}
    for name, value in sandbox_spec.env.items():
        paths = [_move(sandbox_spec, path) for path in value.split(os.pathsep)]
        env[name] = os.pathsep.join(paths)
    # So that Python finds our sitecustomize.py.
    env["PYTHONPATH"] = os.pathsep.join(filter(None, [env.get("PYTHONPATH"), str(moved)]))
    return env


def furnish(sandbox_spec: SandboxSpec, held: Mapping[str, Held]) -> Path:
    """Put the dependencies and what is linked into the workspace. Returns the folder of our sitecustomize.py."""
    moved = sandbox_spec.run / "moved"
    # Only before the first program starts, since that may leave links anywhere in the workspace.
    if not moved.exists():
        _add_mirrors(sandbox_spec, held)
        moved.mkdir()
        ours = tuple(f"{state}/" for state in sandbox_spec.hidden)
        script = _SITECUSTOMIZE.format(old=str(sandbox_spec.checkout), new=str(sandbox_spec.folder), ours=ours)
        (moved / "sitecustomize.py").write_text(script)
    for name, target in sandbox_spec.linked.items():
        if name not in sandbox_spec.linked_dependencies and (link := _cleared(sandbox_spec, name)):
            link.symlink_to(target)
    return moved


def _add_mirrors(sandbox_spec: SandboxSpec, held: Mapping[str, Held]) -> None:
    for name in sorted({*held, *sandbox_spec.linked_dependencies}):
        mirror = _cleared(sandbox_spec, name)
        if mirror and name in held:
            _mirror(sandbox_spec, name, held[name], mirror)
        elif mirror:
            source = Path(sandbox_spec.linked[name])
            make_mirror(source, mirror, shown_at={".": source})


def _cleared(sandbox_spec: SandboxSpec, name: str) -> Path | None:
    """Returns a place in the workspace, with nothing at it. None if it lies behind a link."""
    if not sandbox_spec.can_attach(name):
        return None
    place = sandbox_spec.folder / name
    disk.remove(place)
    place.parent.mkdir(parents=True, exist_ok=True)
    return place


def _move(sandbox_spec: SandboxSpec, path: str) -> str:
    """Returns a path in the checkout as the same path in the workspace, and any other text as it is."""
    checkout = str(sandbox_spec.checkout)
    if not f"{path}/".startswith(f"{checkout}/"):
        return path
    if any(Path(path).is_relative_to(state) for state in sandbox_spec.hidden):
        return path  # our own folders may lie in the checkout
    return str(sandbox_spec.folder) + path.removeprefix(checkout)


def _mirror(sandbox_spec: SandboxSpec, name: str, snapshot: Held, mirror: Path) -> None:
    """Make the mirror of a snapshot, with copies of the few entries that must point at the workspace."""
    mention = re.compile(re.escape(os.fsencode(sandbox_spec.checkout)) + rb"(?![\w.-])")
    folders = {str(Path(path).parent) for path in snapshot.movable}
    make_mirror(snapshot.path, mirror, shown_at={".": snapshot.path}, also_open=folders)
    for relative in snapshot.movable:
        source = snapshot.path / relative
        copy = mirror / relative
        copy.unlink()
        if source.is_symlink():
            target = os.path.normpath((sandbox_spec.checkout / name / relative).parent / os.readlink(source))
            copy.symlink_to(_move(sandbox_spec, target))
        else:
            copy.write_bytes(mention.sub(lambda _: os.fsencode(sandbox_spec.folder), source.read_bytes()))
            copy.chmod(source.stat().st_mode)
