"""Finds the files that tests leave where others could meet them: in the tree, the home and the temp folder."""

from __future__ import annotations

import os
import sys
import time
import zlib
from contextlib import suppress
from typing import Any, Iterator

from . import HOME, read_plan

_WRITING = os.O_WRONLY | os.O_RDWR
_SCRATCH = ("__pycache__", ".pytest_cache", "pytest-cache-files-", ".coverage", ".hypothesis", "pytest-of-")
_NEVER_WALKED = (".git", "node_modules", "site-packages")
_MOST_BYTES_READ = 1 << 20  # of each file
_TICK_NS = 20_000_000  # a file's times may lag the clock by so much
# By audit event: which of its arguments are paths that it changes.
_CHANGED = {
    "os.rename": (0, 1), "os.link": (1,), "os.symlink": (1,), "os.remove": (0,), "os.mkdir": (0,), "os.chmod": (0,),
    "os.truncate": (0,), "sqlite3.connect": (0,),
}  # fmt: skip
_RANDOM_NAMES = ("tempfile.mkstemp", "tempfile.mkdtemp")
_STARTS_A_PROGRAM = ("subprocess.Popen", "os.system", "os.posix_spawn", "os.fork", "os.spawn")

_HOME_FOLDER = os.path.expanduser("~")
_TEMP_FOLDER = os.environ.get("TMPDIR", "/tmp")

_existed: dict[str, bool] = {}  # by each path that was written: whether it was there before
_unguessable: list[str] = []
_programs_began_ns: list[int] = []


def watch() -> None:
    sys.addaudithook(_note)


def _note(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "open":
        if isinstance(arguments[2], int) and arguments[2] & _WRITING:
            _note_a_change(arguments[0])
    elif event in _CHANGED:
        for index in _CHANGED[event]:
            _note_a_change(arguments[index])
    elif event in _RANDOM_NAMES:
        _unguessable.append(os.path.abspath(os.fsdecode(arguments[0])))
    elif event in _STARTS_A_PROGRAM:
        _programs_began_ns.append(time.time_ns())


def _note_a_change(target: object) -> None:
    with suppress(Exception):  # the test's patches of `os` may be in place
        if isinstance(target, (str, bytes, os.PathLike)):
            path = os.path.abspath(os.fsdecode(target))
            if path not in _existed:
                _existed[path] = os.access(path, os.F_OK)


def found() -> Iterator[str]:
    """Yields each with a checksum, under a name that is the same in any run."""
    places = {"": read_plan()["root"], "~/": _HOME_FOLDER, "$TMPDIR/": _TEMP_FOLDER}
    existed = dict(_existed)
    if _programs_began_ns:  # what a program writes raises no event here
        for folder in places.values():
            existed.update(dict.fromkeys(_changed_since(folder, _programs_began_ns[0] - _TICK_NS), False))
    unguessable = tuple(_unguessable)
    for path, was_there in existed.items():
        if path.startswith((*unguessable, os.path.dirname(HOME))) or not (was_there or os.path.lexists(path)):
            continue
        prefix = next((prefix for prefix, folder in places.items() if path.startswith(f"{folder}/")), None)
        name = "" if prefix is None else prefix + path[len(places[prefix]) + 1 :]
        if name and not any(word in name for word in _SCRATCH):
            yield f"{name} {_contents(path)}"


def _changed_since(top: str, since_ns: int) -> Iterator[str]:
    for folder, subfolders, files in os.walk(top):
        subfolders[:] = [name for name in subfolders if not name.startswith((*_NEVER_WALKED, *_SCRATCH))]
        for name in files:
            with suppress(OSError):
                if os.lstat(f"{folder}/{name}").st_ctime_ns > since_ns:
                    yield f"{folder}/{name}"


def _contents(path: str) -> str:
    with suppress(OSError):
        if os.path.isfile(path):
            with open(path, "rb") as file:
                return str(zlib.crc32(file.read(_MOST_BYTES_READ)))
    return "there" if os.path.lexists(path) else "gone"
