"""The commands that start work."""

from __future__ import annotations

from dataclasses import replace

from sol_kernel.api.commands.shared import (
    APPROVE,
    BACKGROUND,
    DEFAULT_CONCURRENCY,
    DEFAULT_TOLERANCE,
    JSON,
    VARIABLES,
    out,
    text_of,
)
from sol_kernel.api.options import (
    ASK_OPTIONS,
    DRAFT_OPTIONS,
    FIX_OPTIONS,
    JUDGE_OPTIONS,
    LIVE_OPTIONS,
    TASK_OPTIONS,
    Command,
    Kind,
    Offered,
    Option,
    Positional,
)

_TASK = text_of("task", "what is to be done")
_RUNNING_OPTIONS = (
    Option("escalate", Kind.SWITCH, None, "correct, and move to other models, until nothing blocks"),
    Option("again", Kind.SWITCH, None, "pay for a task that is already recorded"),
    BACKGROUND,
    VARIABLES,
    out("the result"),
)
_RACING_OPTIONS = (
    Option("race", Kind.COUNT, "N", "try N models at once; implies --escalate"),
    Option("pick", Kind.SWITCH, None, "with --race: let every racer finish and stay open"),
)
_UNATTENDED_OPTIONS = (
    Option("waive", Kind.SUSPICIONS, "CODE", "suspicions that you have read and clear"),
    Option("markdown", Kind.FILE, "FILE", "for CI: append a summary to this file, and close the episode"),
    Option("pre_push", Kind.TEXT, "REMOTE", "as git's pre-push hook: judge the commits that are being pushed"),
    Option("hook", Kind.SWITCH, None, "as the stop hook of Claude Code or Codex: send blocked work back"),
)
_SHARE = Option("share", Kind.SWITCH, None, "let the worker and its provider see samples of your values")

COMMANDS = (
    Command(
        name="preflight",
        offered=Offered.BY_HAND,
        summary="Show the usable models, the checks, the sandbox and any degradations. Spends nothing.",
        options=(Option("check", Kind.CHECK, "CHECK", "only these checks, or none"), JSON),
    ),
    Command(
        name="delegate",
        offered=Offered.EVERYWHERE,
        summary="Hand a task to a worker, and show the evidence.",
        details=(
            'The task is the cell\'s body, or the text before the flags: %delegate "text" --owns PATH\n'
            "Running the same task again shows the recorded episode, and pays nothing."
        ),
        positionals=(_TASK,),
        options=(
            *TASK_OPTIONS,
            APPROVE,
            *_RUNNING_OPTIONS,
            *_RACING_OPTIONS,
            Option("dry_run", Kind.SWITCH, None, "show the choice of model, and spend nothing"),
            JSON,
        ),
    ),
    Command(
        name="batch",
        offered=Offered.BY_HAND,
        summary=(
            "Run one task for each matching file. In the text and the flags, {path}, {name} and {stem} stand for it."
        ),
        details="Afterwards, `%verdict ship` ships every clean episode, and %cancel stops the batch.",
        positionals=(_TASK,),
        options=(
            *TASK_OPTIONS,
            APPROVE,
            *_RUNNING_OPTIONS,
            Option("each", Kind.PATHS, "PATH", "one task for each file that matches", required=True),
            Option("concurrency", Kind.COUNT, "N", "workers at once", default=DEFAULT_CONCURRENCY),
            Option("batch_budget", Kind.NUMBER, "DOLLARS", "the most US dollars that the whole batch may cost"),
            JSON,
        ),
    ),
    Command(
        name="judge",
        offered=Offered.EVERYWHERE,
        summary="Judge a branch, a patch or your working files, and show the evidence. No model is needed.",
        details="With neither REF nor --patch, it takes the working files. The cell's body, if any, is the task.",
        positionals=(Positional("ref", Kind.TEXT, "REF", "a branch, a tag or a commit"),),
        options=(
            Option("patch", Kind.FILE, "FILE", "the output of git diff, git format-patch or diff -u"),
            Option("base", Kind.TEXT, "REF", "what to compare it with"),
            Option("task", Kind.TEXT, "TEXT", "what the change is meant to do"),
            *JUDGE_OPTIONS,
            *(replace(option, offered=Offered.IN_TERMINAL) for option in _UNATTENDED_OPTIONS),
            APPROVE,
            BACKGROUND,
            VARIABLES,
            out("the episode"),
            JSON,
        ),
    ),
    Command(
        name="rewrite",
        offered=Offered.AS_MAGIC,
        summary="Have a function or a class of this kernel rewritten, and compare it with the old one on your inputs.",
        details="The cell's body is the task. Running it again shows the recorded episode, and pays nothing.",
        positionals=(Positional("function", Kind.TEXT, "FUNCTION", "its name in this kernel", required=True),),
        options=(
            Option("same_on", Kind.TEXTS, "CALL", 'the calls to compare, such as "spend(df)"', required=True),
            Option("faster", Kind.NUMBER, "N", "it must be at least N times as fast"),
            Option("to", Kind.FILE, "FILE", "move it into this file, and run the project's checks too"),
            Option("tolerance", Kind.NUMBER, "SHARE", "how far floats may differ", default=DEFAULT_TOLERANCE),
            _SHARE,
            *LIVE_OPTIONS,
            *_RUNNING_OPTIONS,
            *_RACING_OPTIONS,
        ),
    ),
    Command(
        name="fix",
        offered=Offered.AS_MAGIC,
        summary="Have the last error fixed. Its cell must fail in the sandbox first, and then pass with the work.",
        details="Any text before the flags is advice. Running it again shows the recorded episode, and pays nothing.",
        options=(*FIX_OPTIONS, _SHARE, *_RUNNING_OPTIONS, *_RACING_OPTIONS),
    ),
    Command(
        name="accept",
        offered=Offered.AS_MAGIC,
        summary="Keep the cell's body, unrun, as acceptance tests for `--accept NAME`.",
        details="It may hold a few asserts, a doctest or test functions. No worker sees them.",
        positionals=(Positional("name", Kind.TEXT, "NAME", "the variable that gets them", required=True),),
    ),
    Command(
        name="draft",
        offered=Offered.BY_HAND,
        summary="Have a model draft tests for a task, and show how they fare without any change.",
        details="The task is the cell's body. To approve them: NAME = NAME.approve()."
        " Then pass --accept NAME. Running it again pays nothing.",
        positionals=(
            Positional(
                "name", Kind.TEXT, "NAME", "the variable that gets the draft", required=True, offered=Offered.AS_MAGIC
            ),
            _TASK,
        ),
        options=(*DRAFT_OPTIONS, Option("again", Kind.SWITCH, None, "pay for a new draft"), VARIABLES, JSON),
    ),
    Command(
        name="ask",
        offered=Offered.EVERYWHERE,
        summary="Have a cheap model answer a question about the project, read-only, and check what it cites.",
        details=(
            "The question is the cell's body, or the text before the flags: %ask Where are prices rounded?\n"
            "Asking it again shows the recorded answer, and pays nothing."
        ),
        positionals=(text_of("question", "what you want to know"),),
        options=(
            *ASK_OPTIONS,
            Option("again", Kind.SWITCH, None, "pay for a new answer"),
            VARIABLES,
            out("the answer"),
            JSON,
        ),
    ),
)
