"""Tells which of a project's files a name stands for, and whether a name that stands for none was meant as a file."""

from __future__ import annotations

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

# A bare name that ends in one of these is a file, even with no line after it.
_SURE_EXTENSIONS = {
    "py", "pyi", "pyx", "ipynb", "ts", "tsx", "jsx", "mjs", "cjs", "go", "rs", "java", "kt", "scala", "swift", "rb",
    "php", "cpp", "hpp", "cs", "sh", "lua", "jl", "vue", "svelte", "scss", "md", "rst", "txt", "toml", "yaml", "yml",
    "ini",
}  # fmt: skip
# These also end attributes and products, as in `response.json` and Node.js. They need a folder or a line.
_LIKELY_EXTENSIONS = {
    "js", "json", "jsonl", "c", "h", "cc", "r", "m", "pl", "ex", "exs", "hs", "ml", "dart", "sql", "css", "html", "xml",
    "csv", "tsv", "cfg", "conf", "lock", "env", "proto", "tf", "gradle",
}  # fmt: skip
_HOST_ENDINGS = {"com", "org", "net", "io", "dev", "app", "ai", "co", "local", "internal", "test", "example", "prod"}
_NAMES_WITHOUT_EXTENSION = frozenset(("Makefile", "Dockerfile", "Jenkinsfile", "Gemfile", "Rakefile", "justfile"))
_EXTENSION = re.compile(r"[^/]\.([A-Za-z][A-Za-z0-9]{0,9})\Z")
_HOST = re.compile(r"[\w@-]+(?:\.[\w@-]+)+")
_OBJECTS = ("self.", "this.", "cls.")


def extension_of(path: str) -> str:
    """In lower case, without its dot. Empty if there is none, as in a version number."""
    match = _EXTENSION.search(path)
    return match[1].lower() if match else ""


class FileNames:
    """The paths of a snapshot. `roots` are the absolute paths at which a worker may have seen it."""

    def __init__(self, paths: Iterable[str], roots: Iterable[str] = ()) -> None:
        self.paths = frozenset(paths)
        self.roots = sorted((f"{root.rstrip('/')}/" for root in roots), key=len, reverse=True)
        self._top_folders = {path.partition("/")[0] for path in self.paths if "/" in path}
        self._extensions = _SURE_EXTENSIONS | _LIKELY_EXTENSIONS | set(filter(None, map(extension_of, self.paths)))
        self._by_ending: dict[str, list[str]] = defaultdict(list)
        for path in sorted(self.paths):
            parts = path.split("/")
            for first in range(len(parts)):
                self._by_ending["/".join(parts[first:])].append(path)

    def from_the_root(self, written: str) -> str | None:
        """The path as the project's root sees it, or None if it leads elsewhere."""
        path = posixpath.normpath(written)
        for root in self.roots:
            if path.startswith(root):
                return path.removeprefix(root)
        if path.startswith("/") and path[1:] in self.paths:  # as links in a repository's own pages are written
            return path[1:]
        return None if path.startswith(("/", "../", "~/")) else path

    def matching(self, written: str) -> Sequence[str]:
        """The file at this path, or else each whose path ends in it."""
        path = self.from_the_root(written)
        if path is None:
            return ()
        if path in self.paths:
            return (path,)
        starts_at_the_root = written.startswith(("/", "./"))
        return () if starts_at_the_root else self._by_ending.get(path, ())

    def is_meant_as_a_file(self, written: str, *, has_lines: bool, is_quoted: bool) -> bool:
        """False for what only looks like one: a host and its port, a version, `module.attr`, and/or."""
        extension = extension_of(written)
        if self.matching(written):
            is_a_plain_word = not any(mark in written for mark in "./")
            return has_lines or not is_a_plain_word or (is_quoted and written in self.paths)
        if "/" in written:
            return self._is_meant_as_a_path(written, extension, has_lines=has_lines)
        if written.startswith(_OBJECTS) and written.count(".") == 1 and extension not in ("py", "md"):
            return False
        if has_lines:
            is_known = extension in self._extensions and extension not in _HOST_ENDINGS
            return is_known or written in _NAMES_WITHOUT_EXTENSION
        return extension in _SURE_EXTENSIONS or (extension == "js" and is_quoted)

    def _is_meant_as_a_path(self, written: str, extension: str, *, has_lines: bool) -> bool:
        path = self.from_the_root(written)
        if written.endswith("/") or ".../" in written:
            return False
        if path is None:  # without a line, it is more often a route or a file that the program makes
            return has_lines and not written.startswith("//")
        first_folder = path.partition("/")[0]
        if first_folder in self._top_folders:
            return has_lines or extension in self._extensions
        if "/" in path and _HOST.fullmatch(first_folder):
            return False
        return extension in self._extensions or (has_lines and bool(extension))
