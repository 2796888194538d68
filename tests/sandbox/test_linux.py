"""The system calls that we make ourselves, because some builds of Python lack them."""

import ctypes.util
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import sol_kernel
from sol_kernel.sandbox.launcher import linux, seccomp, syscalls

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="they are Linux's")

# conda-forge builds Python against an old C library, which leaves these out.
NOT_IN_EVERY_PYTHON = re.compile(
    r"\b(os\.(pidfd_open|P_PIDFD|memfd_create|MFD_|copy_file_range|RWF_)|signal\.pidfd_send_signal|fcntl\.F_\w*SEAL)"
)


def test_a_process_is_signalled_through_its_descriptor():
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as child:
        handle = linux.pidfd_open(child.pid)
        linux.pidfd_send_signal(handle, signal.SIGKILL)
        assert child.wait() == -signal.SIGKILL
    with pytest.raises(ProcessLookupError):
        linux.pidfd_send_signal(handle, signal.SIGKILL)
    os.close(handle)


def test_no_module_uses_what_some_pythons_lack():
    modules = Path(sol_kernel.__file__).parent.rglob("*.py")
    assert [module.name for module in modules if NOT_IN_EVERY_PYTHON.search(module.read_text())] == []


@pytest.mark.parametrize("machine", syscalls.BY_MACHINE)
def test_libseccomp_has_the_same_numbers(machine):
    if not ctypes.util.find_library("seccomp"):
        pytest.skip("libseccomp is not installed")
    library = ctypes.CDLL("libseccomp.so.2")
    architecture = library.seccomp_arch_resolve_name(machine.encode())
    names = {name for numbers in syscalls.BY_MACHINE.values() for name in numbers}
    theirs = {name: library.seccomp_syscall_resolve_name_arch(architecture, name.encode()) for name in names}
    known = {name: number for name, number in theirs.items() if number >= 0}  # it may be older than some calls
    assert known.items() <= syscalls.BY_MACHINE[machine].items()
    assert len(known) > 60


def test_a_rule_for_an_unknown_call_is_an_error():
    with pytest.raises(ValueError, match="trunkate"):
        seccomp.Rule("trunkate", seccomp.ALLOW)
