"""The handle on many tasks."""

from __future__ import annotations

import asyncio
import difflib
import posixpath
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from sol_kernel.api import arguments
from sol_kernel.api.decided import Decided, decided, written
from sol_kernel.api.episode import Episode, replay_notice
from sol_kernel.base import globs, runtime
from sol_kernel.base.advice import Voice
from sol_kernel.base.codes import Outcome, RefusalCode
from sol_kernel.base.masking import Masker
from sol_kernel.base.places import Places
from sol_kernel.base.refusal import MOST_SEARCHED, Refusal, bad_input, choose
from sol_kernel.base.wording import counted
from sol_kernel.display.batches import batch_table
from sol_kernel.domain.config import Limits
from sol_kernel.domain.evidence import BatchRow, Nodes
from sol_kernel.domain.origin import Origin
from sol_kernel.domain.replay import Replay
from sol_kernel.domain.rules import RuleKind
from sol_kernel.ledger.placements import nodes_of
from sol_kernel.lifecycle.batch import BatchOptions, BatchRun, Task
from sol_kernel.lifecycle.delegation import rehearse
from sol_kernel.lifecycle.move import paths_of
from sol_kernel.lifecycle.registry import services_for
from sol_kernel.lifecycle.request import Request
from sol_kernel.lifecycle.rules_before import require_consent, rules_now
from sol_kernel.lifecycle.services import Services
from sol_kernel.lifecycle.ship import ship

MAX_TASKS = 500
_LEAST_LIKENESS = 0.8

_PLACEHOLDER = r"\{(?P<word>path|name|stem)\}"
_F_STRING = r"""\b(?i:r?f|fr)(?P<quote>"{3}|'{3}|"|')(?:\\.|[^\\])*?(?P=quote)"""
_IN_TEXT = re.compile(_PLACEHOLDER)
_IN_SOURCE = re.compile(f"{_F_STRING}|{_PLACEHOLDER}", re.DOTALL)  # the braces of an f-string are Python's


def tasks_from(checkout: Path, items: Iterable[Mapping[str, Any]], shared: Mapping[str, Any]) -> list[Task]:
    """Check each item, and order those whose files overlap. `shared` holds the options of all of them."""
    tasks: list[Task] = []
    for number, item in enumerate(items):
        if number == MAX_TASKS:
            raise Refusal(RefusalCode.TOO_LARGE, f"A batch takes at most {MAX_TASKS:,} tasks.", "Split it.")
        if not isinstance(item, Mapping) or "task" not in item:
            remedy = "Give a dict with `task` and delegate's arguments."
            raise bad_input(f"Item {number} of the batch is not a task.", remedy)
        options = {**shared, **item}
        text = options.pop("task")
        needs = _earlier_positions(number, options.pop("after", ()))
        spec = arguments.make_spec(checkout, text, options)
        needs.update(position for position, other in enumerate(tasks) if globs.overlap(spec.owns, other.spec.owns))
        indirect = {position for other in needs for position in tasks[other].after}
        tasks.append(Task(spec=spec, after=tuple(sorted(needs - indirect))))
    if not tasks:
        raise bad_input("The batch is empty.", "Give it tasks, or a glob that matches a file.")
    return tasks


def _earlier_positions(number: int, after: int | Iterable[int]) -> set[int]:
    positions = [after] if isinstance(after, int) else list(after)
    if not all(isinstance(position, int) and 0 <= position < number for position in positions):
        raise bad_input(f"Task {number} has after={positions}.", "List positions of earlier tasks, counted from 0.")
    return set(positions)


def matching(files: Sequence[str], patterns: Sequence[str]) -> list[str]:
    """The files that `each` covers. Raises a Refusal if one of its patterns covers none."""
    unmatched = [pattern for pattern in patterns if not any(globs.matches(file, pattern) for file in files)]
    if unmatched:
        problem = f"each has {', '.join(map(repr, unmatched))}, which matches no file that git would list."
        close = difflib.get_close_matches(unmatched[0], files[:MOST_SEARCHED], n=1, cutoff=_LEAST_LIKENESS)
        hint = f"Did you mean {close[0]!r}?" if close else "Mend it, or leave it out."
        if "," in unmatched[0]:
            hint = "Give each path by itself, with no commas."
        raise bad_input(problem, f"Nothing was started. {hint}")
    return [file for file in files if globs.covered(file, patterns)]


def from_template(template: str, paths: Iterable[str], options: Mapping[str, Any]) -> list[dict[str, Any]]:
    """One task for each path, which owns that path unless the options say otherwise."""
    fields = {"task": template, **options, "owns": options.get("owns") or ["{path}"]}
    patterns = {name: _IN_SOURCE if name == "accept" else _IN_TEXT for name in fields}
    return [{name: _filled(value, path, patterns[name]) for name, value in fields.items()} for path in paths]


def _filled(value: Any, path: str, pattern: re.Pattern[str]) -> Any:
    """Only `{path}`, `{name}` and `{stem}` are replaced; other braces stay."""
    if isinstance(value, list | tuple):
        return [_filled(item, path, pattern) for item in value]
    if not isinstance(value, str):
        return value
    name = posixpath.basename(path)
    words = {"path": path, "name": name, "stem": posixpath.splitext(name)[0]}
    return pattern.sub(lambda found: words.get(found["word"], found[0]), value)


