"""Keeps what the command prints from acting as a command to a CI job's runner."""

from __future__ import annotations

import os
import re

_SET_BY_RUNNERS = ("GITHUB_ACTIONS", "TF_BUILD")
# The runner compares by the rules of a language, which pass over some characters that are not ASCII.
_PASSED_OVER = r"[^ -~\r\n]*+"
_COMMAND_AT_THE_START = re.compile(rf"(?<![^\r\n])([^!-~\r\n]*+):(?={_PASSED_OVER}:)")
_COMMAND_ANYWHERE = re.compile(rf"(#{_PASSED_OVER}#{_PASSED_OVER}(?:vso)?)\[", re.IGNORECASE)


def without_commands(text: str) -> str:
    """Spell out one character of each `::name`, `##[name]` and `##vso[name]`. JSON keeps its meaning."""
    return _COMMAND_ANYWHERE.sub(r"\1\\u005b", _COMMAND_AT_THE_START.sub(r"\1\\u003a", text))


def is_a_ci_job() -> bool:
    return any(map(os.environ.get, _SET_BY_RUNNERS))
