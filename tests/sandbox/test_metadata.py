"""Modes, owners, times, extended attributes and flags change in the writable places, and nowhere else."""

import errno
import json
import os
import stat
import sys
from dataclasses import replace

import pytest

from sol_kernel.sandbox.launcher import linux, seccomp
from sol_kernel.sandbox.toolchain import PYTHON

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it makes Linux's system calls")

# Makes each call by number, with arguments that no other call shares, on the file in argv[1]. Prints for each
# whether the file then showed the change, or the errno. The numbers are written out again, to check the product's.
EVERY_CALL = r"""
import ctypes, errno, fcntl, json, os, struct, sys
libc = ctypes.CDLL(None, use_errno=True)
path = os.fsencode(sys.argv[1])
folder, name = os.open(os.path.dirname(path), os.O_PATH), os.path.basename(path)
fd = os.open(path, os.O_RDONLY)
GETFLAGS, SETFLAGS, FSSETXATTR = 0x80086601, 0x40086602, 0x401C5820
NODUMP, XFLAG_NODUMP, XFLAG_NOATIME, NOATIME, EMPTY_PATH = 0x40, 0x80, 0x40, 0x80, 0x1000
value = ctypes.create_string_buffer(b"v")
uid, gid = os.getuid(), os.getgid()

def flags(): return struct.unpack("i", fcntl.ioctl(fd, GETFLAGS, bytes(4)))[0]
def mode(bits): return lambda: os.stat(path).st_mode & 0o777 == bits
def changed_at(nanoseconds): return lambda: os.stat(path).st_mtime_ns == nanoseconds
def has(key): return lambda: os.getxattr(path, key) == b"v"
def lacks(key): return lambda: key not in os.listxattr(path)
def owned(): return os.stat(path).st_uid == uid
def times(seconds): return struct.pack("4q", 1, 0, seconds, 5)

calls = {  # the numbers on x86_64 and on aarch64, the arguments, and the effect
    "chmod": (90, None, [path, 0o601], mode(0o601)),
    "fchmod": (91, 52, [fd, 0o602], mode(0o602)),
    "fchmodat": (268, 53, [folder, name, 0o603], mode(0o603)),
    "fchmodat2": (452, 452, [fd, b"", 0o604, EMPTY_PATH], mode(0o604)),
    "chown": (92, None, [path, uid, gid], owned),
    "fchown": (93, 55, [fd, -1, gid], owned),
    "lchown": (94, None, [path, uid, -1], owned),
    "fchownat": (260, 54, [folder, name, uid, gid, 0], owned),
    "utime": (132, None, [path, struct.pack("2q", 1, 2)], changed_at(2_000_000_000)),
    "utimes": (235, None, [path, times(3)], changed_at(3_000_005_000)),
    "futimesat": (261, None, [folder, name, times(4)], changed_at(4_000_005_000)),
    "utimensat": (280, 88, [folder, name, times(5), 0], changed_at(5_000_000_005)),
    "futimens": (280, 88, [fd, None, times(6), 0], changed_at(6_000_000_005)),
    "setxattr": (188, 5, [path, b"user.a", b"v", 1, 0], has("user.a")),
    "lsetxattr": (189, 6, [path, b"user.b", b"v", 1, 0], has("user.b")),
    "fsetxattr": (190, 7, [fd, b"user.c", b"v", 1, 0], has("user.c")),
    "setxattrat": (
        463, 463, [folder, name, 0, b"user.d", struct.pack("QII", ctypes.addressof(value), 1, 0), 16], has("user.d")
    ),
    "removexattr": (197, 14, [path, b"user.a"], lacks("user.a")),
    "lremovexattr": (198, 15, [path, b"user.b"], lacks("user.b")),
    "fremovexattr": (199, 16, [fd, b"user.c"], lacks("user.c")),
    "removexattrat": (466, 466, [folder, name, 0, b"user.d"], lacks("user.d")),
    "setflags": (16, 29, [fd, SETFLAGS, struct.pack("i", flags() | NODUMP)], lambda: flags() & NODUMP),
    "setflags, high bits": (16, 29, [fd, 1 << 32 | SETFLAGS, struct.pack("i", flags())], lambda: ~flags() & NODUMP),
    "fssetxattr": (16, 29, [fd, FSSETXATTR, struct.pack("I24x", XFLAG_NOATIME)], lambda: flags() & NOATIME),
    "file_setattr": (469, 469, [folder, name, struct.pack("Q16x", XFLAG_NODUMP), 24, 0], lambda: flags() & NODUMP),
}
results = {}
for call, (x86_64, aarch64, arguments, took_effect) in calls.items():
    number = x86_64 if os.uname().machine == "x86_64" else aarch64
    if number:
        words = [ctypes.c_long(word) if isinstance(word, int) else word for word in arguments]
        failed = libc.syscall(number, *words)
        results[call] = errno.errorcode[ctypes.get_errno()] if failed else bool(took_effect())
print(json.dumps(results))
"""
RECENT_CALLS = {"fchmodat2", "setxattrat", "removexattrat", "file_setattr"}
MOST_LOST_REPLIES = 5
only_landlock = pytest.mark.parametrize("backend", ["landlock"], indirect=True)


