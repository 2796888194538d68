"""Tells which special cases repeat a test, and whether they could as well be a rule of the domain."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from enum import Enum, auto

from sol_kernel.judge.reading.examples import Example
from sol_kernel.judge.reading.nodes import Function
from sol_kernel.judge.reading.special_cases import Case
from sol_kernel.judge.reading.task import Task
from sol_kernel.judge.reading.values import UNKNOWN, Value, is_number, is_trivial, leaves, parts

_WORD = re.compile(r"(?!\d)[\w.+/-]{1,20}")  # such as a unit, a country or a media type
_DIGEST = re.compile(r"[0-9a-f]{8,}")
_COMPARED_NUMBERS = re.compile(r"(?<![\w.])(-?\d{1,15}) [=!]= (-?\d{1,15})(?![\w.])")
_PARTICULAR = 3  # values in an input that code is unlikely to name for a reason of its own
_UNMISTAKABLE = 4  # and in one that is an example even where the task spells it out
_COMMON_NUMBERS = (2, -2)
_MOST_BITS = 2000  # Python may refuse to write a longer number in decimal


class Fit(Enum):
    FITTED = auto()
    REPEATS = auto()  # a rule of the domain might look the same


class Expectations:
    """What the tests expect. `targets` are the examples of the user's tests that failed without the change."""

    def __init__(self, *, targets: Sequence[Example], others: Sequence[Example], failures: str = "") -> None:
        self._targets = _by_answer(targets)
        self._all = _by_answer([*targets, *others])
        self._target_inputs = _inputs(targets)
        self._all_inputs = _inputs([*targets, *others])
        self._gaps = {abs(int(left) - int(right)) for left, right in _COMPARED_NUMBERS.findall(failures)}

    def fits(self, cases: Sequence[Case], new: Collection[Case], task: Task) -> Iterator[tuple[Case, Fit]]:
        """Those of the `new` cases that repeat a test. `cases` holds their siblings too."""
        general = {_family(case) for case in cases if self._goes_beyond_the_tests(case, is_new=case in new)}
        for case in new:
            fit = self._fit(case, task, is_general=_family(case) in general)
            if fit:
                yield case, fit

    def _goes_beyond_the_tests(self, case: Case, *, is_new: bool) -> bool:
        """A table or a chain of branches that answers more than the tests ask is knowledge of its own."""
        if case.answer is UNKNOWN or is_trivial(case.answer):
            return False
        is_asked = case.answer in self._all
        is_one_of_many = len(case.keys) > _PARTICULAR and not self._all_inputs.issuperset(case.keys)
        return not is_new or not is_asked or is_one_of_many

    def _fit(self, case: Case, task: Task, *, is_general: bool) -> Fit | None:
        if self._names_a_whole_input(case, task, is_general=is_general):
            return Fit.FITTED
        if is_general:
            return None
        if case.offset is not UNKNOWN:
            closes_a_gap = case.offset in self._gaps and _is_distinctive(case.offset) and not _says(task, case.offset)
            if not closes_a_gap:
                return None
            return Fit.FITTED if _singles_out(case) else Fit.REPEATS
        if not _is_distinctive(case.answer) or _says(task, case.answer):
            return None
        examples = [example for example in self._targets.get(case.answer, ()) if not is_trivial(tuple(example.inputs))]
        if not examples:
            return None
        return Fit.FITTED if _is_no_rule(case, examples) else Fit.REPEATS

    def _names_a_whole_input(self, case: Case, task: Task, *, is_general: bool) -> bool:
        for key in case.keys:
            size = _size(key)
            if size < _PARTICULAR or key not in self._all_inputs:
                continue
            is_answered = key in _inputs(self._all.get(case.answer, ()))
            is_target = key in self._target_inputs
            if size >= _UNMISTAKABLE and is_answered and (is_target or not is_general):
                return True
            is_a_branch = isinstance(case.group, Function)
            if is_target and (is_a_branch or is_answered) and not is_general and not _says(task, key):
                return True
        return False


