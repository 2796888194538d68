"""Knows which secrets an episode's text could hold."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from sol_kernel.base.masking import Masker, text_of
from sol_kernel.base.refusal import Refusal, bad_input
from sol_kernel.base.secret_rules.settings import assigned_secrets
from sol_kernel.domain.acceptance import as_test_module
from sol_kernel.domain.config import Confinement
from sol_kernel.domain.jobs import Environment
from sol_kernel.domain.record import Record
from sol_kernel.domain.spec import Spec, masked
from sol_kernel.workers.kinds import worker_for, worker_of
from sol_kernel.workers.protocol import Worker

_LARGEST_SETTINGS_FILE = 1 << 20


def masker_of(record: Record) -> Masker:
    """Knows each secret that this episode's workers and checks are given."""
    terms = record.opened.terms
    workers = [worker_of(record)]
    if terms.reviewer:
        workers.append(worker_for(*terms.reviewer))
    return masker_for(workers, terms.sandbox, record.environment)


def masker_for(workers: Iterable[Worker], settings: Confinement, environment: Environment) -> Masker:
    """Knows the keys of these workers, and the secrets in the variables and files that are let into the sandbox."""
    values = [secret for worker in workers for secret in worker.secrets()]
    for path in map(Path, environment.linked.values()):
        if path.is_file() and path.stat().st_size < _LARGEST_SETTINGS_FILE:
            values += assigned_secrets(text_of(path.read_bytes()))
    return Masker(values, passed=settings.env)


def masked_spec(spec: Spec, masker: Masker) -> Spec:
    """The spec as it is stored. Raises a Refusal if its acceptance tests cannot be run once a secret is masked."""
    stored = masked(spec, masker)
    if stored.accept and stored.accept != spec.accept:
        try:
            as_test_module(stored.accept)
        except Refusal:
            raise bad_input(
                "The acceptance tests hold a secret, and break when it is masked.", "Take it out."
            ) from None
    return stored
