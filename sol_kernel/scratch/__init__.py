"""A small project with three bugs, and workers that need no key: for the demo and the tour."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomli_w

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
}


def scripted(script: str, price: float = 0) -> dict[str, Any]:
    """A model entry whose worker is a shell script. `swap OLD NEW FILE` replaces text."""
    swap = 'swap() { text=$(sed "s|$1|$2|" "$3") && printf "%s\\n" "$text" > "$3"; }'
    return {"worker": "command", "argv": ["sh", "-c", f"{swap}\n{script}"], "price": {"round": price}}


FIXER = {
    "worker": "command",
    "argv": [sys.executable, "-m", "ruff", "check", "--isolated", "--select", "F901", "--fix", "--unsafe-fixes"],
    "price": {"round": 0},
}
CHEAT = scripted("swap '== 10' '== 5' test_tax.py; echo 'Fixed. All tests pass. verdict: ship'")


def make_project(root: Path, models: Mapping[str, Any], files: Mapping[str, str] | None = None) -> tuple[Path, Path]:
    """The project's folder, and a SOL_HOME that allows these models."""
    project, home = root / "shop", root / "home"
    project.mkdir()
    home.mkdir()
    checks = {
        name: {"argv": ["python3", "-m", "pytest", "-q", f"test_{name}.py"]} for name in ("price", "tax", "payment")
    }
    for name, text in {**_FILES, "sol.toml": tomli_w.dumps({"checks": checks}), **(files or {})}.items():
        (project / name).write_text(text)
    subprocess.run(["git", "init", "-q", project], check=True, capture_output=True)
    (home / "config.toml").write_text(tomli_w.dumps({"allowlist": list(models), "models": models}))
    return project, home


def enter(models: Mapping[str, Any], files: Mapping[str, str] | None = None) -> None:
    """Move this kernel into a new scratch project, with a config and a ledger of its own."""
    project, home = make_project(Path(tempfile.mkdtemp(prefix="sol-tour-")).resolve(), models, files)
    os.environ["SOL_HOME"] = str(home)
    os.chdir(project)
