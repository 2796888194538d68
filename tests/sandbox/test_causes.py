"""Where no sandbox works, the refusal names the cause and the remedy for that place."""

import errno
import subprocess
import sys
from pathlib import Path

import pytest
from support.shop import refused

from sol_kernel.sandbox.causes import Machine, explain
from sol_kernel.sandbox.probe import find_sandbox

CONTAINER = str(Path(__file__).parents[1] / "support/container.py")
DOCKER = {"in_container": True, "has_seccomp_filter": True, "namespaces_denied": True}
UBUNTU = {"apparmor_restricts_namespaces": True}
GVISOR = {"release": "4.4.0", "build": "#1 SMP Sun Jan 10 15:06:54 PST 2016", "landlock_error": errno.ENOSYS}
DENIED = "bwrap: No permissions to create new namespace"
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="the causes are Linux's")


@pytest.mark.parametrize(
    ("facts", "complaint", "problem", "remedy"),
    [
        ({}, None, "not installed", "apt install bubblewrap"),
        (UBUNTU, None, "not installed, and AppArmor", "allows `userns`"),
        (UBUNTU, "bwrap: setting up uid map: Permission denied", "AppArmor", "allows `userns`"),
        ({"namespaces_off_by": "user.max_user_namespaces"}, DENIED, "turned off", "max_user_namespaces=15000"),
        ({"namespaces_off_by": "kernel.unprivileged_userns_clone"}, DENIED, "turned off", "userns_clone=1"),
        (DOCKER | UBUNTU, DENIED, "seccomp filter", "--security-opt seccomp=unconfined"),
        (DOCKER | {"in_kubernetes": True}, DENIED, "seccomp filter", "the pod"),
        ({}, "bwrap: Can't mount proc on /newroot/proc: Operation not permitted", "/proc cannot", "systempaths"),
        (GVISOR, DENIED, "gVisor", "Linux itself"),
        ({"release": "4.4.0-19041-Microsoft"}, None, "WSL 1", "--set-version"),
    ],
)
def test_why_bubblewrap_does_not_start(facts, complaint, problem, remedy):
    cause = explain("bubblewrap", Machine(**facts), complaint=complaint)
    assert problem in cause.problem
    assert remedy in cause.remedy


@pytest.mark.parametrize(
    ("facts", "problem", "remedy"),
    [
        ({"release": "5.4.0-200-generic", "landlock_error": errno.ENOSYS}, "5.4.0-200-generic is too old", "5.15"),
        ({"landlock_error": errno.ENOSYS}, "built without", "CONFIG_SECURITY_LANDLOCK."),
        (DOCKER | {"landlock_error": errno.EOPNOTSUPP}, "lsm= list", "on the container's host"),
        (DOCKER | {"landlock_error": errno.EPERM}, "seccomp filter denies", "container runtime"),
        ({"in_kubernetes": True, "release": "5.10.230"}, "too old", "cluster's nodes"),
        ({"ptrace_scope": 2}, "ptrace_scope=2", "Set it to 1"),
        ({"release": "6.6.87.2-microsoft-standard-WSL2", "has_seccomp_filter": True}, "mirrored", "NAT"),
        ({"processor": "riscv64"}, "riscv64", ""),
        (GVISOR, "gVisor", "Linux itself"),
    ],
)
def test_why_landlock_does_not_start(facts, problem, remedy):
    cause = explain("landlock", Machine(**facts), complaint="no luck")
    assert problem in cause.problem
    assert remedy in cause.remedy


@pytest.mark.parametrize("name", ["bubblewrap", "landlock"])
def test_no_cause_is_made_up(name):
    assert explain(name, Machine(release="5.15.0-130-generic"), complaint="no luck") is None


@on_linux
async def test_the_refusal_has_the_cause_the_complaint_and_the_remedy(tmp_path, monkeypatch):
    (tmp_path / "bwrap").write_text(f"#!/bin/sh\necho '{DENIED}'; exit 1\n")
    (tmp_path / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(Machine, "here", lambda: Machine(**UBUNTU))
    with refused("no-sandbox", "AppArmor restricts", DENIED, "allows `userns`", '"auto"'):
        await find_sandbox("bubblewrap", tmp_path / "cache")


@on_linux
@pytest.mark.slow
def test_a_containers_filter_is_recognised_and_holds_landlock_to_its_first_rights():
    source = (
        "from sol_kernel.sandbox.causes import Machine, ruleset\n"
        "here = Machine.here()\n"
        "print(here.has_seccomp_filter, here.namespaces_denied, ruleset.version() < ruleset.MOVES_SINCE)"
    )
    said = subprocess.check_output([sys.executable, CONTAINER, sys.executable, "-c", source], text=True)
    assert said == "True True True\n"


@pytest.mark.parametrize(
    "first_use",
    [
        "from sol_kernel import attach",
        "import sol_kernel; sol_kernel.load_ipython_extension(None)",
        "import runpy; runpy.run_module('sol_kernel', run_name='__main__')",
    ],
)
def test_windows_is_pointed_to_wsl(first_use):
    as_on_windows = "import sys; sys.platform = 'win32'; sys.modules['fcntl'] = None"
    ran = subprocess.run([sys.executable, "-c", f"{as_on_windows}; {first_use}"], capture_output=True, text=True)
    assert ran.returncode == 1
    assert "Use WSL 2" in ran.stderr.splitlines()[-1]
