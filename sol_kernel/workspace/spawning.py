"""Starts git out of reach of a notebook's interrupt."""

from __future__ import annotations

import signal
import subprocess
from collections.abc import Mapping
from pathlib import Path


def start_git(*args: str | Path, cwd: Path, env: Mapping[str, str]) -> subprocess.Popen[bytes]:
    # A child is in the kernel's process group for a moment before it has a session, so it inherits a block too.
    mask, pipe = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT]), subprocess.PIPE
    try:
        return subprocess.Popen(
            ["git", *args], cwd=cwd, env=env, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True
        )
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
