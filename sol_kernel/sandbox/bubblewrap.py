"""Linux namespaces, with the workspace mounted at the checkout's own path."""

from __future__ import annotations

import os
import shutil
import stat
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from sol_kernel.base import disk
from sol_kernel.sandbox.etc import gathered
from sol_kernel.sandbox.leases import Held
from sol_kernel.sandbox.protocol import Launch, SandboxSpec
from sol_kernel.sandbox.toolchain import PYTHON, system_folders

# Runs inside the new network namespace: opens each port there, hands the sockets out, and becomes the program.
_BRIDGE = """
import os, socket, sys
with socket.socket(fileno=int(sys.argv[1])) as out:
    servers = [socket.create_server(("127.0.0.1", int(port))) for port in sys.argv[2].split(",")]
    socket.send_fds(out, [b"."], [server.fileno() for server in servers])
os.execvp(sys.argv[3], sys.argv[3:])
"""
_DEVICES = ("null", "zero", "full", "random", "urandom", "tty")


class Bubblewrap:
    name = "bubblewrap"

    def __init__(self, program: str, cache: Path) -> None:
        self._program, self._cache = program, cache
        self._prlimit = shutil.which("prlimit", path=os.defpath)

    def root(self, sandbox_spec: SandboxSpec) -> Path:
        return sandbox_spec.checkout

    def launch(
        self, sandbox_spec: SandboxSpec, argv: Sequence[str], held: Mapping[str, Held], channel: Callable[[str], int]
    ) -> Launch:
        root, temp = str(sandbox_spec.checkout), sandbox_spec.scratch.with_name("tmp")
        temp.mkdir(exist_ok=True)
        mounts = [["--proc", "/proc"], ["--dev", "/dev"], ["--bind", str(temp), "/tmp"]]
        mounts += [["--dev-bind", str(node), f"/dev/{node.name}"] for node in _own_devices(sandbox_spec)]
        mounts.append(["--size", str(sandbox_spec.settings.memory_mb << 19), "--tmpfs", "/dev/shm"])
        visible = sandbox_spec.visible()
        etc = [path for path in visible if path.startswith("/etc/")]
        if set(etc) <= set(system_folders()) and not sandbox_spec.checkout.is_relative_to("/etc"):
            mounts.append(["--ro-bind", str(gathered(etc, self._cache)), "/etc"])
            visible = [path for path in visible if path not in etc]
        for path in visible:
            # A program finds its installation by following links, so they have to stay links.
            is_program = os.path.isfile(path) and os.access(path, os.X_OK)
            keep_link = os.path.islink(path) and (is_program or os.path.realpath(path).startswith("/usr/"))
            mounts.append(["--symlink", os.readlink(path), path] if keep_link else ["--ro-bind-try", path, path])
        mounts += [["--bind", str(own), str(own)] for own in (sandbox_spec.scratch, sandbox_spec.home_folder)]
        if sandbox_spec.lower:
            work = sandbox_spec.folder.with_name("work")
            sources = [word for layer in sandbox_spec.lower for word in ("--overlay-src", str(layer))]
            mounts.append([*sources, "--overlay", str(sandbox_spec.folder), str(work), root])
        else:
            mounts.append(["--bind", str(sandbox_spec.folder), root])
        for relative, source in (*((name, str(h.path)) for name, h in held.items()), *sandbox_spec.linked.items()):
            layers = (sandbox_spec.folder, *sandbox_spec.lower)
            if sandbox_spec.can_attach(relative) and not any((layer / relative).is_symlink() for layer in layers):
                mounts.append(["--ro-bind", source, f"{root}/{relative}"])
        mounts.sort(key=lambda mount: mount[-1].count("/"))
        # Mount points below /tmp are made in `temp`, where the last command may have left a link to follow.
        for top in {Path(mount[-1]).parts[2] for mount in mounts if mount[-1].startswith("/tmp/")}:
            disk.remove(temp / top)

        command = list(argv)
        if sandbox_spec.ports and not sandbox_spec.settings.network:
            command = [PYTHON, "-ISc", _BRIDGE, str(channel("ports")), ",".join(map(str, sandbox_spec.ports)), *command]
        if self._prlimit:  # a fork bomb outruns the watchdog; threads count too, hence the factor
            command = [self._prlimit, f"--nproc={8 * sandbox_spec.settings.processes}", "--core=0", "--", *command]
        flags = [
            *("--unshare-all", "--unshare-user", "--die-with-parent", "--new-session", "--cap-drop", "ALL"),
            *(["--share-net"] if sandbox_spec.settings.network else []),
            *(word for mount in mounts for word in mount),
            *(["--remount-ro", root] if sandbox_spec.frozen else []),
            *("--remount-ro", "/dev", "--remount-ro", "/", "--chdir", root, "--info-fd", str(channel("init"))),
        ]
        return Launch(argv=[self._program, *flags, "--", *command], env={**sandbox_spec.env, "TMPDIR": "/tmp"})


def _own_devices(sandbox_spec: SandboxSpec) -> list[Path]:
    """Device files of the run's own, for root. Root owns the host's, and could change their modes from inside."""
    folder = sandbox_spec.scratch.with_name("devices")
    if os.geteuid() != 0 or os.statvfs(sandbox_spec.scratch).f_flag & os.ST_NODEV:
        return []
    folder.mkdir(exist_ok=True)
    for name in _DEVICES:
        with suppress(FileExistsError, FileNotFoundError, PermissionError):
            os.mknod(folder / name, stat.S_IFCHR | 0o666, os.stat(f"/dev/{name}").st_rdev)
    return disk.children(folder)


def reap(run: Path) -> None:
    """End sandboxes of a dead kernel. One that was still being set up when it died misses the signal."""
    quiet_passes = 0
    while quiet_passes < 3:  # it may be about to start, or to fork
        quiet_passes += 1
        for process in psutil.process_iter(["name", "cmdline"]):
            if process.info["name"] == "bwrap" and any(w.startswith(f"{run}/") for w in process.info["cmdline"] or ()):
                with suppress(psutil.Error):
                    process.kill()
                    quiet_passes = 0
        time.sleep(0.03)
