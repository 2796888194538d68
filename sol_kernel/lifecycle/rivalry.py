"""Sets the attempts at one task beside each other."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from contextlib import suppress

from sol_kernel.base import runtime
from sol_kernel.base.codes import Grade
from sol_kernel.domain.filekinds import owns_a_place_for_tests
from sol_kernel.domain.record import Record
from sol_kernel.domain.rivalry import Crossed, Rivalry
from sol_kernel.judge import rivals, roles
from sol_kernel.judge.candidate import Candidate
from sol_kernel.ledger.episodes import Ledger
from sol_kernel.lifecycle.assess import runners_of_round
from sol_kernel.lifecycle.workshop import Workshop
from sol_kernel.sandbox.probe import find_sandbox
from sol_kernel.workspace.store import Store, StoreDamaged


def can_be_outdone(record: Record, store: Store) -> bool:
    """Whether another attempt at this clean episode's task could earn a higher grade."""
    tests = record.judgement.tests if record.judgement else None
    if record.grade is Grade.CONFIRMED:
        return False
    if tests and tests.tolerated:  # another may mend one of those
        return True
    if record.grade is Grade.MODEL_TESTED:
        return False
    files = store.paths(record.tree)
    may_add_tests = record.checks and owns_a_place_for_tests(record.spec.owns, files, record.opened.terms.tests)
    return bool(may_add_tests or record.spec.draft)


async def cross_test(workshop: Workshop, records: Sequence[Record]) -> None:
    """Run each one's source under the others' new tests, and record the counts."""
    store = workshop.workbench.store
    ran = [record for record in records if record.judgement and record.judgement.tests and not record.forgotten]

    async def cross(own: Record, rival: Record) -> None:
        sandbox = await find_sandbox(rival.opened.terms.sandbox.backend, workshop.places.cache)
        run = roles.nearest(runners_of_round(workshop, rival, sandbox), rival.spec.owns)
        tests = rival.opened.terms.tests
        if crossed := await rivals.under_tests_of(_candidate(rival, store), _candidate(own, store), run, tests):
            workshop.ledger.write("", crossed, key=Crossed.key(source=own.tree, tests=rival.tree))

    pairs = itertools.permutations(ran, 2)
    await runtime.each(cross(own, rival) for own, rival in pairs if own.base == rival.base)


def rivalry_of(record: Record, among: Sequence[Record], ledger: Ledger, store: Store) -> Rivalry:
    """What is known without running anything. `store` is that of the record's checkout."""
    others = [other for other in among if other.id != record.id and other.checkout == record.checkout]
    others = [other for other in others if other.judgement and not other.forgotten and not other.imported]
    if record.forgotten or record.imported or not record.judgement:
        return Rivalry()
    alike = []
    with suppress(StoreDamaged, OSError):  # the files of old episodes may be gone
        own = _candidate(record, store)
        tests = record.opened.terms.tests
        alike = [other.id for other in others if rivals.same_edit(own, _candidate(other, store), tests)]
    runs = {other.id: ledger.latest(Crossed, Crossed.key(source=record.tree, tests=other.tree)) for other in others}
    return Rivalry(same_edit=tuple(alike), under_tests_of={rival: run for rival, run in runs.items() if run})


def _candidate(record: Record, store: Store) -> Candidate:
    return Candidate(base=record.base, tree=record.tree, spec=record.spec, store=store)