async def every_call(place, path):
    """Returns each call's result, without the recent calls that this machine lacks."""
    results = json.loads(await place.python(EVERY_CALL, path))
    return {call: result for call, result in results.items() if call not in RECENT_CALLS or is_available(call)}


def is_available(call):
    """An older kernel answers ENOSYS, and a container's filter EPERM."""
    with pytest.raises(OSError) as raised:
        linux.syscall(call, -1, None, 0, None, 0, 0)
    return raised.value.errno not in (errno.ENOSYS, errno.EPERM)


def kernel_can_lose_a_reply():
    """Whether it lacks SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV. With no filter to install, the call fails either way."""
    with pytest.raises(OSError) as raised:
        linux.syscall("seccomp", 1, seccomp.NEW_LISTENER | 1 << 5, None)
    return raised.value.errno == errno.EINVAL


def metadata_of(path):
    found = path.stat()
    return {"mode": found.st_mode, "modified": found.st_mtime_ns, "changed": found.st_ctime_ns}


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


async def test_every_call_works_in_the_workspace(place):
    results = await every_call(place, "./file")
    assert results == dict.fromkeys(results, True)


@pytest.mark.parametrize("route", ["path", "link", "frozen workspace"])
async def test_every_call_fails_on_a_read_only_file(place, route):
    (place.inside.parent / "link").symlink_to(place.readable.parent)
    place.sandbox_spec = replace(place.sandbox_spec, frozen=route == "frozen workspace")
    path = {"path": place.readable, "link": "link/file", "frozen workspace": "./file"}[route]
    before = [metadata_of(place.readable), metadata_of(place.inside)]
    results = await every_call(place, path)
    assert set(results.values()) <= {"EPERM", "EROFS"}, results
    assert [metadata_of(place.readable), metadata_of(place.inside)] == before


@pytest.mark.parametrize(
    "route",
    [
        "$1",
        "../work2/file",
        "link",
        "/proc/self/root$1",
        "/proc/self/cwd/../work2/file",
        "/proc/self/fd/3",
        "/dev/fd/3",
        "..",
    ],
)
@only_landlock
async def test_no_path_leads_out(place, route):
    (place.inside.parent / "link").symlink_to(place.hidden)
    outside = [place.hidden, place.readable, place.inside.parent.parent]
    await place.run("true")  # makes the run's folder, beside the workspace
    before = [metadata_of(path) for path in outside]
    script = f'exec 3<"$2"; ! chmod 777 "{route}" && ! touch -c "{route}"'
    await place.run("sh", "-c", script, "sh", place.hidden, place.readable)
    assert [metadata_of(path) for path in outside] == before


async def test_an_outside_file_cannot_be_linked_in(place):
    before = metadata_of(place.readable)
    await place.run("sh", "-c", '! ln "$1" mine && ! ln "$1" "$TMPDIR/mine"', "sh", place.readable)
    assert metadata_of(place.readable) == before


async def test_a_frozen_file_cannot_be_linked_into_the_temp_folder(place):
    place.sandbox_spec = replace(place.sandbox_spec, frozen=True)
    await place.run("sh", "-c", '! ln file "$TMPDIR/mine" && touch "$TMPDIR/new" ~/new && chmod +x "$TMPDIR/new" ~/new')


async def test_ordinary_tools_keep_modes_and_times(place):
    script = """
        chmod 750 file; touch -d @1000 file; ln -s file link; touch -h -d @2000 link
        git init -q repository
        cp -p file copied
        mkdir unpacked; tar cf - file link | tar xpf - -C unpacked
        "$1" -ISc 'import shutil; shutil.copy2("file", "by-python")'
        mkdir locked; chmod 0 locked; chmod 700 locked/
    """
    await place.run("sh", "-ec", script, "sh", PYTHON)
    workspace = place.inside.parent
    for name in ("file", "copied", "unpacked/file", "by-python"):
        assert mode_of(workspace / name) == 0o750
        assert (workspace / name).stat().st_mtime == 1000
    assert (workspace / "unpacked/link").lstat().st_mtime == 2000
    assert mode_of(workspace / "locked") == 0o700


@pytest.mark.parametrize(
    "path", ["/proc/self/fd/{fd}", "/proc/thread-self/fd/{fd}", "/proc/{pid}/fd/{fd}", "/dev/fd/{fd}", "self/cwd/file"]
)
async def test_proc_self_means_the_program(place, path):
    (place.inside.parent / "self").symlink_to("/proc/self")
    source = """
path = sys.argv[1].format(fd=os.open("file", os.O_PATH), pid=os.getpid())
threading.Thread(target=os.chmod, args=(path, 0o700)).start()
"""
    await place.python(source, path)
    assert mode_of(place.inside) == 0o700


