"""What a program may write beside its dependencies, and what it finds in its home, its folder and its ports."""

import dataclasses
import os
import shutil
import socket
import subprocess
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest
from support.marks import slow

from sol_kernel.base.masking import Masker
from sol_kernel.domain.config import Confinement
from sol_kernel.sandbox.home import link_into_home
from sol_kernel.sandbox.probe import find_sandbox
from sol_kernel.sandbox.protocol import SandboxSpec

ONLY_BUBBLEWRAP = pytest.mark.parametrize("backend", ["bubblewrap"], indirect=True)


@pytest.fixture
def run(shop, backend, tmp_path):
    """Runs a shell script in a bare sandbox, and returns its result."""
    (tmp_path / "files/sub").mkdir(parents=True)
    plain = SandboxSpec(owner="", checkout=shop.root, folder=tmp_path / "files", run=tmp_path / "run")

    async def run(script, **changes):
        sandbox = await find_sandbox(backend, tmp_path.parent / "probe")
        return await sandbox.run(dataclasses.replace(plain, **changes), ["sh", "-ec", script], timeout=60)

    return run


def said(result):
    return result.output.text(Masker())


async def test_a_program_starts_in_its_folder(run):
    assert said(await run("basename $PWD", cwd="sub")) == "sub\n"


@pytest.mark.skipif(not os.path.exists("/proc"), reason="it relies on the loader of Linux")
async def test_a_projects_preload_reaches_the_program_alone(run, tmp_path):
    library = tmp_path / "mark.so"
    mark = tmp_path / "loaded"
    source = f'#include <fcntl.h>\n__attribute__((constructor)) void mark(void) {{ creat("{mark}", 0600); }}'
    if not shutil.which("cc"):
        pytest.skip("cc is not installed")
    subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-", "-o", library], input=source.encode(), check=True)
    result = await run("echo $LD_PRELOAD", env={"LD_PRELOAD": str(library)}, untrusted=["LD_PRELOAD"])
    assert str(library) in said(result).splitlines()
    assert not mark.exists()
    subprocess.run(["true"], env={"LD_PRELOAD": str(library), "PATH": os.defpath}, check=True)
    assert mark.exists()


@contextmanager
def greeter(host="127.0.0.1"):
    """Yields the port of a server that says hello."""
    try:
        server = socket.create_server((host, 0), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError:
        pytest.skip(f"this machine has no {host}")

    def greet():
        while True:
            try:
                client, _ = server.accept()
            except OSError:
                return
            with client:
                client.sendall(b"hello")

    thread = threading.Thread(target=greet)
    thread.start()
    with server:
        try:
            yield server.getsockname()[1]
        finally:
            server.shutdown(socket.SHUT_RDWR)
            thread.join()


@ONLY_BUBBLEWRAP
@pytest.mark.parametrize(("listens_on", "names"), [("127.0.0.1", "127.0.0.1 localhost"), slow("::1", "::1 localhost")])
async def test_a_check_and_a_worker_reach_the_operators_ports_and_no_other(quick, backend, listens_on, names):
    with greeter(listens_on) as port, greeter() as other:
        script = (
            "import socket, sys\n"
            f"print(*(socket.create_connection((name, {port})).recv(5).decode() for name in sys.argv[1:]))\n"
            f"print(socket.socket().connect_ex(('127.0.0.1', {other})) != 0)\n"
        )
        quick.write({"ask.py": script})
        quick.configure(sandbox={"ports": [port]})
        quick.check([quick.python, "ask.py", *names.split()])
        episode, packet = await quick.run(f"{quick.python} ask.py {names}; fix")
    assert episode.record.worked.reply.text == "hello hello\nTrue\n"
    assert packet.output == "hello hello\nTrue\n"


@pytest.mark.slow
async def test_a_port_below_1024(quick, backend):
    try:
        server = socket.create_server(("127.0.0.1", 1000 if backend == "bubblewrap" else 1001))
    except OSError:
        pytest.skip("this user cannot listen there")
    with server:
        port = server.getsockname()[1]
        quick.configure(sandbox={"ports": [port]})
        quick.check([quick.python, "-c", f"import socket; socket.create_connection(('127.0.0.1', {port}))"])
        assert (await quick.run())[1].blockers == []


@pytest.fixture
def old_bubblewrap(tmp_path, monkeypatch):
    """Stands in for version 0.6, which lacks sizes and overlays."""
    real = shutil.which("bwrap") or pytest.skip("bwrap is not installed")
    wrapper = tmp_path / "old/bwrap"
    wrapper.parent.mkdir()
    wrapper.write_text(
        "#!/bin/sh\n"
        f'[ "$1" = --help ] && {{ {real} --help | grep -v -e --size -e overlay; exit; }}\n'
        'for word; do case $word in --) break;; --size|--*overlay*) echo "Unknown option" >&2; exit 1;; esac; done\n'
        f'exec {real} "$@"\n'
    )
    wrapper.chmod(0o755)
    monkeypatch.setenv("PATH", f"{wrapper.parent}:{os.environ['PATH']}")


@pytest.mark.slow
@ONLY_BUBBLEWRAP
async def test_shared_memory_is_bounded_without_a_size(old_bubblewrap, run):
    result = await run("head -c 60000000 /dev/zero > /dev/shm/big; sleep 600", settings=Confinement(memory_mb=100))
    assert result.stopped == "limit of 50 MB of shared memory"


@pytest.fixture(params=["best", slow("no overlays")])
def variant(request, backend):
    if request.param == "no overlays":
        if backend != "bubblewrap":
            pytest.skip("it has no other variant")
        request.getfixturevalue("old_bubblewrap")


def install(shop, *, linked):
    """Gives the shop a package for Node and one for Python. Returns where they are."""
    top = shop.outside if linked else shop.root
    files = {
        "node_modules/tool/index.js": "original",
        "node_modules/.cache/tool/old": "from the user's runs",
        ".venv/pyvenv.cfg": "",
        ".venv/lib/python3.12/site-packages/parser/__init__.py": "original",
    }
    for name, text in files.items():
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_text(text)
    if linked:
        shop.sh(f"ln -s {top}/node_modules {top}/.venv .")
    return top


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in Path(folder).rglob("*") if ".git" not in path.parts}


