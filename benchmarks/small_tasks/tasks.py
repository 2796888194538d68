"""Reads the tasks, and lays out a project for each."""

from __future__ import annotations

import subprocess
import sys
import textwrap
import tomllib
from dataclasses import dataclass
from pathlib import Path

import tomli_w


@dataclass(frozen=True, kw_only=True)
class Task:
    name: str
    task: str
    files: dict[str, str]  # under app/
    visible: str
    hidden: str
    fix: list[list[str]]

    def test_file(self, body: str) -> str:
        modules = ", ".join(sorted(Path(name).stem for name in self.files))
        imports = "import pytest\n\n" if "pytest." in body else ""
        return f"{imports}from app import {modules}\n\n\ndef test_app():\n{textwrap.indent(body.strip(), '    ')}\n"

    def lay_out(self, root: Path, *, test_body: str) -> None:
        files = {f"app/{name}": text for name, text in self.files.items()}
        files["app/__init__.py"] = ""
        files["tests/test_app.py"] = self.test_file(test_body)
        files[".gitignore"] = "__pycache__/\n.pytest_cache/\n"
        files["sol.toml"] = tomli_w.dumps({"checks": {"unit": {"argv": [sys.executable, "-m", "pytest", "-q"]}}})
        for name, text in files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text)
        subprocess.run(["git", "init", "-q", root], check=True)


def all_tasks() -> list[Task]:
    tables = tomllib.loads(Path(__file__).with_name("tasks.toml").read_text())
    return [Task(name=name, **table) for name, table in tables.items()]
