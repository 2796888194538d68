"""A small project whose test_quantities fails until total() is fixed."""

import hashlib
import json
import shutil
import subprocess
import time
from contextlib import contextmanager

import psutil
import pytest
import tomli_w

import sol_kernel

TASK = "total() must multiply each price by its quantity."
PRICE = "src/shop/price.py"
QUANTITIES = "tests/test_price.py::test_quantities"
FILES = {
    ".gitignore": ".env\n.venv/\nbuild/\n",
    "README.md": "# shop\n",
    "pyproject.toml": '[project]\nname = "shop"\nversion = "1"\n\n[tool.pytest.ini_options]\npythonpath = ["src"]\n',
    "src/shop/__init__.py": "",
    PRICE: 'def total(lines):\n    return sum(price for price, qty in lines)\n\n\n\n\nCURRENCY = "EUR"\n',
    "src/shop/tax.py": "def vat(amount):\n    return amount * 20 // 100\n",
    "tests/test_price.py": (
        "from shop.price import total\n\n\ndef test_empty():\n    assert total([]) == 0\n\n\n"
        "def test_quantities():\n    assert total([(5, 2), (3, 3)]) == 19\n"
    ),
    "tests/test_tax.py": "from shop.tax import vat\n\n\ndef test_vat():\n    assert vat(50) == 10\n",
}
HELPERS = r"""
swap() { sed "s|$1|$2|" "$3" > "$3.tmp" && cat "$3.tmp" > "$3" && rm "$3.tmp"; }
fix() { swap 'sum(price for' 'sum(price * qty for' src/shop/price.py; }
save() { git add -A && git -c user.name=t -c user.email=t@example.invalid commit -qm saved; }
"""
FIX = HELPERS + "fix"


def command(script, price=None):
    entry = {"worker": "command", "argv": ["sh", "-c", HELPERS + script]}
    if price is not None:
        entry["price"] = {"round": price}
    return entry


class Gate:
    """Holds a sandboxed script until the test lets it go on."""

    def __init__(self, folder):
        folder.mkdir()
        self.file = folder / "open"
        self.wait = f"until [ -e {self.file} ]; do sleep 0.02; done"

    def open(self):
        self.file.touch()


class Shop:
    def __init__(self, folder, venv):
        self.root, self.home, self.outside = (folder.resolve() / name for name in ("shop", "home", "outside"))
        self.venv = venv
        self.python = str(venv / "bin/python")
        self.outside.mkdir()
        self.home.mkdir()
        self.settings = {"sandbox": {"read_only": [str(venv)]}}
        self.write(FILES)
        self.check([self.python, "-m", "pytest", "-q"])
        self.sh("git init -q -b main && save")
        self.worker("fix")

    @property
    def sol(self):
        return sol_kernel.attach(self.root)

    def write(self, files):
        for name, content in files.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())

    def read(self, name=PRICE):
        return (self.root / name).read_text()

    @property
    def fixed(self):
        return "price * qty" in self.read()

    def sh(self, script):
        done = subprocess.run(["sh", "-ec", HELPERS + script], cwd=self.root, capture_output=True, check=False)
        assert done.returncode == 0, done
        return done.stdout.decode(errors="surrogateescape")

    def check(self, argv, project=None, **more):
        self.write({"sol.toml": tomli_w.dumps({**(project or {}), "checks": {"unit": {"argv": argv, **more}}})})

    def own_venv(self):
        shutil.copytree(self.venv, self.root / ".venv", symlinks=True)
        self.check([".venv/bin/python", "-m", "pytest", "-q"])
        return next((self.root / ".venv").glob("lib/*/site-packages"))

    def configure(self, **settings):
        for key, value in settings.items():
            self.settings[key] = {**self.settings.get(key, {}), **value} if key == "sandbox" else value
        (self.home / "config.toml").write_text(tomli_w.dumps(self.settings))

    def gate(self):
        folder = self.root.with_name("gate")
        gate = Gate(folder)
        self.configure(sandbox={"read_only": [*self.settings["sandbox"]["read_only"], str(folder)]})
        return gate

    def models(self, models):
        """Tasks start on the first of several models, whether they have a test or not."""
        prior = {key: value for key, value in self.settings.get("routing_prior", {}).items() if key != "default"}
        if len(models) > 1:
            prior["default"] = next(iter(models))
        self.configure(allowlist=list(models), models=models, routing_prior=prior)

    def worker(self, script):
        self.models({"local/script": command(script)})

    async def start(self, script=None, task=TASK, **options):
        if script is not None:
            self.worker(script)
        return await self.sol.delegate(task, **{"owns": [PRICE], **options})

    async def run(self, script=None, task=TASK, **options):
        episode = await self.start(script, task, **options)
        return episode, await episode.wait(120)

    def digest(self, *skipped):
        """Of the checkout's files, their modes and its git folder."""
        paths = sorted(p for p in self.root.rglob("*") if not set(skipped) & set(p.parts))
        rows = [(p, p.lstat().st_mode, p.is_file() and p.read_bytes()) for p in paths]
        return hashlib.sha256(ascii(rows).encode()).hexdigest()

    def events(self, kind):
        return self.sol.services.ledger.query("SELECT episode, key, data FROM events WHERE kind = ? ORDER BY seq", kind)

    def whole_runs(self):
        """The tree of each run of the check as it is, which leaves out those of the analyses."""
        jobs = [json.loads(data)["job"] for _, _, data in self.events("admitted")]
        return [job["tree"] for job in jobs if not job["errand"]]


@contextmanager
def refused(code, *words):
    with pytest.raises(sol_kernel.Refusal) as caught:
        yield caught
    assert caught.value.code == code, caught.value
    for word in words:
        assert str(word) in str(caught.value)


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return value


def processes_with(mark):
    return [p for p in psutil.process_iter(["cmdline"]) if any(mark in word for word in p.info["cmdline"] or ())]
