"""A change as a reader sees it: its files, its diff and its signals. Nothing runs."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from sol_kernel.base.masking import Masker, text_of
from sol_kernel.base.secret_rules.hit import MASK
from sol_kernel.domain.findings import Finding, Judgement
from sol_kernel.judge import gates
from sol_kernel.judge.candidate import Candidate, JudgingTerms
from sol_kernel.judge.cells import cell_diff
from sol_kernel.workspace.merge import is_notebook
from sol_kernel.workspace.store import Patch

_MOST_NOTEBOOKS = 20
_CUT_EDGE = 4096  # half a secret cannot be recognised, so this much more goes where a diff is cut


def describe_change(candidate: Candidate, terms: JudgingTerms, findings: Sequence[Finding]) -> Judgement:
    """A judgement that holds these findings, and no result of a check."""
    mask = terms.masker.mask
    paths = [change.path for change in candidate.changes]
    patch = candidate.store.patch(candidate.base, candidate.tree)
    diff = patch_text(patch, terms.masker)
    old_paths = set(patch.renames.values())
    notebooks = [path for path in paths if is_notebook(path) and path not in old_paths][:_MOST_NOTEBOOKS]
    signals = gates.signals(gates.edits_across_renames(candidate, patch.renames), patch.lines, terms.tests)
    return Judgement(
        findings=masked_findings(findings, terms.masker),
        files=tuple(map(mask, paths)),
        patch=diff,
        cells={mask(path): mask(_by_cells(candidate, path, patch.renames.get(path, path))) for path in notebooks},
        signals=replace(signals, files_renamed=len(patch.renames)),
        masked=MASK in diff,
    )


def patch_text(patch: Patch, masker: Masker) -> str:
    """The patch, masked. If it was cut, its last line says so."""
    diff = masker.mask(text_of(patch.text))
    if not patch.cut:
        return diff
    mebibytes = len(patch.text) >> 20
    return f"{diff[:-_CUT_EDGE]}\n[... the diff is cut at {mebibytes} MiB; the change itself is whole ...]\n"


def _by_cells(candidate: Candidate, notebook: str, old_path: str) -> str:
    old = candidate.store.contents(candidate.base, old_path)
    new = candidate.store.contents(candidate.tree, notebook)
    return cell_diff(old, new)


def masked_findings(findings: Iterable[Finding], masker: Masker) -> tuple[Finding, ...]:
    return tuple(replace(finding, subjects=tuple(map(masker.mask, finding.subjects))) for finding in findings)
