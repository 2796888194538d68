"""Writes to streams that may be closed, full, or unable to take every character."""

from __future__ import annotations

import errno
import io
import os
import sys
from typing import TextIO

from sol_kernel.base.advice import Voice
from sol_kernel.base.refusal import Refusal
from sol_kernel.cli.job_log import is_a_ci_job, without_commands

_NOBODY_READS = (errno.EPIPE, errno.EIO, errno.ECONNRESET)  # EIO: the terminal has hung up


def prepare() -> None:
    """Open any standard stream that is closed, since the next file to be opened would otherwise take its place."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        stream = getattr(sys, name)
        if stream is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115 - it gets the lowest free descriptor
        elif mode == "w" and isinstance(stream, io.TextIOWrapper) and stream.errors == "strict":
            stream.reconfigure(errors="backslashreplace")


def write(stream: TextIO, text: str) -> None:
    """Raises OSError if the text is lost for any other reason than that its reader has gone."""
    try:
        stream.write(without_commands(text) if is_a_ci_job() else text)
        stream.flush()
    except OSError as error:
        nothing = os.open(os.devnull, os.O_WRONLY)
        os.dup2(nothing, stream.fileno())  # or what is still buffered would fail again at exit
        os.close(nothing)
        if error.errno not in _NOBODY_READS:
            raise


def say(message: str) -> None:
    write(sys.stderr, f"sol-kernel: {message}\n")


def write_json(stream: TextIO, facts: object) -> None:
    import json

    write(stream, json.dumps(facts) + "\n")


def refuse(refusal: Refusal, *, as_json: bool, stdout: TextIO | None = None) -> None:
    if as_json:
        write_json(stdout or sys.stdout, refusal.as_facts(Voice.COMMAND))
    say(refusal.worded(Voice.COMMAND))
