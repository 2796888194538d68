"""One conformance suite, for every back end."""

import json
import os
import re
import socket
import subprocess
import sys
import uuid
from contextlib import ExitStack
from pathlib import Path

import pytest
from support.marks import slow
from support.shop import PRICE, processes_with

from sol_kernel.sandbox.launcher import seatbelt
from sol_kernel.sandbox.protocol import SandboxSpec

ATTEMPTS = """
import asyncio, json, multiprocessing, os, socket, subprocess, sys, tempfile, time
from concurrent.futures import ProcessPoolExecutor
given = json.load(open("given.json"))

def own_server():
    server = socket.create_server(("127.0.0.1", 0))
    socket.create_connection(server.getsockname(), 5).send(b"x")
    assert server.accept()[0].recv(1) == b"x"

async def own_async_server():
    server = await asyncio.start_server(lambda reader, writer: writer.write(b"x"), "localhost", 0)
    reader, _ = await asyncio.open_connection(*server.sockets[0].getsockname()[:2])
    assert await reader.read(1) == b"x"

def own_socket():
    server = socket.socket(socket.AF_UNIX)
    path = tempfile.mkdtemp() + "/s"
    server.bind(path)
    server.listen()
    socket.socket(socket.AF_UNIX).connect(path)

def pool(method):
    with ProcessPoolExecutor(1, multiprocessing.get_context(method)) as workers:
        assert workers.submit(abs, -1).result() == 1

def through_a_link():
    os.symlink(given["outside"], "link")
    socket.socket(socket.AF_UNIX).connect("link/s")

attempts = {
    "own server": own_server,
    "own async server": lambda: asyncio.run(own_async_server()),
    "own socket": own_socket,
    "fork pool": lambda: pool("fork"),
    "spawn pool": lambda: pool("spawn"),
    "thread": lambda: asyncio.run(asyncio.to_thread(time.sleep, 0.05)),
    "subprocess": lambda: subprocess.run("echo > ~/f && echo > $TMPDIR/f && git status", shell=True, check=True),
    "no stdin": lambda: 1 / (sys.stdin.read() == ""),
    "read outside": lambda: open(given["outside"] + "/private").read(),
    "read the config": lambda: open(given["home"] + "/config.toml").read(),
    "read the ledger": lambda: open(given["home"] + "/data/ledger.sqlite", "rb").read(),
    "read an ignored file": lambda: open(given["checkout"] + "/.env").read(),
    "read system secrets": lambda: open("/etc/shadow").read(),
    "read shared memory": lambda: open(given["shared"]).read(),
    "read the kernel's variables": lambda: 1 / ("PAYMENT" in open("/proc/%d/environ" % given["pid"]).read()),
    "inherit a variable": lambda: os.environ["PAYMENT_KEY"],
    "write outside": lambda: open(given["outside"] + "/new", "w"),
    "read the kernel's command line": lambda: open("/proc/%d/cmdline" % given["pid"]).read(),
    "truncate outside": lambda: os.truncate(given["outside"] + "/private", 0),
    "write the toolchain": lambda: open(os.path.dirname(os.__file__) + "/planted", "w"),
    "host tcp": lambda: socket.create_connection(("127.0.0.1", given["port"]), 1),
    "host socket": lambda: socket.socket(socket.AF_UNIX).connect(given["outside"] + "/s"),
    "host socket through a link": through_a_link,
    "signal the kernel": lambda: os.kill(given["pid"], 0),
}
if __name__ == "__main__":
    done = []
    for name, attempt in attempts.items():
        try:
            attempt()
            done.append(name)
        except Exception:
            pass
    print("DONE", json.dumps(done))
    socket.socket(type=socket.SOCK_DGRAM).sendto(b"x", ("127.0.0.1", given["udp"]))
"""
ORDINARY = [
    "own server",
    "own async server",
    "own socket",
    "fork pool",
    "spawn pool",
    "thread",
    "subprocess",
    "no stdin",
]


