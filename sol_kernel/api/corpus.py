"""Filters, summarises and exports the episodes of every checkout, or of one."""

from __future__ import annotations

import datetime
import json
import math
import os
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from sol_kernel.api.arguments import count
from sol_kernel.api.commands.shared import DEFAULT_GROUPING
from sol_kernel.base import disk
from sol_kernel.base.advice import Voice
from sol_kernel.base.masking import Masker
from sol_kernel.base.refusal import bad_input, choose
from sol_kernel.display.dashboard import dashboard
from sol_kernel.domain import rates
from sol_kernel.domain.filekinds import is_code
from sol_kernel.domain.rates import Group
from sol_kernel.domain.summary import Summary
from sol_kernel.ledger.episodes import Ledger

_SECONDS_PER_UNIT = {"h": 3600, "d": 86400, "w": 604800}
_LONGEST_ROW = 1 << 20
_ROW_FIELDS = {"schema", "id", "model", "outcome", "opened_at"}


@dataclass(frozen=True, repr=False, kw_only=True)
class Corpus:
    rows: list[Summary]
    by: str = DEFAULT_GROUPING  # for display
    checkout: Path | None = None  # that the rows were limited to
    filtered: bool = False  # by model, domain, time or number

    def __len__(self) -> int:
        return len(self.rows)

    def summary(self, by: str = DEFAULT_GROUPING) -> list[Group]:
        """One group for each "model", "domain" or "day"."""
        return rates.grouped(self.rows, choose("grouping", by, rates.GROUPINGS))

    def estimated_savings(self) -> tuple[str, float] | None:
        """The model most surely good at shipping, and about how many dollars were saved against always using it."""
        return rates.estimated_savings(self.rows)

    def exported(self) -> Iterator[Summary]:
        """A task may have been stored before its secret was known to be one."""
        masker = Masker()
        return (replace(row, task=row.task and masker.mask(row.task)) for row in self.rows)

    def to_jsonl(self, path: str | os.PathLike[str]) -> Path:
        """Write JSON Lines. Raises a Refusal if the file exists, and is not an earlier export."""
        try:
            if os.path.isfile(path) and not _is_export(Path(path)):
                raise bad_input(f"{path} exists, and is not an earlier export.", "Choose another name.")
            with open(path, "w") as file:
                file.writelines(disk.encode(row) + "\n" for row in self.exported())
        except OSError as error:
            raise bad_input(f"{path} cannot be written: {error.strerror}.", "Choose another name.") from None
        return Path(path)

    def to_dataframe(self) -> Any:
        try:
            import pandas
        except ImportError:
            raise bad_input("pandas is not installed.", "Install it, or use to_jsonl().") from None
        return pandas.DataFrame(map(msgspec.structs.astuple, self.exported()), columns=list(Summary.__struct_fields__))

    def render(self, *, voice: Voice = Voice.API) -> str:
        """The dashboard as text, with its advice in that voice."""
        shown = dashboard(self.rows, by=self.by, checkout=self.checkout, filtered=self.filtered, voice=voice)
        return shown["text/plain"]

    def __repr__(self) -> str:
        return self.render()

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        return dashboard(self.rows, by=self.by, checkout=self.checkout, filtered=self.filtered)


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
    ledger: Ledger,
    *,
    checkout: Path | None,
    model: str | None,
    domain: str | None,
    since: str | None,
    until: str | None,
    limit: int | None,
) -> list[Summary]:
    """The rows that pass every filter, oldest first. Raises a Refusal if a filter is unfit."""
    newest = count("limit", limit) if limit is not None else None
    if not (model or domain or since or until):
        return ledger.summaries(limit=newest, checkout=checkout) if newest else ledger.summaries(checkout=checkout)
    every_row = ledger.summaries(checkout=checkout)
    rows = every_row
    if model:
        model = choose("model", model, {row.model for row in every_row})
        rows = [row for row in rows if row.model == model]
    if domain:
        domain_of = rates.GROUPINGS["domain"]
        domain = choose("domain", domain, set(map(domain_of, every_row)))
        rows = [row for row in rows if domain_of(row) == domain]
    if since or until:
        start = _moment(str(since)) if since else -math.inf
        end = _moment(str(until)) if until else math.inf
        rows = [row for row in rows if row.opened_at and start <= row.opened_at < end]
    return rows[-newest:] if newest else rows


def _moment(text: str) -> float:
    if age := re.fullmatch(r"(\d{1,9})\s*([hdw])", text.strip().lower()):
        return time.time() - int(age[1]) * _SECONDS_PER_UNIT[age[2]]
    try:
        return datetime.datetime.fromisoformat(text.strip()).timestamp()
    except ValueError:
        raise bad_input(
            f"{text!r} is not a time.", "Give a date such as 2027-01-31, or an age such as 12h, 7d or 2w."
        ) from None
