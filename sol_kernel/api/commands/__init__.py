"""The one table of commands and their options.

From it come the flags, the help and the completion of the magics, the subcommands of `sol-kernel`, the tools of its
server, and the checking and the help of `delegate`'s options. `%load_ext` imports it, so it must import nothing heavy.
"""

from __future__ import annotations

from sol_kernel.api.commands import deciding, starting, upkeep
from sol_kernel.api.options import Command, Offered

COMMANDS = (*starting.COMMANDS, *deciding.COMMANDS, *upkeep.COMMANDS)


def _offered(front_end: Offered) -> dict[str, Command]:
    return {command.name: command.as_offered(front_end) for command in COMMANDS if front_end in command.offered}


MAGICS = _offered(Offered.AS_MAGIC)
SUBCOMMANDS = _offered(Offered.IN_TERMINAL)
TOOLS = _offered(Offered.AS_TOOL)
