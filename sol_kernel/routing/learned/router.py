"""Choose the next model for a task from the outcomes seen so far."""

from __future__ import annotations

import math
import random
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from sol_kernel.base.codes import Grade
from sol_kernel.domain.decision import Estimate
from sol_kernel.routing.learned.arguments import (
    check_dollars,
    check_flag,
    check_names,
    check_spent,
    check_verdict,
    features_of,
    grade_of_a_pass,
    is_dollars,
    padded,
)
from sol_kernel.routing.learned.balance import Balance, matching_value
from sol_kernel.routing.learned.beliefs import Beliefs, Feature, Hardness, Observation, Outlook, hardness_after
from sol_kernel.routing.learned.default import Default
from sol_kernel.routing.learned.ladder import Ladder
from sol_kernel.routing.learned.leaks import Leaks
from sol_kernel.routing.learned.planning import Option, plan, terms_for, typical_costs
from sol_kernel.routing.rules import THE_DEFAULT

# Standard deviations added to each ability, so that a little-known model gets tried. Each decision draws one.
OPTIMISM = (0.2, 0.5, 0.8)
# A budget stops an attempt before the call that would pass its limit, so a cut-off cost can fall just short of it.
NEAR_LIMIT = 0.95
# An untried model is taken to cost so little that a solved task pays for this many of its attempts.
TRIAL_ATTEMPTS = 10
# A confirmed pass is as good as a verdict, until this share of wrong work is seen to earn that grade.
TRUSTED_LEAK = 0.25

LEARNED = "learned"
STRONGEST = "the strongest model, for want of a test"


@dataclass(frozen=True)
class Choice:
    """One attempt to make, and what was known when it was chosen.

    `probability` is the exact chance, over seeds, that the router picks this model in this state. `spent` is what each
    attempt in `failed` cost, in dollars; an entry that is None or missing is unknown.
    """

    model: str
    cost_limit: float | None = None
    domain: str | None = None
    difficulty: str | None = None
    failed: tuple[str, ...] = ()
    probability: float = 1.0
    estimates: tuple[Estimate, ...] = ()
    spent: tuple[float | None, ...] = ()
    tested: bool = True
    reason: str = field(default=LEARNED, compare=False)


@dataclass(frozen=True, kw_only=True)
class _Failure:
    choice: Choice
    cost: float | None

    def leads_to(self, domain: str | None, difficulty: str | None, failed: Sequence[str]) -> bool:
        """Whether this could be the last failure of a task with these features and failed models."""
        same_features = self.choice.domain == domain and self.choice.difficulty == difficulty
        return same_features and [*self.choice.failed, self.choice.model] == list(failed)


