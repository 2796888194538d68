"""One function for each subcommand. It prints the result, and returns the exit status."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Callable
from pathlib import Path

from sol_kernel.api.packages import listing
from sol_kernel.api.sol import attach
from sol_kernel.base import runtime
from sol_kernel.cli import demo, doctor, importer, init, skill

_BYTES_PER_MB = 1e6


def _demo(args: Namespace) -> int:
    return demo.run(args.model)


def _init(args: Namespace) -> int:
    init.run(Path.cwd(), try_checks=not args.no_run)
    return 0


def _doctor(args: Namespace) -> int:
    healthy = runtime.block(doctor.examine(outside=args.outside))
    return 0 if healthy else 1


def _review(args: Namespace) -> int:
    written = attach().review(*args.ids, out=args.out)
    print(f"Wrote {written}")
    return 0


def _gc(args: Namespace) -> int:
    freed = runtime.block(attach().gc(args.keep_gb))
    print(f"Freed {freed / _BYTES_PER_MB:,.1f} MB.")
    return 0


def _forget(args: Namespace) -> int:
    print(runtime.block(attach().forget(*args.ids)))
    return 0


def _packages(args: Namespace) -> int:
    library = attach().packages
    if args.action == "install":
        installed = runtime.block(library.install(args.what, shared=args.shared))
        print(f"Installed {installed}")
    elif args.action == "remove":
        runtime.block(library.remove(args.what, shared=args.shared))
        print(f"Removed {args.what}.")
    else:
        print(listing(runtime.block(library.list())))
    return 0


def _skill(args: Namespace) -> int:
    folder = skill.agent_folder() if args.agent_dir is None else Path(args.agent_dir)
    if args.action == "install":
        print(skill.install(folder))
    else:
        print(skill.remove(folder))
    return 0


def _import(args: Namespace) -> int:
    paths = [Path(path) for path in args.paths] or [skill.agent_folder() / "sol-orchestration"]
    print("\n".join(importer.run(attach().services, paths)))
    return 0


HANDLERS: dict[str, Callable[[Namespace], int]] = {
    "demo": _demo,
    "init": _init,
    "doctor": _doctor,
    "review": _review,
    "gc": _gc,
    "forget": _forget,
    "packages": _packages,
    "skill": _skill,
    "import": _import,
}
