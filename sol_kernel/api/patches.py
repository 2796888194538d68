"""Writes episodes as a patch, or a series of them, that `git am` takes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

from sol_kernel.base.codes import Blocker, RefusalCode
from sol_kernel.base.fence import one_line
from sol_kernel.base.refusal import Refusal, bad_input
from sol_kernel.display.mail import as_mail
from sol_kernel.domain.record import Record
from sol_kernel.lifecycle.rebase import base_now, conflict_refusal, require_files
from sol_kernel.lifecycle.services import Services
from sol_kernel.live.trees import changes_only_the_cell, changes_the_cell, without_the_cell
from sol_kernel.workspace import usergit
from sol_kernel.workspace.merge import Conflict, merge
from sol_kernel.workspace.objects import Entry
from sol_kernel.workspace.whole_diff import whole_diff

PATCH_SUFFIX = ".patch"
_NAME_OF_NOBODY = "sol-kernel"
_ADDRESS_OF_NOBODY = "sol-kernel@example.invalid"


def write_patches(services: Services, records: Sequence[Record], out: Path) -> Path:
    """Write one mail for each episode. Raises a Refusal if one cannot be a patch, or `out` exists."""
    for record in records:
        _require_a_patch(services, record)
    distinct = {record.id: record for record in records}.values()
    series = sorted(distinct, key=lambda record: len(record.opened.carried))  # each after the work that it builds on
    name = _setting(services.checkout, "user.name") or _NAME_OF_NOBODY
    address = _setting(services.checkout, "user.email") or _ADDRESS_OF_NOBODY
    mails = []
    for number, (record, diff) in enumerate(zip(series, _diffs(services, series), strict=True), 1):
        evidence = services.ledger.evidence(record)
        mails.append(as_mail(evidence, diff, name=name, address=address, number=number, total=len(series)))
    _create(out, b"\n".join(mails))
    return out


def _require_a_patch(services: Services, record: Record) -> None:
    if record.imported or not record.origin.makes_a_change:
        raise bad_input(f"{record.id} has no change to write as a patch.", "Name other episodes.")
    require_files(record)
    if record.checkout != str(services.checkout):
        raise bad_input(f"{record.id} belongs to another checkout.", "Write one patch for each project.")
    if not record.judgement:
        raise Refusal(RefusalCode.BUSY, f"{record.id} is still running.", "Wait for its packet first.")
    blockers = {finding.code for finding in record.findings}
    if Blocker.SECRET in blockers:
        problem = f"{record.id} is blocked as {Blocker.SECRET}, and a patch cannot be masked."
        raise Refusal(RefusalCode.BLOCKED, problem, "Drop that file, or edit the secret out.")
    if Blocker.JUDGING_FAILED in blockers:
        problem = f"{record.id} could not be judged, so it may hold a secret."
        raise Refusal(RefusalCode.BLOCKED, problem, "Judge it again, with amend().")
    if changes_the_cell(services.store, record) and changes_only_the_cell(services.store, record):
        raise bad_input(f"{record.id} changes only a cell, which is in no file.", "Its code is in episode.source.")


def _diffs(services: Services, series: Sequence[Record]) -> Iterator[bytes]:
    """Each episode's diff, from the files as the patches before it leave them."""
    store = services.store
    patched: dict[str, Entry | None] = {}
    present: set[str] = set()
    for record in series:
        base = without_the_cell(store, record.spec.live, base_now(services.ledger, store, record, present))
        before = store.edit(base, patched)
        try:
            after = merge(store, base, before, without_the_cell(store, record.spec.live, record.tree))
        except Conflict as conflict:
            problem = f"{record.id} conflicts with an episode before it in the series."
            raise conflict_refusal(problem, "Write it as a patch of its own.", conflict) from None
        diff = whole_diff(store, services.checkout, before, after)
        if not diff:
            beyond = " beyond the episodes before it" if present else ""
            raise bad_input(f"{record.id} changes no file{beyond}.", "Name other episodes.")
        patched |= {change.path: change.new for change in store.changes(before, after)}
        present.add(record.id)
        yield diff


def _setting(checkout: Path, key: str) -> str:
    return one_line(usergit.ask(checkout, "config", key) or "").strip() if checkout.is_dir() else ""


def _create(out: Path, content: bytes) -> None:
    try:
        with out.open("xb") as file:
            try:
                file.write(content)
                file.flush()
            except OSError:
                out.unlink()  # half a series would still apply
                raise
    except OSError as error:
        raise bad_input(f"{out} cannot be written: {error.strerror}.", "Choose another name.") from None
