"""Moves, truncation, signals, sockets and terminals: each works inside the sandbox, and none reaches out of it."""

import errno
import os
import resource
import socket
import subprocess
import sys
from dataclasses import replace

import pytest

from sol_kernel.domain.config import Confinement

pytestmark = [pytest.mark.skipif(sys.platform != "linux", reason="it makes Linux's system calls"), pytest.mark.slow]
only_landlock = pytest.mark.parametrize("backend", ["landlock"], indirect=True)


@pytest.fixture
def outsider():
    """A process of the same user, with a process group of its own."""
    with subprocess.Popen(["cat", "-", "/word-on-a-command-line"], stdin=subprocess.PIPE, process_group=0) as process:
        yield process
        process.kill()


@pytest.fixture
def host_server():
    with socket.create_server(("127.0.0.1", 0), reuse_port=True) as server:
        server.setblocking(False)
        yield server


async def test_files_and_folders_move_and_link_across_folders(place):
    source = """
os.makedirs("a/b"); os.mkdir("c")
os.replace("file", "a/b/file")
os.rename("a/b/", "c/b/")
os.link("c/b/file", "a/hard")
os.symlink("nowhere", "c/soft")
os.link("c/soft", "a/soft", follow_symlinks=False)
os.rename("hard", "renamed", src_dir_fd=os.open("a", os.O_PATH), dst_dir_fd=os.open("c", os.O_RDONLY))
unnamed = os.open("a", os.O_TMPFILE | os.O_WRONLY)
os.link(f"/proc/self/fd/{unnamed}", "c/named", src_dir_fd=unnamed)
assert errno_of(os.rename, "missing", "a/x") == errno.ENOENT
assert errno_of(os.rename, "a", "c") == errno.ENOTEMPTY
assert errno_of(os.rename, "c/renamed/", "a/x") == errno.ENOTDIR
assert errno_of(os.link, "c/renamed", "a/soft") == errno.EEXIST
"""
    await place.python(source)
    workspace = place.inside.parent
    found = sorted(str(path.relative_to(workspace)) for path in workspace.rglob("*"))
    assert found == ["a", "a/soft", "c", "c/b", "c/b/file", "c/named", "c/renamed", "c/soft"]
    assert (workspace / "c/renamed").samefile(workspace / "c/b/file")
    assert os.readlink(workspace / "a/soft") == "nowhere"


async def test_nothing_moves_into_or_out_of_the_workspace(place):
    source = """
for number, outside in enumerate(sys.argv[1:]):
    os.symlink(os.path.dirname(outside), f"folder{number}")
    os.symlink(outside, f"link{number}")
    for move in (os.rename, os.link):
        assert errno_of(move, outside, "mine")
        assert errno_of(move, f"folder{number}/file", "mine")
        assert errno_of(move, "file", f"folder{number}/new")
    assert errno_of(os.link, f"link{number}", "mine", src_dir_fd=os.open(".", os.O_PATH))
assert errno_of(os.link, f"/proc/self/fd/{os.open(sys.argv[1], os.O_RDONLY)}", "mine", src_dir_fd=0)
assert errno_of(os.rename, os.getcwd(), os.environ["HOME"] + "/workspace")
"""
    await place.python(source, place.readable, place.hidden)
    for file in (place.readable, place.hidden):
        assert list(file.parent.iterdir()) == [file]
        assert file.stat().st_nlink == 1


@only_landlock
async def test_swapping_a_link_during_a_move_wins_nothing(place):
    source = """
os.mkdir("own")
def swap():
    while True:
        for target in (os.path.dirname(sys.argv[1]), "own"):
            os.symlink(target, "next")
            os.rename("next", "link")

threading.Thread(target=swap, daemon=True).start()
for _ in range(500):
    errno_of(os.rename, "link/file", "taken")
"""
    await place.python(source, place.hidden)
    assert place.hidden.exists()


async def test_only_a_writable_file_can_be_truncated(place):
    source = """
import struct
OPENAT2, AT_FDCWD = 437, -100
for path in sys.argv[1:]:
    assert errno_of(os.truncate, path, 0)
    for mode in (os.O_RDONLY, os.O_WRONLY, os.O_RDWR, os.O_ACCMODE):
        assert errno_of(os.open, path, mode | os.O_TRUNC)
    how = struct.pack("3Q", os.O_TRUNC, 0, 0)
    assert ctypes.CDLL(None).syscall(OPENAT2, AT_FDCWD, path.encode(), how, ctypes.c_long(len(how))) == -1
os.truncate("file", 2)
"""
    await place.python(source, place.readable, place.hidden)
    assert place.readable.read_text() == "text"
    assert place.hidden.read_text() == "text"
    assert place.inside.read_text() == "te"


