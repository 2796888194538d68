"""Writes values to files for the sandbox, with the user's own classes and functions by name."""

from __future__ import annotations

import importlib
import pickle
from collections.abc import Callable
from pathlib import Path, PurePath
from types import FunctionType, ModuleType
from typing import IO, Any

from sol_kernel.base.codes import RefusalCode
from sol_kernel.base.refusal import Refusal, bad_input
from sol_kernel.live.guest.loading import by_name

_PROTOCOL = 5
_LONGEST_REASON = 200
_MEGABYTE = 1_000_000


class Shelf:
    """The pickles of one handover, within one limit."""

    def __init__(self, folder: Path, most_bytes: int, path_of: Callable[[object], str | None]) -> None:
        self._folder = folder
        self._most_bytes = most_bytes
        self.path_of = path_of
        self.size = 0
        self.files: list[Path] = []
        self.module_names: set[str] = set()  # that loading will import
        self.paths: set[str] = set()  # that were met among the values

    def require_room(self, size: int, what: str) -> None:
        if self.size + size > self._most_bytes:
            problem = f"With {what}, the inputs come to more than {self._most_bytes / _MEGABYTE:,g} MB."
            raise Refusal(RefusalCode.TOO_LARGE, problem, "Use a sample, such as df.sample(100_000).")

    def count(self, size: int, what: str) -> None:
        self.require_room(size, what)
        self.size += size

    def put(self, key: str, value: object, what: str) -> list[str]:
        """Return the names in the source that the value needs. Raises a Refusal that calls it `what`."""
        path = self._folder / f"{key}.pickle"
        self.files.append(path)
        with path.open("wb") as file:
            pickler = _Pickler(file, self, what)
            try:
                pickler.dump(value)
            except (Refusal, OSError):
                raise
            except Exception as error:  # an object's own __reduce__ may raise anything
                reason = f"{type(error).__name__}: {str(error)[:_LONGEST_REASON]}"
                problem = f"{what[0].upper()}{what[1:]} cannot be pickled, so no sandbox can have it ({reason})."
                raise bad_input(problem, "Use plain data, and open files and connections inside the code.") from None
            finally:
                pickler.clear_memo()
        return pickler.needs


class _CountingFile:
    def __init__(self, file: IO[bytes], shelf: Shelf, what: str) -> None:
        self._file = file
        self._shelf = shelf
        self._what = what

    def write(self, data: Any) -> int:
        view = data.raw() if isinstance(data, pickle.PickleBuffer) else memoryview(data)
        self._shelf.count(view.nbytes, self._what)
        return self._file.write(view)


class _Pickler(pickle.Pickler):
    def __init__(self, file: IO[bytes], shelf: Shelf, what: str) -> None:
        super().__init__(_CountingFile(file, shelf, what), _PROTOCOL)
        self._shelf = shelf
        self._what = what
        self._ordinary: set[type] = set()
        self.needs: list[str] = []

    def reducer_override(self, value: Any) -> Any:
        if type(value) in self._ordinary or value is by_name:
            return NotImplemented
        if isinstance(value, ModuleType):
            self._shelf.module_names.add(value.__name__)
            return importlib.import_module, (value.__name__,)
        if callable(value):
            if path := self._shelf.path_of(value):
                self.needs.append(path.partition(".")[0])
                return by_name, (path,)
            if isinstance(value, type | FunctionType) or hasattr(value, "__wrapped__"):
                self._shelf.module_names.add(value.__module__)
        elif isinstance(value, PurePath):
            self._shelf.paths.add(str(value))
        elif (size := _least_size(value)) is not None:
            self._shelf.require_room(size, self._what)
        else:
            self._ordinary.add(type(value))
        return NotImplemented


def _least_size(value: Any) -> int | None:
    """Return roughly the bytes of an array or a frame, so that a huge one is refused before any of it is copied."""
    match type(value).__module__.partition(".")[0], type(value).__name__:
        case "numpy", "ndarray":
            return 0 if value.dtype.hasobject else int(value.nbytes)
        case "pandas", "DataFrame":
            return len(value) * sum(dtype.itemsize for dtype in value.dtypes if _is_plain_number(dtype))
        case "polars", "DataFrame" | "Series":
            return int(value.estimated_size())
    return None


def _is_plain_number(dtype: Any) -> bool:
    return type(dtype).__module__.startswith("numpy") and not dtype.hasobject
