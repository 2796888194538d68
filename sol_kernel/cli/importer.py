"""Takes over the config.json and episodes.jsonl of sol-orchestration."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any

import msgspec
import tomli_w

from sol_kernel.base import tomlfile
from sol_kernel.base.codes import CloseReason, Outcome
from sol_kernel.base.refusal import bad_input
from sol_kernel.base.value import Value
from sol_kernel.base.wording import counted
from sol_kernel.cli.init import is_untouched
from sol_kernel.domain import events as ev
from sol_kernel.domain.config import Argv, Dollars, Model, Prior
from sol_kernel.domain.config_files import read_project
from sol_kernel.domain.decision import Decision
from sol_kernel.domain.jobs import Environment
from sol_kernel.domain.spec import Spec
from sol_kernel.domain.summary import Summary
from sol_kernel.domain.trees import Snapshot
from sol_kernel.ledger.episodes import Ledger
from sol_kernel.lifecycle.services import Services

_OLD_SCHEMA_VERSION = 1


class _OldConfig(Value, frozen=True, kw_only=True):
    allowlist: tuple[str, ...]
    review_model: str | None = None
    verification_commands: dict[str, Argv] = {}
    routing_prior: Prior = Prior()


class _OldEpisode(Value, frozen=True, kw_only=True):
    delegation_id: Annotated[str, msgspec.Meta(pattern=r"^[\w.-]{1,80}\Z")]
    selector: str
    outcome: Outcome
    ownership: tuple[str, ...] = ()
    domain: str | None = None
    difficulty: str | None = None
    surviving_allowlist_size: int | None = None
    effort_at_spawn: str | None = None
    child_effort_clamped: str | None = None
    restarted_from: str | None = None
    rounds: tuple[dict[str, Any], ...] = ()
    correction_count: int = 0
    wall_clock_seconds: float | None = None
    degradations: tuple[dict[str, Any], ...] = ()
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    cost_total: Dollars | None = None


def run(services: Services, paths: Sequence[Path]) -> Iterator[str]:
    """Import each folder or file, and yield lines that say what was done. Raises a Refusal if a path holds nothing."""
    for path in paths:
        for file in _files_at(path):
            if file.suffix.lower() == ".jsonl":
                yield from _import_episodes(services.ledger, file)
            else:
                yield from _import_config(file, services.places.config, services.checkout)


def _files_at(path: Path) -> list[Path]:
    candidates = [path / "config.json", path / "episodes.jsonl"] if path.is_dir() else [path]
    files = [file for file in candidates if file.is_file()]
    if not files:
        problem = f"There is no config.json or episodes.jsonl at {path}."
        raise bad_input(problem, "Name sol-orchestration's folder, or its files.")
    return files


def _import_config(file: Path, config: Path, checkout: Path) -> Iterator[str]:
    try:
        old = msgspec.convert(json.loads(file.read_bytes()), _OldConfig)
    except (ValueError, msgspec.ValidationError) as error:
        yield f"{file}: skipped: {error}"
        return
    yield from _write_settings(old, config)
    yield from _add_checks(old, checkout)


def _write_settings(old: _OldConfig, config: Path) -> Iterator[str]:
    """Only a missing config is written, or one that is still as `init` left it."""
    settings = msgspec.structs.replace(old, verification_commands={})
    text = tomli_w.dumps(tomlfile.plain(settings))
    present = config.read_text("utf-8-sig") if config.exists() else None
    if present is None or is_untouched(present):
        config.parent.mkdir(parents=True, exist_ok=True)
        config.write_text(text, "utf-8")
        yield f"Wrote {config}"
    elif present != text:
        yield f"Kept {config}, which you have written. The earlier settings, to merge by hand:\n{text}"


def _add_checks(old: _OldConfig, checkout: Path) -> Iterator[str]:
    present = read_project(checkout).checks
    new = {name: {"argv": argv} for name, argv in old.verification_commands.items() if name.strip() not in present}
    if not new:
        return
    project = checkout / "sol.toml"
    with project.open("a", encoding="utf-8") as file:
        file.write("\n" + tomli_w.dumps({"checks": new}))
    yield f"Added to {project}: {', '.join(new)}"


def _import_episodes(ledger: Ledger, file: Path) -> Iterator[str]:
    added = 0
    known = 0
    with file.open("rb") as lines:
        for number, line in enumerate(lines, 1):
            if not line.strip():
                continue
            try:
                original = _parse_row(line)
                old = msgspec.convert(original, _OldEpisode)
            except (ValueError, msgspec.ValidationError) as error:
                yield f"{file}:{number}: skipped: {error}"
                continue
            if ledger.summary(old.delegation_id):
                known += 1
                continue
            imported = ev.Imported(original=original, summary=msgspec.to_builtins(_summary(old)))
            closed = ev.Closed(outcome=old.outcome, reason=CloseReason.IMPORTED)
            ledger.append(old.delegation_id, _opened(old), imported, closed)
            added += 1
    yield f"Imported {counted(added, 'episode')}; {known} were there already."


def _parse_row(line: bytes) -> dict[str, Any]:
    """Raises ValueError or ValidationError unless the line is a JSON object of the known version."""
    row = msgspec.convert(json.loads(line), dict[str, Any])
    version = row.get("schema_version")
    if version != _OLD_SCHEMA_VERSION:
        raise ValueError(f"unknown schema_version {version!a}")
    return row


def _label(old: str | None) -> str | None:
    """A domain or a difficulty as we store it. sol-orchestration wrote "unspecified" for none."""
    if old is None or old == "unspecified":
        return None
    return old.casefold()


def _summary(old: _OldEpisode) -> Summary:
    return Summary(
        id=old.delegation_id,
        model=old.selector,
        outcome=old.outcome,
        worker="rlm",
        effort_asked=old.effort_at_spawn,
        effort=old.child_effort_clamped,
        surviving=old.surviving_allowlist_size,
        domain=_label(old.domain),
        difficulty=_label(old.difficulty),
        line=old.delegation_id,
        parent=old.restarted_from,
        link="correction" if old.restarted_from else None,
        degradations=tuple(str(entry.get("kind")) for entry in old.degradations),
        rounds=len(old.rounds),
        corrections=old.correction_count,
        seconds=old.wall_clock_seconds,
        input_tokens=old.input_tokens,
        output_tokens=old.output_tokens,
        cache_read_tokens=old.cache_read_tokens,
        cache_write_tokens=old.cache_write_tokens,
        cost=old.cost_total,
        imported=True,
    )


def _opened(old: _OldEpisode) -> ev.Opened:
    return ev.Opened(
        lifecycle=ev.LIFECYCLE,
        checkout="",
        spec=Spec(task="(imported)", owns=old.ownership, domain=_label(old.domain), difficulty=_label(old.difficulty)),
        decision=Decision(model=old.selector, reason="imported"),
        terms=ev.Terms(model=Model(worker="rlm")),
        snapshot=Snapshot(tree=""),
        start="",
        environment=Environment(),
        lineage=ev.Lineage(line=old.delegation_id, parent=old.restarted_from),
        surviving=old.surviving_allowlist_size or 0,
    )
