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

from sol_kernel.base import disk
from sol_kernel.base.masking import Masker, text_of
from sol_kernel.domain.trees import REVIEW_PAGE_MARKS
from sol_kernel.workspace.store import Store
from sol_kernel.workspace.usergit import IgnoreFile, outer_ignore_files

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
    r"""^\s*(?:
        %(?:re)?load_ext\s+sol_kernel | %%?(?:delegate|judge|accept|draft|ask)\b
        | (?:import|from)\s+[\w, ]*\bsol_kernel\b
    )""",
    re.MULTILINE | re.VERBOSE,
)
_DRIVER_WORDS = (b"sol_kernel", b"%delegate", b"%judge", b"%%accept", b"%%draft", b"%ask")


_BYTES_SEARCHED_FOR_A_TITLE = 1024
_BYTES_SEARCHED_FOR_SECRETS = 64 * 1024


def is_named_like_credentials(name: str) -> bool:
    return bool(_CREDENTIAL.search(name)) and not _TEMPLATE.search(os.path.basename(name))


def looks_like_credentials(name: str, path: Path, masker: Masker) -> bool:
    """Return whether the file is named like one that holds credentials, or has a secret near its start."""
    if is_named_like_credentials(name):
        return True
    with path.open("rb") as file:
        start = file.read(_BYTES_SEARCHED_FOR_SECRETS)
    return bool(masker.find(text_of(start)))


def is_a_review_page(path: Path) -> bool:
    """Return whether `sol.review` wrote this page. It quotes packets, and so the tests that workers may not see."""
    with path.open("rb") as file:
        start = file.read(_BYTES_SEARCHED_FOR_A_TITLE)
    return any(mark.encode() in start for mark in REVIEW_PAGE_MARKS)


def drives_the_work(path: Path) -> bool:
    """Return whether a notebook delegates. Such a one changes at every save, and its outputs quote packets."""
    data = path.read_bytes()
    if not any(word in data for word in _DRIVER_WORDS):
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


def _parse(data: bytes) -> GitIgnoreSpec:
    return _rules(data.decode("utf-8-sig", "surrogateescape").splitlines())


@functools.cache
def _litter_rules() -> GitIgnoreSpec:
    return _rules(LITTER)


def is_litter(path: str) -> bool:
    """A folder's path ends with a slash."""
    return _litter_rules().match_file(path)


class Ignores:
    """The user's ignore rules, as they stood in the snapshot: a worker's own .gitignore hides nothing."""

    def __init__(self, store: Store, tree: str, checkout: Path, litter: Iterable[str] = ()) -> None:
        self._store = store
        self._tree = tree
        self._checkout = checkout
        self._more_litter = litter
        self._rules_in = functools.cache(self._read_rules_in)

    def _read_rules_in(self, folder: str) -> GitIgnoreSpec:
        return _parse(self._store.contents(self._tree, f"{folder}.gitignore") or b"")

    @functools.cached_property
    def _litter(self) -> GitIgnoreSpec:
        return _rules([*LITTER, "*.egg-info/", *self._more_litter])

    @functools.cached_property
    def _outer(self) -> list[tuple[IgnoreFile, GitIgnoreSpec]]:
        """Each ignore file outside the checkout, with its rules, weakest first."""
        files = outer_ignore_files(self._checkout)
        return [(file, _parse(file.path.read_bytes())) for file in files if os.path.isfile(file.path)]

    def is_litter(self, path: str) -> bool:
        return self._litter.match_file(path)

    def is_ignored(self, path: str) -> bool:
        """A folder's path ends with a slash. The deepest file that has a rule for the path decides."""
        folders = [f"{folder}/" for folder in disk.folders_above(path)]
        for folder in [*folders, ""]:
            ignored = self._rules_in(folder).check_file(path.removeprefix(folder)).include
            if ignored is not None:
                return ignored
        for file, rules in reversed(self._outer):
            ignored = rules.check_file(file.prefix + path).include
            if ignored is not None:
                return ignored
        return False