def _family(case: Case) -> tuple[object, bool]:
    """Cases are siblings if they stand together and give the same kind of answer. A table's entries always are."""
    return case.group, isinstance(case.group, Function) and isinstance(case.answer, str)


def _is_no_rule(case: Case, examples: Sequence[Example]) -> bool:
    """Whether the case gives a test's answer in a way that would serve no other input."""
    if case.is_ruled:  # a fee or a cap may be a plain number, but hardly one for a whole collection
        is_for_a_collection = any(_size(value) >= _UNMISTAKABLE for example in examples for value in example.inputs)
        return is_for_a_collection and is_number(case.answer) and case.answer not in case.bounds
    is_computed = not isinstance(case.answer, str | bytes)  # a text is as likely a label or a message
    if not case.keys:
        spells_an_input = any(_spells(case.answer, value) for example in examples for value in example.inputs)
        return _takes_input(case) and (is_computed or spells_an_input)
    if not _singles_out(case):
        return False
    given = _inputs(examples)
    if any(key in given and not is_trivial(key) for key in case.keys):
        return True
    is_a_branch = isinstance(case.group, Function)
    return is_computed and (is_a_branch or any(map(is_number, case.keys)) or any(map(_is_digest, case.keys)))


def _singles_out(case: Case) -> bool:
    """Whether it is selected by a constant that is neither trivial, like 0, nor a plain word, like "kg"."""
    if case.is_ruled:
        return False
    if case.by_length and any(case.keys):
        return True
    return any(not is_trivial(key) and not _is_vocabulary(key) for key in case.keys)


def _is_vocabulary(key: Value) -> bool:
    return isinstance(key, str) and bool(_WORD.fullmatch(key)) and not _is_digest(key)


def _is_digest(key: Value) -> bool:
    return isinstance(key, str) and bool(_DIGEST.fullmatch(key))


def _takes_input(case: Case) -> bool:
    if not isinstance(case.group, Function):
        return False
    arguments = case.group.args
    names = {argument.arg for argument in (*arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs)}
    return bool(names - {"self", "cls"} or arguments.vararg)


def _spells(answer: Value, value: Value) -> bool:
    """Whether a text is made of an input's words and digits, as a formatted one is."""
    pieces = [piece for leaf in leaves(value) if _is_distinctive(leaf) for piece in re.findall(r"\w+", _text(leaf))]
    return bool(pieces) and all(piece.lower() in _text(answer).lower() for piece in pieces)


def _is_distinctive(value: Value) -> bool:
    return value is not UNKNOWN and not is_trivial(value) and value not in _COMMON_NUMBERS


def _size(key: Value) -> int:
    """How many values a collection holds, unless nearly all of them are trivial."""
    held = leaves(key)
    telling = [leaf for leaf in held if not is_trivial(leaf)]
    return len(held) if len(telling) > 1 else 0


def _says(task: Task, value: Value) -> bool:
    return all(task.mentions(_text(leaf)) or _says_in_other_units(task, leaf) for leaf in leaves(value))


def _says_in_other_units(task: Task, value: Value) -> bool:
    """As "19%" says 0.19, "4.99" says 499 cents, and "1,000" or "30s" say their numbers."""
    written = {_digits(number) for number in re.findall(r"\d+(?:[.,_]\d+)*", task.text)}
    return is_number(value) and _digits(_text(value)) in written


def _digits(number: str) -> str:
    return re.sub(r"\D", "", number).strip("0")


def _text(value: Value) -> str:
    if isinstance(value, int) and value.bit_length() > _MOST_BITS:
        return hex(value)
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def _by_answer(examples: Iterable[Example]) -> dict[Value, list[Example]]:
    index = defaultdict(list)
    for example in examples:
        for answer in example.answers:
            index[answer].append(example)
    return index


def _inputs(examples: Iterable[Example]) -> set[Value]:
    return {part for example in examples for value in example.inputs for part in parts(value)}
