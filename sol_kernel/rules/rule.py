"""Makes a rule of a function: checks that it can be called, names it, and takes a hash of its source."""

from __future__ import annotations

import functools
import inspect
import re
import textwrap
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePath
from types import CodeType
from typing import Any

from sol_kernel.base import disk
from sol_kernel.base.refusal import bad_input
from sol_kernel.domain.rules import RuleKind, RuleMark

Function = Callable[..., Any]

_PARAMETERS = {RuleKind.PREFLIGHT: ("spec",), RuleKind.ROUTE: ("spec", "models"), RuleKind.VERDICT: ("change",)}
_NAME = re.compile(r"\w[\w.-]{0,99}")
_OUR_DECORATOR = re.compile(r"(?m)^@[\w.]*on_(?:preflight|route|verdict)\b.*\n")
_PLAIN_TYPES = (str, bytes, int, float, type(None), PurePath, re.Pattern)
_HASH_LENGTH = 16
_HASH_LENGTH_IN_A_NAME = 6
_DEEPEST_VALUE = 4


@dataclass(frozen=True, repr=False, kw_only=True)
class Rule:
    mark: RuleMark
    function: Function
    module: Path | None = None  # the file that config.toml names, if the rule is from there

    @property
    def name(self) -> str:
        return self.mark.name

    @property
    def kind(self) -> RuleKind:
        return self.mark.kind

    @property
    def source_hash(self) -> str:
        return self.mark.source_hash

    def __repr__(self) -> str:
        where = f", from {self.module}" if self.module else ""
        return f"rule {self.name}: on_{self.kind} ({self.source_hash}{where})"


def make_rule(kind: RuleKind, function: Function, name: str | None = None) -> Rule:
    """Raises a Refusal if the function cannot be called as this kind of rule, or the name is unfit."""
    _require_callable(kind, function)
    source_hash = disk.digest(_described(function))[:_HASH_LENGTH]
    name = _name_of(function, source_hash) if name is None else name
    if not isinstance(name, str) or not _NAME.fullmatch(name.strip()):
        raise bad_input(f"A rule cannot be named {name!r}.", "Give name= up to 100 letters, digits, dots and dashes.")
    return Rule(mark=RuleMark(kind=kind, name=name.strip(), source_hash=source_hash), function=function)


def _require_callable(kind: RuleKind, function: object) -> None:
    parameters = _PARAMETERS[kind]
    remedy = f"Write it as `def my_rule({', '.join(parameters)})`."
    if not callable(function) or inspect.isclass(function):
        raise bad_input(f"on_{kind} takes a function, not a {type(function).__name__}.", remedy)
    try:
        inspect.signature(function, follow_wrapped=False).bind(*parameters)
    except TypeError as error:
        raise bad_input(f"on_{kind} cannot call that function: {error}.", remedy) from None
    except ValueError:  # a function in C may not say what it takes
        return


def _name_of(function: Function, source_hash: str) -> str:
    """What has no name of its own is named by its hash too, so that two of them do not replace each other."""
    own = getattr(function, "__name__", None)
    if own and own != "<lambda>" and not inspect.ismethod(function):
        return str(own)
    inner = function.func if isinstance(function, functools.partial) else function
    stem = getattr(inner, "__name__", type(inner).__name__).strip("<>")
    return f"{stem}_{source_hash[:_HASH_LENGTH_IN_A_NAME]}"


def _described(function: Any) -> list[object]:
    """The source, with the plain values that were bound to it."""
    if isinstance(function, functools.partial):
        return [_described(function.func), _plain(function.args), _plain(function.keywords)]
    if inspect.ismethod(function):
        return [_described(function.__func__), _plain(getattr(function.__self__, "__dict__", None))]
    function = inspect.unwrap(function)
    if inspect.isfunction(function):
        bound = [function.__defaults__, function.__kwdefaults__]
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # not yet assigned
                bound.append(cell.cell_contents)
        return [_source(function.__code__) or _plain(function.__code__), _plain(bound)]
    if inspect.ismethod(function.__call__):
        return _described(function.__call__)
    return [getattr(function, "__qualname__", type(function).__qualname__)]


def _source(code: CodeType) -> str:
    """Empty where Python kept none, as after `exec`, and for a lambda, whose line holds more than itself."""
    if code.co_filename == "<string>":  # any source under this name is that of `python -c`
        return ""
    try:
        source = textwrap.dedent(inspect.getsource(code))
    except Exception:  # the file may since have become anything
        return ""
    return _OUR_DECORATOR.sub("", source).strip() if re.search(rf"\bdef\s+{re.escape(code.co_name)}\b", source) else ""


def _plain(value: object, depth: int = 0) -> str:
    """Text that is the same in every process. Of an object that is not plain data, it holds only the type."""
    if isinstance(value, _PLAIN_TYPES):
        return ascii(value)
    if isinstance(value, CodeType):
        return ascii([value.co_code, value.co_names, [_plain(constant) for constant in value.co_consts]])
    if depth < _DEEPEST_VALUE and isinstance(value, dict | list | tuple | set | frozenset):
        items = [_plain(item, depth + 1) for item in (value.items() if isinstance(value, dict) else value)]
        return f"[{', '.join(sorted(items) if isinstance(value, set | frozenset) else items)}]"
    return type(value).__qualname__
