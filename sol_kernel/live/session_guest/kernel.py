"""The IPython kernel. It listens only on Unix sockets in the sandbox's own temp folder."""

# mypy: allow-untyped-calls
from __future__ import annotations

import faulthandler
import importlib.machinery
import os
import sys
from typing import Any, Sequence

import zmq
from ipykernel.iostream import IOPubThread
from ipykernel.kernelapp import IPKernelApp
from traitlets.config import Config

_NO_LIMIT = 0


class _App(IPKernelApp):
    def init_iopub(self, context: Any) -> None:
        context.setsockopt(zmq.SNDHWM, _NO_LIMIT)  # else a flood could drop the message that ends a cell
        super().init_iopub(context)

    def log_connection_info(self) -> None:
        self.parent_handle = 1  # keeps it from printing advice for a terminal
        super().log_connection_info()


def serve(connection_file: str, *, root: str, import_path: Sequence[str]) -> None:
    """Run the kernel until it is told to exit."""
    faulthandler.enable()
    os.environ["MPLBACKEND"] = "module://matplotlib_inline.backend_inline"
    os.environ["IPYTHONDIR"] = os.path.dirname(connection_file)
    _keep_forks_off_tcp()
    config = Config()
    config.HistoryManager.enabled = False
    config.IPKernelApp.capture_fd_output = False  # the relay reads the descriptors, and so misses no last line
    app = _App.instance(config=config, connection_file=connection_file)
    app.initialize([])
    sys.modules.pop("debugpy", None)  # start.py kept it out
    sys.path[:] = import_path
    _make_way_for_the_tree(root)
    app.start()


def _keep_forks_off_tcp() -> None:
    """ipykernel opens a TCP port for what forked processes print. Here they print to the descriptors."""
    usual_init = IOPubThread.__init__

    def init(self: IOPubThread, *args: Any, **kwargs: Any) -> None:
        kwargs["pipe"] = False
        usual_init(self, *args, **kwargs)

    def print_directly() -> None:
        sys.stdout = open(1, "w", buffering=1, closefd=False)  # noqa: SIM115
        sys.stderr = open(2, "w", buffering=1, closefd=False)  # noqa: SIM115

    IOPubThread.__init__ = init  # type: ignore[method-assign]
    os.register_at_fork(after_in_child=print_directly)


def _make_way_for_the_tree(root: str) -> None:
    """The project may be a package that the kernel has loaded too, such as dateutil. A cell must get the tree's."""
    standard_library = os.path.dirname(os.__file__)
    for name, module in list(sys.modules.items()):
        loaded_from = getattr(module, "__dict__", {}).get("__file__")
        if "." in name or name == "__main__" or not loaded_from:
            continue
        is_standard = loaded_from.startswith(standard_library) and "-packages" not in loaded_from
        found = None if is_standard else importlib.machinery.PathFinder.find_spec(name)
        origin = (found and found.origin) or ""
        if origin.startswith(root + os.sep) and origin != loaded_from and "-packages" not in origin:
            for loaded in [other for other in sys.modules if other.partition(".")[0] == name]:
                del sys.modules[loaded]
