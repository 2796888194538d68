"""The imports that a change adds, and whether reading alone shows that they will resolve."""

from __future__ import annotations

import ast
import functools
import re
import sys
import sysconfig
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from sol_kernel.judge.reading.code import Code
from sol_kernel.judge.reading.nodes import bound_by, last_name, unguarded

_MODULE_FILE = re.compile(r"(?P<stem>.*?[^/.]+)(?:\.[\w-]+)?\.(?:py|pyi|pyx|so|pyd|c|cpp|rs|proto)$")
_GETS_NAMES_UNSEEN = re.compile(r"import\s+\*|__getattr__|globals\(\)|sys\.modules|\bexec\(|__path__")
_MAKES_MODULES = re.compile(r"sys\.modules|meta_path|__path__")
_MAY_IMPORT = (ast.Import, ast.ImportFrom, ast.Call, ast.Attribute)
_DIFFER_BY_SYSTEM = re.compile(
    r"os|sys|signal|socket|subprocess|ctypes|select|errno|asyncio|time|stat|mmap|fcntl|termios|resource|ssl|locale"
    r"|builtins|curses"
)
_GENERATED = re.compile(r"(?:\b_+version_*|_pb2(?:_grpc)?)$")  # by a build, which the check may skip
_DOTTED = re.compile(r"\w+(?:\.\w+)*")


class Import(NamedTuple):
    module: str  # absolute
    name: str = ""  # what is taken from it

    @property
    def package(self) -> str:
        return self.module.partition(".")[0]


class Modules:
    """The modules of a tree. Any folder that is not itself a package may be on the import path."""

    def __init__(self, paths: Collection[str], read: Callable[[str], str]) -> None:
        self._read = read
        self._packages = {path.removesuffix("/__init__.py") for path in paths if path.endswith("/__init__.py")}
        self._files: dict[str, list[str]] = defaultdict(list)
        self._folders: set[str] = set()
        for path in paths:
            for name in self.names_of(path):
                self._files[name].append(path)
                steps = name.split(".")
                self._folders.update(".".join(steps[:end]) for end in range(1, len(steps)))

    def names_of(self, path: str) -> list[str]:
        """From the longest to the shortest."""
        module = _MODULE_FILE.match(path)
        steps = module["stem"].removesuffix("/__init__").split("/") if module else []
        return [".".join(steps[at:]) for at in range(len(steps)) if "/".join(steps[:at]) not in self._packages]

    def has(self, module: str) -> bool:
        return module in self._files or module in self._folders

    def resolves(self, wanted: Import) -> bool:
        if not self.has(wanted.module):
            parent = wanted.module.rpartition(".")[0]
            return self.has(parent) and bool(_GENERATED.search(wanted.module) or self._may_make_modules(parent))
        if not wanted.name or self.has(f"{wanted.module}.{wanted.name}"):
            return True
        paths = self._files.get(wanted.module, [])
        return any(not path.endswith(".py") or _may_define(self._read(path), wanted.name) for path in paths)

    def _may_make_modules(self, module: str) -> bool:
        return any(_MAKES_MODULES.search(self._read(path)) for path in self._files.get(module, []))


def _may_define(text: str, name: str) -> bool:
    code = re.sub(r"(?m)^\s*#.*", "", text)
    return bool(_GETS_NAMES_UNSEEN.search(code) or re.search(rf"\b{re.escape(name)}\b", code))


def imports_among(nodes: Iterable[ast.AST], package: str = "") -> Iterator[tuple[Import, ast.stmt | ast.expr]]:
    """`package` is the one that relative imports start from. Without it, they are left out."""
    for node in nodes:
        match node:
            case ast.Import():
                yield from ((Import(alias.name), node) for alias in node.names)
            case ast.ImportFrom():
                steps = package.split(".") if package and node.level else []
                if node.level <= len(steps):
                    module = ".".join(filter(None, [*steps[: len(steps) - node.level + 1], node.module]))
                    yield from ((Import(module, alias.name.strip("*")), node) for alias in node.names)
            case ast.Call(args=[ast.Constant(value=str(module)), *_]):
                if last_name(node) in ("import_module", "__import__") and _DOTTED.fullmatch(module):
                    yield Import(module), node


def added_imports(code: Code, package: str) -> dict[Import, int]:
    """The unguarded ones that the file did not have, with their lines."""
    written = [node for node in code.touched if isinstance(node, _MAY_IMPORT)]
    found = [*imports_among(written, package), *_standard_parts(code.module, written)]
    if not found:
        return {}
    known = {wanted for wanted, _ in imports_among(ast.walk(code.old_module), package)}
    needed = set(unguarded(code.module))
    return {wanted: node.lineno for wanted, node in found if node in needed and wanted not in known}


def _standard_parts(module: ast.Module, nodes: Sequence[ast.AST]) -> Iterator[tuple[Import, ast.expr]]:
    """The uses such as `math.floor` of names that this kernel's standard library does not have."""
    is_only_a_module = functools.cache(functools.partial(_is_only_a_module, module))
    for node in nodes:
        match node:
            case ast.Attribute(value=ast.Name(id=name), ctx=ast.Load()) if is_standard(name):
                wanted = Import(name, node.attr)
                is_portable = not _DIFFER_BY_SYSTEM.fullmatch(name) and not node.attr.startswith("_")
                if is_portable and not is_in_the_standard_library(wanted) and is_only_a_module(name):
                    yield wanted, node


def _is_only_a_module(module: ast.Module, name: str) -> bool:
    """Whether nothing but `import name` gives the name a meaning, or sets anything on it."""
    is_imported = False
    for node in ast.walk(module):
        match node:
            case ast.Import() if any(alias.name == name and not alias.asname for alias in node.names):
                is_imported = True
            case ast.stmt() if name in bound_by(node):
                return False
            case ast.arg(arg=given) | ast.Name(id=given, ctx=ast.Store()) if given == name:
                return False
            case ast.Attribute(value=ast.Name(id=given), ctx=ast.Store()) if given == name:
                return False
    return is_imported


def is_standard(module: str) -> bool:
    return module.partition(".")[0] in sys.stdlib_module_names


def is_in_the_standard_library(wanted: Import) -> bool:
    """Going by this kernel's own. It imports nothing, since importing can have effects."""
    loaded = sys.modules.get(wanted.module)
    if loaded and (not wanted.name or wanted.name in vars(loaded)):
        return True
    if not wanted.name and "." not in wanted.module:
        return True
    location = Path(sysconfig.get_path("stdlib"), *wanted.module.split("."))
    if wanted.name and ((location / wanted.name).is_dir() or (location / f"{wanted.name}.py").is_file()):
        return True
    source = next((path for path in (location / "__init__.py", location.with_suffix(".py")) if path.is_file()), None)
    if not source:  # it is written in C, or is for another system
        return not loaded and "." not in wanted.module
    text = source.read_text(encoding="utf-8", errors="replace")
    if loaded:  # then the name is at most for another system
        return bool(re.search(rf"(?m)^\s+(?:def |class )?{re.escape(wanted.name)}\b ?[=(]", text))
    return not wanted.name or _may_define(text, wanted.name)
