"""The defaults, and the options that several commands have."""

from __future__ import annotations

from sol_kernel.api.options import Kind, Offered, Option, Positional

DEFAULT_CONCURRENCY = 4
DEFAULT_GROUPING = "model"
DEFAULT_KEEP_GB = 5
DEFAULT_PATIENCE = 45  # seconds; many MCP clients give up on a call after 60
DEFAULT_TOLERANCE = 1e-9

BACKGROUND = Option("bg", Kind.SWITCH, None, "do not wait")
VARIABLES = Option(
    "vars", Kind.VARIABLES, "NAME", "replace {NAME} in the text by that variable", offered=Offered.AS_MAGIC
)
JSON = Option("json", Kind.SWITCH, None, "print the computed facts as JSON", offered=Offered.IN_TERMINAL)
APPROVE = Option(
    "approve", Kind.SWITCH, None, "count the draft that --accept names as your own tests", offered=Offered.IN_TERMINAL
)


def out(what: str) -> Option:
    return Option("out", Kind.TEXT, "NAME", f"bind {what} to a variable", offered=Offered.AS_MAGIC)


def text_of(name: str, about: str) -> Positional:
    """What a magic takes from its cell."""
    return Positional(name, Kind.PROSE, name.upper(), about, offered=Offered.WITHOUT_A_KERNEL)
