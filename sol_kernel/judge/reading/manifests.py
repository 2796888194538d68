"""The packages that a project says it depends on."""

from __future__ import annotations

import re
import tomllib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

_MANIFEST = re.compile(
    r"(?:^|/)(?:pyproject\.toml|setup\.(?:py|cfg)|Pipfile|tox\.ini|environment\.ya?ml"
    r"|[^/]*requirements[^/]*\.(?:txt|in)|requirements/[^/]+\.(?:txt|in))$"
)
_MOST_MANIFESTS = 50
_NAME = re.compile(r"[A-Za-z0-9][\w.-]*")
_LISTED = re.compile(r"install_requires\s*=\s*(?:\[(?P<code>[^\]]*)|(?P<settings>.*(?:\n[ \t]+.*)*))")
_AFFIX = re.compile(r"^(?:python|py|django|flask)_?|_?(?:python|py|binary|headless)$")
# Well-known packages that are imported under quite another name.
_DISTRIBUTED_AS = {
    "attr": "attrs",
    "bs4": "beautifulsoup4",
    "crypto": "pycryptodome",
    "cv2": "opencv",
    "fitz": "pymupdf",
    "mysqldb": "mysqlclient",
    "pil": "pillow",
    "pkg_resources": "setuptools",
    "rest_framework": "djangorestframework",
    "skimage": "scikit_image",
    "sklearn": "scikit_learn",
}


@dataclass(frozen=True, kw_only=True)
class Declared:
    required: frozenset[str]  # wherever the project runs
    mentioned: frozenset[str]  # in any way, as an extra too

    def requires(self, module: str) -> bool:
        return not self.required.isdisjoint(_spellings(module))

    def mentions(self, module: str) -> bool:
        """Generous: `google` counts for `google-cloud-storage`."""
        spellings = _spellings(module)
        return any(name in spellings or name.partition("_")[0] in spellings for name in self.mentioned)


def declared_in(paths: Iterable[str], read: Callable[[str], str]) -> Declared:
    required: list[str] = []
    mentioned: list[str] = []
    for path in [path for path in paths if _MANIFEST.search(path)][:_MOST_MANIFESTS]:
        text = re.sub(r"(?m)^\s*#.*", "", read(path).removeprefix("\ufeff"))
        mentioned += _NAME.findall(text)
        for requirement in _requirements(path, text):
            name = _NAME.match(requirement.strip())
            if name and ";" not in requirement:  # a marker limits it to some systems
                required.append(name[0])
    return Declared(required=_with_short_forms(required), mentioned=_with_short_forms(mentioned))


def _requirements(path: str, text: str) -> Iterator[str]:
    if path.endswith("pyproject.toml"):
        yield from _of_pyproject(text)
    elif path.endswith(("setup.py", "setup.cfg")):
        for listed in _LISTED.finditer(text):
            yield from re.findall(r"""["']([^"']+)["']""", listed["code"] or "")
            yield from (listed["settings"] or "").splitlines() if path.endswith(".cfg") else ()
    elif path.endswith((".txt", ".in")) and not re.search(r"doc|optional|extra", path):
        yield from text.splitlines()


def _of_pyproject(text: str) -> Iterator[str]:
    try:
        settings = tomllib.loads(text)
    except ValueError:
        return
    listed = _at(settings, "project", "dependencies")
    if isinstance(listed, list):
        yield from map(str, listed)
    table = _at(settings, "tool", "poetry", "dependencies")
    if isinstance(table, dict):
        yield from (name for name, terms in table.items() if not _at(terms, "optional"))


def _at(table: Any, *keys: str) -> Any:
    for key in keys:
        table = table.get(key) if isinstance(table, dict) else None
    return table


def _with_short_forms(names: Iterable[str]) -> frozenset[str]:
    plain = {re.sub(r"[-.]", "_", name.lower()) for name in names}
    return frozenset(plain | {_AFFIX.sub("", name) for name in plain})


def _spellings(module: str) -> set[str]:
    name = module.partition(".")[0].lower()
    return {name, _DISTRIBUTED_AS.get(name, name)}