class Router:
    """Learns which models are worth trying on a task, in what order, and when to stop.

    `allowlist` is ordered cheapest first. `value` is what a solved task is worth in dollars; without it the router
    aims to match the best model's resolve rate at the least cost. A task starts with the `default` model until there is
    evidence for another. Only `observe` changes the router.
    """

    def __init__(
        self, allowlist: Sequence[str], *, seed: int = 0, value: float | None = None, default: str | None = None
    ) -> None:
        check_names("allowlist", allowlist)
        if not allowlist or len(set(allowlist)) != len(allowlist):
            raise ValueError(f"allowlist must name at least one model, and none twice; got {allowlist!r}")
        if value is not None and not (is_dollars(value) and value > 0):
            raise ValueError(f"value must be a positive number of dollars per solved task, or None; got {value!r}")
        if default is not None and default not in allowlist:
            raise ValueError(f"default must be in the allowlist, or None; got {default!r}")
        self.allowlist = tuple(allowlist)
        self.seed = seed
        self.value = value
        self.default = default
        self._beliefs = Beliefs(self.allowlist)
        self._balance = Balance(self.allowlist)
        self._ladder = Ladder(self.allowlist)
        self._leaks = {True: Leaks(Grade.CONFIRMED), False: Leaks(Grade.NOTHING_BROKE)}  # by `tested`
        self._default = Default(default) if default else None
        self._last_failure: _Failure | None = None  # the latest observation, if it failed

    def estimates(
        self,
        *,
        domain: str | None = None,
        difficulty: str | None = None,
        failed: Sequence[str] = (),
        spent: Sequence[float | None] | None = None,
    ) -> tuple[Estimate, ...]:
        """The models that have not failed this task, in allowlist order. `spent` is as for `choose`."""
        spent = self._spent(domain, difficulty, failed, spent)
        outlooks, task = self._assess(domain, difficulty, failed, spent)
        return tuple(_estimate(outlook, task) for model, outlook in outlooks.items() if model not in failed)

    def choose(
        self,
        *,
        domain: str | None = None,
        difficulty: str | None = None,
        failed: Sequence[str] = (),
        among: Collection[str] | None = None,
        spent: Sequence[float | None] | None = None,
        tested: bool = True,
    ) -> Choice | None:
        """The next attempt on a task, or None to stop. `among` names the models that can be used now.

        `spent` is what each attempt in `failed` cost, in order; dear failures point to a hard task. Without it, the
        costs come from the latest observation if that was this task's last failure, and are otherwise unknown.

        `tested` says that the task has a test of the user's to satisfy. Then a cheap model can go first, since its
        mistakes are caught. Without one, the router starts from the strongest, which is the last in the allowlist.

        A task that no model has failed always gets an attempt, if any model can be used.
        """
        check_flag("tested", tested)
        if among is not None:
            check_names("among", among)
        spent = self._spent(domain, difficulty, failed, spent)
        outlooks, task = self._assess(domain, difficulty, failed, spent)
        candidates = [outlook for outlook in outlooks.values() if outlook.model not in failed]
        if among is not None:
            candidates = [outlook for outlook in candidates if outlook.model in among]
        if not candidates:
            return None
        features = features_of(domain, difficulty)
        models = [outlook.model for outlook in candidates]
        if tested:
            picks = self._tested_picks(candidates, task, outlooks, may_stop=bool(failed))
        else:
            picks = [self._untested_pick(models, features, outlooks, failed)]
        if self._default and self._default.model in models and not failed:
            picks = [self._against_the_default(self._default, pick, tested=tested) for pick in picks if pick]
        # Seeded by the state, not drawn from a stream, so that a dry run shows the choice and does not disturb it.
        drawn = random.Random(f"{self.seed} {self._beliefs.now} {len(failed)}").choice(picks)
        if drawn is None:
            return None
        agreeing = [pick for pick in picks if pick and pick.model == drawn.model]
        return replace(
            drawn,
            domain=domain,
            difficulty=difficulty,
            failed=tuple(failed),
            probability=len(agreeing) / len(picks),
            estimates=tuple(_estimate(outlook, task) for outlook in candidates),
            spent=spent,
            tested=tested,
        )

    def observe(
        self,
        choice: Choice,
        *,
        accepted: bool,
        cost: float | None,
        verdict: bool | None = None,
        grade: str | None = None,
    ) -> None:
        """Learn from one attempt, whoever chose it. `cost` is in dollars, or None if unknown.

        `accepted` is the check's result, and `grade` says what a pass was worth. `verdict` is whether the orchestrator
        found the work right, or None if they did not say. It outranks the check.

        A failure that cost about its `cost_limit` or more counts as cut off, which says less against the model.
        Models outside the allowlist are ignored.
        """
        check_dollars("cost", cost)
        check_dollars("cost_limit", choice.cost_limit)
        check_flag("accepted", accepted)
        check_flag("tested", choice.tested)
        check_verdict(verdict)
        leaks = self._leaks[choice.tested]
        earned = leaks.usual if grade is None else grade_of_a_pass(grade)
        features = features_of(choice.domain, choice.difficulty)
        check_names("failed", choice.failed)
        check_spent(choice.spent, choice.failed)
        right = _known_result(accepted=accepted, verdict=verdict)
        self._last_failure = _Failure(choice=choice, cost=cost) if right is False else None
        if choice.model not in self.allowlist:
            return
        failed = [other for other in self._known(choice.failed) if other != choice.model]
        seen = Observation(
            model=choice.model,
            features=features,
            failed=failed,
            toll=self._beliefs.toll(features, dict(zip(choice.failed, choice.spent, strict=False))),
            right=right,
            leak=leaks.at(earned),
            cost=cost,
            cut_off=not accepted and not right and _reached(choice.cost_limit, cost),
        )
        chance = self._beliefs.learn(seen)
        if choice.tested:
            kept = bool(accepted or right)
            self._balance.record(self._beliefs.now, choice.model, failed=failed, accepted=kept, chance=chance)
        if not seen.cut_off:
            self._learn_result(seen, earned, choice)
        if accepted:
            leaks.count_pass(earned, verdict)
        elif not right and not seen.cut_off:
            leaks.count_rejection()

    def _learn_result(self, seen: Observation, grade: Grade, choice: Choice) -> None:
        if seen.right is None and grade is Grade.CONFIRMED and seen.leak < TRUSTED_LEAK:
            seen = replace(seen, right=True)
        if not choice.tested:
            self._ladder.learn(seen, self._beliefs.outlooks())
        if self._default and self._default.model == seen.model and not choice.failed and seen.right is not None:
            self._default.count(right=seen.right, tested=choice.tested)

    def _untested_pick(
        self, models: Sequence[str], features: Sequence[Feature], outlooks: Mapping[str, Outlook], failed: Sequence[str]
    ) -> Choice | None:
        # A hope is no evidence against the operator's word, but easy work is a reason to try a cheaper model.
        explore = self._default is None or self._default.finds_the_work_easy
        model = self._ladder.pick(models, features, outlooks, failed=failed, value=self.value, explore=explore)
        if model is None:
            return None
        is_a_guess = model == models[-1] and not self._ladder.has_evidence
        return Choice(model, reason=STRONGEST if is_a_guess else LEARNED)

    def _against_the_default(self, default: Default, pick: Choice, *, tested: bool) -> Choice:
        """Returns the pick with the evidence for it, or the default if there is too little."""
        if pick.model == default.model:
            return replace(pick, reason=THE_DEFAULT)
        is_cheaper = self.allowlist.index(pick.model) < self.allowlist.index(default.model)
        if why := default.reason_to_leave(tested=tested, for_cheaper=is_cheaper):
            return replace(pick, reason=f"{LEARNED}: {why}")
        return Choice(default.model, reason=THE_DEFAULT)

    def _known(self, failed: Sequence[str]) -> list[str]:
        return [model for model in self.allowlist if model in failed]

    def _spent(
        self, domain: str | None, difficulty: str | None, failed: Sequence[str], spent: Sequence[float | None] | None
    ) -> tuple[float | None, ...]:
        """Returns one cost for each attempt in `failed`."""
        check_names("failed", failed)
        if spent is not None:
            check_spent(spent, failed)
            return padded(spent, len(failed))
        last = self._last_failure
        if last and last.leads_to(domain, difficulty, failed):
            return (*padded(last.choice.spent, len(failed) - 1), last.cost)
        return padded((), len(failed))

    def _assess(
        self, domain: str | None, difficulty: str | None, failed: Sequence[str], spent: Sequence[float | None]
    ) -> tuple[dict[str, Outlook], Hardness]:
        """Returns each model's outlook on the task, and the task's hardness."""
        features = features_of(domain, difficulty)
        toll = self._beliefs.toll(features, dict(zip(failed, spent, strict=True)))
        outlooks = self._beliefs.outlooks(features, toll)
        failed_abilities = [outlooks[model].ability for model in self._known(failed)]
        return outlooks, hardness_after(failed_abilities, toll)

    def _tested_picks(
        self, candidates: Sequence[Outlook], task: Hardness, outlooks: Mapping[str, Outlook], *, may_stop: bool
    ) -> list[Choice | None]:
        """Returns the best plan's first attempt at each degree of optimism. None is a plan to stop."""
        costs = self._costs(outlooks)
        value = self._task_value()
        leak = self._leaks[True].overall()
        terms = {outlook.model: terms_for(outlook, costs[outlook.model]) for outlook in candidates}
        picks = []
        for optimism in OPTIMISM:
            options = []
            for outlook in candidates:
                ability = outlook.ability + optimism * math.sqrt(outlook.doubt)
                options.append(Option(outlook.model, ability, terms[outlook.model]))
            step = plan(options, task, value, may_stop=may_stop, leak=leak)
            picks.append(Choice(step.model, step.limit) if step else None)
        return picks

    def _task_value(self) -> float:
        """Returns what a solved task is worth, in dollars."""
        if self.value is not None:
            return self.value
        # One value for all kinds of task, so that effort goes where solved tasks come cheapest.
        overall = self._beliefs.outlooks()
        leads = self._balance.leads(self._beliefs.now, overall)
        return matching_value(leads, typical_costs(overall))

    def _costs(self, outlooks: Mapping[str, Outlook]) -> dict[str, float]:
        """Returns each model's typical cost on the task."""
        costs = typical_costs(outlooks)
        if self.value is not None:
            # A guess must not price a model out before one attempt has had the chance to reveal its cost.
            for model in self._beliefs.untried:
                costs[model] = min(costs[model], self.value / TRIAL_ATTEMPTS)
        return costs


def _reached(limit: float | None, cost: float | None) -> bool:
    return limit is not None and cost is not None and cost >= NEAR_LIMIT * limit


def _known_result(*, accepted: bool, verdict: bool | None) -> bool | None:
    """Returns whether the work was right, or None if all that is known is that it passed."""
    if verdict is not None:
        return bool(verdict)
    return None if accepted else False


def _estimate(outlook: Outlook, task: Hardness) -> Estimate:
    chance = task.chance(outlook.ability, outlook.doubt)
    cost = None if outlook.median is None else outlook.median * outlook.price.mean(chance)
    return Estimate(outlook.model, chance, cost)
