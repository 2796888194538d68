"""The calls on which old and new code are compared: the user's own, and some that are derived from those."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from sol_kernel.base.codes import RefusalCode
from sol_kernel.base.refusal import Refusal, bad_input
from sol_kernel.base.value import Value
from sol_kernel.live.values.variants import variants

CASES_FILE = "cases.json"
MOST_CALLS = 1000
_MOST_DERIVED_FROM = 3
_TELLING_SPECIAL_METHODS = ("__len__", "__iter__", "__bool__", "__str__", "__repr__", "__call__")
_HOW_TO_GIVE_CALLS = "Give a tuple of arguments for each call, as in same_on=[(df,), (df, 2)], or a Call(df, n=2)."

Step = tuple[str, tuple[Any, ...], dict[str, Any]]


class Call:
    """The arguments of one call, for `same_on`. For a class, `then` adds calls of the instance's methods."""

    def __init__(self, /, *args: Any, **kwargs: Any) -> None:
        self.args = args
        self.kwargs = kwargs
        self.steps: tuple[Step, ...] = ()
        self.typed: str | None = None  # as a magic was given it

    def then(self, method: str, /, *args: Any, **kwargs: Any) -> Call:
        longer = Call(*self.args, **self.kwargs)
        longer.steps = (*self.steps, (method, args, kwargs))
        return longer

    @property
    def values(self) -> list[Any]:
        of_steps = [value for _, args, kwargs in self.steps for value in (*args, *kwargs.values())]
        return [*self.args, *self.kwargs.values(), *of_steps]


class Case(Value, frozen=True, kw_only=True):
    key: str  # names its files
    number: int  # of the user's input, from 1
    how: str = ""  # it was derived from that, such as "shuffled"

    @property
    def is_derived(self) -> bool:
        return bool(self.how)

    @property
    def label(self) -> str:
        return f"input {self.number}, {self.how}" if self.how else f"input {self.number}"


class Cases(Value, frozen=True, kw_only=True):
    """What a rewrite is compared on. It is kept beside the inputs."""

    cases: tuple[Case, ...]
    module: str  # the name under which the code is loaded
    libraries: tuple[str, ...]  # that the inputs need
    public_names: tuple[str, ...]  # of columns and fields, which a worker may be told
    tables: tuple[str, ...]  # the frames and arrays among the globals, which the code must leave as the old code does
    methods: tuple[str, ...]  # of a class: those that are called where a case names none
    never_called: tuple[str, ...]

    @property
    def given(self) -> list[Case]:
        return [case for case in self.cases if not case.is_derived]


def calls_from(same_on: object, code: Callable[..., Any]) -> list[Call]:
    """Raises a Refusal unless `same_on` is a list of calls that fit the code's signature."""
    if not isinstance(same_on, list | tuple) or not same_on:
        raise bad_input("same_on must be a list of the calls to compare on.", _HOW_TO_GIVE_CALLS)
    if len(same_on) > MOST_CALLS:
        problem = f"same_on has {len(same_on):,} calls, over the limit of {MOST_CALLS:,}."
        raise Refusal(RefusalCode.TOO_LARGE, problem, "Give a sample of them.")
    calls = []
    for number, item in enumerate(same_on, 1):
        if not isinstance(item, Call | tuple):
            raise bad_input(f"Input {number} of same_on is a {type(item).__name__}, not a tuple.", _HOW_TO_GIVE_CALLS)
        calls.append(item if isinstance(item, Call) else Call(*item))
        _require_it_fits(calls[-1], code, number)
    return calls


def _require_it_fits(call: Call, code: Callable[..., Any], number: int) -> None:
    if call.steps and not isinstance(code, type):
        raise bad_input(f"Input {number} goes on to call a method.", "Only a class can be compared in that way.")
    for name, _, _ in call.steps:
        if not callable(getattr(code, name, None)):
            raise bad_input(f"Input {number} calls {name!r}, which is no method of the class.", "Name one that is.")
    try:
        inspect.signature(code, follow_wrapped=False).bind(*call.args, **call.kwargs)
    except TypeError as error:
        raise bad_input(f"Input {number} does not fit the signature: {error}.", _HOW_TO_GIVE_CALLS) from None
    except ValueError:  # it has none that Python can read, and its first run will tell
        return


def with_derived(calls: Sequence[Call], code: Callable[..., Any]) -> dict[Case, object]:
    """Each case, with the value that the guest code takes for it. The user's own come first."""
    given: dict[Case, object] = {}
    derived: dict[Case, object] = {}
    sources = 0
    first_in_small = (calls[0].args, calls[0].kwargs)
    for number, call in enumerate(calls, 1):
        given[Case(key=f"given-{number}", number=number)] = (call.args, call.kwargs, call.steps)
        changed = variants(call.args, call.kwargs) if sources < _MOST_DERIVED_FROM else {}
        if changed:
            sources += 1
        if number == 1:
            first_in_small = changed.get("shuffled", first_in_small)
        for how, (args, kwargs) in changed.items():
            case = Case(key=f"derived-{len(derived)}", number=number, how=how)
            derived[case] = (args, kwargs, call.steps)
    # Unless some call leaves out every option, a default could be changed unseen.
    without_options = _without_options(code, *first_in_small)
    if without_options and all(_without_options(code, call.args, call.kwargs) for call in calls):
        case = Case(key=f"derived-{len(derived)}", number=1, how="with default arguments")
        derived[case] = (*without_options, calls[0].steps)
    return given | derived


def _without_options(
    code: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]] | None:
    """The arguments that have no default. None if those are all of them, or if the signature cannot be read."""
    try:
        bound = inspect.signature(code).bind(*args, **kwargs)
    except (TypeError, ValueError):
        return None
    parameters = bound.signature.parameters
    options = [name for name in bound.arguments if parameters[name].default is not inspect.Parameter.empty]
    if not options:
        return None
    named = {name: value for name, value in kwargs.items() if name not in options}
    first_option = min(list(parameters).index(name) for name in options)
    is_positional = list(parameters.values())[first_option].kind is not inspect.Parameter.KEYWORD_ONLY
    return (args[:first_option] if is_positional else args), named


def methods_of(code: object, calls: Iterable[Call]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """A class's public methods that need no argument, and those that none of the calls would reach."""
    methods = dict(_public_methods(code)) if isinstance(code, type) else {}
    without_arguments = tuple(name for name, method in methods.items() if _takes_only_self(method))
    called: set[str] = set()
    for call in calls:
        called.update([name for name, _, _ in call.steps] or without_arguments)
    return without_arguments, tuple(name for name in methods if name not in called and not name.startswith("_"))


def _public_methods(code: type) -> Iterator[tuple[str, Callable[..., Any]]]:
    members: Mapping[str, Any] = vars(code)
    for name, member in members.items():
        is_public = not name.startswith("_") or name in _TELLING_SPECIAL_METHODS
        if is_public and (inspect.isroutine(member) and callable(getattr(code, name))):
            yield name, member


def _takes_only_self(method: Callable[..., Any]) -> bool:
    implicit = () if isinstance(method, staticmethod) else (None,)
    try:
        inspect.signature(getattr(method, "__func__", method)).bind(*implicit)
    except (TypeError, ValueError):
        return False
    return True
