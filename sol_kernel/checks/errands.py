"""Puts the guest code into a check's sandbox, and reads what it reports."""

from __future__ import annotations

import functools
import json
import os
import re
import shutil
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from sol_kernel.checks import failures, forwarders
from sol_kernel.checks.bytecode import BytecodeCache
from sol_kernel.checks.runners import pytest, unittest
from sol_kernel.checks.runners.runner import FAILURES_PIPE, NOTES, Trace
from sol_kernel.domain.filekinds import is_test, is_test_module
from sol_kernel.domain.jobs import Errand, Job
from sol_kernel.domain.testids import file_of
from sol_kernel.sandbox.protocol import SandboxSpec
from sol_kernel.workspace.store import Store

_SOURCE = Path(__file__).with_name("guest")
_FOLDER = "guest"  # in the sandbox's scratch folder
_PLUGIN = "sol_guest.pytest_plugin"
_SUBTEST = re.compile(rb"\.subTest\b|\bsubtests\b")
_MAY_BRING_A_CHOOSER = re.compile(rb"modifyitems|pytest_plugins|pluginmanager|import\s+\*")
_MOST_ITEMS = 50_000  # for each topic
LONGEST_ITEM = 2000
_MOST_FILES_KNOWN = 50_000
_has_subtests: dict[str, bool] = {}  # by a file's id in the store


def install(
    job: Job, spec: SandboxSpec, *, root: Path, store: Store, trace: Trace, bytecode: BytecodeCache | None = None
) -> dict[str, str]:
    """Lay out the guest code, if the job needs it, and return the variables that start it.

    `root` is the workspace, as the check sees it.
    """
    if not trace.may_test_python and not (job.errand and (job.errand.accept or job.errand.observers)):
        return {}
    paths = store.paths(job.tree)
    test_code = list(filter(_is_test_code, paths))
    only_unittest = trace.direct and pytest.RUNNER not in trace.runners
    only_pytest = trace.direct and unittest.RUNNER not in trace.runners
    needs_plugin = bool(job.errand) or (not only_unittest and _use_subtests(test_code, store, job.tree))

    home = spec.scratch / _FOLDER
    shutil.copytree(
        _SOURCE, home / "sol_guest", ignore=shutil.ignore_patterns("__pycache__"), copy_function=shutil.copyfile
    )
    startup = (home / "sol_guest/startup.py").rename(home / forwarders.STARTUP)
    if needs_plugin:
        _add_pytest_plugin(home)
    is_plain_pytest = only_pytest and not needs_plugin
    if not is_plain_pytest:
        (home / "hooks-unittest").touch()
    if is_plain_pytest or job.shard or failures.listener.get():
        (home / "watches-pytest").touch()
    if bytecode:
        (home / "bytecode-folders").write_bytes(os.fsencode(bytecode.for_the_guest(job, spec)))
    if job.errand:
        (home / "has-errand").touch()
    plan: dict[str, Any] = {
        **msgspec.structs.asdict(job.errand or Errand()),
        "root": str(root),
        "tests": [path for path in test_code if is_test_module(path)],
        "test_code": test_code,  # with their helpers
        "report": str(spec.scratch / unittest.REPORT),
        "leave_out": job.leave_out,
        "list_only": job.list_only,
        "is_plain_pytest": is_plain_pytest,
        "shard": msgspec.to_builtins(job.shard),
        "may_choose_tests": bool(job.shard) and _may_choose_tests(paths, store, job.tree),
        "failures": str(spec.scratch / FAILURES_PIPE),
    }
    if job.report and not set(map(file_of, plan["only"])) <= set(paths):
        plan["only"] = ()  # the check's own report names its tests in a way that the guest code cannot match
    (home / "plan.json").write_text(json.dumps(plan))
    for_pytest = needs_plugin or bool(job.shard)
    if for_pytest or not only_pytest:
        forwarders.install(job, spec, store=store, trace=trace, startup=startup, for_pytest=for_pytest)
    passed = os.environ.get("PYTHONPATH") if "PYTHONPATH" in spec.settings.env else None
    return {"PYTHONPATH": os.pathsep.join(filter(None, [str(home), spec.env.get("PYTHONPATH", passed)]))}


@functools.lru_cache(maxsize=_MOST_FILES_KNOWN)
def _is_test_code(path: str) -> bool:
    return path.endswith(".py") and is_test(path)


def _use_subtests(files: Sequence[str], store: Store, tree: str) -> bool:
    """Only then does pytest need our plugin to report. Each version of a file is read once."""
    if len(_has_subtests) > _MOST_FILES_KNOWN:
        _has_subtests.clear()
    for entry in filter(None, map(functools.partial(store.lookup, tree), files)):
        found = _has_subtests.get(entry.oid)
        if found is None:
            found = bool(_SUBTEST.search(store.read(entry.oid)))
            _has_subtests[entry.oid] = found
        if found:
            return True
    return False


def _may_choose_tests(paths: Iterable[str], store: Store, tree: str) -> bool:
    """Whether a conftest.py, which pytest may load late, can bring a hook that looks at all the tests."""
    conftests = (path for path in paths if path.rpartition("/")[2] == "conftest.py")
    return any(_MAY_BRING_A_CHOOSER.search(store.contents(tree, path) or b"") for path in conftests)


def _add_pytest_plugin(home: Path) -> None:
    """pytest loads the plugins of every distribution on the import path."""
    distribution = home / "sol_guest-0.dist-info"
    distribution.mkdir()
    (distribution / "METADATA").write_text("Metadata-Version: 2.1\nName: sol-guest\nVersion: 0\n")
    (distribution / "entry_points.txt").write_text(f"[pytest11]\n{_PLUGIN} = {_PLUGIN}\n")


def log_of(spec: SandboxSpec) -> Path:
    return spec.scratch / NOTES


def read_log(log: bytes, mask: Callable[[str], str]) -> dict[str, tuple[str, ...]]:
    """The distinct items of each topic, in order. Tested code can write here too, so other lines are passed over."""
    topics: dict[str, dict[str, None]] = {}
    for line in dict.fromkeys(log.splitlines()):
        with suppress(msgspec.DecodeError, UnicodeDecodeError):
            topic, item = msgspec.json.decode(line, type=tuple[str, str])
            items = topics.setdefault(mask(topic)[:LONGEST_ITEM], {})
            if len(items) < _MOST_ITEMS:
                items[mask(item)[:LONGEST_ITEM]] = None
    return {topic: tuple(items) for topic, items in topics.items()}
