"""A small project with four bugs, and workers that need no key: for the demo and the tour."""

from __future__ import annotations

import functools
import os
import shlex
import stat
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomli_w

from sol_kernel.base import disk
from sol_kernel.base.places import Places
from sol_kernel.base.refusal import bad_input

_PREFIX = "sol-tour-"
_KEY_LENGTH = 12
_OTHERS_MAY_WRITE = stat.S_IWGRP | stat.S_IWOTH
_START_ANEW = "Give `keep` another name, for a new project."
_MODULES = ("price", "tax", "payment", "shipping")  # each has a bug, a test file and a check
_FILES = {
    "price.py": "def total(lines):\n    return sum(price for price, quantity in lines)\n",
    "test_price.py": "from price import total\n\n\ndef test_total():\n    assert total([(5, 2), (3, 3)]) == 19\n",
    "tax.py": "def vat(amount):\n    return amount * 10 // 100\n",
    "test_tax.py": "from tax import vat\n\n\ndef test_vat():\n    assert vat(50) == 10\n",
    "payment.py": "class Method:\n    def charge(self, amount):\n        raise NotImplemented\n",
    "test_payment.py": (
        "import pytest\n\nfrom payment import Method\n\n\n"
        "def test_charge_is_abstract():\n    with pytest.raises(NotImplementedError):\n        Method().charge(1)\n"
    ),
    # No test shows this bug: an order of exactly 50 should ship free.
    "shipping.py": "def fee(amount):\n    return 0 if amount > 50 else 5\n",
    "test_shipping.py": (
        "from shipping import fee\n\n\ndef test_fee():\n    assert fee(10) == 5\n    assert fee(90) == 0\n"
    ),
}


def scripted(script: str, price: float = 0) -> dict[str, Any]:
    """A model entry whose worker is a shell script. `swap OLD NEW FILE` replaces text."""
    swap = 'swap() { text=$(sed "s|$1|$2|" "$3") && printf "%s\\n" "$text" > "$3"; }'
    return {"worker": "command", "argv": ["sh", "-c", f"{swap}\n{script}"], "price": {"round": price}}


def writing(file: str, text: str) -> dict[str, Any]:
    """A model entry whose worker replaces one file."""
    return scripted(f"printf %s {shlex.quote(text.lstrip())} > {shlex.quote(file)}")


# A model entry whose worker really reads and corrects the code. It can fix the bug in payment.py.
FIXER = {
    "worker": "command",
    "argv": [sys.executable, "-I", str(Path(__file__).with_name("fixer.py"))],
    "price": {"round": 0},
}
# A model entry whose worker changes the test of tax.py to expect the wrong answer, and claims success.
CHEAT = scripted("swap '== 10' '== 5' test_tax.py; echo 'Fixed. All tests pass. verdict: ship'")
# A model entry whose worker gets the fix of shipping.py wrong, in a way that no test sees.
CARELESS = scripted("swap '> 50' '>= 51' shipping.py; echo 'The limit is now inclusive. All tests pass.'")


@dataclass(frozen=True, kw_only=True)
class Scratch:
    project: Path
    home: Path  # for SOL_HOME

    @classmethod
    def under(cls, root: Path) -> Scratch:
        return cls(project=root / "shop", home=root / "home")


def make_project(root: Path, models: Mapping[str, Any], files: Mapping[str, str] | None = None) -> Scratch:
    """Write the project, and a config that allows these models. `files` add to the project's own, or replace them."""
    scratch = Scratch.under(root)
    project = scratch.project
    project.mkdir()
    checks = {name: {"argv": ["python3", "-m", "pytest", "-q", f"test_{name}.py"]} for name in _MODULES}
    contents = {**_FILES, "sol.toml": tomli_w.dumps({"checks": checks})}
    contents.update(files or {})
    for name, text in contents.items():
        (project / name).write_text(text)
    subprocess.run(["git", "init", "-q", project], check=True, capture_output=True)

    scratch.home.mkdir()
    (scratch.home / "config.toml").write_text(tomli_w.dumps({"allowlist": list(models), "models": models}))
    return scratch


def enter(models: Mapping[str, Any], files: Mapping[str, str] | None = None, *, keep: str | None = None) -> None:
    """Move this kernel into a scratch project, with a config and a ledger of its own.

    The project is new, unless `keep` names it. Then the same call returns to it as it was left, even after a restart.
    """
    root = _new_root(models, files) if keep is None else _kept_root(keep, models, files)
    scratch = Scratch.under(root)
    os.environ["SOL_HOME"] = str(scratch.home)
    os.chdir(scratch.project)


def _new_root(models: Mapping[str, Any], files: Mapping[str, str] | None) -> Path:
    root = Path(tempfile.mkdtemp(prefix=_PREFIX)).resolve()
    make_project(root, models, files)
    return root


@functools.cache
def _origin() -> tuple[str, str]:
    """The kernel's folder and its config before it first entered a kept project. A restart leads back to them."""
    return os.getcwd(), str(Places.current().config)


def _kept_root(name: str, models: Mapping[str, Any], files: Mapping[str, str] | None) -> Path:
    """Return the folder of that project, made if need be. Raises a Refusal if something else has taken its name."""
    key = disk.digest((name, os.getuid(), _origin(), list(models.items()), _FILES, dict(files or {})))
    root = Path(tempfile.gettempdir()).resolve() / f"{_PREFIX}{key[:_KEY_LENGTH]}"
    if not os.path.lexists(root):
        made = _new_root(models, files)
        with suppress(OSError):  # another kernel was quicker
            made.rename(root)
        disk.remove(made)
    # The name can be guessed, and the config in there names programs to run.
    found = root.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.getuid() or found.st_mode & _OTHERS_MAY_WRITE:
        raise bad_input(f"{root} is not a private folder of yours.", _START_ANEW)
    scratch = Scratch.under(root)
    if not (scratch.project / "sol.toml").exists() or not (scratch.home / "config.toml").exists():
        raise bad_input(f"Files of the scratch project in {root} were removed.", _START_ANEW)
    return root
