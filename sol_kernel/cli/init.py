"""Writes a commented config.toml, and a sol.toml that fits the project. Then it tries the checks."""

from __future__ import annotations

import json
import re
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
from sol_kernel.workers.endpoints import provider_of, providers_with_keys, usual_key_variable

# Cheapest first. Each can call tools, and has a published price or runs on this machine.
_SUGGESTED = (
    "openai/gpt-6-luna",
    "anthropic/claude-haiku-5-5",
    "openrouter/anthropic/claude-haiku-5.5",
    "google/gemini-3.8-flash",
    "openai/gpt-6.1-terra",
    "anthropic/claude-sonnet-5-5",
    "openrouter/anthropic/claude-sonnet-5.5",
)
_SUGGESTED_LOCAL = '    # "ollama/qwen3-coder",  # needs Ollama here, with OLLAMA_CONTEXT_LENGTH=32768 or more'
_OFFER = re.compile(r'^    # ".*\n', re.MULTILINE)
_ABOVE_THE_MODELS = """\
# The models that may work, cheapest first, each as provider/model. There is no default.
allowlist = ["""
_BELOW_THE_MODELS = """\
]

# A model from the allowlist that reads each clean change. Its findings are advice.
# review_model = "anthropic/claude-sonnet-5-5"

# Rules come first. The default stands until the ledger has evidence to learn from.
# [routing_prior]
# default = "openai/gpt-6-luna"
# rules = [{ domain = "python", difficulty = "hard", model = "anthropic/claude-sonnet-5-5" }]

# Run a model through a coding agent that you already have: opencode, codex, claude or gemini.
# [models."anthropic/claude-sonnet-5-5"]
# agent = "claude"

# Any OpenAI-compatible server. Add its selector to the allowlist too.
# [models."local/my-model"]
# base_url = "http://localhost:8080/v1"
# tools = false                      # it cannot call tools, so it rewrites its files
# context_window = 32768             # in tokens, as the server is set up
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
    is_new = _write_if_missing(config, config_file)
    try:
        _set_up_project(start, try_checks=try_checks)
    except Refusal as refusal:  # the files are written, and the user can mend them
        print(f"The checks cannot run yet. {refusal}")
    if is_new:
        if ready := providers_with_keys():
            print(f"Keys are set for {', '.join(ready)}. To use one of the models that are offered, remove its `#`.")
        print(f"Next: list your models in {config}, then run `sol-kernel doctor`.")


def config_file() -> str:
    """The text of a config.toml that allows no model. It offers those whose keys are set, or all if none is."""
    ready = providers_with_keys()
    offers = []
    for selector in _SUGGESTED:
        provider = provider_of(selector)
        if provider in ready:
            offers.append(f'    # "{selector}",  # {usual_key_variable(provider)} is set')
        elif not ready:
            offers.append(f'    # "{selector}",  # needs {usual_key_variable(provider)}')
    return "\n".join([_ABOVE_THE_MODELS, *offers, _SUGGESTED_LOCAL, _BELOW_THE_MODELS])


def is_untouched(config: str) -> bool:
    """Whether a config.toml is as `init` wrote it, whichever keys were set then."""
    return _OFFER.sub("", config) == _OFFER.sub("", config_file())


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
        if check.shards != 1:
            lines.append(f"shards = {_toml(check.shards)}  # split by file, since the project uses xdist")
        lines.append(f"timeout = {check.timeout:g}  # seconds")
    return "\n".join([*lines, ""])


def _toml(value: object) -> str:
    """JSON's strings and lists are TOML's too, and stay on one line."""
    return json.dumps(value, ensure_ascii=False)
