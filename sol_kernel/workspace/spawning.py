"""Starts git out of reach of a notebook's interrupt."""

from __future__ import annotations

import os
import signal
import subprocess
from collections.abc import Mapping
from pathlib import Path

MOST_GITS = min(os.cpu_count() or 1, 8)  # that share one job


def start_git(*args: str | Path, cwd: Path, env: Mapping[str, str]) -> subprocess.Popen[bytes]:
    """Start git in a session of its own, with a pipe for each of its three streams."""
    pipe = subprocess.PIPE
    # For a moment the child is still in the kernel's process group. Blocking SIGINT, which it inherits, covers that.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        return subprocess.Popen(
            ["git", *args], cwd=cwd, env=env, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True
        )
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
