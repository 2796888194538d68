"""Tests that stand in a source file. Such a file is no test file: to put it back would undo the change."""

from __future__ import annotations

import re
from collections.abc import Callable

_RUST_TEST_TARGET = re.compile(r"(?:^|/)(?:tests|benches)/")
_SCRIPT = re.compile(r"\.[cm]?[jt]sx?\Z")
_NAMED_AS_TEST = re.compile(r"[._-](?:test|spec)\.\w+\Z")


def is_rust_module(path: str) -> bool:
    """Whether a file is Rust that belongs to a library or a program, and not to an integration test."""
    above_the_source = re.split(r"(?:^|/)src/", path)[0]
    return path.endswith(".rs") and not _RUST_TEST_TARGET.search(above_the_source)


def has_inline_tests(file: str, text_of: Callable[[str], str]) -> bool:
    """Whether a file that a runner took tests from is Rust's source, or source with vitest's in-source tests."""
    if _SCRIPT.search(file) and not _NAMED_AS_TEST.search(file):
        return "import.meta.vitest" in text_of(file)
    return is_rust_module(file)
