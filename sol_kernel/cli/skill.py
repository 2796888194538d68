"""Installs the skill that teaches a model in Prime Agent to delegate."""

from __future__ import annotations

import json
import os
from importlib import metadata, resources
from pathlib import Path

import tomli_w

from sol_kernel.base import disk
from sol_kernel.base.refusal import bad_input

NAME = "sol-delegate"
_MARK = ".installed-by-sol-kernel"
_MODULE = '''"""Delegate coding tasks through sol-kernel. Start with `sol = sol_delegate.attach(".")`."""

import sys

from sol_kernel import Refusal, attach, load_ipython_extension

__all__ = ["Refusal", "attach"]

# At import, because the host never loads extensions, and forgets them when it resumes.
if "IPython" in sys.modules and sys.modules["IPython"].get_ipython():
    load_ipython_extension(sys.modules["IPython"].get_ipython())
'''


def agent_folder() -> Path:
    return Path(os.environ.get("PRIME_AGENT_CODING_AGENT_DIR") or "~/.prime/agent").expanduser()


def _requirement() -> str:
    """This very sol-kernel, from wherever it was installed."""
    own = metadata.distribution("sol-kernel")
    origin = json.loads(own.read_text("direct_url.json") or "{}")
    if not origin:
        return f"sol-kernel=={own.version}"
    if vcs := origin.get("vcs_info"):
        return f"sol-kernel @ {vcs['vcs']}+{origin['url']}@{vcs['commit_id']}"
    return f"sol-kernel @ {origin['url']}"


def install(agent: Path) -> str:
    """Write the skill under the agent's folder, and return what to tell the user. It raises what `remove` raises."""
    remove(agent)
    folder = agent / "skills" / NAME
    project = {
        "build-system": {"requires": ["hatchling"], "build-backend": "hatchling.build"},
        "project": {"name": NAME, "version": metadata.version("sol-kernel"), "dependencies": [_requirement()]},
        "tool": {"hatch": {"metadata": {"allow-direct-references": True}}},
    }
    files = {
        _MARK: "",
        "pyproject.toml": tomli_w.dumps(project),
        "src/sol_delegate/__init__.py": _MODULE,
        "SKILL.md": resources.files("sol_kernel.cli").joinpath("SKILL.md").read_text(),
    }
    for name, text in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return f"Installed {folder}. Prime Agent loads it when its kernel next starts."


def remove(agent: Path) -> str:
    """Returns what to tell the user. Raises a Refusal if somebody else's skill has our name."""
    folder = agent / "skills" / NAME
    if not folder.exists():
        return f"There is no {folder}."
    if not (folder / _MARK).exists():
        raise bad_input(f"{folder} was not installed by sol-kernel.", "Move it away first.")
    disk.remove(folder)
    return f"Removed {folder}."
