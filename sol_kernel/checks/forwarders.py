"""Starts the guest code where a check sets PYTHONPATH itself, and so drops the guest code's folder.

A `sitecustomize.py` in the folders that it names forwards to ours. It is in that run's workspace only.
"""

from __future__ import annotations

import json
import posixpath
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from sol_kernel.base import globs
from sol_kernel.checks.runners.runner import Trace
from sol_kernel.domain.filekinds import is_test_module
from sol_kernel.domain.jobs import Job
from sol_kernel.sandbox.protocol import SandboxSpec
from sol_kernel.workspace.store import Store

STARTUP = "sitecustomize.py"
_MOST_IMPORT_ROOTS = 50
_ASSIGNMENT = re.compile(r"""PYTHONPATH["'\]]* *(?:[:?]?=|:) *["']?([^\s"';]*)""")
_LEADING_VARIABLE = re.compile(r"^.*(?:[})`]|\$\w+)")  # such as `$PWD` or `{toxinidir}`
_MAY_RUN_UNITTEST = re.compile(r"unittest|django|manage\.py|run_?tests")
_FORWARDER = '''"""Starts sol-kernel's guest code."""

import runpy

runpy.run_path(
    {path},
)
'''


def install(job: Job, spec: SandboxSpec, *, store: Store, trace: Trace, startup: Path, for_pytest: bool) -> None:
    """`for_pytest` says that pytest needs the guest code in this run, as unittest always does."""
    texts = _texts_of_the_check(job, store, trace)
    if not any("PYTHONPATH" in text for text in texts):
        return
    roots = _import_roots(store.paths(job.tree))
    if not job.errand:
        # This run's result counts, and a linter in it may mind new files. So add only those that it needs.
        may_run_unittest = any(map(_MAY_RUN_UNITTEST.search, [*texts, *(runner.name for runner in trace.runners)]))
        roots = _named_first(texts, roots, job.cwd) if for_pytest or may_run_unittest else []
    for root in roots[:_MOST_IMPORT_ROOTS]:
        name = posixpath.normpath(f"{root}/{STARTUP}")
        if spec.can_attach(name):
            (spec.folder / root).mkdir(parents=True, exist_ok=True)
            (spec.folder / name).write_text(_FORWARDER.format(path=json.dumps(str(startup), ensure_ascii=False)))


def _texts_of_the_check(job: Job, store: Store, trace: Trace) -> list[str]:
    """Its command, its scripts, and its tools' configuration."""
    configuration = {name for runner in trace.runners for name in runner.files if not globs.is_glob(name)}
    paths = {*trace.scripts, *(posixpath.normpath(f"{job.cwd}/{name}") for name in configuration)}
    files = [(store.contents(job.head, path) or b"").decode(errors="replace") for path in sorted(paths)]
    return [*job.argv, *trace.words, *files]


def _named_first(texts: Sequence[str], roots: Sequence[str], cwd: str) -> list[str]:
    """For each value that replaces PYTHONPATH, the first of its folders that can take a forwarder."""
    named = []
    for value in {value for text in texts for value in _ASSIGNMENT.findall(text)}:
        if "PYTHONPATH" in value:  # it keeps the old path
            continue
        entries = [_LEADING_VARIABLE.sub("", entry).lstrip("/") for entry in value.split(":")]
        meant = [posixpath.normpath(posixpath.join(start, entry)) for entry in entries for start in (cwd, ".")]
        named += [folder for folder in meant if folder in roots][:1]
    return named


def _import_roots(paths: Sequence[str]) -> list[str]:
    """The folders that a check is likely to put on the import path, and that have no start-up file of their own."""
    present = set(paths)
    roots = {"."}
    for path in paths:
        if path.endswith(".py") and not is_test_module(path):
            roots.update(_folders_above(path, present))
    free = [root for root in roots if posixpath.normpath(f"{root}/{STARTUP}") not in present]
    return sorted(free, key=lambda root: (root.count("/"), root))


def _folders_above(path: str, present: Collection[str]) -> Iterator[str]:
    """Those that are not packages."""
    while path := posixpath.dirname(path):
        if f"{path}/__init__.py" not in present:
            yield path
