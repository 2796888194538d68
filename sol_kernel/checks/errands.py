"""Puts the guest code into a check's sandbox, and reads what it reports."""

from __future__ import annotations

import json
import os
import posixpath
import shutil
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from sol_kernel.checks.runners.runner import Trace
from sol_kernel.domain.filekinds import is_test_module
from sol_kernel.domain.jobs import Job
from sol_kernel.sandbox.protocol import SandboxSpec
from sol_kernel.workspace.store import Store

_SOURCE = Path(__file__).with_name("guest")
_FOLDER = "guest"  # in the sandbox's scratch folder
_PLUGIN = "sol_guest.pytest_plugin"
_STARTUP = "sitecustomize.py"
_MOST_IMPORT_ROOTS = 50
_MOST_ITEMS = 50_000  # for each topic
_LONGEST_ITEM = 2000
_FORWARDER = '''"""Starts sol-kernel's guest code."""

import runpy

runpy.run_path(
    {path},
)
'''


def install(job: Job, spec: SandboxSpec, *, root: Path, store: Store, trace: Trace) -> dict[str, str]:
    """Lay out the guest code, and return the variables that start it. `root` is the workspace, as the check sees it."""
    errand = job.errand
    if not errand:
        return {}
    home = spec.scratch / _FOLDER
    shutil.copytree(
        _SOURCE, home / "sol_guest", ignore=shutil.ignore_patterns("__pycache__"), copy_function=shutil.copyfile
    )
    (home / "sol_guest/startup.py").rename(home / _STARTUP)
    # pytest loads the plugins of every distribution on the import path.
    distribution = home / "sol_guest-0.dist-info"
    distribution.mkdir()
    (distribution / "METADATA").write_text("Metadata-Version: 2.1\nName: sol-guest\nVersion: 0\n")
    (distribution / "entry_points.txt").write_text(f"[pytest11]\n{_PLUGIN} = {_PLUGIN}\n")

    paths = store.paths(job.tree)
    tests = [path for path in paths if path.endswith(".py") and is_test_module(path)]
    plan = {**msgspec.structs.asdict(errand), "root": str(root), "tests": tests}
    (home / "plan.json").write_text(json.dumps(plan))
    if _sets_the_import_path(job, store, trace):
        _forward_from(_import_roots(paths), spec, home / _STARTUP)
    passed = os.environ.get("PYTHONPATH") if "PYTHONPATH" in spec.settings.env else None
    return {"PYTHONPATH": os.pathsep.join(filter(None, [str(home), spec.env.get("PYTHONPATH", passed)]))}


def _sets_the_import_path(job: Job, store: Store, trace: Trace) -> bool:
    """Whether the check may replace PYTHONPATH, and so drop the guest code's folder."""
    if any("PYTHONPATH" in word for word in (*job.argv, *trace.words)):
        return True
    return any(b"PYTHONPATH" in (store.contents(job.head, script) or b"") for script in trace.scripts)


def _import_roots(paths: Sequence[str]) -> list[str]:
    """The folders that a check is likely to put on the import path, and that have no start-up file of their own."""
    present = set(paths)
    roots = {""}
    for path in paths:
        if path.endswith(".py") and not is_test_module(path):
            roots.update(_folders_above(path, present))
    free = [root for root in roots if posixpath.join(root, _STARTUP) not in present]
    return sorted(free, key=lambda root: (root.count("/"), root))[:_MOST_IMPORT_ROOTS]


def _folders_above(path: str, present: Collection[str]) -> Iterator[str]:
    """Those that are not packages."""
    while path := posixpath.dirname(path):
        if f"{path}/__init__.py" not in present:
            yield path


def _forward_from(roots: Sequence[str], spec: SandboxSpec, startup: Path) -> None:
    for root in roots:
        name = posixpath.join(root, _STARTUP)
        if spec.can_attach(name):
            (spec.folder / root).mkdir(parents=True, exist_ok=True)
            (spec.folder / name).write_text(_FORWARDER.format(path=json.dumps(str(startup), ensure_ascii=False)))


def log_of(spec: SandboxSpec) -> Path:
    return spec.scratch / _FOLDER / "observed.jsonl"


def read_log(log: bytes, mask: Callable[[str], str]) -> dict[str, tuple[str, ...]]:
    """The distinct items of each topic, in order. Tested code can write here too, so other lines are passed over."""
    topics: dict[str, dict[str, None]] = {}
    for line in dict.fromkeys(log.splitlines()):
        with suppress(msgspec.DecodeError, UnicodeDecodeError):
            topic, item = msgspec.json.decode(line, type=tuple[str, str])
            items = topics.setdefault(mask(topic)[:_LONGEST_ITEM], {})
            if len(items) < _MOST_ITEMS:
                items[mask(item)[:_LONGEST_ITEM]] = None
    return {topic: tuple(items) for topic, items in topics.items()}