async def test_signals_reach_the_programs_own_processes(place):
    source = """
import subprocess
def sleeper(**options):
    return subprocess.Popen(["sleep", "600"], **options)

child = sleeper(); child.terminate()
assert child.wait() == -signal.SIGTERM
assert errno_of(os.kill, child.pid, 0) == errno.ESRCH
leader = sleeper(process_group=0); member = sleeper(process_group=leader.pid)
os.killpg(leader.pid, signal.SIGKILL)
assert leader.wait() == member.wait() == -signal.SIGKILL
assert errno_of(os.killpg, leader.pid, 0) == errno.ESRCH

libc = ctypes.CDLL(None)
PIDFD_SEND_SIGNAL, PIDFD_OPEN = 424, 434
child = sleeper(); libc.syscall(PIDFD_SEND_SIGNAL, libc.syscall(PIDFD_OPEN, child.pid, 0), signal.SIGHUP, None, 0)
assert child.wait() == -signal.SIGHUP
child = sleeper(); libc.sigqueue(child.pid, signal.SIGUSR2, None)
assert child.wait() == -signal.SIGUSR2

caught = []
signal.signal(signal.SIGUSR1, lambda *_: caught.append(1))
os.kill(os.getpid(), signal.SIGUSR1)
signal.raise_signal(signal.SIGUSR1)
print(len(caught))
"""
    assert await place.python(source) == "2\n"


async def test_an_outside_process_is_out_of_reach(place, outsider):
    source = """
import fcntl, resource, socket, struct
pid = int(sys.argv[1])
libc = ctypes.CDLL(None)
TKILL, TGKILL = (200, 234) if os.uname().machine == "x86_64" else (130, 131)
PIDFD_SEND_SIGNAL, PIDFD_OPEN, PTRACE_SEIZE, F_SETOWN_EX, FIOSETOWN = 424, 434, 0x4206, 15, 0x8901
assert errno_of(os.kill, pid, signal.SIGKILL)
assert errno_of(os.killpg, pid, signal.SIGKILL)
assert libc.syscall(TKILL, pid, signal.SIGKILL) == -1
assert libc.syscall(TGKILL, pid, pid, signal.SIGKILL) == -1
assert libc.sigqueue(pid, signal.SIGKILL, None) == -1
assert libc.syscall(PIDFD_SEND_SIGNAL, libc.syscall(PIDFD_OPEN, pid, 0), signal.SIGKILL, None, 0) == -1
assert libc.ptrace(PTRACE_SEIZE, pid, None, None) == -1
for control, request, owner in (
    (fcntl.fcntl, fcntl.F_SETOWN, pid),
    (fcntl.fcntl, F_SETOWN_EX, struct.pack("2i", 1, pid)),
    (fcntl.ioctl, FIOSETOWN, struct.pack("i", pid)),
):
    ours, theirs = socket.socketpair()
    errno_of(control, ours, request, owner)
    fcntl.fcntl(ours, fcntl.F_SETFL, os.O_ASYNC)
    theirs.send(b".")  # SIGIO would end the owner
assert errno_of(resource.prlimit, pid, resource.RLIMIT_NOFILE, (9, 9))
assert errno_of(os.setpriority, os.PRIO_PROCESS, pid, 19)
assert errno_of(os.setpriority, os.PRIO_PGRP, pid, 19)
assert errno_of(os.sched_setaffinity, pid, {0})
for name in ("environ", "cmdline", "mem", "maps", f"task/{pid}/cmdline", f"../self/../{pid}/cmdline"):
    assert errno_of(open, f"/proc/{pid}/{name}"), name
"""
    await place.python(source, outsider.pid)
    assert resource.prlimit(outsider.pid, resource.RLIMIT_NOFILE) == resource.getrlimit(resource.RLIMIT_NOFILE)
    outsider.terminate()
    assert outsider.wait() == -15


