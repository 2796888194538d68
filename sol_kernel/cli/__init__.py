"""The `sol-kernel` command: what needs no kernel."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from sol_kernel.api.sol import attach
from sol_kernel.base import runtime
from sol_kernel.base.refusal import Refusal


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="sol-kernel", description="Delegate coding tasks, and judge the results.")
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, about: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=about, description=about)

    command("demo", "see it work in a scratch repository").add_argument("--model", help="use this real provider/model")
    command("init", "write config.toml and sol.toml, where they are missing")
    command("doctor", "run preflight and the checks, and verify the ledger")
    review = command("review", "write a review notebook, or an HTML page")
    review.add_argument("ids", nargs="*", metavar="ID", help="default: all that are undecided")
    review.add_argument("--out", required=True, help="FILE.ipynb or FILE.html")
    command("gc", "shrink the cache").add_argument("--keep-gb", type=float, default=5, help="default: 5")
    forget = command("forget", "remove the text and files of episodes for good")
    forget.add_argument("ids", nargs="+", metavar="ID")
    packages = command("packages", "install, list or remove capability packages")
    packages.add_argument("action", choices=["install", "list", "remove"])
    packages.add_argument("what", nargs="?", metavar="FOLDER_OR_NAME")
    packages.add_argument("--shared", action="store_true", help="use the shared folder that config.toml names")
    skill = command("skill", "install or remove the skill for Prime Agent")
    skill.add_argument("action", choices=["install", "remove"])
    skill.add_argument("--agent-dir", type=Path, help="default: Prime Agent's own")
    earlier = command("import", "take over the config and the episodes of sol-orchestration")
    earlier.add_argument(
        "paths", nargs="*", type=Path, help="its folder, or its files; default: under Prime Agent's folder"
    )
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    parser = _parser()
    args = parser.parse_args(argv)
    if args.command == "packages" and (args.action == "list") == bool(args.what):
        parser.error("install takes a folder, remove takes a name, and list takes neither")
    try:
        return _run(args) or 0
    except Refusal as refusal:
        print(f"sol-kernel: {refusal}", file=sys.stderr)
    except OSError as error:
        print(f"sol-kernel: {runtime.storage_refusal(error)}", file=sys.stderr)
    return 1


def _run(args: argparse.Namespace) -> int | None:
    from sol_kernel.cli import demo, importer, init, skill

    match args.command, getattr(args, "action", None):
        case "demo", _:
            return demo.run(args.model)
        case "init", _:
            print(*init.run(Path.cwd()), sep="\n")
        case "doctor", _:
            return runtime.block(_doctor())
        case "review", _:
            print(f"Wrote {attach().review(*args.ids, out=args.out)}")
        case "gc", _:
            print(f"Freed {runtime.block(attach().gc(args.keep_gb)) / 1e6:,.1f} MB.")
        case "forget", _:
            print(runtime.block(attach().forget(*args.ids)))
        case "packages", "install":
            print(f"Installed {runtime.block(attach().packages.install(args.what, shared=args.shared))}")
        case "packages", "remove":
            runtime.block(attach().packages.remove(args.what, shared=args.shared))
            print(f"Removed {args.what}.")
        case "packages", _:
            print(*runtime.block(attach().packages.list()) or ["No package is installed."], sep="\n")
        case "skill", action:
            print((skill.install if action == "install" else skill.remove)(args.agent_dir or skill.agent_folder()))
        case "import", _:
            print(
                *importer.run(attach().services, args.paths or [skill.agent_folder() / "sol-orchestration"]), sep="\n"
            )
    return None


async def _doctor() -> int:
    from sol_kernel.lifecycle.doctor import examine_checks

    sol = attach()
    problems = await runtime.offload(sol.services.ledger.verify)
    print(f"config: {sol.services.places.config}\nledger: {'; '.join(problems[:20]) or 'intact'}")
    print(report := await sol.preflight(), flush=True)
    healthy = not problems
    async for name, diagnosis in examine_checks(sol.services.workbench, sol.services.ledger, report):
        print(f"check {name}: {diagnosis.text}", flush=True)
        healthy = healthy and diagnosis.healthy
    return 0 if healthy else 1
