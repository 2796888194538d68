"""Runs programs confined. There is no unconfined mode."""

from sol_kernel.sandbox.box import Box
from sol_kernel.sandbox.bubblewrap import reap
from sol_kernel.sandbox.leases import Lease, grant
from sol_kernel.sandbox.probe import find_sandbox
from sol_kernel.sandbox.process import Output, Process, Ran, Sandbox
from sol_kernel.sandbox.proxy import allowing_proxy, serving
from sol_kernel.sandbox.toolchain import PYTHON, Toolchain, installation_of, is_installation, layered_on

__all__ = [
    "PYTHON",
    "Box",
    "Lease",
    "Output",
    "Process",
    "Ran",
    "Sandbox",
    "Toolchain",
    "allowing_proxy",
    "find_sandbox",
    "grant",
    "installation_of",
    "is_installation",
    "layered_on",
    "reap",
    "serving",
]
