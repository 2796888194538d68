"""Writes a commented config.toml, and a sol.toml that fits the project."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from pathlib import Path

from sol_kernel.base.places import Places, find_checkout

CONFIG = """\
# The models that may work, cheapest first, each as provider/model. There is no default.
allowlist = [
    # "openai/gpt-5-mini",            # needs OPENAI_API_KEY
    # "anthropic/claude-sonnet-4-5",  # needs ANTHROPIC_API_KEY
    # "ollama/qwen2.5-coder",         # needs Ollama on this machine
]

# A model from the allowlist that reads each clean change. Its findings are advice.
# review_model = "anthropic/claude-sonnet-4-5"

# Rules come first. The default stands until the ledger has evidence to learn from.
# [routing_prior]
# default = "openai/gpt-5-mini"
# rules = [{ domain = "python", difficulty = "hard", model = "anthropic/claude-sonnet-4-5" }]

# Run a model through a coding agent that you already have: opencode, codex, claude or gemini.
# [models."anthropic/claude-sonnet-4-5"]
# agent = "claude"

# Any OpenAI-compatible server. Add its selector to the allowlist too.
# [models."local/my-model"]
# base_url = "http://localhost:8080/v1"
# tools = false                      # it cannot call tools, so it rewrites its files
# price = { input = 0, output = 0 }  # dollars per million tokens

# US dollars.
# [budget]
# task = 1.00
# day = 20.00

# What workers and checks may see, beyond the project and its dependencies.
# [sandbox]
# read_only = ["~/datasets"]
# include_ignored = ["settings.local.toml"]
"""


def run(start: Path) -> Iterator[str]:
    checkout = find_checkout(start)
    for path, text in ((Places.current().config, CONFIG), (checkout / "sol.toml", project_file(checkout))):
        if path.exists():
            yield f"Kept {path}"
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
            yield f"Wrote {path}"
    yield "List your models in the first, look over the second, then run `sol-kernel doctor`."


def project_file(checkout: Path) -> str:
    if not (checks := _checks(checkout)):
        return (
            "# No tests were found. Name a check here, or delegate with `--check none`, which is marked unverified.\n"
            '# [checks.unit]\n# argv = ["python3", "-m", "pytest", "-q"]\n'
        )
    tables = (
        f"[checks.{name if len(checks) > 1 else 'unit'}]\nargv = {json.dumps(argv)}\ntimeout = 600  # seconds\n"
        for name, argv in checks.items()
    )
    return "# What judges a worker's change. It runs in a sandbox, with no network.\n" + "\n".join(tables)


def _checks(checkout: Path) -> dict[str, list[str]]:
    def holds(name: str, pattern: bytes) -> bool:
        return (checkout / name).is_file() and bool(re.search(pattern, (checkout / name).read_bytes()))

    found: dict[str, list[str]] = {}
    layouts = ("test_*.py", "*/test_*.py", "*/*/test_*.py", "*/*/*/test_*.py", "*_test.py", "*/*_test.py", "pytest.ini")
    if holds("pyproject.toml", rb"tool\.pytest") or any(next(checkout.glob(layout), None) for layout in layouts):
        own = sorted(config.parent.name for config in checkout.glob("*/pyvenv.cfg"))
        found["python"] = [f"{own[0]}/bin/python" if own else "python3", "-m", "pytest", "-q"]
    if holds("package.json", rb'"test"\s*:\s*"(?!echo)'):
        found["node"] = ["npm", "test"]
    if (checkout / "Cargo.toml").exists():
        found["rust"] = ["cargo", "test", "--offline"]
    if (checkout / "go.mod").exists():
        found["go"] = ["go", "test", "./..."]
    if not found and holds("Makefile", rb"(?m)^test\s*:"):
        found["make"] = ["make", "test"]
    return found
