"""What an episode keeps of the user's resident rules."""

from __future__ import annotations

from sol_kernel.base.codes import Blocker, Word
from sol_kernel.base.value import Value

WAIVER_PREFIX = f"{Blocker.RULE}:"  # before a rule's name, in `Spec.waive`


class RuleKind(Word):
    PREFLIGHT = "preflight"
    ROUTE = "route"
    VERDICT = "verdict"


class RuleMark(Value, frozen=True, kw_only=True):
    """Names one version of a rule."""

    kind: RuleKind
    name: str
    source_hash: str

    @property
    def key(self) -> tuple[RuleKind, str]:
        """The same for every version of the rule."""
        return self.kind, self.name

    @property
    def waiver(self) -> str:
        return f"{WAIVER_PREFIX}{self.name}"

    def __str__(self) -> str:
        return f"{self.kind}:{self.name}:{self.source_hash}"


class RuleOutcome(Word):
    PASSED = "passed"
    BLOCKED = "blocked"
    FAILED = "failed"  # it raised, ran too long, or gave an answer of the wrong kind
    MISSING = "missing"  # the kernel that judged the work lacked it


class RuleResult(Value, frozen=True, kw_only=True):
    """What one verdict rule made of a change. Its reason is in a finding."""

    rule: RuleMark
    outcome: RuleOutcome
    waived: bool = False

    @property
    def gave_no_answer(self) -> bool:
        """Whether it blocks the work for a cause that lies in the rule, and not in the work."""
        return self.outcome in (RuleOutcome.FAILED, RuleOutcome.MISSING) and not self.waived