class Batch:
    def __init__(
        self, checkout: Path, places: Places, tasks: list[Task], again: bool = False, recorded_as: str | None = None
    ) -> None:
        self._checkout = checkout
        self._places = places
        self._run = BatchRun(
            self._services.ledger, paths_of(places, checkout), tasks, again=again, recorded_as=recorded_as
        )
        self._recorded_as = recorded_as
        self._replay: Replay | None = None
        self.id = self._run.id
        self.tasks = tasks

    def __reduce__(self) -> tuple[Any, ...]:
        return Batch, (self._checkout, self._places, self.tasks, False, self._recorded_as)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Batch) and other.id == self.id

    def __hash__(self) -> int:
        return hash(self.id)

    @property
    def _services(self) -> Services:
        return services_for(self._checkout, self._places)

    async def rehearse(self, options: BatchOptions) -> None:
        """Meet the refusals of each kind of task before any task spends, and note if all of it is a replay."""
        services = self._services
        new_tasks = [task for task in self.tasks if not task.first]
        kinds = {replace(task.spec, task="", owns=(), must_pass=(), allow=()): task for task in new_tasks}
        rules = await rules_now(services.checkout, services.places, Limits())
        for task in kinds.values():
            plan = await rehearse(services, Request(spec=task.spec, batch_budget=options.budget, consented=rules.marks))
        if kinds and rules.of_kind(RuleKind.PREFLIGHT):
            masker = plan.report.masker
            for task in new_tasks:
                await require_consent(rules, task.spec, Origin.DELEGATED, masker)
                if not task.spec.start_from:  # else it owns more by the time it starts
                    task.consented = rules.marks
        if episodes := self._run.replayed(services.ledger):
            self._replay = await replay_notice(services, episodes)

    def start(self, options: BatchOptions) -> None:
        self._run.start(self._services, options)

    @property
    def episodes(self) -> list[Episode]:
        """The latest episode of each task that has started."""
        ledger = self._services.ledger
        records = (self._run.record_of(ledger, task) for task in self.tasks)
        return [Episode(self._checkout, self._places, record.id) for record in records if record]

    @property
    def done(self) -> bool:
        if jobs := self._run.jobs:
            return all(job.done() for job in jobs)
        return not self._run.board(self._services).is_running()

    @runtime.on_loop
    async def wait(self, timeout: float | None = None) -> Batch:
        """After `timeout` seconds, raises TimeoutError while the work goes on."""
        async with asyncio.timeout(timeout and arguments.positive("timeout", timeout)):
            await self._run.wait(self._services)
            for episode in self.episodes:
                await episode.wait()
        return self

    @runtime.on_loop
    async def cancel(self) -> Batch:
        """Stop the running tasks, and start no more."""
        self._run.board(self._services).cancel()
        await asyncio.gather(*(episode.cancel() for episode in self.episodes))
        return await self.wait()

    @runtime.on_loop
    async def ship(self) -> Decided:
        """Ship every clean episode, once their combination has passed. If it fails, the refusal names the cause."""
        await self.wait()
        services = self._services
        ready = self._run.shippable(services.ledger)
        await ship(services, ready)
        records = [services.ledger.record(episode) for episode in ready]
        what = f"Shipped {len(ready)} of {counted(len(self.tasks), 'task')}"
        return written(services.checkout, services.store, what, records)

    @runtime.on_loop
    async def close(self, outcome: str) -> Decided:
        """Ship what is clean, or close every open episode with another outcome."""
        if choose("outcome", outcome, map(str, Outcome)) == Outcome.SHIP:
            return await self.ship()
        await self.cancel()
        waiting = [episode for episode in self.episodes if not episode.outcome]
        for episode in waiting:
            await episode.close(outcome)
        summary = f"Closed {counted(len(waiting), 'episode')} of {self.id}."
        return decided(summary, [episode.record for episode in waiting])

    def render(self, *, voice: Voice = Voice.API) -> str:
        """Text for a model, with its advice in that voice."""
        return self._table(voice)["text/plain"]

    def __repr__(self) -> str:
        return self.render()

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        return self._table(Voice.API)

    def _table(self, voice: Voice) -> dict[str, str]:
        ledger = self._services.ledger
        self._run.catch_up(self._services)
        masker = Masker()
        rows = []
        for task in self.tasks:
            record = self._run.record_of(ledger, task)
            text = record.spec.task if record else masker.mask(task.spec.task)
            evidence = ledger.evidence(record) if record else None
            nodes = nodes_of(ledger, record.id) if record else Nodes()
            rows.append(
                BatchRow(
                    task=text,
                    evidence=evidence,
                    skipped=task.skipped,
                    owns=task.spec.owns,
                    advice=task.advice,
                    nodes=nodes,
                )
            )
        notice = None if self._run.resumed_work else self._replay
        return batch_table(self.id, rows, notice, shippable=len(self._run.shippable(ledger)), voice=voice)
