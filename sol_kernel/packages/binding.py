"""An agent's whole definition, bound to one worker."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path

from sol_kernel.packages.manifest import Agent, Server

# A skill's `description:` field, up to the next line that is not indented.
_DESCRIPTION = re.compile(r"^description:(.*?)(?:^(?=\S)|\Z)", re.MULTILINE | re.DOTALL)


@dataclass(frozen=True, kw_only=True)
class Binding:
    package: str
    name: str  # the agent's
    folder: Path  # the pinned copy of the package
    agent: Agent
    server: Server | None

    @property
    def skill_folders(self) -> tuple[str, ...]:
        return tuple(str(self.folder / skill) for skill in self.agent.skills)

    @property
    def role(self) -> str:
        """What the worker is told about itself: the agent's prompt, its first tool and its skills."""
        parts = [f"You are {self.name}, an agent of the package {self.package}.", self._text(self.agent.prompt)]
        if self.agent.first_tool:
            parts.append(f"Call the tool {self.agent.first_tool} before you do anything else.")
        for skill in self.agent.skills:
            when = self._description(skill)
            parts.append(f"Skill {Path(skill).name}: {when} Read {self.folder / skill}/SKILL.md when it applies.")
        return "\n\n".join(parts)

    def _description(self, skill: str) -> str:
        found = _DESCRIPTION.search(self._text(f"{skill}/SKILL.md"))
        return " ".join(found[1].split()) if found else ""

    def _text(self, name: str) -> str:
        return (self.folder / name).read_text(encoding="utf-8-sig", errors="replace").strip()
