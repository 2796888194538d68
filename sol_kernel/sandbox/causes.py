"""Works out why a back end does not start on this machine, and what would let it."""

from __future__ import annotations

import errno
import os
import re
from dataclasses import dataclass
from pathlib import Path

from sol_kernel.sandbox.launcher import linux, ruleset
from sol_kernel.sandbox.launcher.syscalls import BY_MACHINE

_OLDEST_KERNEL = (5, 14)  # the supervisor hands over descriptors in a way that came then
_GVISOR_BUILD = "#1 SMP Sun Jan 10 15:06:54 PST 2016"  # what it always reports
_NEW_USER_NAMESPACE = 0x10000000
_INVALID_FLAG = 1
_YAMA_ADMIN_ONLY = 2
_INSTALL = "Install bubblewrap, as with `sudo apt install bubblewrap`."
_APPARMOR = "Give `bwrap` an AppArmor profile that allows `userns`."


@dataclass(frozen=True, kw_only=True)
class Cause:
    problem: str
    remedy: str


@dataclass(frozen=True, kw_only=True)
class Machine:
    """The facts that decide whether a Linux back end can work. The defaults are those of a machine where both do."""

    release: str = "6.12.0"
    build: str = ""
    processor: str = "x86_64"
    in_container: bool = False
    in_kubernetes: bool = False
    has_seccomp_filter: bool = False
    namespaces_denied: bool = False  # before the kernel even looks at the request
    namespaces_off_by: str | None = None  # a sysctl
    apparmor_restricts_namespaces: bool = False
    landlock_error: int | None = None
    ptrace_scope: int = 0

    @staticmethod
    def here() -> Machine:
        system = os.uname()
        switches = ("user.max_user_namespaces", "kernel.unprivileged_userns_clone")
        in_kubernetes = "KUBERNETES_SERVICE_HOST" in os.environ
        return Machine(
            release=system.release,
            build=system.version,
            processor=system.machine,
            in_container=in_kubernetes or any(map(os.path.exists, ("/.dockerenv", "/run/.containerenv"))),
            in_kubernetes=in_kubernetes,
            has_seccomp_filter=_has_seccomp_filter(),
            namespaces_denied=_namespaces_denied(),
            namespaces_off_by=next((name for name in switches if _sysctl(name) == 0), None),
            apparmor_restricts_namespaces=_sysctl("kernel.apparmor_restrict_unprivileged_userns") == 1,
            landlock_error=_landlock_error(),
            ptrace_scope=_sysctl("kernel.yama.ptrace_scope") or 0,
        )


def explain(backend: str, machine: Machine, *, complaint: str | None) -> Cause | None:
    """Returns None if the machine shows no cause. `complaint` is the back end's own, or None if it is not installed."""
    if machine.build == _GVISOR_BUILD or "gvisor" in machine.release:
        return Cause(
            problem="this is gVisor, which stands in for Linux and lacks parts of it",
            remedy="Use a container or a machine that runs on Linux itself.",
        )
    if machine.release.endswith("-Microsoft"):
        return Cause(
            problem="this is WSL 1, which has no Linux kernel",
            remedy="Convert the distribution to WSL 2, with `wsl --set-version NAME 2`.",
        )
    if backend == "bubblewrap":
        return _of_bubblewrap(machine, complaint)
    return _of_landlock(machine) if backend == "landlock" else None


def _of_bubblewrap(machine: Machine, complaint: str | None) -> Cause | None:
    if complaint and "mount proc" in complaint:
        return Cause(
            problem="/proc cannot be mounted, because parts of it are masked, as in a container",
            remedy=_open_the_container(machine),
        )
    obstacle = _against_namespaces(machine)
    if complaint is not None:
        return obstacle
    if obstacle:
        return Cause(problem=f"not installed, and {obstacle.problem}", remedy=f"{_INSTALL} {obstacle.remedy}")
    return Cause(problem="not installed", remedy=_INSTALL)


