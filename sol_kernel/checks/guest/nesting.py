"""Tells the check's own run of the tests from a run that one of its tests starts. Only the outer one counts."""

from __future__ import annotations

import contextlib
import os
from typing import Iterator

from . import HOME, report

_INSIDE = "SOL_INSIDE_TESTS"  # holds HOME, so that a check which itself tests sol-kernel is not misled
_DEEPEST = 30  # processes between a test and a run that it starts
_open: list[str] = []


def is_inside_a_test() -> bool:
    """Whether tests are being loaded or run, by this process or by one that started it."""
    if _open or os.environ.get(_INSIDE) == HOME or "PYTEST_CURRENT_TEST" in os.environ:
        return True
    return any(os.path.exists(_marker(process)) for process in _ancestors())  # a test may pass on other variables


def _marker(process: int) -> str:
    return os.path.join(HOME, f"testing-{process}")


def _ancestors() -> Iterator[int]:
    """Only the parent, where there is no /proc."""
    process = os.getppid()
    for _ in range(_DEEPEST):
        yield process
        try:
            with open(f"/proc/{process}/stat", "rb") as file:
                process = int(file.read().rpartition(b")")[2].split()[1])
        except (OSError, ValueError, IndexError):
            return


@contextlib.contextmanager
def marked() -> Iterator[None]:
    """Any run of tests that starts in the block, in this process or below it, is an inner one."""
    marker = _marker(os.getpid())
    open(marker, "wb").close()
    _open.append(marker)
    try:
        yield
    finally:
        _open.pop()
        with contextlib.suppress(FileNotFoundError):
            os.remove(marker)


@contextlib.contextmanager
def outer_step() -> Iterator[None]:
    """Load or run tests in the block. If the process exits in it, the kernel sees a step that never ended."""
    step = os.urandom(8).hex()
    variables = {_INSIDE: HOME}
    if "PYTEST_ADDOPTS" in os.environ:  # a pytest that a test starts must not report
        variables["PYTEST_ADDOPTS"] = f"{os.environ['PYTEST_ADDOPTS']} --junitxml="
    earlier = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    report("steps begun", step)
    try:
        with marked():
            yield
    except Exception:
        report("steps ended", step)  # the runner shows it, and fails
        raise
    else:
        report("steps ended", step)
    finally:
        for name, value in earlier.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
