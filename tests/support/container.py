"""Runs a command as in a default Docker container on Linux 5.15: `python container.py COMMAND…`.

The filter is built by libseccomp, and shares nothing with the product. `--current-kernel` leaves the kernel as it is.
"""

import ctypes
import errno
import os
import sys

ALLOW = 0x7FFF0000
ERRNO = 0x00050000
MASKED_EQUAL = 7
ACTION_FOR_OTHER_ABIS = 2
# What Docker's default profile denies to a process without capabilities, of the calls that a sandbox might want.
DENIED = (
    "unshare", "setns", "mount", "umount2", "pivot_root", "chroot", "fsopen", "fsconfig", "fsmount", "fspick",
    "move_mount", "open_tree", "mount_setattr", "pidfd_getfd", "kcmp", "process_madvise", "open_by_handle_at",
    "bpf", "perf_event_open", "userfaultfd", "fanotify_init", "io_uring_setup", "io_uring_enter", "io_uring_register",
    "add_key", "request_key", "keyctl", "syslog", "sethostname", "setdomainname", "quotactl",
)  # fmt: skip
NAMESPACE_FLAGS = (0x20000, 0x2000000, 0x4000000, 0x8000000, 0x10000000, 0x20000000, 0x40000000)
ASK_LANDLOCK_VERSION = 1
WAIT_KILLABLE_RECV = 1 << 5
NOTIFICATION_SET_FLAGS = 0x40082104


class Comparison(ctypes.Structure):
    _fields_ = (("argument", ctypes.c_uint), ("op", ctypes.c_int), ("mask", ctypes.c_uint64), ("is", ctypes.c_uint64))


def enter(*, old_kernel):
    library = ctypes.CDLL("libseccomp.so.2")
    library.seccomp_init.restype = ctypes.c_void_p
    context = ctypes.c_void_p(library.seccomp_init(ALLOW))
    assert library.seccomp_attr_set(context, ACTION_FOR_OTHER_ABIS, ALLOW) == 0  # Docker allows 32-bit calls

    def deny(call, code, *comparisons):
        number = library.seccomp_syscall_resolve_name(call.encode())
        array = (Comparison * len(comparisons))(*comparisons)
        assert library.seccomp_rule_add_array(context, ERRNO | code, number, len(array), array) == 0, call

    def flag(argument, bit):
        return Comparison(argument, MASKED_EQUAL, bit, bit)

    for call in DENIED:
        deny(call, errno.EPERM)
    for bit in NAMESPACE_FLAGS:
        deny("clone", errno.EPERM, flag(0, bit))
    deny("clone3", errno.ENOSYS)
    if old_kernel:
        # A filter cannot answer 1, but it can answer 0. That too is below every version that brought a right.
        deny("landlock_create_ruleset", 0, flag(2, ASK_LANDLOCK_VERSION))
        deny("seccomp", errno.EINVAL, flag(1, WAIT_KILLABLE_RECV))
        deny("ioctl", errno.EINVAL, Comparison(1, MASKED_EQUAL, 0xFFFFFFFF, NOTIFICATION_SET_FLAGS))
    assert library.seccomp_load(context) == 0


if __name__ == "__main__":
    command = sys.argv[1:]
    current_kernel = command[0] == "--current-kernel"
    if current_kernel:
        del command[0]
    enter(old_kernel=not current_kernel)
    os.execvp(command[0], command)
