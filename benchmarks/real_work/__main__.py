"""Judges real work, and prints the results as Markdown. Run it as `python -m benchmarks.real_work`.

It needs a clone, and a Python that has the test tool and the project's dependencies, but not the project itself.
It only reads the clone. Upstream's own commits also run outside the sandbox; a model's patch never does.
"""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

from benchmarks.real_work import commits, patches, pool, tables
from benchmarks.real_work.records import Results
from benchmarks.real_work.scratch import SetUpError
from benchmarks.real_work.tools import TOOLS


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def absolute(text: str) -> Path:
    """Links stay as they are, since a virtual environment's Python is one."""
    path = Path(text).expanduser().absolute()
    if not path.exists():
        raise argparse.ArgumentTypeError(f"{path} does not exist")
    return path


def parse_arguments() -> argparse.Namespace:
    shared = argparse.ArgumentParser(add_help=False)
    shared.add_argument("--out", type=Path, required=True, help="the folder for results; a run resumes from it")
    shared.add_argument("--jobs", type=positive, default=1, help="how many judgements run at once")
    shared.add_argument("--only", nargs="+", default=[""], metavar="ID", help="just the ids that contain one of these")
    shared.add_argument("--again", action="store_true", help="judge again what is on record")
    shared.add_argument("--survey-only", action="store_true", help="run only the test tool, for a later run to use")

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(required=True)

    command = commands.add_parser("commits", parents=[shared], help="judge libraries' latest commits")
    command.set_defaults(run=judge_commits)
    command.add_argument("clones", nargs="+", type=absolute, help="each has a sol.toml whose one check is pytest")
    command.add_argument("--count", type=positive, default=15, help="how many commits of each")

    command = commands.add_parser("patches", parents=[shared], help="judge models' patches for SWE-bench tasks")
    command.set_defaults(run=judge_patches)
    command.add_argument("clone", type=absolute)
    command.add_argument("--tasks", type=absolute, required=True, help="tasks.jsonl.xz")
    command.add_argument("--patches", type=absolute, required=True, help="patches.jsonl.xz")
    command.add_argument("--python", type=absolute, required=True, help="the Python that runs the tests")
    command.add_argument("--runner", choices=TOOLS, default="pytest", help="django is Django's own tests/runtests.py")
    command.add_argument("--holdout", action="store_true", help="hold each task's hidden tests out")
    command.add_argument("--count", type=positive, help="how many tasks to draw; the default is all")
    command.add_argument("--most-wrong", type=positive, help="draw at most this many of their wrong patches")
    command.add_argument("--seed", type=int, default=0)
    command.add_argument("--cap", type=positive, default=4, help="leave out tasks whose tests take more CPU seconds")
    return parser.parse_args()


def is_chosen(id: str, options: argparse.Namespace) -> bool:
    return any(part in id for part in options.only)


def judge_commits(options: argparse.Namespace) -> list[str]:
    results = Results(options.out.absolute(), "commits")
    done = {} if options.again else results.judged.read()
    latest = {clone: commits.latest_commits(clone.resolve(), options.count) for clone in options.clones}
    ids = [commit.id for found in latest.values() for commit in found if is_chosen(commit.id, options)]
    for clone, found in latest.items():
        work = [commit for commit in found if commit.id in ids and commit.id not in done]
        pool.run(clone, work, results, jobs=options.jobs, survey_only=options.survey_only)
    rows = results.judged.select(ids)
    return [*tables.of_commits(rows), *tables.of_the_run(rows, results.surveys.select(ids))]


def judge_patches(options: argparse.Namespace) -> list[str]:
    results = Results(options.out.absolute(), "holdout" if options.holdout else "plain")
    done = {} if options.again else results.judged.read()
    tasks = patches.tasks_of(options.clone, list(patches.read(options.tasks, patches.Task)))
    task_ids = {task.id for task in tasks}
    known = [patch for patch in patches.read(options.patches, patches.Patch) if patch.task in task_ids]
    drawn = patches.sample(known, seed=options.seed, tasks=options.count, most_wrong=options.most_wrong)
    chosen = [patch for patch in drawn if is_chosen(patch.id, options)]
    work = [
        patches.TaskPatches(
            task=task,
            patches=[patch for patch in chosen if patch.task == task.id and patch.id not in done],
            python=options.python,
            runner=options.runner,
            with_holdout=options.holdout,
            most_cpu_seconds=options.cap,
        )
        for task in tasks
    ]
    unfinished = [piece for piece in work if piece.patches]
    pool.run(options.clone, unfinished, results, jobs=options.jobs, survey_only=options.survey_only)
    rows = results.judged.select(sorted(patch.id for patch in chosen))
    surveys = results.surveys.select(sorted({patch.task for patch in chosen}))
    summary = tables.of_holdouts(rows) if options.holdout else tables.of_patches(rows)
    return [*summary, *tables.of_the_run(rows, surveys)]


def main() -> None:
    options = parse_arguments()
    try:
        parts = options.run(options)
    except SetUpError as error:
        sys.exit(str(error))
    print("\n\n".join(part for part in parts if part))


if __name__ == "__main__":
    main()
