"""Tells what a sandbox shows only in case it is wanted. None of that is sent to a cluster's nodes."""

from __future__ import annotations

import functools
import glob
import itertools
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from sol_kernel.checks.needs import Needs
from sol_kernel.domain.config import Check
from sol_kernel.sandbox.toolchain import installation_of
from sol_kernel.workspace.store import Store

# A call that starts a program or looks for one, up to the program's name. It must suit both git and Python.
_STARTS = r"""(which|LookPath|run|Popen|call|output|system|spawn|exec|[Cc]ommand)[A-Za-z:]*\( *\[? *["'`]"""
_PROGRAM = r"[A-Za-z0-9_.-]+"
_TEST_FILES = ("*test*", "*spec*")


def unused_by(needs: Needs, checks: Sequence[Check], searches: Sequence[str]) -> tuple[str, ...]:
    """The toolchains that no check would start, and the packages of a Python that only serves environments.

    `searches` has each check's PATH. Empty where there is no cluster.
    """
    if not needs.workbench.cluster.current():
        return ()

    def installations(programs: Iterable[str]) -> set[str]:
        return {path for program in programs for path in installation_of(program, needs.tools.search)}

    named = {program for program in needs.programs if _may_start(program, needs, checks, searches)}
    names = _started_by_tests(needs.workbench.store, needs.tree)
    started = {shutil.which(name, path=search) for name in names for search in searches}
    programs = {*named, *filter(None, started)}
    by_chance = {path for path in installations(needs.programs - named) if not _is_relied_on(path, needs)}
    used = needs.read_only - by_chance
    programs.update(f"{prefix}/bin/python" for prefix in used if _is_virtual(prefix))
    used |= installations(programs)
    unused = {*needs.tools.read_only, *by_chance} - used
    return tuple(sorted({*unused, *_idle_packages(needs, used, programs)}))


def _may_start(program: str, needs: Needs, checks: Sequence[Check], searches: Sequence[str]) -> bool:
    """A word such as `pytest` also matches a program of the user's, where the check means its own, or a module."""
    name = os.path.basename(program)
    if program != shutil.which(name, path=needs.tools.search) or any(program in check.command for check in checks):
        return True
    for check, search in zip(checks, searches, strict=False):
        is_a_module = ("-m", name) in itertools.pairwise(check.argv)
        if shutil.which(name, path=search) == program and not is_a_module:
            return True
    return False


def _is_relied_on(path: str, needs: Needs) -> bool:
    return any(Path(other).is_relative_to(path) for other in (*needs.watched, *needs.mounted, *needs.linked.values()))


def _is_virtual(prefix: str | Path) -> bool:
    return os.path.exists(f"{prefix}/pyvenv.cfg")


def _idle_packages(needs: Needs, used: set[str], programs: set[str]) -> Iterator[str]:
    """The site-packages of each Python that is started only through virtual environments."""
    direct = [os.path.realpath(program) for program in programs if not _is_virtual(Path(program).parent.parent)]
    for prefix in used.difference(needs.mounted, needs.linked.values()):
        if _is_virtual(prefix) or any(program.startswith(f"{os.path.realpath(prefix)}/") for program in direct):
            continue
        sites = [f"{prefix}/{name}" for name in glob.glob("lib/python3*/site-packages", root_dir=prefix)]
        if needs.watched.isdisjoint([prefix, *sites, *map(os.path.realpath, sites)]):
            yield from sites


@functools.lru_cache(maxsize=4)
def _started_by_tests(store: Store, tree: str) -> frozenset[str]:
    """A test may be skipped for want of such a program, and would then miss what it catches here."""
    found, _ = store.start("grep", "-hoIE", _STARTS + _PROGRAM, tree, "--", *_TEST_FILES).communicate()
    return frozenset(re.findall(rf"(?m){_PROGRAM}$", os.fsdecode(found)))
