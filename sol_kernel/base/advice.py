"""What to do next. It is written once, and worded for a caller of the API or for a person in a notebook."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple


class _Step(NamedTuple):
    api: str
    magic: str


def _amending(option: str, placeholder: str) -> _Step:
    return _Step(f"amend({option}=...)", f"`%amend {{id}} --{option.replace('_', '-')} {placeholder}`")


def _option(name: str) -> _Step:
    return _Step(f"`{name}`", f"--{name.replace('_', '-')}")


# Stored findings hold these names, so none may be taken away.
_STEPS = {
    "Correct_it": _Step("Correct it", "Correct it with `%correct {id} TEXT`"),
    "correct": _Step("correct()", "`%correct {id} TEXT`"),
    "amend": _Step("amend()", "`%amend {id}`"),
    "amend_owns": _amending("owns", "PATH…"),
    "amend_allow": _amending("allow", "PATH…"),
    "amend_must_pass": _amending("must_pass", "TEST…"),
    "amend_accept": _amending("accept", "NAME"),
    "amend_require": _amending("require", "GRADE"),
    "edit": _Step("edit()", '`%amend {id} --edit PATH:LINE "TEXT"`'),
    "waive": _Step("amend(waive=['{value}'])", "`%amend {id} --waive {value}`"),
    "acknowledge": _Step("acknowledge()", "`%acknowledge {id}`"),
    "acknowledge_as_work": _Step("acknowledge(as_work=True)", "`%acknowledge {id} --as-work`"),
    "ship": _Step("close('ship')", "`%verdict ship {id}`"),
    "cancel": _Step("cancel()", "`%cancel {id}`"),
    "wait": _Step("wait()", "`%evidence {id}`"),
    "compare": _Step("sol.compare('{id}')", "`%compare {id}`"),
    "start_from": _Step("start_from", "`--start-from {id}`"),
    "start_from_it": _Step("start_from='{id}'", "`--start-from {id}`"),
    **{name: _option(name) for name in ("accept", "base", "faster", "owns", "race", "timeout", "to")},
}
# For a change that was only judged.
_STEPS_WITHOUT_A_WORKER = _STEPS | {
    "Correct_it": _Step("Fix it and judge it again", "Fix it and `%judge` it again"),
    "correct": _Step("delegate(start_from='{id}')", "`%delegate TEXT --owns PATH --start-from {id}`"),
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
        return self._worded({name: step.api for name, step in self._steps.items()})

    def as_magics(self) -> str:
        return self._worded({name: step.magic for name, step in self._steps.items()})

    def _worded(self, wordings: dict[str, str]) -> str:
        episode = self.episode or _ANY_EPISODE
        steps = {name: wording.format(id=episode, value=self.value) for name, wording in wordings.items()}
        return self.template.format(value=self.value, **steps)
