"""Reads the files in which several tools keep their settings, beside other things."""

from __future__ import annotations

import configparser
import json
import re
import tomllib
from collections.abc import Collection
from typing import Any

from sol_kernel.checks.runners.runner import Trace

# What `read_sections` raises for a file that is not what its name says.
UNREADABLE = (ValueError, AttributeError, configparser.Error, RecursionError)


def read_sections(name: str, data: bytes | None, sections: Collection[str], found: Trace) -> dict[str, Any]:
    """The parts of a file that a check reads; none unless it is a shared file. `name` is in lower case."""
    if not data:
        return {}
    if name == "pyproject.toml":
        return _tool_tables(data.decode("utf-8-sig"), sections)
    if name == "package.json":
        return _package_keys(data.decode("utf-8-sig"), sections, found)
    if name in ("setup.cfg", "tox.ini"):
        return _ini_sections(data.decode("utf-8-sig"), sections)
    return {}


def _tool_tables(text: str, sections: Collection[str]) -> dict[str, Any]:
    tables = tomllib.loads(text).get("tool", {})
    return {tool: table for tool, table in tables.items() if tool in sections}


def _package_keys(text: str, sections: Collection[str], found: Trace) -> dict[str, Any]:
    package = json.loads(text)
    read = {key: value for key, value in package.items() if key in sections}
    may_run_any = not found.runners
    for script, command in package.get("scripts", {}).items():
        if may_run_any or script in found.package_scripts:
            read[f"scripts.{script}"] = command
    return read


def _ini_sections(text: str, sections: Collection[str]) -> dict[str, Any]:
    # No section has this name, so [DEFAULT] is not copied into the others.
    ini = configparser.RawConfigParser(strict=False, default_section="\0")
    ini.read_string(text)
    read = {}
    for section in ini.sections():
        tool = re.split(r"[:.-]", section.removeprefix("tool:"))[0]
        if tool in sections:
            read[section] = dict(ini[section])
    return read
