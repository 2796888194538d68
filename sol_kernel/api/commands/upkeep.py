"""The commands that set a project up, and keep it in order."""

from __future__ import annotations

from sol_kernel.api.commands.shared import DEFAULT_KEEP_GB, DEFAULT_PATIENCE
from sol_kernel.api.options import Command, Kind, Offered, Option, Positional

COMMANDS = (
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
        name="mcp",
        offered=Offered.IN_TERMINAL,
        summary="Serve the commands as tools to an agent, on stdio.",
        options=(
            Option("project", Kind.FILE, "FOLDER", "default: the current folder"),
            Option("patience", Kind.NUMBER, "SECONDS", "answer each call within this time", default=DEFAULT_PATIENCE),
            Option("text_only", Kind.SWITCH, None, "send no facts, for a client that shows them in place of the text"),
        ),
    ),
    Command(
        name="review",
        offered=Offered.BY_HAND,
        summary="Write a review notebook, an HTML page, or a patch for `git am`.",
        positionals=(Positional("ids", Kind.EPISODE, "ID", "default: all that are undecided", repeats=True),),
        options=(Option("out", Kind.FILE, "PATH", "FILE.ipynb, FILE.html or FILE.patch", required=True),),
    ),
    Command(
        name="completion",
        offered=Offered.IN_TERMINAL,
        summary="Print the script that completes this command in a shell.",
        positionals=(Positional("shell", Kind.TEXT, None, required=True, choices=("bash", "zsh", "fish")),),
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
        offered=Offered.BY_HAND,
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
