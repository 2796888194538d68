"""What to do next. It is written once, and worded for whichever front end its reader uses."""

from __future__ import annotations

from dataclasses import dataclass, replace
from enum import Enum


class Voice(Enum):
    """The terms in which a reader can act."""

    API = "api"
    MAGICS = "magics"
    COMMAND = "command"
    TOOLS = "tools"  # of the MCP server


_Step = dict[Voice, str]


def _step(api: str, magics: str, *, command: str = "", tools: str = "") -> _Step:
    """A subcommand reads like its magic, and a tool like its method, unless they are given."""
    like_the_magic = magics.replace("`%evidence", "`%wait").replace("`%", "`sol-kernel ")
    return {Voice.API: api, Voice.MAGICS: magics, Voice.COMMAND: command or like_the_magic, Voice.TOOLS: tools or api}


def _amending(option: str, placeholder: str) -> _Step:
    return _step(f"amend({option}=...)", f"`%amend {{id}} --{option.replace('_', '-')} {placeholder}`")


def _option(name: str) -> _Step:
    return _step(f"`{name}`", f"--{name.replace('_', '-')}")


def _in_a_terminal(api: str, words: str) -> _Step:
    """For a step that the server has no tool for."""
    return _step(api, f"`%{words}`", tools=f"`sol-kernel {words}`")


_WAIVE = _step("amend(waive=['{value}'])", "`%amend {id} --waive {value}`")
_IN_THE_MODULE = "Define them in the module that `rules` in config.toml names"

# Stored findings hold these names, so none may be taken away.
_STEPS = {
    "Correct_it": _step("Correct it", "Correct it with `%correct {id} TEXT`"),
    "correct": _step("correct()", "`%correct {id} TEXT`"),
    "amend": _step("amend()", "`%amend {id}`"),
    "amend_owns": _amending("owns", "PATH…"),
    "amend_allow": _amending("allow", "PATH…"),
    "amend_must_pass": _amending("must_pass", "TEST…"),
    "amend_accept": _amending("accept", "NAME") | {Voice.COMMAND: "`sol-kernel amend {id} --accept FILE`"},
    "amend_require": _amending("require", "GRADE"),
    "edit": _step("edit()", '`%amend {id} --edit PATH:LINE "TEXT"`', tools="amend(edit=['PATH:LINE', 'TEXT'])"),
    "waive": _WAIVE,
    "waive_rule": _WAIVE | {Voice.TOOLS: "ask the user for a waiver"},  # the server takes none from a model
    "Define_them": _step("Define them", "Define them", command=_IN_THE_MODULE, tools="Have the user define them"),
    "batch_episodes": _step("batch.episodes", "batch.episodes", command="`sol-kernel episodes`", tools="episodes()"),
    "acknowledge": _in_a_terminal("acknowledge()", "acknowledge {id}"),
    "acknowledge_as_work": _in_a_terminal("acknowledge(as_work=True)", "acknowledge {id} --as-work"),
    "ship": _step("close('ship')", "`%verdict ship {id}`", tools="verdict(outcome='ship')"),
    "cancel": _step("cancel()", "`%cancel {id}`"),
    "wait": _step("wait()", "`%evidence {id}`", tools="wait(id='{id}')"),
    "show": _step("part('{value}')", "`%evidence {id} --show {value}`", tools="wait(show='{value}')"),
    "page": _step("page={value}", "`--page {value}`"),
    "compare": _in_a_terminal("sol.compare('{id}')", "compare {id}"),
    "start_from": _step("start_from", "`--start-from {id}`"),
    "start_from_it": _step("start_from='{id}'", "`--start-from {id}`"),
    **{name: _option(name) for name in ("accept", "base", "faster", "owns", "race", "timeout", "to")},
}
# For a change that was only judged.
_STEPS_WITHOUT_A_WORKER = _STEPS | {
    "Correct_it": _step("Fix it and judge it again", "Fix it and `%judge` it again")
    | {Voice.COMMAND: "Fix it and judge it again"},
    "correct": _step("delegate(start_from='{id}')", "`%delegate TEXT --owns PATH --start-from {id}`"),
}
_ANY_EPISODE = "ID"


@dataclass(frozen=True)
class Advice:
    """A sentence in which each `{name}` is one of the steps above. As a string, it speaks of the API."""

    template: str
    episode: str = ""  # the one that its steps act on
    value: str = ""  # what `{value}` stands for, in the sentence or in a step
    has_a_worker: bool = True

    @classmethod
    def of(cls, advice: Advice | str) -> Advice:
        """Plain text becomes advice that names no step, whatever braces it holds."""
        return advice if isinstance(advice, Advice) else cls("{value}", value=advice)

    def about(self, episode: str, *, has_a_worker: bool = True) -> Advice:
        return replace(self, episode=episode, has_a_worker=has_a_worker)

    @property
    def _steps(self) -> dict[str, _Step]:
        return _STEPS if self.has_a_worker else _STEPS_WITHOUT_A_WORKER

    def __str__(self) -> str:
        return self.worded(Voice.API)

    def as_magics(self) -> str:
        return self.worded(Voice.MAGICS)

    def worded(self, voice: Voice) -> str:
        episode = self.episode or _ANY_EPISODE
        steps = {name: step[voice].format(id=episode, value=self.value) for name, step in self._steps.items()}
        return self.template.format(value=self.value, **steps)