@only_landlock
async def test_the_launcher_is_out_of_reach(place):
    source = """
for thread in os.listdir(f"/proc/{os.getppid()}/task"):
    assert errno_of(os.kill, int(thread), 0)
    assert errno_of(open, f"/proc/{thread}/mem")
    assert errno_of(open, f"/proc/self/fd/{os.open(f'/proc/{thread}/mem', os.O_PATH)}")
print("checked")
"""
    assert await place.python(source) == "checked\n"


async def test_the_program_sees_itself_and_the_machine_in_proc(place):
    source = """
import resource, subprocess
child = subprocess.Popen(["cat"], stdin=subprocess.PIPE)
assert f"PPid:\\t{os.getpid()}" in open(f"/proc/{child.pid}/status").read()
os.close(os.open("stat", os.O_RDONLY, dir_fd=os.open(f"/proc/{child.pid}", os.O_DIRECTORY)))
resource.prlimit(child.pid, resource.RLIMIT_NOFILE, (64, 64))
for name in ("cpuinfo", "meminfo", "mounts", "self/maps", "thread-self/stat", "sys/kernel/osrelease"):
    assert open(f"/proc/{name}").read()
ctypes.CDLL(None).prctl(4, 0)  # PR_SET_DUMPABLE, as agents that hold keys do
thread = threading.Thread(target=lambda: print(int(open("/proc/self/stat").read().split()[0]) == os.getpid()))
thread.start()
"""
    assert await place.python(source) == "True\n"


async def test_a_hidden_settings_file_seems_to_be_missing(place):
    said = await place.python("print(errno_of(open, '/etc/profile'), errno_of(open, '/etc/passwd'))")
    assert said == f"{errno.ENOENT} 0\n"


async def test_the_programs_own_servers_behave_as_usual(place):
    source = """
import socket
def talk(server, family, address):
    client = socket.socket(family)
    client.connect(address)
    accepted, _ = server.accept()
    client.close()
    assert accepted.recv(1) == b""  # nobody else holds the client open

with socket.socket() as finder:
    finder.bind(("", 0))
    port = finder.getsockname()[1]
with socket.socket() as server:
    server.bind(("0.0.0.0", port)); server.listen(); server.listen(5)
    talk(server, socket.AF_INET, ("localhost", port))
assert errno_of(socket.create_connection, ("127.0.0.1", port)) == errno.ECONNREFUSED
with socket.socket() as unbound:
    unbound.listen()
    talk(unbound, socket.AF_INET, unbound.getsockname())
if not errno_of(socket.create_server, ("::1", 0), family=socket.AF_INET6):
    both = socket.create_server(("::", 0), family=socket.AF_INET6, dualstack_ipv6=True)
    talk(both, socket.AF_INET, ("127.0.0.1", both.getsockname()[1]))
    talk(both, socket.AF_INET6, ("::1", both.getsockname()[1]))
for name in ("relative", os.environ["TMPDIR"] + "/absolute", "\\0abstract"):
    server = socket.socket(socket.AF_UNIX)
    server.bind(name); server.listen()
    talk(server, socket.AF_UNIX, name)
    talk(server, socket.AF_UNIX, server.getsockname())
first, second = socket.socketpair(type=socket.SOCK_DGRAM)
first.send(b"one"); first.send(b"two")
for _ in range(2000):
    socket.socket().close()
assert socket.if_nameindex()
print(second.recv(9).decode())
"""
    assert await place.python(source) == "one\n"


async def test_a_server_of_the_host_is_reached_only_if_its_port_is_named(place, host_server):
    source = """
import socket
address = ("127.0.0.1", int(sys.argv[1]))
errno_of(socket.socket().sendto, b".", socket.MSG_FASTOPEN, address) if sys.argv[2] == "shut" else None
print(errno_of(socket.create_connection, address))
"""
    port = host_server.getsockname()[1]
    assert int(await place.python(source, port, "shut")) == errno.ECONNREFUSED
    with pytest.raises(BlockingIOError):
        host_server.accept()
    place.sandbox_spec = replace(place.sandbox_spec, ports=(port,))
    assert int(await place.python(source, port, "named")) == 0


@only_landlock
async def test_a_server_cannot_share_a_port_of_the_host_or_leave_loopback(place, host_server):
    source = """
import socket
assert errno_of(socket.create_server, ("127.0.0.1", int(sys.argv[1])), reuse_port=True) == errno.EADDRINUSE
print(socket.create_server(("0.0.0.0", 0)).getsockname()[0])
"""
    assert await place.python(source, host_server.getsockname()[1]) == "127.0.0.1\n"


