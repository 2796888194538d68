"""A small project with four bugs, and workers that need no key: for the demo and the tour."""

from __future__ import annotations

import os
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomli_w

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


def make_project(root: Path, models: Mapping[str, Any], files: Mapping[str, str] | None = None) -> Scratch:
    """Write the project, and a config that allows these models. `files` add to the project's own, or replace them."""
    project = root / "shop"
    project.mkdir()
    checks = {name: {"argv": ["python3", "-m", "pytest", "-q", f"test_{name}.py"]} for name in _MODULES}
    contents = {**_FILES, "sol.toml": tomli_w.dumps({"checks": checks})}
    contents.update(files or {})
    for name, text in contents.items():
        (project / name).write_text(text)
    subprocess.run(["git", "init", "-q", project], check=True, capture_output=True)

    home = root / "home"
    home.mkdir()
    (home / "config.toml").write_text(tomli_w.dumps({"allowlist": list(models), "models": models}))
    return Scratch(project=project, home=home)


def enter(models: Mapping[str, Any], files: Mapping[str, str] | None = None) -> None:
    """Move this kernel into a new scratch project, with a config and a ledger of its own."""
    root = Path(tempfile.mkdtemp(prefix="sol-tour-")).resolve()
    scratch = make_project(root, models, files)
    os.environ["SOL_HOME"] = str(scratch.home)
    os.chdir(scratch.project)
