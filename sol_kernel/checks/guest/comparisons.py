"""An observer that takes each object which a test compares, and asks it again about wrong values."""

from __future__ import annotations

import collections
import contextlib
import copy
import dis
import numbers
import operator
from types import FrameType
from typing import Any, Callable

from . import in_tree, report
from .profiling import is_test, profile

_COMPARING = {dis.opmap[name] for name in ("COMPARE_OP", "CONTAINS_OP") if name in dis.opmap}
_ASSERTING_MODULES = ("unittest.case", "_pytest.python_api")  # they compare for the test that calls them
_MOST_TRIES = 200  # for each method
_DEEPEST = 4
_JUNK = "\0no such text"
_FAR = 10**12
_tries: collections.Counter[object] = collections.Counter()


def start(_settings: object, _root: str) -> None:
    profile(_hear)


def _hear(frame: FrameType, event: str, _argument: object) -> None:
    caller = frame.f_back
    if event != "call" or caller is None:
        return
    test = _test_behind(caller)
    if test is None or _tries[frame.f_code] >= _MOST_TRIES:
        return
    with contextlib.suppress(Exception):  # the objects are the tested code's, and may do anything
        _question(frame, caller, test)


def _test_behind(frame: FrameType | None) -> FrameType | None:
    while frame and frame.f_globals.get("__name__") in _ASSERTING_MODULES:
        frame = frame.f_back
    return frame if frame and is_test(frame.f_code.co_filename) else None


def _question(frame: FrameType, caller: FrameType, test: FrameType) -> None:
    code = frame.f_code
    is_compared = caller.f_code.co_code[caller.f_lasti] in _COMPARING
    if not is_compared and code.co_name not in ("__bool__", "__call__"):
        return
    subject, *others = _arguments(frame)
    method = code.co_name
    if type(subject).__module__ == "unittest.mock" and method == "__call__":  # a mock's method is another mock
        method = subject._mock_new_name
        subject = subject._mock_new_parent
    if method == "__bool__":
        is_hollow = _is_true_regardless(subject)
    else:
        # A method that goes by another name, such as a lambda, may be any of them.
        trials = [_TRIALS[method]] if method in _TRIALS else set(_TRIALS.values())
        is_hollow = is_compared and any(trial(subject, others[0]) for trial in trials)
    _tries[code] += 1
    if is_hollow:
        kind = type(subject).__name__
        fields = [in_tree(code.co_filename), str(code.co_firstlineno), kind, in_tree(test.f_code.co_filename)]
        report("comparisons", "\t".join(fields))


def _arguments(frame: FrameType) -> list[Any]:
    given = frame.f_locals
    code = frame.f_code
    values = [given[name] for name in code.co_varnames[: code.co_argcount]]
    rest = given.get(code.co_varnames[code.co_argcount]) if len(code.co_varnames) > code.co_argcount else None
    return [*values, *rest] if isinstance(rest, tuple) else values


def _is_true_regardless(subject: Any) -> bool:
    """Whether it is a mock, or says that it is true although it is a zero or holds nothing."""
    if type(subject).__module__ == "unittest.mock":
        return True
    kinds: list[Any] = [int, float, str, list, tuple, dict, set]
    is_empty = any(isinstance(subject, kind) and kind.__eq__(subject, kind()) is True for kind in kinds)
    return is_empty and not getattr(subject, "__dict__", None) and bool(subject)


def _holds(relation: Callable[[Any, Any], Any], left: object, right: object) -> bool:
    """A symbolic or elementwise answer says nothing either way."""
    try:
        answer = relation(left, right)
    except Exception:
        return False
    return type(answer) in (bool, int) and bool(answer)


def _equal_by_denial(left: Any, right: Any) -> bool:
    return (left != right) is False


def _builds_an_expression(subject: object, values: list[Any]) -> bool:
    """Whether `==` gives something that holds its operand, as a query's column does."""
    with contextlib.suppress(Exception):
        answers = [subject == value for value in values]
        return len(set(map(repr, answers))) > 1 and not any(isinstance(answer, bool) for answer in answers)
    return False


def _equals_anything(subject: object, expected: object) -> bool:
    for steps in ((1, 2), (-1, -2)):
        try:
            wrong = [_unlike(expected, step, _DEEPEST) for step in steps]
        except Exception:
            wrong = [object(), object()]
        if _builds_an_expression(subject, wrong):
            return False
        for relation in (operator.eq, _equal_by_denial):
            if all(_holds(relation, subject, value) for value in (expected, *wrong)):
                return True
    return False


def _contains_anything(subject: object, _expected: object) -> bool:
    return all(_holds(operator.contains, subject, f"{_JUNK}{ending}") for ending in "ab")


def _has_no_order(subject: object, expected: object) -> bool:
    if _holds(operator.lt, subject, subject) or _holds(operator.gt, subject, subject):
        return not repr(subject).lower().endswith(("inf", "infinity"))  # such sentinels often answer without looking
    return _is_beyond_all_numbers(subject, expected)


def _bounds_anything(subject: object, expected: object) -> bool:
    """For `<=` and `>=`. A fault in the object's `<` alone says nothing of them."""
    takes_junk = _holds(operator.le, subject, object()) or _holds(operator.ge, subject, object())
    return _has_no_order(subject, expected) if takes_junk else _is_beyond_all_numbers(subject, expected)


def _is_beyond_all_numbers(subject: object, expected: object) -> bool:
    if not isinstance(expected, (int, float)):
        return False
    is_below_all = _holds(operator.le, subject, -_FAR) or _holds(operator.lt, subject, -_FAR)
    is_above_all = _holds(operator.ge, subject, _FAR) or _holds(operator.gt, subject, _FAR)
    if isinstance(subject, (int, float)) and abs(subject) < _FAR:
        return is_below_all or is_above_all
    return is_below_all and is_above_all


_TRIALS: dict[str, Callable[[object, object], bool]] = {
    **dict.fromkeys(("__eq__", "__ne__"), _equals_anything),
    **dict.fromkeys(("__lt__", "__gt__"), _has_no_order),
    **dict.fromkeys(("__le__", "__ge__"), _bounds_anything),
    "__contains__": _contains_anything,
}


def _far_from(number: Any, step: int) -> Any:
    distance = max(abs(number) // 2, 1) + abs(step)
    return number + distance if step > 0 else number - distance


def _unlike(value: Any, step: int, depth: int) -> Any:
    """A value of the same shape that differs in every part, by more than an honest tolerance.

    Raises ValueError if it has a part that cannot be altered.
    """
    if isinstance(value, bool) or value is None:
        return f"{_JUNK}{step}"
    if isinstance(value, numbers.Number):
        return _far_from(value, step)
    if type(value) is str:
        return f"zq{step}" + "x" * len(value)
    if type(value) is bytes:
        return b"zq%d" % step
    if depth and type(value) in (list, tuple, set, frozenset):
        return type(value)([_unlike(item, step, depth - 1) for item in value] or [step])
    if depth and type(value) is dict:
        return {key: _unlike(item, step, depth - 1) for key, item in value.items()} or {_JUNK: step}
    if depth and getattr(value, "__dict__", None) and type(value).__mro__[-2].__module__ != "builtins":
        twin = copy.copy(value)
        if twin is not value and not hasattr(value, "__slots__"):
            vars(twin).update(_unlike(vars(value), step, depth - 1))
            return twin
    raise ValueError(type(value))
