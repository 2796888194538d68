"""The `sol-kernel` command: what needs no kernel. Its subcommands and flags are in `sol_kernel.api.commands`."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence
from importlib import import_module

from sol_kernel.api.commands import SUBCOMMANDS
from sol_kernel.api.options import Offered
from sol_kernel.api.parsers import add_arguments, misuse_of_packages
from sol_kernel.base.refusal import Refusal
from sol_kernel.serving.detaching import detached


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="sol-kernel", description="Delegate coding tasks, and judge the results.")
    subparsers = parser.add_subparsers(dest="command", required=True)
    for command in SUBCOMMANDS.values():
        subparser = subparsers.add_parser(command.name, help=command.summary, description=command.summary)
        add_arguments(subparser, command, Offered.IN_TERMINAL)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Returns the exit status, which is 1 after a refusal. A usage error raises SystemExit with 2."""
    parser = _parser()
    args = parser.parse_args(argv)
    misuse = misuse_of_packages(args) if args.command == "packages" else None
    if misuse:
        parser.error(misuse)

    if args.command == "mcp":
        return detached(lambda caller: import_module("sol_kernel.mcp.command").run(args, caller))
    if "json" in args:
        return detached(lambda caller: import_module("sol_kernel.cli.working").run(args, caller))

    # Imported late, so that `--help` does not wait for the core to load.
    from sol_kernel.base import runtime
    from sol_kernel.cli.handlers import HANDLERS

    try:
        return HANDLERS[args.command](args)
    except Refusal as refusal:
        print(f"sol-kernel: {refusal}", file=sys.stderr)
    except OSError as error:
        print(f"sol-kernel: {runtime.storage_refusal(error)}", file=sys.stderr)
    return 1
