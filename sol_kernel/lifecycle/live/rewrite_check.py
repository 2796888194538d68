"""The check of a rewrite: it has the comparison made, and keeps its verdict."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from msgspec.structs import replace

from sol_kernel.base import disk, runtime
from sol_kernel.base.codes import Blocker
from sol_kernel.base.fence import one_line
from sol_kernel.base.masking import Masker
from sol_kernel.domain.findings import Finding, Section
from sol_kernel.domain.live import Details, Row
from sol_kernel.lifecycle.live.comparison import RESULTS, Verdict, compare
from sol_kernel.lifecycle.live.running import BenchRunner


class RewriteCheck:
    def __init__(self, runner: BenchRunner) -> None:
        self._runner = runner

    async def fails_with(self, tree: str) -> bool:
        """A rewrite fixes no error. A fallback that it leans on is judged by its results."""
        return False

    async def sections(self, tree: str, *, timed: bool = True) -> Sequence[Section]:
        """Runs nothing if this tree was compared with these packages before, unless it was too slow then."""
        bench = self._runner.bench
        setting = await runtime.offload(bench.setting)
        kept = bench.inputs.root / f"verdict-{disk.digest((tree, timed, setting))}.json"
        verdict = disk.load(kept, Verdict)
        if not verdict:
            verdict = await self._runner.run(functools.partial(compare, timed=timed), Verdict, tree, setting)
            verdict = replace(verdict, details=_as_shown(verdict.details, bench.masker))
            if await runtime.offload(bench.setting) != setting:
                return [Section(title=RESULTS, findings=(Finding(code=Blocker.ENVIRONMENT_DRIFT),))]
            if any(section.earns for section in verdict.sections) and not _is_too_slow(verdict):
                disk.save(kept, verdict)
        if timed:
            bench.inputs.keep(verdict.details)
        return verdict.sections


def _as_shown(details: Details, masker: Masker) -> Details:
    def line(text: str) -> str:
        return one_line(masker.mask(text))

    def shown(row: Row) -> Row:
        return Row(position=line(row.position), old=line(row.old), new=line(row.new))

    differences = tuple(replace(one, rows=tuple(map(shown, one.rows))) for one in details.differences)
    return replace(details, differences=differences, output=masker.mask(details.output))


def _is_too_slow(verdict: Verdict) -> bool:
    return any(finding.code is Blocker.TOO_SLOW for section in verdict.sections for finding in section.findings)
