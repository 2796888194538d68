"""Linux namespaces, with the workspace mounted at the checkout's own path."""

from __future__ import annotations

import functools
import os
import shutil
import stat
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from sol_kernel.base import disk
from sol_kernel.sandbox.dependency_mounts import Mount, dependency_mounts
from sol_kernel.sandbox.etc import gathered
from sol_kernel.sandbox.home import link_into_home
from sol_kernel.sandbox.leases import Held
from sol_kernel.sandbox.limits import MEGABYTE
from sol_kernel.sandbox.protocol import Channel, Launch, OpenChannel, SandboxSpec
from sol_kernel.sandbox.toolchain import PYTHON, system_folders

# Runs inside the new network namespace: opens each port there, hands the sockets out, and becomes the program.
_BRIDGE = """
import os, socket, sys
with socket.socket(fileno=int(sys.argv[1])) as out:
    servers = []
    for port in map(int, sys.argv[2].split(",")):
        servers.append(socket.create_server(("127.0.0.1", port)))
        try:  # some clients try only the first address of localhost
            servers.append(socket.create_server(("::1", port), family=socket.AF_INET6))
        except OSError:
            pass
    socket.send_fds(out, [b"."], [server.fileno() for server in servers])
os.execvp(sys.argv[3], sys.argv[3:])
"""
_DEVICES = ("null", "zero", "full", "random", "urandom", "tty")
_ISOLATION = ("--unshare-all", "--unshare-user", "--die-with-parent", "--new-session", "--cap-drop", "ALL")
_THREADS_PER_PROCESS = 8  # the system's limit counts threads
_FIRST_FREE_PORT = 1024  # listening below it takes a capability
_QUIET_PASSES = 3
_PASS_SECONDS = 0.03


class Bubblewrap:
    name = "bubblewrap"

    def __init__(self, program: str, cache: Path) -> None:
        self._program = program
        self._cache = cache
        self._prlimit = shutil.which("prlimit", path=os.defpath)

    @functools.cached_property
    def _can_size(self) -> bool:
        """Whether it takes --size, which came with version 0.7, and which a setuid installation refuses."""
        usage = subprocess.run([self._program, "--help"], capture_output=True, check=False).stdout
        return b"--size" in usage and not os.stat(self._program).st_mode & stat.S_ISUID

    def root(self, sandbox_spec: SandboxSpec) -> Path:
        return sandbox_spec.checkout

    def launcher(self) -> None:
        return None

    def launch(
        self, sandbox_spec: SandboxSpec, argv: Sequence[str], held: Mapping[str, Held], open_channel: OpenChannel
    ) -> Launch:
        root = str(sandbox_spec.checkout)
        link_into_home(sandbox_spec.home_folder, sandbox_spec.in_home, sandbox_spec.stand_ins.home)
        flags = list(_ISOLATION)
        if sandbox_spec.settings.network:
            flags.append("--share-net")
        elif any(port < _FIRST_FREE_PORT for port in sandbox_spec.ports):  # it holds only in the sandbox's own network
            flags += ["--cap-add", "CAP_NET_BIND_SERVICE"]
        for mount in self._mounts(sandbox_spec, held):
            flags += mount
        if sandbox_spec.frozen:
            flags += ["--remount-ro", root]
        flags += ["--remount-ro", "/dev", "--remount-ro", "/", "--chdir", str(sandbox_spec.checkout / sandbox_spec.cwd)]
        env = {**sandbox_spec.env, "TMPDIR": "/tmp"}
        for name in sandbox_spec.untrusted:  # bubblewrap itself would obey such as LD_PRELOAD
            flags += ["--setenv", name, env.pop(name)]
        flags += ["--json-status-fd", str(open_channel(Channel.STATUS))]
        return Launch(
            argv=[self._program, *flags, "--", *self._command(sandbox_spec, argv, open_channel)],
            env=env,
            reports_exit=True,
        )

    def _mounts(self, sandbox_spec: SandboxSpec, held: Mapping[str, Held]) -> list[Mount]:
        """Returns every mount, each after those that it lies below."""
        temp = sandbox_spec.scratch.with_name("tmp")
        temp.mkdir(exist_ok=True)
        mounts = [
            ["--proc", "/proc"],
            ["--bind", str(temp), "/tmp"],
            *_device_mounts(sandbox_spec, can_size=self._can_size),
            *_host_mounts(sandbox_spec, self._cache),
            ["--bind", str(sandbox_spec.scratch), str(sandbox_spec.scratch)],
            ["--bind", str(sandbox_spec.home_folder), str(sandbox_spec.home_folder)],
            _workspace_mount(sandbox_spec),
            *dependency_mounts(sandbox_spec, held),
        ]
        mounts.sort(key=lambda mount: mount[-1].count("/"))
        # Mount points below /tmp are made in `temp`, where the last command may have left a link to follow.
        below_tmp = [Path(mount[-1]).relative_to("/tmp") for mount in mounts if mount[-1].startswith("/tmp/")]
        for name in {path.parts[0] for path in below_tmp}:
            disk.remove(temp / name)
        return mounts

    def _command(self, sandbox_spec: SandboxSpec, argv: Sequence[str], open_channel: OpenChannel) -> list[str]:
        """Returns what runs inside the sandbox: the program, behind the helpers that it needs."""
        command = list(argv)
        if sandbox_spec.ports and not sandbox_spec.settings.network:
            ports = ",".join(map(str, sandbox_spec.ports))
            command = [PYTHON, "-ISc", _BRIDGE, str(open_channel(Channel.PORTS)), ports, *command]
        if self._prlimit:  # a fork bomb outruns the watchdog
            threads = _THREADS_PER_PROCESS * sandbox_spec.settings.processes
            command = [self._prlimit, f"--nproc={threads}", "--core=0", "--", *command]
        return command


