"""What stays out of a snapshot, and out of a worker's result."""

from __future__ import annotations

import functools
import json
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from pathspec import GitIgnoreSpec

from sol_kernel.base.masking import Masker, text_of
from sol_kernel.workspace.store import Store
from sol_kernel.workspace.usergit import outer_ignore_files

# Never work, whether or not the project remembered to ignore it.
LITTER = [
    "__pycache__/", "*.pyc", ".pytest_cache/", ".mypy_cache/", ".ruff_cache/", ".hypothesis/", ".tox/", ".nox/",
    ".coverage", ".ipynb_checkpoints/", ".virtual_documents/", ".~*.ipynb", ".jupyter_ystore.db", ".DS_Store",
    "node_modules", ".venv", ".sol-*.new", ".sol-*.old",
]  # fmt: skip

_CREDENTIAL = re.compile(
    r"""(?:^|/)(?:
        \.env(?:[._-].*|rc)? | [^/]*\.env | \.(?:netrc|npmrc|pypirc|pgpass|htpasswd|git-credentials|dockercfg)
      | id_(?:rsa|dsa|ecdsa|ed25519)[^/.]* | [^/]*\.(?:pem|key|p12|pfx|jks|keystore|kdbx|ppk|tfvars|tfstate)
      | (?:[^/]*[._-])?(?:credentials?|secrets?|token|api[_-]?keys?|service[_-]?account|kubeconfig)
        (?:[_-][^/]*(?=\.))?(?:\.(?:json|ya?ml|toml|ini|cfg|conf|txt|csv|properties))?
      | \.(?:ssh|aws|gnupg|kube|docker|secrets)/.*
    )\Z""",
    re.IGNORECASE | re.VERBOSE | re.DOTALL,
)
_TEMPLATE = re.compile(r"[._-](?:example|sample|template|dist)\b", re.IGNORECASE)
_DRIVER = re.compile(
    r"^\s*(?:%(?:re)?load_ext\s+sol_kernel|%%?delegate\b|(?:import|from)\s+[\w, ]*\bsol_kernel\b)", re.MULTILINE
)


def looks_like_credentials(name: str, path: Path, masker: Masker) -> bool:
    if _CREDENTIAL.search(name) and not _TEMPLATE.search(path.name):
        return True
    with path.open("rb") as file:
        return bool(masker.find(text_of(file.read(1 << 16))))


def drives_the_work(path: Path) -> bool:
    """Whether a notebook delegates. It changes at every save, and its outputs quote packets."""
    if b"sol_kernel" not in (data := path.read_bytes()) and b"%delegate" not in data:
        return False
    with suppress(ValueError, LookupError, TypeError):
        cells = json.loads(data)["cells"]
        return any(_DRIVER.search("".join(cell["source"])) for cell in cells if cell["cell_type"] == "code")
    return True  # caught in the middle of a save


def _rules(lines: Iterable[str]) -> GitIgnoreSpec:
    def valid(line: str) -> bool:
        with suppress(ValueError, re.error):  # git passes over a pattern that it cannot read
            GitIgnoreSpec.from_lines([line])
            return True
        return False

    return GitIgnoreSpec.from_lines(filter(valid, lines))


def _parse(data: bytes | None) -> GitIgnoreSpec:
    return _rules((data or b"").decode("utf-8-sig", "surrogateescape").splitlines())


class Ignores:
    """The user's ignore rules, as they stood in the snapshot: a worker's own .gitignore hides nothing."""

    def __init__(self, store: Store, tree: str, checkout: Path, litter: Iterable[str] = ()) -> None:
        self._checkout, self._extra = checkout, litter
        self._inner = functools.cache(lambda folder: _parse(store.contents(tree, f"{folder}.gitignore")))

    @functools.cached_property
    def _litter(self) -> GitIgnoreSpec:
        return _rules([*LITTER, "*.egg-info/", *self._extra])

    @functools.cached_property
    def _outer(self) -> list[tuple[str, GitIgnoreSpec]]:
        files = outer_ignore_files(self._checkout)
        return [(prefix, _parse(path.read_bytes())) for prefix, path in files if os.path.isfile(path)]

    def is_litter(self, path: str) -> bool:
        return self._litter.match_file(path)

    def is_ignored(self, path: str) -> bool:
        """A folder's path ends with a slash. The deepest rule that speaks decides."""
        starts = [0, *(i + 1 for i, char in enumerate(path[:-1]) if char == "/")]
        for start in reversed(starts):
            if (said := self._inner(path[:start]).check_file(path[start:]).include) is not None:
                return said
        for prefix, rules in reversed(self._outer):
            if (said := rules.check_file(prefix + path).include) is not None:
                return said
        return False
