"""Confines the planned command, and ends its whole process tree when it or the kernel ends."""

from __future__ import annotations

import importlib
import importlib.util
import json
import os
import queue
import signal
import sys
import threading
from contextlib import suppress
from types import ModuleType
from typing import Any

_SEARCH_PATH = ["/bin/sh", "-c", 'exec "$@"', "sh"]  # finds the program, or fails as a shell does
_NOT_RUN = 125  # the exit status of `env` and `chroot` for a failure of their own
_KILLED_BY_SIGNAL = 128  # plus its number, as a shell reports it
_PARENT_CHECK_SECONDS = 0.1


def load_backend(name: str) -> ModuleType:
    """Returns a back end's module. This folder becomes a package of its own, since sol_kernel is slow to import."""
    spec = importlib.util.spec_from_file_location("launcher", os.path.join(os.path.dirname(__file__), "__init__.py"))
    assert spec
    sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    return importlib.import_module(f"{spec.name}.{name}")


def run(backend: ModuleType, plan: dict[str, Any], over: queue.SimpleQueue[None]) -> int:
    """Returns the program's exit status, once none of its processes is left. An item in `over` ends it early."""
    try:
        program = backend.Program(plan)
    except OSError as error:
        print(f"The sandbox could not be set up: {error}", file=sys.stderr, flush=True)
        return _NOT_RUN
    status = _NOT_RUN

    def wait() -> None:
        nonlocal status
        with suppress(ChildProcessError):  # `end` has reaped it
            code = program.wait()
            status = code if code >= 0 else _KILLED_BY_SIGNAL - code
        over.put(None)

    threading.Thread(target=wait, daemon=True).start()
    while os.getppid() == plan["parent"]:
        with suppress(queue.Empty):
            over.get(timeout=_PARENT_CHECK_SECONDS)
            break
    program.end()
    return status


def remove(private: str) -> None:
    """Most programs leave their temp folder empty, and shutil is slow to import."""
    try:
        for name in os.listdir(private):
            os.rmdir(f"{private}/{name}")
        os.rmdir(private)
    except OSError:
        import shutil

        shutil.rmtree(private, ignore_errors=True)


def main(backend_name: str, sys_path: str, channel_fd: str) -> int:
    """The plan is a line on the status channel. All is imported before it comes, since that may be much later."""
    sys.path += json.loads(sys_path)
    backend = load_backend(backend_name)
    with open(int(channel_fd), "rb", closefd=False) as orders:
        line = orders.readline()
    if not line.endswith(b"\n"):  # the kernel has no use for this launcher after all
        return _NOT_RUN
    plan = json.loads(line)
    # Not an Event: a handler that sets one waits for ever, if it interrupts a wait that holds the Event's lock.
    over: queue.SimpleQueue[None] = queue.SimpleQueue()
    signal.signal(signal.SIGTERM, lambda *_: over.put(None))
    # Short, because the path of a Unix socket has to be.
    private = f"{os.path.realpath('/tmp')}/sol-{os.urandom(5).hex()}"
    os.mkdir(private, 0o700)
    try:
        temp = f"{private}/t"
        os.mkdir(temp)
        plan["env"]["TMPDIR"] = temp
        plan["write"].append(temp)
        plan["argv"] = [*_SEARCH_PATH, *plan["argv"]]
        plan["private"] = private
        with open(int(channel_fd), "w") as channel:
            channel.write(json.dumps({"temp": temp}) + "\n")
        return run(backend, plan, over)
    finally:
        remove(private)


if __name__ == "__main__":
    os._exit(main(*sys.argv[1:]))
