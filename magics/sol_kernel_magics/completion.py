"""Tab completion for flags, episode ids, checks, models and paths."""

from __future__ import annotations

import glob
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from IPython.core.completer import CompletionContext, SimpleCompletion, SimpleMatcherResult, context_matcher

import sol_kernel
from sol_kernel_magics.flags import OUTCOMES, PARSERS
from sol_kernel_magics.magics import SolMagics


def matcher_for(magics: SolMagics) -> Any:
    def sol_kernel_matcher(context: CompletionContext) -> SimpleMatcherResult:
        line = context.text_until_cursor
        if not (called := re.match(r"\s*%%?(\w+)\s", line)) or called[1] not in PARSERS:
            return {"completions": []}
        *before, word = re.split(r"\s+", line[called.end() - 1 :])
        found: list[str] = []
        with suppress(sol_kernel.Refusal):
            found = [option for option in _options(magics, called[1], before[1:], word) if option.startswith(word)]
        return {"completions": [SimpleCompletion(text) for text in found], "suppress": True, "matched_fragment": word}

    return context_matcher()(sol_kernel_matcher)


def _options(magics: SolMagics, name: str, before: list[str], word: str) -> Iterable[str]:
    from sol_kernel.domain.config_files import read_config, read_project

    parser, sol = PARSERS[name], magics.sol
    flag = next((earlier for earlier in reversed(before) if earlier in parser.flags), "")
    takes = parser.flags.get(flag)
    if word.startswith("-"):
        return parser.flags
    if takes in ("PATH", "TEST") or (name == "packages" and before == ["install"]):
        root = sol.checkout if name in ("delegate", "batch", "amend") else sol.checkout.cwd()
        return sorted(path + "/" * (root / path).is_dir() for path in glob.glob(f"{glob.escape(word)}*", root_dir=root))
    if before[-1:] == [flag] and takes:
        match takes:
            case "CHECK":
                return [*read_project(sol.checkout).checks, "none"]
            case "MODEL":
                return read_config(sol.services.places.config).allowlist
            case "GROUP":
                return "model", "domain", "day"
            case other if other != "ID":
                return ()
    elif name in ("verdict", "packages") and not before:
        return OUTCOMES if name == "verdict" else ("install", "list", "remove")
    elif name in ("delegate", "batch", "episodes", "preflight", "packages"):
        return parser.flags
    return [episode.id for episode in reversed(sol.episodes(50))]
