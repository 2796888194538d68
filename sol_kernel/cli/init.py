"""Writes a commented config.toml, and a sol.toml that fits the project."""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path

from sol_kernel.base.places import Places, find_checkout
from sol_kernel.checks.runners import RUNNERS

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
    """Write each file that is missing, and yield lines that say what was done."""
    checkout = find_checkout(start)
    files = {Places.current().config: CONFIG, checkout / "sol.toml": project_file(checkout)}
    for path, text in files.items():
        if path.exists():
            yield f"Kept {path}"
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
            yield f"Wrote {path}"
    yield "List your models in the first, look over the second, then run `sol-kernel doctor`."


def project_file(checkout: Path) -> str:
    """The text of a sol.toml, with a check for each test tool that the project seems to use."""
    checks = _checks(checkout)
    if not checks:
        return (
            "# No tests were found. Name a check here, or delegate with `--check none`, which is marked unverified.\n"
            '# [checks.unit]\n# argv = ["python3", "-m", "pytest", "-q"]\n'
        )
    tables = []
    for language, argv in checks.items():
        name = language if len(checks) > 1 else "unit"
        tables.append(f"[checks.{name}]\nargv = {json.dumps(argv)}\ntimeout = 600  # seconds\n")
    return "# What judges a worker's change. It runs in a sandbox, with no network.\n" + "\n".join(tables)


def _checks(checkout: Path) -> dict[str, list[str]]:
    """The command of each test tool that the project seems to use, by the check's name."""
    found: dict[str, list[str]] = {}
    last_resorts: dict[str, list[str]] = {}
    for runner in RUNNERS:
        suggestion = runner.suggestion
        if suggestion and (argv := suggestion.argv(checkout)):
            group = last_resorts if suggestion.last_resort else found
            group[suggestion.name] = argv
    return found or last_resorts
