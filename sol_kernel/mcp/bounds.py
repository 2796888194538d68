"""What a person may do at a terminal, and a model may not do through the server."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterable
from pathlib import Path

from sol_kernel.api import arguments
from sol_kernel.api.batch import Batch
from sol_kernel.api.episode import Episode
from sol_kernel.api.sol import Sol
from sol_kernel.base import ids
from sol_kernel.base.advice import Advice
from sol_kernel.base.codes import SUSPICIONS, Outcome, RefusalCode
from sol_kernel.base.fence import Fence, listed
from sol_kernel.base.masking import Masker
from sol_kernel.base.refusal import Refusal, bad_input
from sol_kernel.domain.config_files import read_settings
from sol_kernel.serving.call import Call
from sol_kernel.workspace.ignores import looks_like_credentials

_ASK_THE_USER = "Only the user can do that, in a terminal."
_PATCH_SUFFIXES = (".patch", ".diff")
_A_FILES_NAME = re.compile(r"[\w./~\\-]+\.(py|txt|rst|md)(::\S+)?")
# In a project, these say how an agent starts this server, and so which config.toml it reads.
_CLIENT_SETTINGS = (
    ".mcp.json",
    ".claude/settings.json",
    ".claude/settings.local.json",
    ".codex/config.toml",
    ".cursor/mcp.json",
    ".gemini/settings.json",
    ".vscode/mcp.json",
    ".opencode",
    "opencode.json",
    "opencode.jsonc",
)


def require_within_bounds(call: Call) -> None:
    """Raises a Refusal if the call reaches past this project, or past what the operator has set."""
    for name in ("id", "start_from", "accept"):
        if call[name]:
            _require_ours(call.sol, call[name])
    if call["accept"] and _A_FILES_NAME.fullmatch(call["accept"].strip()):
        raise bad_input("accept takes the tests' source, and not a path.", "For a test file, use must_pass or holdout.")
    if any(map(_names_a_rule, call["waive"] or ())):
        raise bad_input("The user's rules cannot be waived through this server.", f"Correct the work. {_ASK_THE_USER}")
    if call["budget"] is not None or call["timeout"] is not None:
        _require_no_more_than_configured(call)
    if call["patch"]:
        _require_a_plain_file(call.sol, call["patch"])
    if writes_files(call):
        _require_settings_untouched(call)


def writes_files(call: Call) -> bool:
    return call.name == "undo" or (call.name == "verdict" and call["outcome"].strip().casefold() == Outcome.SHIP)


def episodes_named_by(call: Call) -> list[Episode]:
    subject = call.live()
    return subject.episodes if isinstance(subject, Batch) else [subject]


def _names_a_rule(waiver: str) -> bool:
    """Only suspicions are the model's to clear. Raises a Refusal for a word that waives nothing."""
    return waiver.strip().casefold().startswith("rule") or not set(arguments.waivers(waiver)) <= set(SUSPICIONS)


def _require_ours(sol: Sol, typed: str) -> None:
    """The API finds any project's episode by its whole id."""
    for name in sol.ids_meant_by(typed.strip()):
        if not name.startswith(ids.BATCH):
            summary = sol.services.ledger.summary(name)
            if summary and summary.checkout != str(sol.checkout):
                raise Refusal(RefusalCode.UNKNOWN_EPISODE, f"This project has no episode {name}.", "See episodes().")


def _require_no_more_than_configured(call: Call) -> None:
    config = read_settings(call.sol.places.config, call.sol.checkout)
    for name, most in {"budget": config.budget.task, "timeout": config.limits.timeout}.items():
        if call[name] is not None and most is not None and call[name] > most:
            problem = f"{name} is over the user's limit of {most:g}."
            raise bad_input(problem, "Leave it out, or lower it. Only the user can raise that, in config.toml.")


def _real_path(sol: Sol, name: str, typed: str) -> Path:
    """Raises a Refusal unless it is among the checkout's files, wherever its links lead."""
    path = Path(os.path.realpath(sol.checkout / typed))
    if not path.is_relative_to(sol.checkout) or ".git" in map(str.casefold, path.relative_to(sol.checkout).parts):
        raise bad_input(f"{name} is outside the checkout's files.", f"Give a path under {sol.checkout}.")
    return path


def _require_a_plain_file(sol: Sol, typed: str) -> None:
    """The server works in the checkout's root, so a file that exists there is the one that `judge` reads."""
    path = _real_path(sol, "patch", typed)
    if not os.path.isfile(sol.checkout / typed):
        raise bad_input(f"There is no file {typed!r} in the checkout.", "Save the patch there, and give its path.")
    is_a_patch = path.suffix.casefold() in _PATCH_SUFFIXES  # a secret that it adds is masked, and blocks
    name = path.relative_to(sol.checkout).as_posix()
    if _is_among(path, sol.places.private) or (not is_a_patch and looks_like_credentials(name, path, Masker())):
        raise bad_input("patch names a file that may hold credentials.", "Name the output of git diff.")


def _require_settings_untouched(call: Call) -> None:
    sol = call.sol
    written = []
    for episode in episodes_named_by(call):
        record = episode.record
        if not record.settled:  # its files are not known yet
            remedy = Advice("Wait for its packet with {wait}, or stop it with {cancel}.", record.id)
            raise Refusal(RefusalCode.BUSY, f"{record.id} is still running.", remedy)
        if not record.forgotten and record.worked:
            written += [change.path for change in sol.services.store.changes(record.base, record.tree)]
    if call["save_accept"]:
        saved = arguments.one_path(sol.checkout, "save_accept", call["save_accept"])
        _real_path(sol, "save_accept", saved)
        written.append(saved)
    settings = _settings(sol)
    if touched := [path for path in written if _reaches(sol.checkout / path, settings)]:
        problem = "This would write sol-kernel's own settings, rules or Python, or those that start its server."
        fenced = Fence().around(Masker().mask(listed("files", touched)))
        raise Refusal(RefusalCode.BAD_INPUT, problem, f"{_ASK_THE_USER} amend(drop=...) leaves them out.", fenced)


def _settings(sol: Sol) -> list[Path]:
    """The files and folders in the checkout that decide what a later call may do."""
    paths = [*sol.places.private, Path(sys.prefix), *(sol.checkout / name for name in _CLIENT_SETTINGS)]
    config = read_settings(sol.places.config, sol.checkout)
    for named in (config.rules, config.shared_packages):
        if named:
            paths.append(sol.places.config.parent / os.path.expanduser(named))
    spellings = {spelling for path in paths for spelling in (Path(os.path.abspath(path)), Path(os.path.realpath(path)))}
    return [path for path in spellings if sol.checkout in path.parents]


def _reaches(path: Path, settings: list[Path]) -> bool:
    """Whether it is one of them, lies in one, or would stand as a link in place of a folder above one."""
    is_above = any(_is_among(setting, [path]) for setting in settings)
    return is_above or _is_among(path, settings) or _is_among(Path(os.path.realpath(path)), settings)


def _is_among(path: Path, places: Iterable[Path]) -> bool:
    """Whatever the letter case, which some disks ignore."""
    return any(Path(str(path).casefold()).is_relative_to(str(place).casefold()) for place in places)
