"""The rules of each checkout. They last as long as the process, whatever becomes of the checkout's services."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar, overload

from sol_kernel.base.places import Places
from sol_kernel.base.refusal import bad_input, choose
from sol_kernel.domain.config import Config
from sol_kernel.domain.config_files import read_settings
from sol_kernel.domain.rules import RuleKind
from sol_kernel.rules import module
from sol_kernel.rules.rule import Function, Rule, make_rule

F = TypeVar("F", bound=Function)

_books: dict[tuple[Path, Places], Rules] = {}


def rules_of(checkout: Path, places: Places) -> Rules:
    return _books.setdefault((checkout, places), Rules(checkout, places))


class Rules(Sequence[Rule]):
    """The rules in force, in the order in which they are asked: those of config.toml, and then this kernel's."""

    def __init__(self, checkout: Path, places: Places) -> None:
        self._checkout = checkout
        self._places = places
        self._own: dict[tuple[RuleKind, str], Rule] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return rules_of, (self._checkout, self._places)

    def add(self, rule: Rule) -> None:
        """It takes the place of any rule of the same kind and name."""
        self._own[rule.mark.key] = rule

    def remove(self, rule: str | Rule | Function) -> None:
        """Remove a rule, by its name or its function. Raises a Refusal if this kernel defined no such rule."""
        if isinstance(rule, str):
            rule = choose("rule", rule, {each.name for each in self})
        keys = [key for key, each in self._own.items() if _is_meant(each, rule)]
        if not keys and rule in self:
            raise bad_input("That rule is from the module that config.toml names.", "Take it out there.")
        if not keys:
            raise bad_input("That is not one of the rules.", "`sol.rules` lists them.")
        for key in keys:
            del self._own[key]

    def clear(self) -> None:
        """Remove every rule that this kernel defined."""
        self._own.clear()

    def under(self, config: Config) -> tuple[Rule, ...]:
        """It blocks while the module of `config` loads, and raises a Refusal if that fails."""
        configured = module.rules_in(config.rules, self._places.config, self._checkout) if config.rules else ()
        return tuple(({rule.mark.key: rule for rule in configured} | self._own).values())

    def _in_force(self) -> tuple[Rule, ...]:
        return self.under(read_settings(self._places.config))

    def __iter__(self) -> Iterator[Rule]:
        return iter(self._in_force())

    def __len__(self) -> int:
        return len(self._in_force())

    def __getitem__(self, index: Any) -> Any:
        return self._in_force()[index]

    def __contains__(self, rule: object) -> bool:
        return any(_is_meant(each, rule) for each in self)

    def __repr__(self) -> str:
        return "\n".join(map(repr, self)) or "no rules"


def _is_meant(rule: Rule, given: object) -> bool:
    return given in (rule, rule.name, rule.function)


class Decorator:
    """Makes a function a rule, and returns it. It may be async, and returns None to say nothing.

    on_preflight takes `f(spec)`, whose reason refuses. on_route takes `f(spec, models)`, which returns one of `models`.
    on_verdict takes `f(change)`, whose reason blocks. `name` is for a function that has no name, or shares it.
    """

    def __init__(self, kind: RuleKind, rules: Callable[[], Rules]) -> None:
        self._kind = kind
        self._rules = rules

    @overload
    def __call__(self, function: F, *, name: str | None = None) -> F: ...

    @overload
    def __call__(self, *, name: str | None = None) -> Callable[[F], F]: ...

    def __call__(self, function: Any = ..., *, name: str | None = None) -> Any:
        if function is ...:
            return lambda decorated: self(decorated, name=name)
        rule = make_rule(self._kind, function, name)
        if not module.declare(rule):
            self._rules().add(rule)
        return function