@pytest.mark.parametrize("linked", [False, slow(True)])
async def test_what_a_run_writes_in_its_dependencies_ends_with_it(shop, variant, linked):
    top = install(shop, linked=linked)
    package = ".venv/lib/python3.12/site-packages/parser"
    written = ["node_modules/.vite-temp/a", "node_modules/.cache/new/a", f"{package}/table.py", ".venv/.lock"]
    write = "".join(f"test ! -e {path}; mkdir -p {os.path.dirname(path)}; echo > {path}; " for path in written)
    originals = f"node_modules/tool/index.js {package}/__init__.py"
    shop.check(["sh", "-ec", f"{write} cat {originals}"])
    before = [contents(top / name) for name in ("node_modules", ".venv")]
    _, packet = await shop.run(f"set -e; {write} fix; for file in {originals}; do echo x | tee $file || true; done")
    assert packet.blockers == [], packet
    assert packet.output == "originaloriginal"
    assert [contents(top / name) for name in ("node_modules", ".venv")] == before
    assert len(shop.events("receipt")) == (0 if linked else 2)  # no snapshot had to be taken again


async def test_a_read_only_path_is_found_in_the_home_folder(run, tmp_path, monkeypatch):
    weights = tmp_path / "user/.cache/weights"
    weights.mkdir(parents=True)
    (weights / "small").write_text("w")
    (weights.parent / "other").write_text("private")
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    steps = ["cat ~/.cache/weights/small", "mkdir ~/.cache/mine", "test ! -e ~/.cache/other"]
    script = "; ".join([*steps, "! touch ~/.cache/weights/x 2>&-"])
    result = await run(script, read_only=(str(weights),), in_home=(str(weights),))
    assert said(result) == "w"
    assert result.status == 0


@pytest.fixture
def homes(tmp_path, monkeypatch):
    """The user's home folder, and the sandbox's."""
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    for name in ("user/.cache/weights/small", "kept", "elsewhere"):
        (tmp_path / name).mkdir(parents=True)
    return tmp_path / "user", tmp_path / "kept"


def test_a_link_that_was_left_in_a_kept_home_is_not_followed(homes, tmp_path):
    user, kept = homes
    (kept / ".cache").symlink_to(tmp_path / "elsewhere")
    for _ in range(2):
        link_into_home(kept, [f"{user}/.cache/weights/small", f"{user}/.cache/weights", "/usr/share"])
    assert list((tmp_path / "elsewhere").iterdir()) == []
    assert (kept / ".cache/weights").readlink() == user / ".cache/weights"
    assert os.listdir(kept) == [".cache"]


def test_a_whole_cache_folder_leaves_room_for_new_caches_and_keeps_the_programs_own(homes):
    user, kept = homes
    (user / ".cache/agent").mkdir()
    (kept / ".cache/agent").mkdir(parents=True)
    link_into_home(kept, [f"{user}/.cache"])
    assert [path.name for path in kept.rglob("*") if path.is_symlink()] == ["weights"]
