"""Filters, summarises and exports the episodes of every checkout."""

from __future__ import annotations

import datetime
import math
import os
import re
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

import msgspec

from sol_kernel import disk
from sol_kernel.ledger.episodes import Ledger
from sol_kernel.ledger.summary import Summary
from sol_kernel.spec import bad, count
from sol_kernel.vocabulary import Outcome, choose

_UNITS = {"h": 3600, "d": 86400, "w": 604800}


@dataclass(frozen=True)
class Group:
    """Rates are over decided episodes. A cost is None unless every episode's is known."""

    name: str
    episodes: int
    decided: int
    shipped: int
    first_try: int
    cost: float | None
    known_cost: float
    mean_cost: float | None  # over the episodes whose cost is known

    @property
    def ship_rate(self) -> float | None:
        return self.shipped / self.decided if self.decided else None

    @property
    def first_try_rate(self) -> float | None:
        return self.first_try / self.decided if self.decided else None

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's 95% interval for the ship rate."""
        n, z = self.decided, 1.96
        spread = z * math.sqrt(self.shipped * (n - self.shipped) / n + z * z / 4) if n else z * z / 2
        middle = self.shipped + z * z / 2
        return max(0.0, (middle - spread) / (n + z * z)), min(1.0, (middle + spread) / (n + z * z))

    @property
    def cost_per_ship(self) -> float | None:
        return self.cost / self.shipped if self.cost is not None and self.shipped else None


def _group(name: str, rows: list[Summary]) -> Group:
    shipped = [row for row in rows if row.outcome == Outcome.SHIP and not row.undone]
    known = [row.cost for row in rows if row.cost is not None]
    return Group(
        name,
        len(rows),
        sum(row.outcome is not None for row in rows),
        len(shipped),
        sum(not row.corrections for row in shipped),
        sum(known) if len(known) == len(rows) else None,
        sum(known),
        fmean(known) if known else None,
    )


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
        return [_group(name, rows) for name, rows in sorted(groups.items())]

    def estimated_savings(self) -> tuple[str, float] | None:
        """The model most surely good at shipping, and the dollars saved against one attempt by it at every task.

        An estimate: it takes that model's mean cost here for its cost on tasks that it never saw.
        """
        best = max((g for g in self.summary() if g.shipped), key=lambda group: group.interval[0], default=None)
        unpriced = {row.line or row.id for row in self.rows if row.cost is None}
        priced = [row for row in self.rows if (row.line or row.id) not in unpriced]
        if not best or best.mean_cost is None or not priced:
            return None
        return best.name, len({row.line or row.id for row in priced}) * best.mean_cost - sum(
            row.cost or 0 for row in priced
        )

    def to_jsonl(self, path: str | os.PathLike[str]) -> Path:
        try:
            with open(path, "w") as file:
                file.writelines(disk.encode(row) + "\n" for row in self.rows)
        except OSError as error:
            raise bad(f"{path} cannot be written: {error.strerror}.", "Choose another name.") from None
        return Path(path)

    def to_dataframe(self) -> Any:
        try:
            import pandas
        except ImportError:
            raise bad("pandas is not installed.", "Install it, or use to_jsonl().") from None
        return pandas.DataFrame(map(msgspec.structs.astuple, self.rows), columns=list(Summary.__struct_fields__))

    def __repr__(self) -> str:
        return self._repr_mimebundle_()["text/plain"]

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        from sol_kernel.display.dashboard import dashboard

        return dashboard(self)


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
