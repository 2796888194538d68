"""A real Dask scheduler and stock workers on loopback, and a relay that counts or cuts the kernel's link."""

import os
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
import trustme

import sol_kernel
from support.shop import until

LOOPBACK = "127.0.0.1"


def free_port():
    with socket.create_server((LOOPBACK, 0)) as server:
        return server.getsockname()[1]


class Cluster:
    def __init__(self, folder, *, tls=False):
        self.folder = folder
        folder.mkdir(exist_ok=True)
        self.scheme = "tls" if tls else "tcp"
        self.port = free_port()
        self.dashboard_port = free_port()
        self.processes = {}
        self.tls = self._certificates() if tls else {}

    def __enter__(self):
        self.start_scheduler()
        return self

    def __exit__(self, *_):
        for name in list(self.processes):
            self.kill(name)

    @property
    def address(self):
        return f"{self.scheme}://{LOOPBACK}:{self.port}"

    def settings(self, *, through=None, **more):
        """For [cluster] in config.toml."""
        return {"scheduler": f"{self.scheme}://{LOOPBACK}:{through.port if through else self.port}", **self.tls, **more}

    def _certificates(self):
        authority = trustme.CA()
        issued = authority.issue_cert(LOOPBACK)
        files = {"ca_file": authority.cert_pem, "cert": issued.cert_chain_pems[0], "key": issued.private_key_pem}
        for name, pem in files.items():
            pem.write_to_path(self.folder / f"{name}.pem")
        return {name: str(self.folder / f"{name}.pem") for name in files}

    def _start(self, name, program, *flags, wrapper=(), env=None):
        for setting, file in self.tls.items():
            flags += (f"--tls-{setting.replace('_', '-')}", file)
        argv = [sys.executable, "-m", f"distributed.cli.dask_{program}", "--host", LOOPBACK, *flags]
        home = self.folder / name
        home.mkdir(exist_ok=True)
        variables = {"PATH": os.defpath, "HOME": str(home), "TMPDIR": str(home), "SOL_HOME": str(home)}
        variables |= {"PYTHONPATH": str(Path(sol_kernel.__file__).parents[1]), **(env or {})}
        with (self.folder / f"{name}.log").open("w") as log:
            self.processes[name] = subprocess.Popen(
                [*wrapper, *argv], cwd=home, env=variables, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    def _wait_for(self, name, words):
        log = self.folder / f"{name}.log"
        until(lambda: words in log.read_text() or self.processes[name].poll() is not None, seconds=120)
        assert self.processes[name].poll() is None, log.read_text()

    def start_scheduler(self):
        dashboard = ["--no-dashboard", "--dashboard-address", f"{LOOPBACK}:{self.dashboard_port}"]
        self._start("scheduler", "scheduler", "--port", str(self.port), "--protocol", self.scheme, *dashboard)
        self._wait_for("scheduler", "Scheduler at:")

    def start_nodes(self, *names, threads=1, hiding=(), showing=(), env=None):
        """With `hiding`, a node finds those folders empty, but for `showing` and the cluster's own."""
        wrapper = []
        if hiding:
            wrapper = ["bwrap", "--dev-bind", "/", "/", "--die-with-parent"]
            for folder in hiding:
                wrapper += ["--tmpfs", str(folder)]
            for folder in (self.folder, *showing):
                wrapper += ["--bind", str(folder), str(folder)]
        flags = ["--no-nanny", "--no-dashboard", "--dashboard-address", f"{LOOPBACK}:0", "--nthreads", str(threads)]
        for name in names:
            self._start(name, "worker", self.address, "--name", name, *flags, wrapper=wrapper, env=env)
        for name in names:
            self._wait_for(name, "Registered to:")

    def cache_of(self, name):
        return self.folder / name / "cache/nodes/0"

    def running(self, name, mark, *, alone=False):
        """The processes below a node that have this text in their command line, or that text `alone`."""
        found = []
        for child in psutil.Process(self.processes[name].pid).children(recursive=True):
            with suppress(psutil.Error):
                command = " ".join(child.cmdline())
                if command == mark or (mark in command and not alone):
                    found.append(child)
        return found

    def kill(self, name):
        process = self.processes.pop(name)
        process.kill()
        process.wait()


class Relay:
    """Passes connections on to a port of loopback."""

    def __init__(self, target):
        self.sent = 0  # bytes towards the target
        self.is_cut = False  # bytes then vanish, and neither end is told
        self._target = target
        self._sockets = ExitStack()
        self._server = self._sockets.enter_context(socket.create_server((LOOPBACK, 0)))
        self.port = self._server.getsockname()[1]

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        with suppress(OSError):
            self._server.shutdown(socket.SHUT_RDWR)
        self._sockets.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                near = self._sockets.enter_context(self._server.accept()[0])
                far = self._sockets.enter_context(socket.create_connection((LOOPBACK, self._target)))
                for end in (near, far):
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                threading.Thread(target=self._pump, args=(near, far, True), daemon=True).start()
                threading.Thread(target=self._pump, args=(far, near, False), daemon=True).start()

    def _pump(self, source, sink, counted):
        with suppress(OSError):
            while data := source.recv(1 << 20):
                if self.is_cut:
                    return
                if counted:
                    self.sent += len(data)
                sink.sendall(data)
            sink.shutdown(socket.SHUT_RDWR)
