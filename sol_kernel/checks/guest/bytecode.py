"""Spares Python and pytest the compiling of a source that an earlier run compiled. See `checks/bytecode.py`.

It is asked only where they find no bytecode of their own. An entry's name is a digest of all that decides its code,
and the entry starts with a checksum. So a stale one is never found, and a damaged one is passed over.

Each Python of a check loads this file as it starts, so it stands alone, and imports only what is built in.
"""

from __future__ import annotations

import _imp
import _warnings
import builtins
import marshal
import os
import sys
from _blake2 import blake2b
from _io import FileIO
from importlib.machinery import SourceFileLoader

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType
    from typing import Any, Callable

_DIGEST_BYTES = 32
_COMPILE = builtins.compile
_RANGES = (sys._xoptions.get("no_debug_ranges"), os.environ.get("PYTHONNODEBUGRANGES"))
_PYTHON = repr((sys.version, sys.implementation.cache_tag, sys.flags.optimize, _RANGES))


class _WarningSpy:
    """Stands as the pattern of a warning filter. It matches nothing, so each warning goes on as usual."""

    has_heard = False

    def match(self, _text: str) -> None:
        self.has_heard = True


class Cache:
    """Reads the folder `kept`. It writes to the folder `made`, if that is not empty."""

    def __init__(self, kept: str, made: str) -> None:
        self._kept = kept
        self._made = made

    def serve_python(self) -> None:
        original: Any = SourceFileLoader.source_to_code

        def source_to_code(loader: Any, data: Any, path: Any, *more: Any, **named: Any) -> Any:
            is_plain = type(loader) is SourceFileLoader and type(data) is bytes and type(path) is str
            if not is_plain or named.get("_optimize", -1) != -1 or builtins.compile is not _COMPILE:
                return original(loader, data, path, *more, **named)
            key = _key(data, "python")
            code = self._load(key, path)
            if code is None:
                spy = self._listen()
                try:
                    code = original(loader, data, path, *more, **named)
                finally:
                    self._conclude(spy, key, code)
            return code

        # Python then leaves this frame out of a traceback, as it does the rest of an import.
        source_to_code.__code__ = source_to_code.__code__.replace(co_filename=original.__code__.co_filename)
        SourceFileLoader.source_to_code = source_to_code  # type: ignore[assignment]

    def serve_pytest(self, version: str, rewriting: Any) -> None:
        """`rewriting` is the module in which pytest rewrites asserts. A plugin that changes how gets no cache."""
        read_pyc = rewriting._read_pyc
        rewrite_test = rewriting._rewrite_test
        steps = _steps_of(rewriting)

        def key_of(file: Any, config: Any) -> bytes | None:
            source = _read(str(file))
            is_usual = _steps_of(rewriting) == steps and rewriting._rewrite_test is in_use
            if not source or not config or not is_usual:
                return None
            return _key(source, f"pytest {version} {config.getini('enable_assertion_pass_hook')}")

        def read_or_load(file: Any, *more: Any, **named: Any) -> Any:
            code = read_pyc(file, *more, **named)
            if code is not None:
                return code
            hook = sys._getframe(1).f_locals.get("self")
            key = key_of(file, getattr(hook, "config", None))
            return self._load(key, str(file)) if key else None

        def rewrite_and_keep(file: Any, config: Any) -> Any:
            __tracebackhide__ = True
            key = key_of(file, config)
            code = None
            spy = self._listen() if key else None
            try:
                stamp, code = rewrite_test(file, config)
            finally:
                self._conclude(spy, key or b"", code if key == key_of(file, config) else None)
            return stamp, code

        in_use = rewrite_and_keep if self._made else rewrite_test
        rewriting._read_pyc = read_or_load
        rewriting._rewrite_test = in_use

    def compile_ahead(self, folder: str) -> None:
        """Keep the code of a folder's modules, which only other runs import."""
        for name in os.listdir(folder) if self._made else ():
            if name.endswith(".py"):
                path = os.path.join(folder, name)
                SourceFileLoader(name, path).source_to_code(_read(path), path)

    def _load(self, key: bytes, path: str) -> CodeType | None:
        entry = _read(f"{self._kept}/{key.hex()}")
        body = entry[_DIGEST_BYTES:]
        if not body or entry[:_DIGEST_BYTES] != _checksum(key, body):
            return None
        code: CodeType = marshal.loads(body)
        # It was compiled in another workspace.
        _imp._fix_co_filename(code, path)  # type: ignore[attr-defined]
        return code

    def _listen(self) -> _WarningSpy | None:
        """Start to listen for warnings. None if nothing is to be kept."""
        if not self._made or getattr(sys.flags, "context_aware_warnings", False):
            return None
        spy = _WarningSpy()
        _filters().insert(0, ("ignore", spy, Warning, None, 0))
        return spy

    def _conclude(self, spy: _WarningSpy | None, key: bytes, code: CodeType | None) -> None:
        """Code that warned as it compiled is not kept, since in another run the warning may be an error."""
        if not spy:
            return
        listening = ("ignore", spy, Warning, None, 0)
        if listening not in _filters():
            return
        _filters().remove(listening)
        if code is not None and not spy.has_heard:
            body = marshal.dumps(code)
            _write(f"{self._made}/{key.hex()}", _checksum(key, body) + body)


def _steps_of(rewriting: Any) -> list[Callable[..., Any]]:
    methods = filter(callable, vars(rewriting.AssertionRewriter).values())
    return [builtins.compile, rewriting.rewrite_asserts, *methods]


def _filters() -> list[Any]:
    return getattr(sys.modules.get("warnings"), "filters", _warnings.filters)


def _key(source: bytes, compiler: str) -> bytes:
    return blake2b(f"{_PYTHON} {compiler}\0".encode() + source, digest_size=_DIGEST_BYTES).digest()


def _checksum(key: bytes, body: bytes) -> bytes:
    return blake2b(body, key=key, digest_size=_DIGEST_BYTES).digest()


def _read(path: str) -> bytes:
    try:
        with FileIO(path) as file:
            return file.readall()
    except OSError:
        return b""


def _write(path: str, data: bytes) -> None:
    try:
        with FileIO(path, "x") as file:
            file.write(data)
    except OSError:  # another process has written it, or there is no room
        return