async def test_unusual_files_can_be_changed(place):
    source = r"""
open(b"\xff", "w").close()
os.chmod(b"\xff", 0o700)
os.fchmod(os.open(".", os.O_TMPFILE | os.O_RDWR), 0o700)
os.fchmod(os.pipe()[0], 0o600)
os.fchmod(os.open("/dev/shm/mine", os.O_CREAT | os.O_RDWR), 0o600)
os.symlink("nowhere", "dangling")
os.lchown("dangling", -1, os.getgid())
"""
    await place.python(source)
    assert mode_of(place.inside.with_name(os.fsdecode(b"\xff"))) == 0o700


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("os.chmod, 'missing', 0o600", errno.ENOENT),
        ("os.chmod, '', 0o600", errno.ENOENT),
        ("os.chmod, 'file/', 0o600", errno.ENOTDIR),
        ("os.chmod, 'loop', 0o600", errno.ELOOP),
        ("os.chmod, './' * 3000, 0o600", errno.ENAMETOOLONG),
        ("os.fchmod, 99, 0o600", errno.EBADF),
        ("os.fchmod, -100, 0o600", errno.EBADF),
        ("os.removexattr, 'file', 'user.missing'", errno.ENODATA),
        # Root could do these. Confined, it must not.
        ("os.chmod, 'locked/file', 0o600", errno.EACCES),
        ("os.setxattr, 'file', 'trusted.mark', b'v'", errno.EPERM),
    ],
)
async def test_a_call_fails_as_it_would_for_an_ordinary_user(place, arguments, expected):
    set_up = "os.symlink('loop', 'loop'); os.mkdir('locked', 0)\n"
    assert int(await place.python(f"{set_up}print(errno_of({arguments}))\nos.rmdir('locked')")) == expected


async def test_a_file_cannot_be_given_away(place):
    assert int(await place.python("print(errno_of(os.chown, 'file', os.getuid() + 1, -1))")) != 0
    assert place.inside.stat().st_uid == os.getuid()


@only_landlock
async def test_swapping_a_link_during_the_call_wins_nothing(place):
    source = """
def swap():
    while True:
        for target in (sys.argv[1], "file"):
            os.symlink(target, "next")
            os.rename("next", "link")

threading.Thread(target=swap, daemon=True).start()
for _ in range(1000):
    errno_of(os.chmod, "link", 0o700)
"""
    before = metadata_of(place.hidden)
    await place.python(source, place.hidden)
    assert metadata_of(place.hidden) == before


@only_landlock
async def test_a_call_that_a_signal_interrupts_is_made_exactly_once(place):
    source = """
signal.signal(signal.SIGALRM, lambda *_: None)
signal.siginterrupt(signal.SIGALRM, False)
signal.setitimer(signal.ITIMER_REAL, 0.0003, 0.0003)
repeated = 0
for _ in range(300):  # either call fails if it is made twice
    repeated += bool(errno_of(os.setxattr, "file", "user.mark", b"v", os.XATTR_CREATE))
    repeated += bool(errno_of(os.removexattr, "file", "user.mark"))
signal.setitimer(signal.ITIMER_REAL, 0)
print(repeated)
"""
    repeated = int(await place.python(source))
    assert repeated <= (MOST_LOST_REPLIES if kernel_can_lose_a_reply() else 0)


@only_landlock
async def test_a_child_that_ends_fails_no_call(place):
    source = """
signal.signal(signal.SIGCHLD, lambda *_: None)
for _ in range(40):
    child = os.posix_spawnp("true", ["true"], {})
    while not os.waitpid(child, os.WNOHANG)[0]:
        os.chmod("file", 0o600)
"""
    await place.python(source)


@only_landlock
async def test_other_ways_to_change_a_file_are_shut(place):
    source = """
import fcntl
libc = ctypes.CDLL(None, use_errno=True)
IO_URING_SETUP, AFTER_FILE_SETATTR, FS_IOC_SETVERSION = 425, 470, 0x40087602
for number in (IO_URING_SETUP, AFTER_FILE_SETATTR):
    libc.syscall(number, 0, 0, 0, 0)
    print(ctypes.get_errno())
print(errno_of(fcntl.ioctl, os.open(sys.argv[1], os.O_RDONLY), FS_IOC_SETVERSION, bytes(8)))
"""
    io_uring, unknown_call, set_version = map(int, (await place.python(source, place.readable)).split())
    assert io_uring in (errno.EPERM, errno.ENOSYS)
    assert unknown_call == errno.ENOSYS
    assert set_version == errno.EPERM
