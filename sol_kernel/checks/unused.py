"""Tells what a sandbox shows only in case it is wanted. None of that is sent to a cluster's nodes."""

from __future__ import annotations

import functools
import glob
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from sol_kernel.checks.needs import Needs
from sol_kernel.sandbox.toolchain import installation_of
from sol_kernel.workspace.store import Store

# A call that starts a program or looks for one, up to the program's name. It must suit both git and Python.
_STARTS = r"""(which|LookPath|run|Popen|call|output|system|spawn|exec|[Cc]ommand)[A-Za-z:]*\( *\[? *["'`]"""
_PROGRAM = r"[A-Za-z0-9_.-]+"
_TEST_FILES = ("*test*", "*spec*")


def unused_by(needs: Needs, search: str) -> tuple[str, ...]:
    """The usual toolchains that no check asks for, and the packages of a Python that only serves environments.

    `search` is the checks' PATH. Empty where there is no cluster.
    """
    if not needs.workbench.cluster.current():
        return ()
    started = (shutil.which(name, path=search) for name in _started_by_tests(needs.workbench.store, needs.tree))
    pythons = [f"{prefix}/bin/python" for prefix in needs.read_only if _is_virtual(prefix)]
    programs = {*needs.programs, *pythons, *filter(None, started)}
    used = needs.read_only.union(*(installation_of(program, search) for program in programs))
    unused = set(needs.tools.read_only) - used
    return tuple(sorted({*unused, *_idle_packages(needs, used, programs)}))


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
