"""The commands that read work, and decide on it."""

from __future__ import annotations

from sol_kernel.api.commands.shared import APPROVE, BACKGROUND, DEFAULT_GROUPING, JSON, VARIABLES, out, text_of
from sol_kernel.api.options import AMEND_OPTIONS, Command, Kind, Offered, Option, Positional
from sol_kernel.base.codes import Outcome

_EPISODE = Positional(
    "id", Kind.EPISODE, "ID", "or a unique start of it; default: the work that was last shown", offered=Offered.AS_MAGIC
)
# Outside a kernel nothing remembers what was last shown.
_NAMED = Positional(
    "id", Kind.EPISODE, "ID", "the episode, or a unique start of its id", offered=Offered.WITHOUT_A_KERNEL
)
_READING_OPTIONS = (
    Option("show", Kind.PART, "PART", "one part in full: diff, output, reply, details or transcript"),
    Option("page", Kind.COUNT, "N", "with --show: that page of a long part"),
    Option("history", Kind.SWITCH, None, "show the spec, routing, rounds and lineage", offered=Offered.BY_HAND),
)

COMMANDS = (
    Command(
        name="evidence",
        offered=Offered.AS_MAGIC,
        summary="Show an episode's packet or a batch's table, waiting for it if need be.",
        positionals=(_EPISODE,),
        options=(*_READING_OPTIONS, out("the packet")),
    ),
    Command(
        name="wait",
        offered=Offered.WITHOUT_A_KERNEL,
        summary="Show an episode's packet or a batch's table, waiting for it if need be.",
        positionals=(Positional("id", Kind.EPISODE, "ID", "or a unique start of it; default: the latest episode"),),
        options=(
            *_READING_OPTIONS,
            Option("timeout", Kind.NUMBER, "SECONDS", "stop waiting after this long", offered=Offered.IN_TERMINAL),
            JSON,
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
            out("the result"),
        ),
    ),
    Command(
        name="correct",
        offered=Offered.EVERYWHERE,
        summary="Send the worker a correction, for another round. The same correction is made only once.",
        details="It is the cell's body, or the text after the ID: %correct [ID] text",
        positionals=(_EPISODE, _NAMED, text_of("text", "what to change")),
        options=(
            Option("again", Kind.SWITCH, None, "send a correction that was already made"),
            BACKGROUND,
            VARIABLES,
            out("the live episode"),
            JSON,
        ),
    ),
    Command(
        name="verdict",
        offered=Offered.EVERYWHERE,
        summary="Close an episode. Only `ship` writes your files, and it is refused while a blocker stands.",
        positionals=(
            Positional("outcome", Kind.OUTCOME, "OUTCOME", ", ".join(Outcome), required=True),
            _EPISODE,
            _NAMED,
        ),
        options=(
            Option("save_accept", Kind.FILE, "PATH", "with ship: also write the acceptance tests, as this new file"),
            JSON,
        ),
    ),
    Command(
        name="amend",
        offered=Offered.EVERYWHERE,
        summary="Replace parts of the spec, drop files or edit a line, and judge the work again. No worker runs.",
        details='To replace a line of the work by hand: %amend --edit src/price.py:12 "    return total"',
        positionals=(_EPISODE, _NAMED),
        options=(
            *AMEND_OPTIONS,
            APPROVE,
            Option("edit", Kind.TEXTS, "WORD", "PATH:LINE, and then that line's new text in quotes"),
            Option("again", Kind.SWITCH, None, "make an edit that was already made"),
            JSON,
        ),
    ),
    Command(
        name="acknowledge",
        offered=Offered.BY_HAND,
        summary="Claim as your own the changes to the checkout that an integrity blocker names.",
        positionals=(_EPISODE, _NAMED),
        options=(Option("as_work", Kind.SWITCH, None, "judge edits to owned files as the worker's"), JSON),
    ),
    Command(
        name="cancel",
        offered=Offered.EVERYWHERE,
        summary="Stop every worker on the task, keep the work so far, and close those episodes as `abandon`.",
        positionals=(_EPISODE, _NAMED),
        options=(JSON,),
    ),
    Command(
        name="undo",
        offered=Offered.EVERYWHERE,
        summary="Take a ship back, unless one of its files was edited since.",
        positionals=(_EPISODE, _NAMED),
        options=(JSON,),
    ),
    Command(
        name="compare",
        offered=Offered.BY_HAND,
        summary="Show episodes side by side. One alone stands for its whole race or escalation.",
        positionals=(Positional("ids", Kind.EPISODE, "ID", "default: the latest work", repeats=True),),
        options=(JSON,),
    ),
    Command(
        name="episodes",
        offered=Offered.EVERYWHERE,
        summary="Show this project's episodes: ship rates, costs, grades, and what awaits a decision.",
        options=(
            Option("all", Kind.SWITCH, None, "the episodes of every project", offered=Offered.BY_HAND),
            Option("here", Kind.SWITCH, None, "only this project's, even with --export", offered=Offered.BY_HAND),
            Option("model", Kind.MODEL, "MODEL", "only this model"),
            Option("domain", Kind.LABEL, "WORD", "only this domain"),
            Option("since", Kind.TEXT, "TIME", "only from this time on: an ISO date, or an age such as 7d"),
            Option("until", Kind.TEXT, "TIME", "only before this time: an ISO date, or an age such as 7d"),
            Option("limit", Kind.COUNT, "N", "only the latest N"),
            Option(
                "by",
                Kind.GROUPING,
                "GROUP",
                "group by model, domain or day",
                default=DEFAULT_GROUPING,
                offered=Offered.BY_HAND,
            ),
            Option("export", Kind.FILE, "PATH", "write JSON Lines; implies --all", offered=Offered.BY_HAND),
            out("the corpus"),
            JSON,
        ),
    ),
)
