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
_CARGO_DEPENDENCIES = ("dependencies", "dev-dependencies", "build-dependencies")
_CARGO_DESCRIPTION = (
    "version", "authors", "description", "documentation", "readme", "homepage", "repository", "license", "license-file",
    "keywords", "categories", "publish", "include", "exclude", "rust-version",
)  # fmt: skip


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
    if name == "cargo.toml" and name in sections:
        return _cargo_tables(data.decode("utf-8-sig"))
    if name == "go.mod" and name in sections:
        return _go_directives(data.decode("utf-8-sig"))
    return {}


def _cargo_tables(text: str) -> dict[str, Any]:
    """All but the dependencies, and what only describes the package."""

    def deciding(table: dict[str, Any]) -> dict[str, Any]:
        kept = {}
        for key, value in table.items():
            is_table = isinstance(value, dict)
            if key == "package" and is_table:
                value = {name: setting for name, setting in value.items() if name not in _CARGO_DESCRIPTION}
            elif key == "workspace" and is_table:
                value = deciding(value)
            elif key == "target" and is_table:
                value = {platform: rest for platform, tables in value.items() if (rest := deciding(tables))}
            if key not in _CARGO_DEPENDENCIES and (value != {} or key == "workspace"):
                kept[key] = value
        return kept

    return deciding(tomllib.loads(text))


def _go_directives(text: str) -> dict[str, Any]:
    """All but the modules that are required."""
    without_comments = re.sub(r"//.*", "", text)
    return {"go.mod": re.sub(r"(?m)^require\b[ \t]*(?:\([^()]*\)|.*)", "", without_comments).split()}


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
