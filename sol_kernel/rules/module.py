"""Loads the module of rules that config.toml names: once in a process, and again when its file changes."""

from __future__ import annotations

import importlib.util
import inspect
import os
import sys
import threading
from dataclasses import dataclass, field, replace
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType

from sol_kernel.base import disk
from sol_kernel.base.codes import RefusalCode
from sol_kernel.base.fence import Fence
from sol_kernel.base.masking import Masker
from sol_kernel.base.refusal import Refusal
from sol_kernel.domain.rules import RuleKind
from sol_kernel.rules import imports, printing
from sol_kernel.rules.rule import Rule, make_rule
from sol_kernel.rules.tracebacks import bounded, traceback_of

_PRIVATE_NAME = "sol_kernel_rules_"


@dataclass(kw_only=True)
class _Version:
    """One content of the file."""

    file: Path
    source: bytes
    rules: dict[tuple[RuleKind, str], Rule] = field(default_factory=dict)
    is_loaded: bool = False
    lock: threading.Lock = field(default_factory=threading.Lock)


_versions: dict[Path, _Version] = {}
# Declared by the modules that a file imports. Python runs those only once, so these outlast a change of the file.
_imported: dict[Path, list[Rule]] = {}
_loading: dict[int, _Version] = {}  # by thread. A context variable would pass on to work that the module starts


def declare(rule: Rule) -> bool:
    """Give the rule to the module that is being loaded. Returns False if none is."""
    version = _loading.get(threading.get_ident())
    if not version:
        return False
    rule = replace(rule, module=version.file)
    version.rules[rule.mark.key] = rule
    frame = inspect.currentframe()
    while frame and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    if frame and frame.f_code.co_filename != str(version.file):
        _imported.setdefault(version.file, []).append(rule)
    return True


def rules_in(named: str, config: Path, checkout: Path) -> tuple[Rule, ...]:
    """The rules of a file or a dotted name. Raises a Refusal, with the traceback, if it cannot be loaded."""
    if version := _loading.get(threading.get_ident()):  # the module itself asks
        return tuple(version.rules.values())
    try:
        file, name = _located(named, config, checkout)
        source = file.read_bytes()
        version = _versions.setdefault(file, _Version(file=file, source=source))
        if version.source != source:
            version = _versions[file] = _Version(file=file, source=source)
        with version.lock:
            if not version.is_loaded:
                _load(version, name, checkout)
        return tuple(version.rules.values())
    except KeyboardInterrupt:
        raise
    except _Unfit as unfit:
        raise Refusal(RefusalCode.CONFIG_INVALID, f"{config}: rules names {named!r}, {unfit}.", unfit.remedy) from None
    except BaseException as error:
        problem = f"{config}: rules names {named!r}, which could not be loaded."
        fenced = Fence().around(bounded(traceback_of(error), Masker()))
        raise Refusal(RefusalCode.CONFIG_INVALID, problem, "Fix that module.", fenced) from None


class _Unfit(Exception):
    def __init__(self, problem: str, remedy: str) -> None:
        super().__init__(problem)
        self.remedy = remedy


def _located(named: str, config: Path, checkout: Path) -> tuple[Path, str]:
    """The module's file, and its name in `sys.modules`."""
    is_dotted = all(part.isidentifier() for part in named.split(".")) and not named.casefold().endswith(".py")
    if not is_dotted:
        file = (config.parent / os.path.expanduser(named)).resolve()
        if not file.is_file():
            raise _Unfit(f"but there is no file {file}", "Give a path from the folder of config.toml, or a full one.")
        return file, f"{_PRIVATE_NAME}{disk.digest(str(file))[:8]}"
    with imports.outside_of(checkout, folder=config.parent), printing.to_the_log():
        spec = importlib.util.find_spec(named)
    if not spec or not spec.origin or not spec.origin.endswith(".py"):
        raise _Unfit("which is no module of this Python", "Install it, or give the path of its file.")
    if imports.is_the_projects(Path(spec.origin), checkout):
        raise _Unfit("which leads into the project", "Keep rules outside it, where no change can rewrite them.")
    return Path(spec.origin), named


def _load(version: _Version, name: str, checkout: Path) -> None:
    file = version.file
    spec = importlib.util.spec_from_file_location(name, file, loader=SourceFileLoader(name, str(file)))
    assert spec
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    version.rules = {rule.mark.key: rule for rule in _imported.get(file, ())}
    _loading[threading.get_ident()] = version
    try:
        with imports.outside_of(checkout, folder=file.parent), printing.to_the_log():
            # Not through the loader, whose bytecode cache misses an edit within the same second.
            exec(compile(version.source, str(file), "exec", dont_inherit=True), vars(module))
        _declare_by_name(version, module)
    except BaseException:
        sys.modules.pop(name, None)
        raise
    finally:
        del _loading[threading.get_ident()]
    version.is_loaded = True


def _declare_by_name(version: _Version, module: ModuleType) -> None:
    """A function that is itself called on_verdict, say, needs no decorator."""
    functions = {name: value for name, value in vars(module).items() if inspect.isfunction(value)}
    for kind in RuleKind:
        function = functions.get(f"on_{kind}")
        if function and all(rule.function is not function for rule in version.rules.values()):
            rule = replace(make_rule(kind, function, f"on_{kind}"), module=version.file)
            version.rules[rule.mark.key] = rule
    if not version.rules and any(function.__module__ == module.__name__ for function in functions.values()):
        remedy = "Decorate them with on_preflight, on_route or on_verdict, from sol_kernel.rules."
        raise _Unfit("none of whose functions is a rule", remedy)