def _device_mounts(sandbox_spec: SandboxSpec, *, can_size: bool) -> list[Mount]:
    """Where /dev/shm cannot be given a size, the watchdog holds it to the same one."""
    shared_memory_bytes = sandbox_spec.settings.memory_mb * MEGABYTE // 2
    mounts = [["--dev", "/dev"]]
    mounts += [["--dev-bind", str(node), f"/dev/{node.name}"] for node in _own_devices(sandbox_spec)]
    size = ["--size", str(shared_memory_bytes)] if can_size else []
    mounts.append([*size, "--tmpfs", "/dev/shm"])
    return mounts


def _host_mounts(sandbox_spec: SandboxSpec, cache: Path) -> list[Mount]:
    """Returns the read-only mounts of the host's files. The usual parts of /etc come as one."""
    mounts = []
    visible = sandbox_spec.visible()
    etc = [path for path in visible if path.startswith("/etc/")]
    if set(etc) <= set(system_folders()) and not sandbox_spec.checkout.is_relative_to("/etc"):
        mounts.append(["--ro-bind", str(gathered(etc, cache)), "/etc"])
        visible = [path for path in visible if path not in etc]
    for path, copy in sandbox_spec.stand_ins.paths.items():
        mounts.append(["--symlink", os.readlink(copy), path] if os.path.islink(copy) else ["--ro-bind", copy, path])
    for path in visible:
        if must_stay_a_link(path):
            mounts.append(["--symlink", os.readlink(path), path])
        else:
            mounts.append(["--ro-bind-try", path, path])
    return mounts


def must_stay_a_link(path: str) -> bool:
    """A program finds its installation by following links."""
    if not os.path.islink(path):
        return False
    is_program = os.path.isfile(path) and os.access(path, os.X_OK)
    return is_program or os.path.realpath(path).startswith("/usr/")


def _workspace_mount(sandbox_spec: SandboxSpec) -> Mount:
    root = str(sandbox_spec.checkout)
    if not sandbox_spec.lower:
        return ["--bind", str(sandbox_spec.folder), root]
    sources = []
    for layer in sandbox_spec.lower:
        sources += ["--overlay-src", str(layer)]
    work = sandbox_spec.folder.with_name("work")
    return [*sources, "--overlay", str(sandbox_spec.folder), str(work), root]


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
    while quiet_passes < _QUIET_PASSES:  # it may be about to start, or to fork
        quiet_passes += 1
        for process in _sandboxes_of(run):
            with suppress(psutil.Error):
                process.kill()
                quiet_passes = 0
        time.sleep(_PASS_SECONDS)


def _sandboxes_of(run: Path) -> Iterator[psutil.Process]:
    for process in psutil.process_iter(["name", "cmdline"]):
        words = process.info["cmdline"] or ()
        if process.info["name"] == "bwrap" and any(word.startswith(f"{run}/") for word in words):
            yield process
