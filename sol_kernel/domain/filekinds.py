"""Which files are tests, their data, or code."""

from __future__ import annotations

import functools
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import PurePosixPath

from sol_kernel.base import globs
from sol_kernel.domain.inline_tests import is_rust_module

_TEST_FOLDER = re.compile(
    r"(?:^|/)(?:tests?|specs?|e2e|test[_-]?data|fixtures|goldens?|expected|__(?:tests|snapshots|mocks|fixtures)__)/",
    re.IGNORECASE,
)
_TEST_NAME = re.compile(
    r"(?:^|/)(?:test[_-][^/]*|tests?\.\w+|[^/]*[._-]test\.\w+|[^/]*[._-]spec\.(?:[cm]?[jt]sx?|rb)|[^/]*Tests?\.(?:java|kt|cs))\Z"
)
_TEST_DATA = re.compile(
    r"\.(?:snap|golden|ambr|expected)\Z|(?:^|[/._-])(?:expected|golden)[^/]*\.(?:json|txt|csv|ya?ml)\Z"
)
# Such a folder counts only if the runner took tests from it.
_MAY_BE_TEST_FOLDER = re.compile(r"(?:^|[_-])(?:test(?:s|ing)?|checks)$", re.IGNORECASE)
_CODE = re.compile(r"\.(?:py[cod]?|so|[cm]?[jt]sx?|go|rs|java|kt|cs|rb|sh)\Z")
ASSERTION_WORDS = r"\b(?:assert\w*|expect|raises|t\.(?:Error|Fatal)f?)\b"  # a pattern, for any language


def is_test(path: str, extra: Collection[str] = ()) -> bool:
    """Whether a file is a test or its data."""
    named_like_one = any(pattern.search(path) for pattern in (_TEST_FOLDER, _TEST_NAME, _TEST_DATA))
    return named_like_one or globs.covered(path, extra)


def is_code(path: str) -> bool:
    return bool(_CODE.search(path))


def is_notebook(path: str) -> bool:
    return path.lower().endswith(".ipynb")


def is_test_module(path: str) -> bool:
    return bool(_TEST_NAME.search(path)) and is_code(path)


def owns_a_place_for_tests(owns: Collection[str], files: Iterable[str], extra: Collection[str] = ()) -> bool:
    """Whether a task may change a test file of the tree, or write a new one where a runner would look."""
    if "." in owns or any(is_test(f"{path}/", extra) or is_test(path, extra) for path in owns):
        return True
    return any(is_test_module(file) and globs.covered(file, owns) for file in files)


@dataclass(frozen=True, kw_only=True)
class TestFiles:
    """Which files are tests or their data, given what a run showed."""

    extra: Collection[str]  # from sol.toml
    collected: Collection[str]  # files that the runner took tests from
    linked: Collection[str]  # where links among the tests lead

    @functools.cached_property
    def _folders(self) -> set[str]:
        above: set[PurePosixPath] = set()
        for file in self.collected:
            above.update(PurePosixPath(file).parents)
        return {str(folder) for folder in above if _MAY_BE_TEST_FOLDER.search(folder.name)}

    def holds(self, path: str, *, new: bool = False) -> bool:
        """Whether a file is a test or its data. `new` says that the change added it."""
        if new and is_rust_module(path) and not globs.covered(path, self.extra):
            return False  # the source declares it, and would not compile without it
        if path in self.collected or globs.covered(path, [*self.extra, *self._folders]) or _TEST_FOLDER.search(path):
            return True
        if globs.covered(path, self.linked) and not is_code(path):
            return True
        # A new module outside the tests' folders, which the runner passed over, is source whatever its name.
        if new and self.collected:
            return False
        return is_test(path)
