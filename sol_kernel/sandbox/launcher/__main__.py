"""Confines the planned command, relays its streams, and ends its whole process tree when it or the kernel ends."""

from __future__ import annotations

import importlib
import importlib.util
import json
import os
import shutil
import signal
import sys
import tempfile
import threading
import time
from contextlib import suppress
from types import ModuleType
from typing import Any

# The streams go through named pipes, since the Landlock library would keep all output in memory.
_REDIRECT = 'd=$1; shift; exec "$@" <"$d/0" >"$d/1" 2>"$d/2"'
_CHUNK_BYTES = 1 << 16
_STDIN = 0
_NOT_RUN = 125  # the exit status of `env` and `chroot` for a failure of their own
_PARENT_CHECK_SECONDS = 0.1
_LAST_OUTPUT_SECONDS = 1


def relay(stream: int, pipe: str) -> None:
    """Carry one of our standard streams to or from the program's named pipe."""
    with suppress(OSError):
        if stream == _STDIN:
            with open(pipe, "wb", buffering=0) as inner:
                copy(source=stream, sink=inner.fileno())
        else:
            with open(pipe, "rb", buffering=0) as inner:
                copy(source=inner.fileno(), sink=stream)


def copy(*, source: int, sink: int) -> None:
    while data := os.read(source, _CHUNK_BYTES):
        while data:
            written = os.write(sink, data)
            data = data[written:]


def end_descendants() -> None:
    import psutil

    while living := psutil.Process().children(recursive=True):
        for process in living:
            with suppress(psutil.Error):
                process.kill()
        with suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        time.sleep(0.001)


def load_backend(name: str) -> ModuleType:
    """Returns a back end's module. This folder becomes a package of its own, since sol_kernel is slow to import."""
    spec = importlib.util.spec_from_file_location("launcher", os.path.join(os.path.dirname(__file__), "__init__.py"))
    assert spec
    sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    return importlib.import_module(f"{spec.name}.{name}")


def main(plan: dict[str, Any]) -> int:
    sys.path += plan["sys_path"]
    backend = load_backend(plan["backend"])
    # Short, because the path of a Unix socket has to be.
    private = os.path.realpath(tempfile.mkdtemp(prefix="sol-", dir="/tmp"))
    temp = f"{private}/t"
    streams = f"{private}/s"
    os.mkdir(temp)
    os.mkdir(streams)
    relays = [threading.Thread(target=relay, args=(n, f"{streams}/{n}"), daemon=True) for n in range(3)]
    for number, thread in enumerate(relays):
        os.mkfifo(f"{streams}/{number}")
        thread.start()
    plan["env"]["TMPDIR"] = temp
    plan["read"].append(f"{streams}/0")
    plan["write"] += [temp, f"{streams}/1", f"{streams}/2"]
    plan["argv"] = ["/bin/sh", "-c", _REDIRECT, "sh", streams, *plan["argv"]]
    plan["private"] = private

    over = threading.Event()
    status = _NOT_RUN

    def run() -> None:
        nonlocal status
        try:
            status = backend.run(plan)
        finally:
            over.set()

    signal.signal(signal.SIGTERM, lambda *_: over.set())
    with open(plan["status_fd"], "w") as channel:
        channel.write("{}\n")
    threading.Thread(target=run, daemon=True).start()
    while not over.wait(_PARENT_CHECK_SECONDS) and os.getppid() == plan["parent"]:
        pass
    end_descendants()
    for thread in relays[1:]:
        thread.join(_LAST_OUTPUT_SECONDS)
    shutil.rmtree(private, ignore_errors=True)
    return status


if __name__ == "__main__":
    os._exit(main(json.loads(os.environ.pop("SOL_PLAN"))))
