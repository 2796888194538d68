"""Turns a list of rules into a seccomp filter, and installs it."""

from __future__ import annotations

import ctypes
import errno
import os
import struct
from collections.abc import Callable, Iterable
from typing import NamedTuple

from . import linux
from .caller import Caller
from .syscalls import BY_MACHINE, NEWEST_KNOWN, NUMBERS

NEW_LISTENER = 1 << 3
_WAIT_KILLABLE_RECV = 1 << 5  # Linux 5.19: no signal interrupts a call that the supervisor has begun
_SET_MODE_FILTER = 1
_AUDIT_ARCH = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}

_INSTRUCTION = struct.Struct("HBBI")  # an operation, how many to skip if true and if false, and an operand
_LOAD = 0x20
_AND = 0x54
_IF_EQUAL = 0x15
_IF_GREATER = 0x25
_RETURN = 0x06
_NUMBER_OFFSET = 0
_ARCH_OFFSET = 4
_ARGUMENTS_OFFSET = 16
_ARGUMENT_BYTES = 8
_ALL_BITS = 0xFFFFFFFF

ALLOW = 0x7FFF0000
_NOTIFY = 0x7FC00000
_ERRNO = 0x00050000

Instruction = tuple[int, int, int, int]


class Descriptor(NamedTuple):
    """A reply that hands an open file over to the program. The supervisor closes its own."""

    fd: int
    close_on_exec: bool


class Slow(NamedTuple):
    """A reply that may block, and so is worked out in a thread of its own."""

    result: Callable[[], int]


# A handler returns the call's result, or raises OSError. With None the kernel makes the call, and reads its arguments
# anew: so None must be safe whatever the program's memory and descriptors hold by then.
Reply = int | Descriptor | Slow | None
Handler = Callable[[Caller], Reply]


class Argument(NamedTuple):
    """A condition on the lower 32 bits of an argument."""

    position: int
    equals: int
    mask: int = _ALL_BITS


def has_flag(position: int, flag: int) -> Argument:
    return Argument(position, flag, mask=flag)


def lacks_flags(position: int, flags: int) -> Argument:
    return Argument(position, 0, mask=flags)


class Rule:
    """What becomes of a call that meets all the conditions. The first rule that fits decides."""

    def __init__(self, call: str, action: int | Handler, *conditions: Argument) -> None:
        if not any(call in numbers for numbers in BY_MACHINE.values()):
            raise ValueError(f"no number is known for {call}")
        self.call = call
        self.action = action
        self.conditions = conditions


def fail(code: int) -> int:
    """Returns the action that skips a call, and reports this errno."""
    return _ERRNO | code


def install(rules: Iterable[Rule]) -> int:
    """Filter the calls of this thread and of all that it starts. Returns the supervisor's descriptor.

    Calls that no rule fits are allowed, but for 32-bit ones and those newer than any that we know. Raises OSError.
    """
    program = [
        (_LOAD, 0, 0, _ARCH_OFFSET),
        (_IF_EQUAL, 1, 0, _AUDIT_ARCH[os.uname().machine]),
        (_RETURN, 0, 0, fail(errno.ENOSYS)),
        (_LOAD, 0, 0, _NUMBER_OFFSET),
        (_IF_GREATER, 0, 1, NEWEST_KNOWN),  # x32's numbers are above it too
        (_RETURN, 0, 0, fail(errno.ENOSYS)),
    ]
    for rule in rules:
        if rule.call in NUMBERS:  # aarch64 lacks the older calls
            program += _compile(rule)
    program.append((_RETURN, 0, 0, ALLOW))
    code = ctypes.create_string_buffer(b"".join(_INSTRUCTION.pack(*instruction) for instruction in program))
    header = struct.pack("HP", len(program), ctypes.addressof(code))
    try:
        return linux.syscall("seccomp", _SET_MODE_FILTER, NEW_LISTENER | _WAIT_KILLABLE_RECV, header)
    except OSError as error:
        if error.errno != errno.EINVAL:
            raise
    return linux.syscall("seccomp", _SET_MODE_FILTER, NEW_LISTENER, header)


def _compile(rule: Rule) -> list[Instruction]:
    """Built from the end, since a test that fails skips all the rest. The call's number is loaded before and after."""
    rest = [(_RETURN, 0, 0, _NOTIFY if callable(rule.action) else rule.action)]
    for condition in reversed(rule.conditions):
        rest = [
            (_LOAD, 0, 0, _ARGUMENTS_OFFSET + _ARGUMENT_BYTES * condition.position),
            (_AND, 0, 0, condition.mask),
            (_IF_EQUAL, 0, len(rest), condition.equals),
            *rest,
        ]
    if rule.conditions:
        rest.append((_LOAD, 0, 0, _NUMBER_OFFSET))
    return [(_IF_EQUAL, 0, len(rest), NUMBERS[rule.call]), *rest]
