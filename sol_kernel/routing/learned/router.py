"""Choose the next model for a task from the outcomes seen so far."""

from __future__ import annotations

import math
import random
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from sol_kernel.domain.decision import Estimate
from sol_kernel.routing.learned.balance import Balance, matching_value
from sol_kernel.routing.learned.beliefs import Beliefs, Feature, Hardness, Observation, Outlook, hardness_after
from sol_kernel.routing.learned.planning import Option, Step, plan, terms_for, typical_costs

# Standard deviations added to each ability, so that a little-known model gets tried. Each decision draws one.
OPTIMISM = (0.5, 0.8, 1.1)
# A budget stops an attempt before the call that would pass its limit, so a cut-off cost can fall just short of it.
NEAR_LIMIT = 0.95
# An untried model is taken to cost so little that a solved task pays for this many of its attempts.
TRIAL_ATTEMPTS = 10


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
    aims to match the best model's resolve rate at the least cost. Only `observe` changes the router.
    """

    def __init__(self, allowlist: Sequence[str], *, seed: int = 0, value: float | None = None) -> None:
        _check_names("allowlist", allowlist)
        if not allowlist or len(set(allowlist)) != len(allowlist):
            raise ValueError(f"allowlist must name at least one model, and none twice; got {allowlist!r}")
        if value is not None and not (_is_dollars(value) and value > 0):
            raise ValueError(f"value must be a positive number of dollars per solved task, or None; got {value!r}")
        self.allowlist = tuple(allowlist)
        self.seed = seed
        self.value = value
        self._beliefs = Beliefs(self.allowlist)
        self._balance = Balance(self.allowlist)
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
    ) -> Choice | None:
        """The next attempt on a task, or None to stop. `among` names the models that can be used now.

        `spent` is what each attempt in `failed` cost, in order; dear failures point to a hard task. Without it, the
        costs come from the latest observation if that was this task's last failure, and are otherwise unknown.

        A task that no model has failed always gets an attempt, if any model can be used.
        """
        if among is not None:
            _check_names("among", among)
        spent = self._spent(domain, difficulty, failed, spent)
        outlooks, task = self._assess(domain, difficulty, failed, spent)
        candidates = [outlook for outlook in outlooks.values() if outlook.model not in failed]
        if among is not None:
            candidates = [outlook for outlook in candidates if outlook.model in among]
        if not candidates:
            return None
        steps = self._first_steps(candidates, task, costs=self._costs(outlooks), may_stop=bool(failed))
        # Seeded by the state, not drawn from a stream, so that a dry run shows the choice and does not disturb it.
        drawn = random.Random(f"{self.seed} {self._beliefs.now} {len(failed)}").choice(steps)
        if drawn is None:
            return None
        agreeing = [step for step in steps if step and step.model == drawn.model]
        return Choice(
            model=drawn.model,
            cost_limit=drawn.limit,
            domain=domain,
            difficulty=difficulty,
            failed=tuple(failed),
            probability=len(agreeing) / len(steps),
            estimates=tuple(_estimate(outlook, task) for outlook in candidates),
            spent=spent,
        )

    def observe(self, choice: Choice, *, accepted: bool, cost: float | None) -> None:
        """Learn from one attempt, whoever chose it. `cost` is in dollars, or None if unknown.

        A failure that cost about its `cost_limit` or more counts as cut off, which says less against the model.
        Models outside the allowlist are ignored.
        """
        _check_dollars("cost", cost)
        _check_dollars("cost_limit", choice.cost_limit)
        if accepted not in (True, False):
            raise ValueError(f"accepted must be True or False; got {accepted!r}")
        features = _features(choice.domain, choice.difficulty)
        _check_names("failed", choice.failed)
        _check_spent(choice.spent, choice.failed)
        self._last_failure = None if accepted else _Failure(choice=choice, cost=cost)
        if choice.model not in self.allowlist:
            return
        failed = [other for other in self._known(choice.failed) if other != choice.model]
        seen = Observation(
            model=choice.model,
            features=features,
            failed=failed,
            toll=self._beliefs.toll(features, dict(zip(choice.failed, choice.spent, strict=False))),
            accepted=accepted,
            cost=cost,
            cut_off=not accepted and _reached(choice.cost_limit, cost),
        )
        chance = self._beliefs.learn(seen)
        self._balance.record(self._beliefs.now, choice.model, failed=failed, accepted=accepted, chance=chance)

    def _known(self, failed: Sequence[str]) -> list[str]:
        return [model for model in self.allowlist if model in failed]

    def _spent(
        self, domain: str | None, difficulty: str | None, failed: Sequence[str], spent: Sequence[float | None] | None
    ) -> tuple[float | None, ...]:
        """Returns one cost for each attempt in `failed`."""
        _check_names("failed", failed)
        if spent is not None:
            _check_spent(spent, failed)
            return _padded(spent, len(failed))
        last = self._last_failure
        if last and last.leads_to(domain, difficulty, failed):
            return (*_padded(last.choice.spent, len(failed) - 1), last.cost)
        return _padded((), len(failed))

    def _assess(
        self, domain: str | None, difficulty: str | None, failed: Sequence[str], spent: Sequence[float | None]
    ) -> tuple[dict[str, Outlook], Hardness]:
        """Returns each model's outlook on the task, and the task's hardness."""
        features = _features(domain, difficulty)
        toll = self._beliefs.toll(features, dict(zip(failed, spent, strict=True)))
        outlooks = self._beliefs.outlooks(features, toll)
        failed_abilities = [outlooks[model].ability for model in self._known(failed)]
        return outlooks, hardness_after(failed_abilities, toll)

    def _first_steps(
        self, candidates: Sequence[Outlook], task: Hardness, *, costs: Mapping[str, float], may_stop: bool
    ) -> list[Step | None]:
        """Returns the best plan's first step at each degree of optimism. None is a plan to stop."""
        value = self._task_value()
        terms = {outlook.model: terms_for(outlook, costs[outlook.model]) for outlook in candidates}
        steps = []
        for optimism in OPTIMISM:
            options = []
            for outlook in candidates:
                ability = outlook.ability + optimism * math.sqrt(outlook.doubt)
                options.append(Option(outlook.model, ability, terms[outlook.model]))
            steps.append(plan(options, task, value, may_stop=may_stop))
        return steps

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