def _against_namespaces(machine: Machine) -> Cause | None:
    if switch := machine.namespaces_off_by:
        value = 15000 if switch == "user.max_user_namespaces" else 1
        return Cause(
            problem=f"user namespaces are turned off by {switch}=0",
            remedy=f"Turn them on{_on_the_host(machine)}, with `sudo sysctl {switch}={value}`.",
        )
    if machine.namespaces_denied and machine.has_seccomp_filter:
        return Cause(
            problem="a seccomp filter denies user namespaces, as Docker's and Kubernetes' default ones do",
            remedy=_open_the_container(machine),
        )
    if machine.in_container:
        return Cause(problem="a container may deny the mounts that it needs", remedy=_open_the_container(machine))
    if machine.apparmor_restricts_namespaces:
        return Cause(problem="AppArmor restricts user namespaces, as Ubuntu does since 24.04", remedy=_APPARMOR)
    return None


def _open_the_container(machine: Machine) -> str:
    if machine.in_kubernetes:
        return "For bubblewrap, the pod needs `Unconfined` seccomp and AppArmor profiles, and `procMount: Unmasked`."
    options = " ".join(f"--security-opt {name}=unconfined" for name in ("seccomp", "apparmor", "systempaths"))
    return f"For bubblewrap, start the container with `{options}`."


def _of_landlock(machine: Machine) -> Cause | None:
    where = _on_the_host(machine)
    if machine.processor not in BY_MACHINE:
        return Cause(problem=f"it needs x86_64 or aarch64, and this is {machine.processor}", remedy="")
    if tuple(map(int, re.findall(r"\d+", machine.release)[:2])) < _OLDEST_KERNEL:
        return Cause(problem=f"Linux {machine.release} is too old", remedy=f"Use Linux 5.15 or later{where}.")
    if machine.landlock_error == errno.EOPNOTSUPP:
        return Cause(
            problem="the kernel has Landlock, but it is not in the lsm= list",
            remedy=f"Add `landlock` to the kernel's `lsm=` boot parameter{where}, and restart.",
        )
    if machine.landlock_error == errno.ENOSYS:
        hidden = ", or a seccomp filter hides it" if machine.has_seccomp_filter else ""
        return Cause(
            problem=f"the kernel was built without Landlock{hidden}",
            remedy=f"Use a kernel with CONFIG_SECURITY_LANDLOCK{where}.",
        )
    if machine.landlock_error:
        return Cause(
            problem="a seccomp filter denies Landlock's system calls",
            remedy="Update the container runtime, or allow the three `landlock_*` calls in its profile.",
        )
    if machine.ptrace_scope >= _YAMA_ADMIN_ONLY:
        return Cause(
            problem=f"kernel.yama.ptrace_scope={machine.ptrace_scope} keeps the supervisor from reading system calls",
            remedy=f"Set it to 1{where}.",
        )
    if "microsoft" in machine.release and machine.has_seccomp_filter:
        return Cause(
            problem="WSL's mirrored networking takes the one seccomp supervisor that a process can have",
            remedy="Set `networkingMode=NAT` in .wslconfig, and run `wsl --shutdown`.",
        )
    return None


def _on_the_host(machine: Machine) -> str:
    if machine.in_kubernetes:
        return " on the cluster's nodes"
    return " on the container's host" if machine.in_container else ""


def _sysctl(name: str) -> int | None:
    try:
        return int(Path("/proc/sys", *name.split(".")).read_text())
    except (OSError, ValueError):
        return None


def _has_seccomp_filter() -> bool:
    try:
        return linux.proc_field("/proc/self/status", "Seccomp") != 0
    except OSError:
        return False


def _namespaces_denied() -> bool:
    """Asks in a way that cannot succeed. Left to itself, the kernel answers EINVAL."""
    try:
        linux.checked(linux.libc.unshare(_NEW_USER_NAMESPACE | _INVALID_FLAG))
    except OSError as error:
        return error.errno != errno.EINVAL
    return False


def _landlock_error() -> int | None:
    try:
        ruleset.version()
    except OSError as error:
        return error.errno
    return None
