"""An agent's whole definition, bound to one worker."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path

from sol_kernel.packages.manifest import Agent, Server


@dataclass(frozen=True, kw_only=True)
class Binding:
    package: str
    name: str
    folder: Path
    agent: Agent
    server: Server | None

    @property
    def skill_folders(self) -> tuple[str, ...]:
        return tuple(str(self.folder / skill) for skill in self.agent.skills)

    @property
    def role(self) -> str:
        parts = [f"You are {self.name}, an agent of the package {self.package}.", self._text(self.agent.prompt)]
        if self.agent.first_tool:
            parts.append(f"Call the tool {self.agent.first_tool} before you do anything else.")
        for skill in self.agent.skills:
            about = re.search(r"(?ms)^description:(.*?)^(?=\S)", self._text(f"{skill}/SKILL.md") + "\n.")
            when = " ".join(about[1].split()) if about else ""
            parts.append(f"Skill {Path(skill).name}: {when} Read {self.folder / skill}/SKILL.md when it applies.")
        return "\n\n".join(parts)

    def _text(self, name: str) -> str:
        return (self.folder / name).read_text(encoding="utf-8-sig", errors="replace").strip()
