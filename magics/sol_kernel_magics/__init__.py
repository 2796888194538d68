"""The magics: they parse, call the API and display. The core loads only when one of them runs."""

from __future__ import annotations

from typing import Any

from sol_kernel_magics.completion import matcher_for
from sol_kernel_magics.magics import SolMagics
from sol_kernel_magics.verbatim import keep_as_typed


def register(shell: Any) -> None:
    """Add the magics and their completion to a shell. A second call does nothing."""
    if keep_as_typed in shell.input_transformers_cleanup:
        return
    magics = SolMagics(shell)
    shell.register_magics(magics)
    shell.input_transformers_cleanup.insert(0, keep_as_typed)
    shell.events.register("post_run_cell", magics.note_result)
    shell.events.register("post_run_cell", magics.place_shipped_code)
    shell.events.register("post_run_cell", magics.note_error)
    magics.note_earlier_error()
    matcher = matcher_for(lambda: magics.sol, lambda: shell.user_ns.keys() - shell.user_ns_hidden)
    shell.Completer.custom_matchers.append(matcher)
