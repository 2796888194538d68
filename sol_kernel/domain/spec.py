"""What the orchestrator asks for, checked before anything is spent."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from msgspec.structs import asdict, replace

from sol_kernel.base import globs
from sol_kernel.base.codes import Grade
from sol_kernel.base.masking import Masker
from sol_kernel.base.value import Value
from sol_kernel.domain.live import Live, LiveKind

NO_CHECK = "none"
# It names nothing, so that it excuses nothing. A commit's message could: a model may have written it.
NO_TASK = "(no task was given)"
EVERYTHING = "."  # as a path in `owns`


class Spec(Value, frozen=True, kw_only=True):
    task: str
    owns: tuple[str, ...]
    check: str | tuple[str, ...] | None = None  # one name, or several
    interfaces: tuple[str, ...] = ()
    constraints: tuple[str, ...] = ()
    domain: str | None = None
    difficulty: str | None = None
    model: str | None = None
    must_pass: tuple[str, ...] = ()
    allow: tuple[str, ...] = ()
    holdout: tuple[str, ...] = ()
    required_tool: str | None = None
    agent: str | None = None
    start_from: str | None = None
    timeout: float | None = None
    budget: float | None = None
    accept: str | None = None  # the source of the orchestrator's own tests. No worker may see it
    draft: str | None = None  # likewise, but model text that nobody approved, so it can only advise
    require: Grade | None = None
    waive: tuple[str, ...] = ()  # codes of suspicions and `rule:NAME`, for this round's work alone
    live: Live | None = None  # for work on the kernel's own code

    def allows_by_name(self, path: str) -> bool:
        """Whether the orchestrator vouches for this very file.

        Allowing a folder of tests says nothing of a conftest.py or a key that turns up in it.
        """
        return any(globs.singles_out(path, pattern) for pattern in self.allow)

    @property
    def checks(self) -> tuple[str, ...]:
        """The names that `check` gives, NO_CHECK among them."""
        return (self.check,) if isinstance(self.check, str) else self.check or ()

    @property
    def has_hidden_tests(self) -> bool:
        return bool(self.accept or self.draft)

    @property
    def cell_file(self) -> str | None:
        """The file of the tree that stands for a cell, and never reaches the checkout."""
        return self.live.file if self.live and self.live.is_cell else None

    @property
    def fixes_a_cell(self) -> bool:
        return bool(self.live and self.live.kind is LiveKind.FIX)

    @property
    def has_private_inputs(self) -> bool:
        return bool(self.live and not self.live.share)

    @property
    def given(self) -> dict[str, Any]:
        """The fields that are set, so that a replay's key survives a release that adds an argument."""
        return {name: value for name, value in asdict(self).items() if value}


def as_check(names: Iterable[str]) -> str | tuple[str, ...]:
    """Return names as `Spec.check` holds them."""
    distinct = tuple(dict.fromkeys(names))
    return distinct[0] if len(distinct) == 1 else distinct


def amended(spec: Spec, changes: Mapping[str, Any]) -> Spec:
    """Return the spec with these fields replaced. Waivers add up, unless an empty list takes them all back."""
    new = replace(spec, **changes)
    if changes.get("waive"):
        new = replace(new, waive=tuple(dict.fromkeys((*spec.waive, *new.waive))))
    was_approved = new.draft == new.accept
    return replace(new, draft=None) if was_approved else new


def masked(spec: Spec, masker: Masker) -> Spec:
    """Return the spec without any secret that was pasted into its text."""
    return replace(
        spec,
        task=masker.mask(spec.task),
        interfaces=tuple(map(masker.mask, spec.interfaces)),
        constraints=tuple(map(masker.mask, spec.constraints)),
        must_pass=tuple(map(masker.mask, spec.must_pass)),
        accept=spec.accept and masker.mask(spec.accept),
        draft=spec.draft and masker.mask(spec.draft),
    )
