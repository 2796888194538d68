"""Completion for bash, zsh and fish. Each script hands the line to `complete`, so none of them ever goes stale."""

from __future__ import annotations

import shlex
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from sol_kernel.api import completing
from sol_kernel.api.commands import SUBCOMMANDS
from sol_kernel.api.options import Kind
from sol_kernel.base.refusal import Refusal
from sol_kernel.cli import streams
from sol_kernel.cli.parsing import in_brief

_FILES = ":files"  # tells the script to leave it to the shell

_BASH = r"""
_sol_kernel() {
    local line
    COMPREPLY=()
    while IFS= read -r line; do
        if [[ $line == :files ]]; then
            compopt -o default 2>/dev/null
        else
            COMPREPLY+=("$line")
        fi
    done < <(command sol-kernel __complete bash "${COMP_LINE:0:COMP_POINT}" "$2" 2>/dev/null)
}
complete -F _sol_kernel sol-kernel
"""
_ZSH = r"""
#compdef sol-kernel
_sol_kernel() {
    local -a found
    found=(${(f)"$(command sol-kernel __complete zsh "${(j: :)words[1,CURRENT-1]} $PREFIX" 2>/dev/null)"})
    if [[ $found[1] == :files ]]; then
        compset -P '--[a-z-]##='
        _files
    else
        _describe -V sol-kernel found
    fi
}
if [[ $zsh_eval_context[-1] == loadautofunc ]]; then
    _sol_kernel "$@"
else
    compdef _sol_kernel sol-kernel
fi
"""
_FISH = r"""
function __sol_kernel_complete
    set -l found (command sol-kernel __complete fish (commandline -cp | string collect) 2>/dev/null)
    if test "$found[1]" = :files
        __fish_complete_path (commandline -ct | string replace -r -- '^--[a-z-]+=' '')
    else
        string join -- \n $found
    end
end
complete -c sol-kernel -f -k -a '(__sol_kernel_complete)'
"""
SCRIPTS = {"bash": _BASH.lstrip(), "zsh": _ZSH.lstrip(), "fish": _FISH.lstrip()}


class _InAShell(completing.Values):
    def of(self, kind: Kind, word: str) -> Iterable[str]:
        return [_FILES] if kind in (*completing.PATH_KINDS, Kind.SOURCE) else super().of(kind, word)


def complete(shell: str = "", line: str = "", replaced: str | None = None, *_: str) -> None:
    """Print what can end the line. `replaced` is the part of the last word that bash replaces: it splits at = and :."""
    before, word = _split(line)
    flag = ""
    if word.startswith("--") and "=" in word:
        name, _equals, word = word.partition("=")
        before.append(name)
        flag = f"{name}="
    try:
        candidates = _candidates(before[1:], word)
    except (Refusal, OSError):
        return
    if candidates == [_FILES]:
        streams.write(sys.stdout, f"{_FILES}\n")
        return
    notes = candidates if isinstance(candidates, dict) else {}
    typed = flag + word
    kept = len(typed) - len(replaced) if replaced is not None and typed.endswith(replaced) else 0
    for text in candidates:
        if text.startswith(word) and text.isprintable():
            streams.write(sys.stdout, _entry(shell, (flag + text)[kept:], notes.get(text, "")) + "\n")


def _entry(shell: str, text: str, note: str) -> str:
    if shell == "bash":
        return shlex.quote(text)  # bash inserts it as it is, and a check's name comes from the repository
    if shell == "zsh":
        escaped = text.replace("\\", "\\\\").replace(":", "\\:")
        return f"{escaped}:{note}" if note else escaped
    return f"{text}\t{note}"


def _candidates(before: list[str], word: str) -> Iterable[str]:
    if not before:
        if word.startswith("-"):
            return ["--help", "--version"]
        return {name: in_brief(command) for name, command in SUBCOMMANDS.items()}
    name, *others = before
    if name not in SUBCOMMANDS:
        return []
    command = SUBCOMMANDS[name]
    if word.startswith("-"):
        return {option.flag: option.help for option in command.options} | {"--help": "show the help"}
    return completing.candidates(_InAShell(Path.cwd()), command, others, word)


def _split(line: str) -> tuple[list[str], str]:
    """The finished words, and the one that is being typed."""
    end = "\0"  # keeps the last word, even if it is empty
    for closing in ("", '"', "'"):
        with suppress(ValueError):
            *before, word = shlex.split(line + end + closing)
            return before, word.removesuffix(end)
    return [], line
