"""`sol-kernel mcp`, in the process that outlives its client."""

from __future__ import annotations

import math
import os
import sys
from argparse import Namespace
from importlib import import_module
from pathlib import Path

from sol_kernel.base.refusal import Refusal, bad_input
from sol_kernel.serving.detaching import Caller
from sol_kernel.serving.status import Status


def run(args: Namespace, caller: Caller) -> None:
    """Serve until the client goes, and then finish the work in flight."""
    try:
        _serve(args, caller)
    except Refusal as refusal:
        print(f"sol-kernel: {refusal}", file=sys.stderr)
        caller.answer(Status.REFUSED)
    except KeyboardInterrupt:  # before it served
        caller.answer(Status.INTERRUPTED)


def _serve(args: Namespace, caller: Caller) -> None:
    if not 0 < args.patience < math.inf:
        raise bad_input(f"--patience cannot be {args.patience:g}.", "Give a number of seconds above zero.")
    try:
        from sol_kernel.mcp import stdio
        from sol_kernel.mcp.server import ToolServer
    except ImportError as error:
        problem = f"The server needs version 2 of the MCP SDK ({error})."
        raise bad_input(problem, "Install it: pip install 'sol-kernel[mcp]'") from None
    folder = Path(os.path.realpath(os.path.expanduser(args.project or ".")))
    server = ToolServer(folder, patience=args.patience, text_only=args.text_only)
    try:
        stdio.serve(server)
    finally:
        if server.desk:
            import_module("sol_kernel.serving.lasting").answer_and_finish(caller, server.desk, Status.CLEAR)
        else:
            caller.answer(Status.CLEAR)
