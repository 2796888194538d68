"""The one table of commands and their options.

From it come the flags, the help and the completion of the magics, the subcommands of `sol-kernel`, and the checking
and the help of `delegate`'s options. `%load_ext` imports it, so it must import nothing heavy.
"""

from __future__ import annotations

from sol_kernel.api.options import (
    AMEND_OPTIONS,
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
from sol_kernel.base.codes import Outcome

DEFAULT_CONCURRENCY = 4
DEFAULT_GROUPING = "model"
DEFAULT_KEEP_GB = 5
DEFAULT_TOLERANCE = 1e-9


_BACKGROUND = Option("bg", Kind.SWITCH, None, "do not wait")
_VARIABLES = Option("vars", Kind.VARIABLES, "NAME", "replace {NAME} in the text by that variable")
_EPISODE = Positional("id", Kind.EPISODE, "ID", "or a unique start of it; default: the work that was last shown")


def _out(what: str) -> Option:
    return Option("out", Kind.TEXT, "NAME", f"bind {what} to a variable")


_RUNNING_OPTIONS = (
    Option("escalate", Kind.SWITCH, None, "correct, and move to other models, until nothing blocks"),
    Option("again", Kind.SWITCH, None, "pay for a task that is already recorded"),
    _BACKGROUND,
    _VARIABLES,
    _out("the result"),
)
_RACING_OPTIONS = (
    Option("race", Kind.COUNT, "N", "try N models at once; implies --escalate"),
    Option("pick", Kind.SWITCH, None, "with --race: let every racer finish and stay open"),
)
_SHARE = Option("share", Kind.SWITCH, None, "let the worker and its provider see samples of your values")

COMMANDS = (
    Command(
        name="preflight",
        offered=Offered.AS_MAGIC,
        summary="Show the usable models, the checks, the sandbox and any degradations. Spends nothing.",
        options=(Option("check", Kind.CHECK, "CHECK", "only these checks, or none"),),
    ),
    Command(
        name="delegate",
        offered=Offered.AS_MAGIC,
        summary="Hand a task to a worker, and show the evidence.",
        details=(
            'The task is the cell\'s body, or the text before the flags: %delegate "text" --owns PATH\n'
            "Running the same task again shows the recorded episode, and pays nothing."
        ),
        options=(
            *TASK_OPTIONS,
            *_RUNNING_OPTIONS,
            *_RACING_OPTIONS,
            Option("dry_run", Kind.SWITCH, None, "show the choice of model, and spend nothing"),
        ),
    ),
    Command(
        name="batch",
        offered=Offered.AS_MAGIC,
        summary=(
            "Run one task for each matching file. In the text and the flags, {path}, {name} and {stem} stand for it."
        ),
        details="Afterwards, `%verdict ship` ships every clean episode, and %cancel stops the batch.",
        options=(
            *TASK_OPTIONS,
            *_RUNNING_OPTIONS,
            Option("each", Kind.PATHS, "PATH", "one task for each file that matches", required=True),
            Option("concurrency", Kind.COUNT, "N", "workers at once", default=DEFAULT_CONCURRENCY),
            Option("batch_budget", Kind.NUMBER, "DOLLARS", "the most US dollars that the whole batch may cost"),
        ),
    ),
    Command(
        name="judge",
        offered=Offered.AS_MAGIC,
        summary="Judge a branch, a patch or your working files, and show the evidence. No model is needed.",
        details="With neither REF nor --patch, it takes the working files. The cell's body, if any, is the task.",
        positionals=(Positional("ref", Kind.TEXT, "REF", "a branch, a tag or a commit"),),
        options=(
            Option("patch", Kind.FILE, "FILE", "the output of git diff, git format-patch or diff -u"),
            Option("base", Kind.TEXT, "REF", "what to compare it with"),
            Option("task", Kind.TEXT, "TEXT", "what the change is meant to do"),
            *JUDGE_OPTIONS,
            _BACKGROUND,
            _VARIABLES,
            _out("the episode"),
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
        offered=Offered.AS_MAGIC,
        summary="Have a model draft tests for the task in the cell's body, and show how they fare without any change.",
        details="To approve them: NAME = NAME.approve(). Then pass --accept NAME. Running it again pays nothing.",
        positionals=(Positional("name", Kind.TEXT, "NAME", "the variable that gets the draft", required=True),),
        options=(*DRAFT_OPTIONS, Option("again", Kind.SWITCH, None, "pay for a new draft"), _VARIABLES),
    ),
    Command(
        name="ask",
        offered=Offered.AS_MAGIC,
        summary="Have a cheap model answer a question about the project, read-only, and check what it cites.",
        details=(
            "The question is the cell's body, or the text before the flags: %ask Where are prices rounded?\n"
            "Asking it again shows the recorded answer, and pays nothing."
        ),
        options=(
            *ASK_OPTIONS,
            Option("again", Kind.SWITCH, None, "pay for a new answer"),
            _VARIABLES,
            _out("the answer"),
        ),
    ),
    Command(
        name="evidence",
        offered=Offered.AS_MAGIC,
        summary="Show an episode's packet or a batch's table, waiting for it if need be.",
        positionals=(_EPISODE,),
        options=(
            Option("history", Kind.SWITCH, None, "show the spec, routing, rounds and lineage"),
            _out("the packet"),
        ),
    ),
    Command(
        name="try",
        offered=Offered.AS_MAGIC,
        summary="Run the cell on an episode's work, in a kernel inside its sandbox. Nothing that it does is kept.",
        details="That kernel keeps its variables between cells. It has none of yours but those of --vars.",
        positionals=(_EPISODE,),
        options=(
            Option("base", Kind.SWITCH, None, "run it on the files as they were before the work"),
            Option("both", Kind.SWITCH, None, "run it on the base and on the work, side by side"),
            Option("vars", Kind.VARIABLES, "NAME", "give it a copy of these variables"),
            _out("the result"),
        ),
    ),
    Command(
        name="correct",
        offered=Offered.AS_MAGIC,
        summary="Send the worker a correction, for another round. The same correction is made only once.",
        details="It is the cell's body, or the text after the ID: %correct [ID] text",
        positionals=(_EPISODE,),
        options=(
            Option("again", Kind.SWITCH, None, "send a correction that was already made"),
            _BACKGROUND,
            _VARIABLES,
            _out("the live episode"),
        ),
    ),
    Command(
        name="verdict",
        offered=Offered.AS_MAGIC,
        summary="Close an episode. Only `ship` writes your files, and it is refused while a blocker stands.",
        positionals=(Positional("outcome", Kind.OUTCOME, "OUTCOME", ", ".join(Outcome), required=True), _EPISODE),
        options=(
            Option("save_accept", Kind.FILE, "PATH", "with ship: also write the acceptance tests, as this new file"),
        ),
    ),
    Command(
        name="amend",
        offered=Offered.AS_MAGIC,
        summary="Replace parts of the spec, drop files or edit a line, and judge the work again. No worker runs.",
        details='To replace a line of the work by hand: %amend --edit src/price.py:12 "    return total"',
        positionals=(_EPISODE,),
        options=(
            *AMEND_OPTIONS,
            Option("edit", Kind.TEXTS, "WORD", "PATH:LINE, and then that line's new text in quotes"),
            Option("again", Kind.SWITCH, None, "make an edit that was already made"),
        ),
    ),
    Command(
        name="acknowledge",
        offered=Offered.AS_MAGIC,
        summary="Claim as your own the changes to the checkout that an integrity blocker names.",
        positionals=(_EPISODE,),
        options=(Option("as_work", Kind.SWITCH, None, "judge edits to owned files as the worker's"),),
    ),
    Command(
        name="cancel",
        offered=Offered.AS_MAGIC,
        summary="Stop every worker on the task, keep the work so far, and close those episodes as `abandon`.",
        positionals=(_EPISODE,),
    ),
    Command(
        name="undo",
        offered=Offered.AS_MAGIC,
        summary="Take a ship back, unless one of its files was edited since.",
        positionals=(_EPISODE,),
    ),
    Command(
        name="compare",
        offered=Offered.AS_MAGIC,
        summary="Show episodes side by side. One alone stands for its whole race or escalation.",
        positionals=(Positional("ids", Kind.EPISODE, "ID", _EPISODE.help, repeats=True),),
    ),
    Command(
        name="episodes",
        offered=Offered.AS_MAGIC,
        summary="Chart this project's episodes: ship rates, costs, grades, and what awaits a decision.",
        options=(
            Option("all", Kind.SWITCH, None, "the episodes of every project"),
            Option("here", Kind.SWITCH, None, "only this project's, even with --export"),
            Option("model", Kind.MODEL, "MODEL", "only this model"),
            Option("domain", Kind.LABEL, "WORD", "only this domain"),
            Option("since", Kind.TEXT, "TIME", "only from this time on: an ISO date, or an age such as 7d"),
            Option("until", Kind.TEXT, "TIME", "only before this time: an ISO date, or an age such as 7d"),
            Option("limit", Kind.COUNT, "N", "only the latest N"),
            Option("by", Kind.GROUPING, "GROUP", "group by model, domain or day", default=DEFAULT_GROUPING),
            Option("export", Kind.FILE, "PATH", "write JSON Lines; implies --all"),
            _out("the corpus"),
        ),
    ),
    Command(
        name="demo",
        offered=Offered.IN_TERMINAL,
        summary="See it work in a scratch repository.",
        options=(Option("model", Kind.MODEL, "MODEL", "use this real provider/model"),),
    ),
    Command(
        name="init",
        offered=Offered.IN_TERMINAL,
        summary="Write config.toml and sol.toml, where they are missing, and run the checks.",
        options=(Option("no_run", Kind.SWITCH, None, "only write the files"),),
    ),
    Command(
        name="doctor",
        offered=Offered.IN_TERMINAL,
        summary="Run preflight and the checks, and verify the ledger.",
        options=(Option("outside", Kind.SWITCH, None, "also run the tests with no sandbox, and list what differs"),),
    ),
    Command(
        name="review",
        offered=Offered.AS_MAGIC | Offered.IN_TERMINAL,
        summary="Write a review notebook, an HTML page, or a patch for `git am`.",
        positionals=(Positional("ids", Kind.EPISODE, "ID", "default: all that are undecided", repeats=True),),
        options=(Option("out", Kind.FILE, "PATH", "FILE.ipynb, FILE.html or FILE.patch", required=True),),
    ),
    Command(
        name="gc",
        offered=Offered.IN_TERMINAL,
        summary="Shrink the cache.",
        options=(Option("keep_gb", Kind.NUMBER, "GB", "the size to shrink it to", default=DEFAULT_KEEP_GB),),
    ),
    Command(
        name="forget",
        offered=Offered.IN_TERMINAL,
        summary="Remove the text and files of episodes for good.",
        positionals=(Positional("ids", Kind.EPISODE, "ID", required=True, repeats=True),),
    ),
    Command(
        name="packages",
        offered=Offered.AS_MAGIC | Offered.IN_TERMINAL,
        summary="Install, list or remove capability packages.",
        positionals=(
            Positional(
                "action", Kind.TEXT, None, required=True, choices=("install", "list", "remove"), default_in_magic="list"
            ),
            Positional("what", Kind.PACKAGE, "FOLDER_OR_NAME"),
        ),
        options=(Option("shared", Kind.SWITCH, None, "use the shared folder that config.toml names"),),
    ),
    Command(
        name="skill",
        offered=Offered.IN_TERMINAL,
        summary="Install or remove the skill for Prime Agent.",
        positionals=(Positional("action", Kind.TEXT, None, required=True, choices=("install", "remove")),),
        options=(Option("agent_dir", Kind.FILE, "FOLDER", "default: Prime Agent's own"),),
    ),
    Command(
        name="import",
        offered=Offered.IN_TERMINAL,
        summary="Take over the config and the episodes of sol-orchestration.",
        positionals=(
            Positional(
                "paths",
                Kind.FILE,
                "PATH",
                "its folder, or its files; default: under Prime Agent's folder",
                repeats=True,
            ),
        ),
    ),
)

MAGICS = {command.name: command for command in COMMANDS if Offered.AS_MAGIC in command.offered}
SUBCOMMANDS = {command.name: command for command in COMMANDS if Offered.IN_TERMINAL in command.offered}
