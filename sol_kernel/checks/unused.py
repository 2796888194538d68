"""Tells what a sandbox shows only in case it is wanted. None of that is sent to a cluster's nodes."""

from __future__ import annotations

import glob
import os

from sol_kernel.checks.needs import Needs


def unused_by(needs: Needs) -> tuple[str, ...]:
    """The usual toolchains that no check asked for, and the packages of a Python that only serves environments."""
    unused = set(needs.tools.read_only) - needs.read_only
    tools = [program for program in needs.programs if not os.path.basename(program).startswith("python")]
    for prefix in needs.read_only.difference(needs.mounted):
        if os.path.exists(f"{prefix}/pyvenv.cfg") or any(tool.startswith(f"{prefix}/") for tool in tools):
            continue
        sites = [f"{prefix}/{name}" for name in glob.glob("lib/python3*/site-packages", root_dir=prefix)]
        is_watched = not {prefix, *sites}.isdisjoint(needs.watched)
        if not is_watched:
            unused.update(sites)
    return tuple(sorted(unused))
