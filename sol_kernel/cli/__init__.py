"""The `sol-kernel` command: what needs no kernel. Its subcommands and flags are in `sol_kernel.api.commands`."""

from __future__ import annotations

import sys
from argparse import Namespace
from collections.abc import Sequence
from importlib import import_module

from sol_kernel.base.refusal import Refusal
from sol_kernel.cli import parsing, streams
from sol_kernel.cli.judging.statuses import safe_as_a_hook

_COMPLETE = "__complete"  # what the shells' completion calls


@safe_as_a_hook
def main(argv: Sequence[str] | None = None) -> int:
    """Returns the exit status. A usage error raises SystemExit with 2.

    After a refusal it is 2 for a subcommand that works on episodes, and 1 for any other. Each subcommand's code is
    imported late, so that `--help` does not wait for the core to load.
    """
    streams.prepare()
    words = list(sys.argv[1:] if argv is None else argv)
    if words[:1] == [_COMPLETE]:
        import_module("sol_kernel.cli.completion").complete(*words[1:])
        return 0
    args = parsing.parse(words)
    if args.command == "completion":
        streams.write(sys.stdout, import_module("sol_kernel.cli.completion").SCRIPTS[args.shell])
        return 0
    if args.command == "mcp":
        from sol_kernel.serving.detaching import detached

        return detached(lambda caller: import_module("sol_kernel.mcp.command").run(args, caller))
    if "json" in args:
        from sol_kernel.cli.launching import launch

        return launch(args)
    return _keep_up(args)


def _keep_up(args: Namespace) -> int:
    from sol_kernel.base import runtime
    from sol_kernel.cli.handlers import HANDLERS

    try:
        return HANDLERS[args.command](args)
    except Refusal as refusal:
        streams.refuse(refusal, as_json=False)
    except OSError as error:
        streams.refuse(runtime.storage_refusal(error), as_json=False)
    return 1
