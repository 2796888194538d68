"""Gives each small task to one model through the builtin worker, and prints how many it solved.

Run it as `python -m benchmarks.small_tasks`. It uses only the API of release 0.1.0, so that releases can be compared.
A second run with the same RESULTS goes on where the first stopped.
"""

from __future__ import annotations

import argparse
import asyncio
import json
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

import tomli_w

import sol_kernel
from benchmarks.small_tasks.tasks import Task, all_tasks

# A worker that only applies a patch, so that the hidden tests run the model's code in the sandbox.
APPLIER = "benchmark/apply"
PATCH = "change.patch"
NO_ANSWER = ("provider-error", "rate-limited", "spawn-failed")

Row = dict[str, Any]


def configure(home: Path, options: argparse.Namespace) -> None:
    model = {"base_url": options.base_url, "api": "openai-chat", "price": {"input": 0, "output": 0}}
    if options.no_tools:
        model["tools"] = False
    if options.key_env:
        model["key_env"] = options.key_env
    applier = {"worker": "command", "argv": ["git", "apply", "--include=app/*", PATCH]}
    config = {
        "allowlist": [options.model, APPLIER],
        "models": {options.model: model, APPLIER: applier},
        "limits": {"turns": options.turns, "timeout": options.timeout},
    }
    home.mkdir()
    (home / "config.toml").write_text(tomli_w.dumps(config))
    os.environ["SOL_HOME"] = str(home)


async def passes_hidden_tests(task: Task, diff: str, root: Path) -> bool:
    if not diff:
        return False
    task.lay_out(root, test_body=task.hidden)
    (root / PATCH).write_text(diff.removesuffix("\n") + "\n")
    episode = await sol_kernel.attach(root).delegate("Apply the patch.", owns=["app"], model=APPLIER)
    facts = (await episode.wait()).facts
    return facts["check"]["status"] == 0 and bool(facts["tests"] and facts["tests"]["passed"])


async def attempt(task: Task, model: str, folder: Path) -> Row:
    """Exits if the model never answered, which says nothing of the worker."""
    task.lay_out(folder / "work", test_body=task.visible)
    episode = await sol_kernel.attach(folder / "work").delegate(task.task, owns=["app", "tests"], model=model)
    packet = await episode.wait()
    ending = packet.facts["worker"]["ending"]
    calls = [spent.usage for spent in episode.history().record.spent]
    answered = [usage for usage in calls if usage.output]
    if ending in NO_ANSWER and not answered:
        sys.exit(f"The model did not answer.\n{packet}")

    def tokens(*kinds: str) -> int:
        return sum(getattr(usage, kind) or 0 for usage in answered for kind in kinds)

    return {
        "task": task.name,
        "model": model,
        "solved": await passes_hidden_tests(task, packet.diff, folder / "hidden"),
        "turns": len(calls),
        "input": tokens("input", "cache_read", "cache_write"),
        "output": tokens("output"),
        "ending": ending,
        "blockers": [blocker["code"] for blocker in packet.facts["blockers"]],
    }


def print_table(rows: list[Row]) -> None:
    print("| Task | Solved | Turns | Input tokens | Output tokens | Ending |\n|---|---|---|---|---|---|")
    for row in rows:
        solved = "yes" if row["solved"] else "no"
        print(f"| {row['task']} | {solved} | {row['turns']} | {row['input']:,} | {row['output']:,} | {row['ending']} |")
    solved_rows = [row for row in rows if row["solved"]]
    totals = " | ".join(f"{sum(row[column] for row in rows):,}" for column in ("turns", "input", "output"))
    print(f"| All | {len(solved_rows)} of {len(rows)} | {totals} | |")


async def run(tasks: list[Task], options: argparse.Namespace) -> None:
    results: Path = options.results
    rows: dict[str, Row] = json.loads(results.read_text()) if results.exists() else {}
    if any(row["model"] != options.model for row in rows.values()):
        sys.exit(f"{results} holds the results of another model.")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        top = Path(folder).resolve()
        configure(top / "home", options)
        for task in tasks:
            if task.name in rows:
                continue
            print(task.name, file=sys.stderr)
            rows[task.name] = await attempt(task, options.model, top / task.name)
            unfinished = results.with_name(f"{results.name}.new")
            unfinished.write_text(json.dumps(rows, indent=1))
            unfinished.replace(results)
    print_table([rows[task.name] for task in tasks])


def main() -> None:
    tasks = all_tasks()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a selector, such as local/SmolLM3-3B")
    parser.add_argument("base_url", help="an OpenAI-compatible endpoint, such as http://127.0.0.1:8080/v1")
    parser.add_argument("results", type=Path, help="a JSON file; give each release its own")
    parser.add_argument("--key-env", help="the variable that holds the endpoint's key")
    parser.add_argument("--no-tools", action="store_true", help="have the model reply with whole files")
    parser.add_argument("--turns", type=int, default=15, help="for each task")
    parser.add_argument("--timeout", type=float, default=1800, help="seconds for each task")
    parser.add_argument("--only", nargs="+", choices=[task.name for task in tasks], metavar="TASK")
    options = parser.parse_args()
    if not options.results.parent.is_dir():
        parser.error(f"{options.results.parent} is not a folder")
    print(f"Using {Path(sol_kernel.__file__).parent}", file=sys.stderr)
    asyncio.run(run([task for task in tasks if not options.only or task.name in options.only], options))


if __name__ == "__main__":
    main()
