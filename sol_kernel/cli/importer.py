"""Takes over the config.json and episodes.jsonl of sol-orchestration."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any

import msgspec
import tomli_w

from sol_kernel.base import tomlfile
from sol_kernel.base.codes import Outcome
from sol_kernel.base.refusal import bad_input
from sol_kernel.base.value import Value
from sol_kernel.base.wording import counted
from sol_kernel.cli.init import CONFIG
from sol_kernel.domain import events as ev
from sol_kernel.domain.config import Argv, Dollars, Model, Prior
from sol_kernel.domain.config_files import read_project
from sol_kernel.domain.decision import Decision
from sol_kernel.domain.jobs import Environment
from sol_kernel.domain.spec import Spec
from sol_kernel.domain.summary import Summary
from sol_kernel.domain.trees import Snapshot
from sol_kernel.lifecycle.services import Services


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
    for path in paths:
        files = [
            file
            for file in ((path / "config.json", path / "episodes.jsonl") if path.is_dir() else [path])
            if file.is_file()
        ]
        if not files:
            raise bad_input(
                f"There is no config.json or episodes.jsonl at {path}.",
                "Name sol-orchestration's folder, or its files.",
            )
        for file in files:
            yield from (_episodes if file.suffix.lower() == ".jsonl" else _config)(services, file)


def _config(services: Services, file: Path) -> Iterator[str]:
    try:
        old = msgspec.convert(json.loads(file.read_bytes()), _OldConfig)
    except (ValueError, msgspec.ValidationError) as error:
        yield f"{file}: skipped: {error}"
        return
    target = services.places.config
    text = tomli_w.dumps(tomlfile.plain(msgspec.structs.replace(old, verification_commands={})))
    present = target.read_text("utf-8-sig") if target.exists() else CONFIG
    if present == CONFIG:
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_text(text, "utf-8")
        yield f"Wrote {target}"
    elif present != text:
        yield f"Kept {target}, which you have written. The earlier settings, to merge by hand:\n{text}"
    have = read_project(services.checkout).checks
    if new := {name: {"argv": argv} for name, argv in old.verification_commands.items() if name.strip() not in have}:
        with (services.checkout / "sol.toml").open("a", encoding="utf-8") as project:
            project.write("\n" + tomli_w.dumps({"checks": new}))
        yield f"Added to {services.checkout / 'sol.toml'}: {', '.join(new)}"


def _episodes(services: Services, file: Path) -> Iterator[str]:
    added = known = 0
    with file.open("rb") as lines:
        for number, line in enumerate(lines, 1):
            if not line.strip():
                continue
            try:
                original = msgspec.convert(json.loads(line), dict[str, Any])
                if (version := original.get("schema_version")) != 1:
                    raise ValueError(f"unknown schema_version {version!a}")
                old = msgspec.convert(original, _OldEpisode)
            except (ValueError, msgspec.ValidationError) as error:
                yield f"{file}:{number}: skipped: {error}"
                continue
            if services.ledger.summary(old.delegation_id):
                known += 1
            else:
                services.ledger.append(old.delegation_id, *_events(old, original))
                added += 1
    yield f"Imported {counted(added, 'episode')}; {known} were there already."


def _events(old: _OldEpisode, original: dict[str, Any]) -> tuple[ev.Opened, ev.Imported, ev.Closed]:
    domain, difficulty = (
        None if v in (None, "unspecified") else str(v).casefold() for v in (old.domain, old.difficulty)
    )
    summary = Summary(
        id=old.delegation_id,
        model=old.selector,
        outcome=old.outcome,
        worker="rlm",
        effort_asked=old.effort_at_spawn,
        effort=old.child_effort_clamped,
        surviving=old.surviving_allowlist_size,
        domain=domain,
        difficulty=difficulty,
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
    opened = ev.Opened(
        lifecycle=ev.LIFECYCLE,
        checkout="",
        spec=Spec(task="(imported)", owns=old.ownership, domain=domain, difficulty=difficulty),
        decision=Decision(model=old.selector, reason="imported"),
        terms=ev.Terms(model=Model(worker="rlm")),
        snapshot=Snapshot(tree=""),
        start="",
        environment=Environment(),
        lineage=ev.Lineage(line=old.delegation_id, parent=old.restarted_from),
        surviving=old.surviving_allowlist_size or 0,
    )
    return (
        opened,
        ev.Imported(original=original, summary=msgspec.to_builtins(summary)),
        ev.Closed(outcome=old.outcome, reason="imported"),
    )