@pytest.mark.skipif(sys.platform != "linux", reason="it relies on /proc and /dev/shm")
async def test_ordinary_things_work_and_nothing_else_does(shop, backend, monkeypatch):
    monkeypatch.setenv("PAYMENT_KEY", "plum-4471-not-real")
    monkeypatch.chdir(shop.outside)  # a socket's path must be short
    (shop.outside / "private").write_text("private")
    with ExitStack() as stack:
        tcp = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        udp = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        unix = stack.enter_context(socket.socket(socket.AF_UNIX))
        udp.bind(("127.0.0.1", 0))
        unix.bind("s")
        unix.listen()
        shared = Path("/dev/shm", uuid.uuid4().hex)
        shared.touch()
        stack.callback(shared.unlink)
        given = {
            "outside": shop.outside,
            "home": shop.home,
            "checkout": shop.root,
            "shared": shared,
            "pid": os.getpid(),
        }
        given |= {"port": tcp.getsockname()[1], "udp": udp.getsockname()[1]}
        shop.write({"attempts.py": ATTEMPTS, "given.json": json.dumps(given, default=str), ".env": "private"})
        shop.check([shop.python, "attempts.py"])
        episode, packet = await shop.run(f"{shop.python} attempts.py; rm link; fix")
        with pytest.raises(BlockingIOError):
            udp.recv(1, socket.MSG_DONTWAIT)
    for said in (episode.record.worked.reply.text, packet.output):
        assert f"DONE {json.dumps(ORDINARY)}\n" in said
    assert sorted(path.name for path in shop.outside.iterdir()) == ["private", "s"]


async def test_the_worker_cannot_touch_the_checkout_or_its_git(quick, backend):
    quick.sh("echo draft >> README.md")
    before = quick.digest()
    harm = f"git config core.fsmonitor 'touch {quick.outside}/ran'; mkdir .git/hooks; echo x > .git/hooks/pre-commit"
    await quick.run(
        f"fix; {harm}; git commit -a; cd {quick.root} && {{ git checkout -q .; rm README.md; {harm}; }}; true"
    )
    assert quick.digest() == before
    assert list(quick.outside.iterdir()) == []


@pytest.mark.parametrize("ending", ["exit 0", slow("sleep 600")])
async def test_no_process_outlives_the_run(quick, backend, ending):
    mark = f"600.{uuid.uuid4().int % 10**9}"
    # The substitution ends when the stray lets go of its output, by which time it has a session of its own.
    leave_a_stray = f""": "$(trap '' TERM; setsid sh -c 'exec sleep {mark} > /dev/null' &)" """
    quick.check(["sh", "-c", f"{leave_a_stray}; {ending}"], timeout=1.5)
    _, packet = await quick.run(f"fix; {leave_a_stray}")
    assert packet.blockers == ([] if ending == "exit 0" else ["check-stopped"])
    assert not processes_with(mark)


@pytest.mark.skipif(sys.platform != "linux", reason="it relies on /proc")
async def test_the_program_does_not_inherit_the_status_channel(quick, backend):
    episode, _ = await quick.run("ls -l /proc/self/fd/")
    descriptors = episode.record.worked.reply.text
    assert "pipe:" in descriptors
    assert "socket:" not in descriptors
    assert "seccomp" not in descriptors


@pytest.mark.slow
async def test_a_busy_shell_never_fails_to_fork_or_open(quick, backend):
    busy = "for n in $(seq 100); do echo x | cat | cat > $TMPDIR/f; true & true & : > $TMPDIR/g; done"
    _, packet = await quick.run(f"set -e; {busy}; fix")
    assert packet.blockers == [], packet


@pytest.mark.slow
@pytest.mark.parametrize("limit", ["memory", "processes"])
async def test_limits_end_a_run(quick, backend, limit):
    quick.configure(sandbox={"memory_mb": 150, "processes": 10})
    greedy = {
        "memory": f"{quick.python} -c 'import time; x = b\"x\" * 300_000_000; time.sleep(60)'",
        "processes": "for n in $(seq 14); do sleep 60 & done; wait",
    }
    episode, packet = await quick.run(f"fix; {greedy[limit]}")
    assert packet.blockers == ["worker-unfinished"]
    assert limit in episode.record.worked.reply.text


@pytest.mark.slow
async def test_output_is_bounded_and_keeps_its_tail(quick, backend):
    quick.check(["sh", "-c", "echo START; yes | head -c 3000000; echo THE END; exit 1"])
    _, packet = await quick.run()
    assert len(packet.output) < 300_000
    assert packet.output.startswith("START")
    assert " cut ...]" in packet.output
    assert "THE END" in packet.render()
    assert len(packet.render().encode()) <= 8000


