"""Filters, summarises and exports the episodes of every checkout."""

from __future__ import annotations

import datetime
import json
import math
import os
import re
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from sol_kernel import disk
from sol_kernel.evidence.protected import is_code
from sol_kernel.ledger.episodes import Ledger
from sol_kernel.ledger.summary import Summary
from sol_kernel.masking import Masker
from sol_kernel.rates import Group, Tasks
from sol_kernel.spec import bad, count
from sol_kernel.vocabulary import choose

_UNITS = {"h": 3600, "d": 86400, "w": 604800}
_LONGEST_ROW = 1 << 20
_ROW_FIELDS = {"schema", "id", "model", "outcome", "opened_at"}


def _day(row: Summary) -> str:
    return datetime.date.fromtimestamp(row.opened_at).isoformat() if row.opened_at else "undated"


GROUPINGS: dict[str, Callable[[Summary], str]] = {
    "model": lambda row: row.model,
    "domain": lambda row: row.domain or "unspecified",
    "day": _day,
}


@dataclass(frozen=True, repr=False)
class Corpus:
    rows: list[Summary]
    by: str = "model"  # for display

    def __len__(self) -> int:
        return len(self.rows)

    def summary(self, by: str = "model") -> list[Group]:
        key, groups = GROUPINGS[choose("grouping", by, GROUPINGS)], defaultdict(list)
        for row in self.rows:
            groups[key(row)].append(row)
        tasks = Tasks(self.rows)
        return [tasks.group(name, rows) for name, rows in sorted(groups.items())]

    def estimated_savings(self) -> tuple[str, float] | None:
        """The model most surely good at shipping, and the dollars saved against giving it every decided task.

        An estimate: it takes that model's mean cost for a task here as its cost on tasks that it never saw.
        """
        best = max((g for g in self.summary() if g.shipped), key=lambda group: group.interval[0], default=None)
        results = Tasks(self.rows).results(self.rows)
        costs = [task.cost for task in results if task.decided and task.cost is not None]
        if not best or best.mean_cost is None or not costs:
            return None
        return best.name, round(len(costs) * best.mean_cost - sum(costs), 9)

    def _exported(self) -> Iterator[Summary]:
        """A task may have been stored before its secret was known to be one."""
        masker = Masker()
        return (replace(row, task=row.task and masker.mask(row.task)) for row in self.rows)

    def to_jsonl(self, path: str | os.PathLike[str]) -> Path:
        """Write JSON Lines. Raises a Refusal if the file exists, and is not an earlier export."""
        try:
            if os.path.isfile(path) and not _is_export(Path(path)):
                raise bad(f"{path} exists, and is not an earlier export.", "Choose another name.")
            with open(path, "w") as file:
                file.writelines(disk.encode(row) + "\n" for row in self._exported())
        except OSError as error:
            raise bad(f"{path} cannot be written: {error.strerror}.", "Choose another name.") from None
        return Path(path)

    def to_dataframe(self) -> Any:
        try:
            import pandas
        except ImportError:
            raise bad("pandas is not installed.", "Install it, or use to_jsonl().") from None
        return pandas.DataFrame(map(msgspec.structs.astuple, self._exported()), columns=list(Summary.__struct_fields__))

    def __repr__(self) -> str:
        return self._repr_mimebundle_()["text/plain"]

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        from sol_kernel.display.dashboard import dashboard

        return dashboard(self)


def _is_export(path: Path) -> bool:
    """Whether every line is a row of ours. An export of no episodes is empty, but so is many an `__init__.py`."""
    if not path.stat().st_size:
        return not is_code(path.name)
    with path.open("rb") as file:
        while line := file.readline(_LONGEST_ROW):
            try:
                row = json.loads(line)
            except ValueError:
                return False
            if not isinstance(row, dict) or not _ROW_FIELDS <= row.keys() <= set(Summary.__struct_fields__):
                return False
    return True


def select(
    ledger: Ledger, model: str | None, domain: str | None, since: str | None, until: str | None, limit: int | None
) -> list[Summary]:
    newest = count("limit", limit) if limit is not None else None
    rows: Iterable[Summary] = ledger.summaries(limit=-1 if model or domain or since or until else newest or -1)
    if model:
        model = choose("model", model, {row.model for row in rows})
    if domain:
        domain = choose("domain", domain, {row.domain or "unspecified" for row in rows})
    start, end = _moment(str(since)) if since else -math.inf, _moment(str(until)) if until else math.inf
    kept = [
        row
        for row in rows
        if model in (None, row.model)
        and domain in (None, row.domain or "unspecified")
        and (start <= row.opened_at < end if row.opened_at else not (since or until))
    ]
    return kept[-newest:] if newest else kept


def _moment(text: str) -> float:
    if age := re.fullmatch(r"(\d+)\s*([hdw])", text.strip().lower()):
        return time.time() - int(age[1]) * _UNITS[age[2]]
    try:
        return datetime.datetime.fromisoformat(text.strip()).timestamp()
    except ValueError:
        raise bad(
            f"{text!r} is not a time.", "Give a date such as 2027-01-31, or an age such as 12h, 7d or 2w."
        ) from None
