"""Finds the file that holds a Rust test. Cargo prints only its target, and not even that target's package."""

from __future__ import annotations

import functools
import posixpath
import re
import tomllib
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass

from sol_kernel.checks.outcomes import Sources

_HAS_TESTS = re.compile(r"^[ \t]*#\[(?:\w+::)?test\b", re.MULTILINE)
_FILE_IS_OPTIONAL = re.compile(r"^#!\[cfg\((?!test\))", re.MULTILINE)
_TARGET_FOLDERS = {"test": "tests", "bin": "src/bin", "example": "examples", "bench": "benches"}
_NAMES_COMPARED = 20


@dataclass(frozen=True, kw_only=True)
class Target:
    package: str
    folder: str  # the package's
    kind: str  # "lib", or a key of _TARGET_FOLDERS
    name: str  # with `_` for `-`, as in the name of its program
    root: str  # its first file


class Crates:
    def __init__(self, sources: Sources) -> None:
        self._sources = sources
        self._text = functools.cache(sources.text)
        self._last_package = ""
        self._used: set[Target] = set()

    def target_that_ran(self, name: str, root: str | None, tests: Collection[str]) -> Target | None:
        """The target with this name, and with this first file in its package. Ask in the order in which they ran."""
        fitting = [
            target
            for target in self._targets
            if target.name == name and (not root or target.root == posixpath.normpath(f"{target.folder}/{root}"))
        ]

        def unlikeliness(target: Target) -> tuple[int, bool, bool, str]:
            missing = [test for test in list(tests)[:_NAMES_COMPARED] if not self._defines(target, test)]
            return len(missing), target in self._used, target.package < self._last_package, target.package

        if not fitting:
            return None
        target = fitting[0] if len(fitting) == 1 else min(fitting, key=unlikeliness)
        self._used.add(target)
        self._last_package = target.package
        return target

    def target_named(self, package: str, kind: str, name: str | None) -> Target | None:
        for target in self._targets:
            if target.package == package and target.kind == kind and (not name or target.name == as_crate(name)):
                return target
        return None

    def file_of(self, target: Target, test: str) -> str:
        """The file of the innermost module of the test that has one of its own."""
        file = target.root
        folder = posixpath.dirname(file)
        for module in test.split("::")[:-1]:
            folder = posixpath.join(folder, module.removeprefix("r#"))
            file = next((path for path in (f"{folder}.rs", f"{folder}/mod.rs") if path in self._sources.paths), file)
        return file

    def files_with_tests(self, package: str, kind: str, name: str | None) -> list[str]:
        """The test files that cannot run when this target does not compile. Every target needs the library."""
        targets = [target for target in self._targets if target.package == package and target.kind in ("lib", "test")]
        if kind != "lib":
            targets = list(filter(None, [self.target_named(package, kind, name)]))
        files = dict.fromkeys(file for target in targets for file in self._modules(target.root))
        return [file for file in files if _HAS_TESTS.search(self._text(file))]

    def _modules(self, root: str) -> Iterator[str]:
        """A target's files, apart from those that only some builds have."""
        waiting = [(root, posixpath.dirname(root))]
        for file, folder in waiting:  # the list grows as modules are found
            text = self._text(file)
            if _FILE_IS_OPTIONAL.search(text):
                continue
            yield file
            declared = re.findall(r"(?m)^(#\[cfg\((?!test\)).*\s+)?(?:#.*\s+)?(?:pub\S* )?mod (\w+);", text)
            for module in dict.fromkeys(module for condition, module in declared if not condition):
                inner = posixpath.join(folder, module)
                waiting += [(path, inner) for path in (f"{inner}.rs", f"{inner}/mod.rs") if path in self._sources.paths]

    def _defines(self, target: Target, test: str) -> bool:
        return f"fn {test.rpartition('::')[2]}(" in self._text(self.file_of(target, test))

    @functools.cached_property
    def _rust_files(self) -> dict[str, list[str]]:
        """By their folder; a `main.rs` also by the folder above."""
        by_folder: dict[str, list[str]] = {}
        for path in sorted(path for path in self._sources.paths if path.endswith(".rs")):
            folder = posixpath.dirname(path.removesuffix("/main.rs"))
            by_folder.setdefault(folder, []).append(path)
        return by_folder

    @functools.cached_property
    def _targets(self) -> list[Target]:
        targets: list[Target] = []
        for manifest in self._sources.named("Cargo.toml"):
            with suppress(tomllib.TOMLDecodeError, LookupError, TypeError, AttributeError, RecursionError):
                targets += self._targets_of(manifest)
        return [target for target in dict.fromkeys(targets) if target.root in self._sources.paths]

    def _targets_of(self, manifest: str) -> Iterator[Target]:
        tables = tomllib.loads(self._text(manifest))
        package = str(tables["package"]["name"])
        folder = posixpath.dirname(manifest) or "."

        def target(kind: str, name: str, root: str) -> Target:
            return Target(package=package, folder=folder, kind=kind, name=as_crate(name), root=posixpath.normpath(root))

        library = tables.get("lib", {})
        yield target("lib", library.get("name", package), f"{folder}/{library.get('path', 'src/lib.rs')}")
        yield target("bin", package, f"{folder}/src/main.rs")
        for kind, usual_folder in _TARGET_FOLDERS.items():
            for table in tables.get(kind, []):
                if "name" in table:
                    yield target(kind, table["name"], f"{folder}/{table.get('path', 'src/main.rs')}")
            for file in self._rust_files.get(posixpath.normpath(f"{folder}/{usual_folder}"), []):
                yield target(kind, posixpath.basename(file.removesuffix("/main.rs")).removesuffix(".rs"), file)


def as_crate(name: str) -> str:
    return name.replace("-", "_")
