"""Runs a subcommand that works on episodes, and prints its reply."""

from __future__ import annotations

import json
import sys
from argparse import Namespace
from pathlib import Path

from sol_kernel.base import runtime
from sol_kernel.base.advice import Voice
from sol_kernel.serving.desk import Desk
from sol_kernel.serving.detaching import Caller
from sol_kernel.serving.lasting import answer_and_finish
from sol_kernel.serving.replies import Reply
from sol_kernel.serving.status import Status


def run(args: Namespace, caller: Caller) -> None:
    desk = Desk(Path.cwd(), Voice.COMMAND)
    patience = args.timeout if args.command == "wait" else None
    try:
        reply = runtime.block(desk.serve(args.command, vars(args), patience=patience))
        _show(reply, as_json=args.json)
        status = reply.status
    except (KeyboardInterrupt, BrokenPipeError):
        status = Status.INTERRUPTED
    answer_and_finish(caller, desk, status)


def _show(reply: Reply, *, as_json: bool) -> None:
    if as_json:
        print(json.dumps(reply.facts))
    if reply.status is Status.REFUSED:
        print(f"sol-kernel: {reply.text}", file=sys.stderr)
    elif not as_json:
        print(reply.text)
