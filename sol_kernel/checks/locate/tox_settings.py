"""Reads tox's configuration far enough to list its environments and their commands."""

from __future__ import annotations

import configparser
import re
import shlex
from collections.abc import Callable
from dataclasses import dataclass

from sol_kernel.checks.locate.settings import Table, parse_toml, strings_in, table_at, text_at

_COMMAND_KEYS = ("commands_pre", "commands", "commands_post")
_GROUP = re.compile(r"\{([^{}]*)\}")
_CONDITION = re.compile(r"([\w{}.,!-]+):\s+(.*)")
_REFERENCE = re.compile(r"\{\[([^\]]+)\](\w+)\}")
_SUBSTITUTIONS = (
    (r"\{env_?python\}", "python"),
    (r"\{env_?bin_?dir\}(?:/|\{/\})", ""),
    (r"\{(?:toxinidir|tox_root)\}", "."),
    (r"\{/\}", "/"),
    (r"\{posargs:?([^{}]*)\}", r"\1"),
    (r"\{[^{}]*\}", "$X"),
)
_MOST_NAMES = 500
_DEEPEST_REFERENCE = 3
_LONGEST_VALUE = 1 << 16


@dataclass(frozen=True, kw_only=True)
class ToxSettings:
    """Each section's values as tox.ini would have them, with no `_` in a key, since tox takes both spellings."""

    sections: dict[str, dict[str, str]]

    @property
    def default_names(self) -> list[str]:
        return expand(self._core("envlist")) or ["py"]

    @property
    def work_folder(self) -> str:
        return _substituted(self._core("workdir") or self._core("toxworkdir") or ".tox")

    def folder_of(self, name: str) -> str:
        """Where the environment is built, from the folder of the configuration."""
        written = "".join(self._lines(name, "envdir")[:1]) or "{workdir}/{envname}"
        written = re.sub(r"\{(?:tox)?work_?dir\}", lambda _: self.work_folder, written)
        return _substituted(re.sub(r"\{env_?name\}", lambda _: name, written))

    def commands(self, name: str) -> list[str]:
        lines = [line for key in _COMMAND_KEYS for line in self._lines(name, key.replace("_", ""))]
        return [_substituted(line).lstrip("-! ") for line in lines]

    def runs_in(self, name: str) -> str:
        return _substituted("".join(self._lines(name, "changedir")[:1])) or "."

    def variables(self, name: str) -> dict[str, str]:
        pairs = [line.partition("=") for line in self._lines(name, "setenv")]
        return {key.strip(): _substituted(value.strip()) for key, _, value in pairs}

    def _core(self, key: str) -> str:
        return (self.sections.get("tox") or self.sections.get("tox:tox", {})).get(key, "")

    def _lines(self, name: str, key: str) -> list[str]:
        """The lines of a value that apply to this environment."""
        own = [values for title, values in self.sections.items() if name in expand(title.partition("testenv:")[2])]
        text = next((values[key] for values in (*own, self.sections.get("testenv", {})) if key in values), "")
        for _ in range(_DEEPEST_REFERENCE):
            text = _REFERENCE.sub(self._referred_to, text)[:_LONGEST_VALUE]
        lines = []
        for line in filter(None, map(str.strip, text.replace("\\\n", " ").splitlines())):
            conditional = _CONDITION.fullmatch(line)
            if not conditional:
                lines.append(line)
            elif _applies(conditional[1], name):
                lines.append(conditional[2])
        return lines

    def _referred_to(self, reference: re.Match[str]) -> str:
        value = self.sections.get(reference[1], {}).get(reference[2].replace("_", ""), "")
        return value if len(value) * reference.string.count("{[") < _LONGEST_VALUE else "$X"


def read(text_of: Callable[[str], str]) -> ToxSettings | None:
    """The configuration in one folder, whose files `text_of` reads. None if it has none."""
    setup = text_of("setup.cfg")
    in_pyproject = table_at(parse_toml(text_of("pyproject.toml")), "tool", "tox")
    ini = text_of("tox.ini") or (setup if "[tox:tox]" in setup else "") or text_at(in_pyproject, "legacy_tox_ini")
    if ini:
        return ToxSettings(sections=_from_ini(ini))
    native = in_pyproject or parse_toml(text_of("tox.toml"))
    return ToxSettings(sections=_from_toml(native)) if native else None


def expand(names: str) -> list[str]:
    """The names in a list such as `py{311,312}-dj52, lint`."""
    pending = re.findall(r"(?:[^,\s{]|\{[^{}]*\})+", re.sub("#.*", "", names))
    done: list[str] = []
    while pending and len(pending) + len(done) <= _MOST_NAMES:
        name = pending.pop(0)
        if group := _GROUP.search(name):
            pending[:0] = [name[: group.start()] + choice + name[group.end() :] for choice in _choices(group[1])]
        else:
            done.append(name)
    return done


def _choices(group: str) -> list[str]:
    choices: list[str] = []
    for choice in map(str.strip, group.split(",")):
        span = re.fullmatch(r"(\d{1,3})-(\d{1,3})", choice)
        choices += map(str, range(int(span[1]), int(span[2]) + 1)) if span else [choice]
    return choices


def _applies(condition: str, name: str) -> bool:
    factors = name.split("-")

    def holds(factor: str) -> bool:
        return factor[1:] not in factors if factor.startswith("!") else factor in factors

    return any(all(map(holds, choice.split("-"))) for choice in expand(condition))


def _substituted(text: str) -> str:
    for pattern, replacement in _SUBSTITUTIONS:
        text = re.sub(pattern, replacement, text)
    return text


def _from_ini(text: str) -> dict[str, dict[str, str]]:
    ini = configparser.RawConfigParser(strict=False)
    try:
        ini.read_string(text)
    except configparser.Error:
        return {}
    return {title: {key.replace("_", ""): value for key, value in ini[title].items()} for title in ini.sections()}


def _from_toml(document: Table) -> dict[str, dict[str, str]]:
    tables = {"tox": document, "testenv": table_at(document, "env_run_base")}
    tables.update({f"testenv:{name}": table_at(table) for name, table in table_at(document, "env").items()})
    return {
        title: {key.replace("_", ""): _as_in_ini(key, value) for key, value in table.items()}
        for title, table in tables.items()
    }


def _as_in_ini(key: str, value: object) -> str:
    if key in _COMMAND_KEYS and isinstance(value, list):
        return "\n".join(shlex.join(strings_in(command)) or "$X" for command in value)
    if isinstance(value, dict):
        return "\n".join(f"{name}={given}" for name, given in value.items() if isinstance(given, str))
    return "\n".join(strings_in(value))
