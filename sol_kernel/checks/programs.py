"""Finds on the host a check's program, and the other tools that its scripts name."""

from __future__ import annotations

import os
import shutil
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from sol_kernel.base.codes import RefusalCode
from sol_kernel.base.masking import Masker
from sol_kernel.base.refusal import Refusal
from sol_kernel.checks.runners import RUNNERS
from sol_kernel.checks.workbench import Workbench
from sol_kernel.domain.config import Check
from sol_kernel.sandbox.toolchain import is_system, lies_in_installation, shebang
from sol_kernel.workspace.ignores import looks_like_credentials
from sol_kernel.workspace.objects import LINK


def cannot_start(checkout: Path, what: str, remedy: str) -> Refusal:
    return Refusal(RefusalCode.CHECK_CANNOT_START, f"The check in {checkout}/sol.toml {what}.", remedy)


def host_program(workbench: Workbench, tree: str, check: Check, *, search: str, trusted: Sequence[str]) -> str | None:
    """The check's program on the host; None if it is a script of the tree's own. Raises a refusal if it cannot start.

    `search` is the PATH that we give the check, and `trusted` are more folders that its program may come from.
    """
    checkout = workbench.checkout
    name = check.argv[0]
    folder = checkout / check.cwd

    def refusal(why: str, remedy: str) -> Refusal:
        return cannot_start(checkout, f"runs {name!r}, {why}", remedy)

    entries = [os.path.normpath(folder / entry) for entry in check.env.get("PATH", search).split(os.pathsep)]
    path = os.path.normpath(folder / name) if "/" in name else shutil.which(name, path=os.pathsep.join(entries))
    if not path or not os.path.isfile(path):
        remedy = "Give argv one word for each item." if " " in name else "Install it, or fix argv."
        raise refusal("which does not exist", remedy)
    if not os.access(path, os.X_OK):
        raise refusal("which is not executable", "Run `chmod +x` on it, or put its interpreter first in argv.")
    if _is_in_tree(workbench, tree, Path(path)):
        return None
    if not _may_be_mounted(Path(path), checkout, search=search, trusted=trusted):
        remedy = f'List its folder in read_only, under [projects."{checkout}".sandbox] in config.toml.'
        raise refusal("which the sandbox cannot see", remedy)
    return path


def named_tools(words: Collection[str], search: str) -> Iterator[str]:
    """Yields the program on this PATH for each word that names one, except those that come with the system."""
    remaining = set(words)
    for folder in search.split(os.pathsep):
        with suppress(OSError):
            if is_system(Path(folder, "any")):  # it may still be a link to another place
                present = [name for name in remaining if "/" not in name and os.path.lexists(f"{folder}/{name}")]
            else:
                present = list(remaining.intersection(os.listdir(folder)))
            for name in sorted(present):
                program = Path(folder, name)
                if program.is_file() and os.access(program, os.X_OK):
                    remaining.remove(name)
                    if not is_system(program.resolve()) and not _is_private_script(program):
                        yield str(program)


def _is_private_script(program: Path) -> bool:
    """A word may match one of the user's own scripts by chance, or because a clone guessed its name."""
    source = program.resolve()
    if lies_in_installation(source) or "node_modules" in source.parts or not shebang(source):
        return False
    return looks_like_credentials(source.name, source, Masker())


def leads_to_a_tool(program: Path, checkout: Path, search: str) -> bool:
    """Whether a path in the checkout stays there, or is a link to a program that the user has installed."""
    source = program.resolve()
    if source.is_relative_to(checkout) or is_system(source) or lies_in_installation(source):
        return True
    modules = next((folder for folder in program.parents if folder.name == "node_modules"), None)
    if modules and modules.resolve().name == "node_modules" and source.is_relative_to(modules.resolve()):
        return True
    return str(source.parent) in search.split(os.pathsep)


def _is_in_tree(workbench: Workbench, tree: str, program: Path) -> bool:
    checkout = workbench.checkout
    if not program.is_relative_to(checkout):
        return False
    entry = workbench.store.lookup(tree, os.path.relpath(program, checkout))
    if not entry:
        return False
    return entry.mode != LINK or program.resolve().is_relative_to(checkout)


def _may_be_mounted(program: Path, checkout: Path, *, search: str, trusted: Sequence[str]) -> bool:
    """sol.toml comes with a clone, so it may not bring a new part of the host into the sandbox."""
    if str(program.parent) in search.split(os.pathsep) or any(program.is_relative_to(place) for place in trusted):
        return True
    return not program.is_relative_to(checkout) and lies_in_installation(program)


def lies_beside_python(program: str) -> bool:
    prefixes = [runner.python.program_prefix for runner in RUNNERS if runner.python]
    return any(os.path.basename(program).startswith(prefix) for prefix in prefixes if prefix)


def require_module(checkout: Path, python: str, argv: Sequence[str], site_folders: Sequence[str]) -> None:
    """Raises a refusal for `python -m RUNNER`, if that Python lacks the runner."""
    if not site_folders:  # an installation of an unknown layout
        return
    for runner in RUNNERS:
        is_required = runner.python and runner.python.must_be_installed and tuple(argv[1:3]) == ("-m", runner.name)
        if is_required and not any(os.path.isdir(f"{folder}/{runner.name}") for folder in site_folders):
            what = f"runs {runner.name}, which {python} does not have"
            raise cannot_start(checkout, what, f"Install {runner.name} there.")
