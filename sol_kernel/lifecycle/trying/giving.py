"""Writes the code by which a kernel takes in the episode's own code and the user's variables."""

from __future__ import annotations

import os
import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from sol_kernel.base import disk
from sol_kernel.domain.live import Live, LiveKind
from sol_kernel.live.gather.handover import hand_over
from sol_kernel.live.inputs import Inputs


def loading_the_work(live: Live, inputs: Inputs, root: Path) -> str:
    """A cell that failed is not run: it is what the user would try."""
    file = "" if live.kind is LiveKind.FIX else str(root / live.file)
    return _call("load_work", values=str(inputs.values), file=file, cwd=os.path.normpath(root / live.cwd))


@contextmanager
def loading_variables(variables: Mapping[str, object], given: Path, checkout: Path) -> Iterator[str]:
    """Their files are in `given` until the block ends. Raises a Refusal if one cannot be handed over.

    The modules that they need stay behind, since the project's must come from the tree that is tried.
    """
    folder = given / f"variables-{secrets.token_hex(3)}"
    try:
        handover = hand_over(variables, {}, folder, checkout=checkout, also_source="pass")
        (folder / "source.py").write_text(handover.source, encoding="utf-8")
        as_given = [str(getattr(value, "__name__", "")) for value in variables.values() if callable(value)]
        yield _call("load_variables", folder=str(folder), names=list(variables), as_given=as_given)
    finally:
        disk.remove(folder)


def _call(function: str, **arguments: str | list[str]) -> str:
    """It binds no name of its own, and reads none that a cell is likely to have taken."""
    module = "__import__('sol_session.giving').giving"
    return f"{module}.{function}(__import__('builtins').globals(), **{arguments!r})"
