"""Writes a commented config.toml, and a sol.toml that fits the project. Then it tries the checks."""

from __future__ import annotations

import json
from collections.abc import Callable
from pathlib import Path

from sol_kernel.api.sol import attach
from sol_kernel.base import runtime
from sol_kernel.base.places import Places, find_checkout
from sol_kernel.base.refusal import Refusal
from sol_kernel.cli import survey
from sol_kernel.cli.doctor import print_checks
from sol_kernel.domain.config_files import PROJECT_FILE, read_project
from sol_kernel.lifecycle.preflight import preflight_of_checks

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

# The same, for one project.
# [projects."~/code/shop".sandbox]
# include_ignored = ["settings.local.toml"]
# ports = [5432]  # a database on this machine
"""


def run(start: Path, *, try_checks: bool) -> None:
    """Write each file that is missing, run the checks, and print what was done and found."""
    config = Places.current().config
    is_new = _write_if_missing(config, lambda: CONFIG)
    try:
        _set_up_project(start, try_checks=try_checks)
    except Refusal as refusal:  # the files are written, and the user can mend them
        print(f"The checks cannot run yet. {refusal}")
    if is_new:
        print(f"Next: list your models in {config}, then run `sol-kernel doctor`.")


def _set_up_project(start: Path, *, try_checks: bool) -> None:
    repository = find_checkout(start)
    root = survey.root_for(start)
    project = survey.project_at(start, root)
    is_new = _write_if_missing(root / PROJECT_FILE, lambda: project_file(root, project))
    if not read_project(root).checks:
        print(f"No tests were found. Name a check in {root / PROJECT_FILE}, or delegate with `--check none`.")
        return
    if not survey.is_served(project, root):
        print(f"It has no check for {project}. This one would do:\n\n{project_file(root, project)}")
    lacking = runtime.block(_try_checks(root)) if try_checks else []
    needs_its_siblings = any(path.is_relative_to(repository) for path in lacking)
    if needs_its_siblings and is_new and not (repository / PROJECT_FILE).exists():
        print(f"Those tests read files from elsewhere in {repository}, so sol.toml goes there instead.")
        (root / PROJECT_FILE).unlink()
        _write_if_missing(repository / PROJECT_FILE, lambda: project_file(repository, project))
        runtime.block(_try_checks(repository))


def _write_if_missing(path: Path, text: Callable[[], str]) -> bool:
    """Returns whether it wrote the file."""
    if path.exists():
        print(f"Kept {path}", flush=True)
        return False
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text(), encoding="utf-8")
    print(f"Wrote {path}", flush=True)
    return True


async def _try_checks(root: Path) -> list[Path]:
    """Returns the paths outside `root` that they lacked."""
    services = attach(root).services
    print("Running the checks in the sandbox. That spends nothing, and you can interrupt it.", flush=True)
    report = await preflight_of_checks(services.places, services.scanner, services.workbench)
    return [path for diagnosis in await print_checks(services, report) for path in diagnosis.lacking]


def project_file(root: Path, project: Path) -> str:
    """The text of a sol.toml for `root`, with a check for each test tool that the project seems to use."""
    checks = survey.checks_for(root, project)
    if not checks:
        return (
            "# No tests were found. Name a check here, or delegate with `--check none`, which is marked unverified.\n"
            '# [checks.unit]\n# argv = ["python3", "-m", "pytest", "-q"]\n'
        )
    lines = ["# What judges a worker's change. It runs in a sandbox, with no network."]
    if len(checks) > 1:
        lines.append(f"default = {_toml(list(checks))}")
    for name, check in checks.items():
        lines += ["", f"[checks.{name if name.isascii() else _toml(name)}]", f"argv = {_toml(check.argv)}"]
        if check.cwd != ".":
            lines.append(f"cwd = {_toml(check.cwd)}")
        lines += [f"env.{variable} = {_toml(value)}" for variable, value in check.env.items()]
        lines.append(f"timeout = {check.timeout:g}  # seconds")
    return "\n".join([*lines, ""])


def _toml(value: object) -> str:
    """JSON's strings and lists are TOML's too, and stay on one line."""
    return json.dumps(value, ensure_ascii=False)