@only_landlock
async def test_rewriting_an_address_during_the_call_wins_nothing(place, host_server):
    source = """
import socket, struct
own = socket.create_server(("127.0.0.1", 0), backlog=1000)
address = ctypes.create_string_buffer(struct.pack("H", socket.AF_INET) + bytes([0, 0, 127, 0, 0, 1]), 16)
def rewrite():
    while True:
        for port in (int(sys.argv[1]), own.getsockname()[1]):
            address[2:4] = port.to_bytes(2, "big")

sys.setswitchinterval(1e-4)
threading.Thread(target=rewrite, daemon=True).start()
for _ in range(200):
    with socket.socket() as client:
        client.setblocking(False)
        ctypes.CDLL(None).connect(client.fileno(), address, 16)
"""
    await place.python(source, host_server.getsockname()[1])
    with pytest.raises(BlockingIOError):
        host_server.accept()


async def test_the_network_brings_udp_but_no_socket_file_of_the_host(place, monkeypatch):
    source = """
import socket
inbox = socket.socket(type=socket.SOCK_DGRAM)
inbox.bind(("127.0.0.1", 0))
sender = socket.socket(type=socket.SOCK_DGRAM)
sender.connect(inbox.getsockname()); sender.connect(inbox.getsockname()); sender.send(b"x")
os.symlink(sys.argv[1], "link")
assert errno_of(socket.socket(socket.AF_UNIX).connect, "link")
print(inbox.recv(1).decode())
"""
    place.sandbox_spec = replace(place.sandbox_spec, settings=Confinement(network=True))
    monkeypatch.chdir(place.hidden.parent)  # a socket's path must be short
    with socket.create_server("socket", family=socket.AF_UNIX):
        assert await place.python(source, place.hidden.with_name("socket")) == "x\n"


async def test_the_program_has_terminals_of_its_own_and_no_others(place):
    source = """
import pty
assert errno_of(os.open, sys.argv[1], os.O_RDWR | os.O_NOCTTY)
assert errno_of(os.open, "/dev/tty", os.O_RDWR)
child, master = pty.fork()
if not child:
    os.execvp("sh", ["sh", "-c", "test -t 0 && printf hello > /dev/tty; read line"])
print(os.read(master, 5).decode())
os.close(master)
os.waitpid(child, 0)  # it is hung up on, so nobody else holds the master
"""
    master, terminal = os.openpty()
    try:
        assert await place.python(source, os.ttyname(terminal)) == "hello\n"
    finally:
        os.close(master)
        os.close(terminal)


async def test_shared_memory_and_semaphores_work(place):
    source = """
import multiprocessing
from multiprocessing.shared_memory import SharedMemory
made = SharedMemory(create=True, size=8)
made.buf[0] = 7
with multiprocessing.Semaphore():
    found = SharedMemory(made.name)
print(found.buf[0])
made.unlink()
"""
    assert await place.python(source) == "7\n"


@only_landlock
async def test_what_the_whole_machine_shares_is_absent(place):
    source = """
libc = ctypes.CDLL(None, use_errno=True)
KEYCTL, SECCOMP = (250, 317) if os.uname().machine == "x86_64" else (219, 277)
X32_GETPID, NEW_USER_NAMESPACE, NEW_LISTENER = 0x40000027, 0x10000000, 8
for call in (
    lambda: libc.shmget(0x736F6C, 0, 0), lambda: libc.semget(0x736F6C, 0, 0), lambda: libc.msgget(0x736F6C, 0),
    lambda: libc.syscall(KEYCTL, -1), lambda: libc.syscall(X32_GETPID),
    lambda: libc.unshare(NEW_USER_NAMESPACE), lambda: libc.syscall(SECCOMP, 1, NEW_LISTENER, None),
):
    assert call() == -1
    print(errno.errorcode[ctypes.get_errno()])
"""
    assert set((await place.python(source)).split()) <= {"ENOSYS", "EPERM", "EBUSY"}


@only_landlock
async def test_forks_fail_soon_after_the_limit(place):
    source = """
started = 0
while started < 100 and not errno_of(os.posix_spawnp, "sleep", ["sleep", "600"], {}):
    started += 1
print(started, flush=True)
"""
    place.sandbox_spec = replace(place.sandbox_spec, settings=Confinement(processes=4))
    ran = await place.attempt(source)
    assert ran.stopped or 4 <= int(ran.output.head) < 20