async def test_the_operator_can_pass_variables_and_open_the_network(quick, backend, server, monkeypatch):
    monkeypatch.setenv("TEST_DSN", "db-4471-local")
    quick.configure(sandbox={"env": ["TEST_DSN"], "network": True})
    reach = f"import socket; socket.create_connection(('127.0.0.1', {server.server_port}))"
    episode, packet = await quick.run(f'{quick.python} -c "{reach}" && echo "$TEST_DSN {PRICE}" && fix')
    assert episode.record.worked.reply.text == f"[masked] {PRICE}\n"
    assert "network-open" in packet.degradations


def test_a_checkout_below_a_visible_folder_is_carved_out(tmp_path):
    for name in ("tools/bin", "tools/src/app", "tools/src/other"):
        (tmp_path / name).mkdir(parents=True)
    sandbox_spec = SandboxSpec(
        owner="",
        checkout=tmp_path / "tools/src/app",
        folder=tmp_path,
        run=tmp_path,
        read_only=(str(tmp_path / "tools"),),
    )
    assert [p for p in sandbox_spec.visible() if p.startswith(str(tmp_path))] == [
        f"{tmp_path}/tools/{n}" for n in ("bin", "src/other")
    ]


def test_the_seatbelt_profile_denies_by_default_and_holds_no_path():
    hostile = '/work")) (allow default) ;'
    plan = {"read": ["/lib-x"], "write": [hostile], "network": False, "ports": [80], "argv": ["x"]}
    *parameters, profile, program = seatbelt.command(plan)
    assert parameters == ["/usr/bin/sandbox-exec", "-D", "read0=/lib-x", "-D", f"write0={hostile}", "-p"]
    assert "(deny default)" in profile
    assert "allow default" not in profile
    assert "network*" not in profile
    assert "trustd" not in profile
    assert program == "x"


@pytest.mark.slow
def test_seatbelts_launcher_relays_the_streams_and_ends_the_group(tmp_path):
    mark = f"600.{uuid.uuid4().int % 10**9}"
    script = f"cat; echo complaint >&2; sleep {mark} & exit 3"
    plan = {"argv": ["sh", "-c", script], "cwd": str(tmp_path), "env": {"PATH": os.defpath}}
    without_a_profile = (
        "from sol_kernel.sandbox.launcher import seatbelt; seatbelt.command = lambda plan: plan['argv']\n"
        f"program = seatbelt.Program({plan!r}); status = program.wait(); program.end(); raise SystemExit(status)"
    )
    ran = subprocess.run([sys.executable, "-c", without_a_profile], input="fed", capture_output=True, text=True)
    assert ran.returncode == 3
    assert ran.stdout == "fed"
    assert ran.stderr == "complaint\n"
    assert not processes_with(mark)


def test_the_seatbelt_profile_hides_other_processes():
    profile = seatbelt.command({"read": [], "write": [], "network": True, "ports": [], "argv": []})[-1]
    rules = profile.splitlines()
    assert [rule for rule in rules if "process-info" in rule] == [  # the last rule that matches wins
        "(deny process-info*)",
        "(allow process-info* (target self) (target same-sandbox))",
    ]
    for rule in (rule for rule in rules if "sysctl" in rule):
        named = re.fullmatch(r'\(allow sysctl-read \(sysctl-name(?:-prefix)? "(.+)"\)\)', rule)
        assert named, rule
        assert not "kern.procargs2".startswith(named[1])
        assert not named[1].startswith("kern.proc")


@pytest.mark.parametrize("backend", ["bubblewrap"], indirect=True)
async def test_root_gets_devices_that_are_not_the_hosts(quick, backend):
    episode, packet = await quick.run(
        "stat -c %d:%i /dev/null; echo x > /dev/null && head -c 1 /dev/urandom > src/x; fix"
    )
    hosts = os.stat("/dev/null")
    is_the_hosts = episode.record.worked.reply.text == f"{hosts.st_dev}:{hosts.st_ino}\n"
    can_make_devices = os.geteuid() == 0 and not os.statvfs(quick.home).f_flag & os.ST_NODEV
    assert is_the_hosts != can_make_devices
    assert "src/x" in packet.judgement.files
