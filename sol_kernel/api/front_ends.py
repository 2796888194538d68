"""What the magics, the command and the server all do with the flags that they were given."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from sol_kernel.api.options import Kind, Option

if TYPE_CHECKING:
    from sol_kernel.api.episode import Episode
    from sol_kernel.api.sol import Sol


def api_options(
    sol: Sol, among: Iterable[Option], value_of: Callable[[str], Any], tests_of: Callable[[str], Any]
) -> Any:
    """The options that have a value, as the API takes them. `tests_of` finds the tests that a flag names."""
    options = {}
    for option in among:
        value = value_of(option.name)
        if value is None:
            continue
        if option.kind is Kind.SOURCE:
            value = tests_of(value)
        elif option.kind is Kind.EPISODE:
            value = sol.episode(value).id
        options[option.name] = value
    return options


async def delegate_or_solve(
    sol: Sol, task: str, flag: Callable[[str], Any], options: Any, on_open: Callable[[Episode], None]
) -> Episode:
    """Any of `--escalate`, `--race` and `--pick` asks for `solve`."""
    replay = not flag("again")
    race = flag("race")
    pick = bool(flag("pick"))
    if race is None and not (flag("escalate") or pick):
        return await sol.delegate(task, replay=replay, **options)
    return await sol.solve(task, race=1 if race is None else race, pick=pick, replay=replay, on_open=on_open, **options)