def _estimate(outlook: Outlook, task: Hardness) -> Estimate:
    chance = task.chance(outlook.ability, outlook.doubt)
    cost = None if outlook.median is None else outlook.median * outlook.price.mean(chance)
    return Estimate(outlook.model, chance, cost)


def _features(domain: str | None, difficulty: str | None) -> list[Feature]:
    features = []
    for name, label in ("domain", domain), ("difficulty", difficulty):
        if isinstance(label, str):
            features.append((name, label))
        elif label is not None:
            raise ValueError(f"{name} must be a string or None; got {label!r}")
    return features


def _check_names(argument: str, names: object) -> None:
    if isinstance(names, Collection) and not isinstance(names, str) and all(isinstance(name, str) for name in names):
        return
    raise ValueError(f"{argument} must be a list of model names; got {names!r}")


def _check_dollars(argument: str, amount: object) -> None:
    if amount is not None and not _is_dollars(amount):
        raise ValueError(f"{argument} must be zero or more dollars, or None; got {amount!r}")


def _check_spent(spent: object, failed: Sequence[str]) -> None:
    if isinstance(spent, Sequence) and len(spent) <= len(failed):
        known = [cost for cost in spent if cost is not None]
        if all(map(_is_dollars, known)):
            return
    raise ValueError(f"spent must be a list of dollars or None, one for each model in failed; got {spent!r}")


def _padded(spent: Sequence[float | None], length: int) -> tuple[float | None, ...]:
    unknown = [None] * (length - len(spent))
    return (*spent, *unknown)


def _is_dollars(amount: object) -> bool:
    return isinstance(amount, (int, float)) and not isinstance(amount, bool) and 0 <= amount < math.inf
