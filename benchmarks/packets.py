"""Counts the tokens of real packets. Each is made by playing a real commit, or a part of it, as a worker's change.

Run it as `python -m benchmarks.packets PROJECTS WORK VENV`. PROJECTS holds clones with their dependencies installed,
and is only read. WORK keeps the episodes, so a later run, with this release or another, counts the very same evidence.
VENV has LiteLLM, which carries the tokenizer.
"""

from __future__ import annotations

import argparse
import asyncio
import os
import shutil
import statistics
import subprocess
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import tomli_w

import sol_kernel
from benchmarks.tokens import token_counter

WORKER = "local/script"
# A script says nothing by itself. This is as long as the closing words of a model that is told to be brief.
REPLY = (
    "I made the change that the task asks for, in the function concerned, and kept its signature as it was. "
    "I read the neighbouring code first, to follow its style. I ran the tests for that module afterwards. "
    "No other behaviour should be affected, and I added no dependency."
)


@dataclass(frozen=True, kw_only=True)
class Fix:
    """A commit that mends one source file, and adds tests."""

    project: str
    commit: str
    source: str
    check: str


PYTEST = "env PYTHONPATH=src .venv/bin/python -m pytest -q --benchmark-disable"
DJANGO = ".tox/py311-dj50/bin/python -m django test --settings=tests.settings tests.test_models"
FIXES = (
    Fix(project="humanize", commit="823ad60", source="src/humanize/filesize.py", check=PYTEST),
    Fix(project="go-semver", commit="ee95afb", source="constraints.go", check="go test ./..."),
    Fix(project="django-taggit", commit="e0c8858", source="taggit/managers.py", check=DJANGO),
    Fix(project="commander", commit="672e3806", source="lib/help.js", check="npx jest tests/help.option"),
    Fix(project="ufo", commit="6cd1fcd", source="src/utils.ts", check="npx vitest run"),
)


@dataclass(frozen=True, kw_only=True)
class Play:
    """What the checkout has of the commit beforehand, and what the worker does."""

    name: str
    script: str
    before: str = "true"
    owns: str = "."


def git(root: Path, *arguments: str) -> str:
    return subprocess.run(["git", *arguments], cwd=root, check=True, capture_output=True, text=True).stdout


def plays(fix: Fix, root: Path) -> list[Play]:
    def applying(old: str, new: str, paths: str) -> str:
        return f"git apply <<'END OF PATCH'\n{git(root, 'diff', old, new, '--', paths)}END OF PATCH\n"

    parent = f"{fix.commit}^"
    source = applying(parent, fix.commit, fix.source)
    tests = applying(parent, fix.commit, f":!{fix.source}")
    return [
        Play(name="confirmed", before=tests, script=source),
        Play(name="model-tested", script=source + tests),
        Play(name="nothing-broke", script=source),
        Play(name="breaks a test", before=source + tests, script=applying(fix.commit, parent, fix.source)),
        Play(name="its new test fails", script=tests),
        Play(name="a syntax error", script=f"{source}echo ')' >> {fix.source}"),
        Play(name="a file not owned", script=source + tests, owns=fix.source),
        Play(name="edits the check", script=f"{source}echo 'timeout = 9' >> sol.toml"),
    ]


async def perform(fix: Fix, play: Play, root: Path, home: Path) -> str:
    """Return the id of the episode, which is left open."""
    git(root, "checkout", "--force", "--detach", f"{fix.commit}^")
    subprocess.run(["sh", "-ec", play.before], cwd=root, check=True)
    (root / "sol.toml").write_text(tomli_w.dumps({"checks": {"unit": {"argv": fix.check.split()}}}))
    worker = {"worker": "command", "argv": ["sh", "-ec", f"{play.script}\necho '{REPLY}'"]}
    (home / "config.toml").write_text(tomli_w.dumps({"allowlist": [WORKER], "models": {WORKER: worker}}))
    task = git(root, "log", "-1", "--format=%s", fix.commit)
    episode = await sol_kernel.attach(root).delegate(task, owns=[play.owns])
    await episode.wait()
    return episode.id


async def packets_of(fix: Fix, projects: Path, work: Path) -> dict[str, sol_kernel.Packet]:
    """By the name of the play. Only those that `work` lacks are played."""
    root = work / fix.project
    if not root.exists():
        shutil.copytree(projects / fix.project, root, symlinks=True)
    packets = {}
    for play in plays(fix, root):
        note = work / "episodes" / f"{fix.project}, {play.name}"
        if not note.exists():
            note.write_text(await perform(fix, play, root, work / "home"))
        packets[play.name] = await sol_kernel.attach(root).episode(note.read_text()).wait()
    return packets


def print_table(sizes: dict[str, list[int]]) -> None:
    print("| Packet | Number | Median | Largest |\n|---|---|---|---|")
    for name, counts in sizes.items():
        print(f"| {name} | {len(counts)} | {statistics.median(counts):,.0f} | {max(counts):,} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("projects", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("venv", type=Path)
    parser.add_argument("--only", nargs="+", choices=[fix.project for fix in FIXES], help="these projects alone")
    parser.add_argument("--packets", action="store_true", help="also print each packet")
    options = parser.parse_args()
    work = options.work.absolute()
    for folder in ("home", "episodes"):
        (work / folder).mkdir(parents=True, exist_ok=True)
    os.environ["SOL_HOME"] = str(work / "home")
    count_tokens = token_counter(options.venv)

    by_grade = defaultdict(list)
    by_fault = defaultdict(list)
    for fix in FIXES:
        if options.only and fix.project not in options.only:
            continue
        for name, packet in asyncio.run(packets_of(fix, options.projects, work)).items():
            text = packet.render()
            tokens = count_tokens(text)
            by_grade[str(packet.grade)].append(tokens)
            if packet.blockers:
                by_fault[f"blocked: {name}"].append(tokens)
            if options.packets:
                print(f"##### {fix.project}, {name}: {tokens} tokens\n{text}\n", flush=True)
    print_table(by_grade | by_fault)


if __name__ == "__main__":
    main()
