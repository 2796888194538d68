"""Choose the next model for a task from the outcomes seen so far."""

from __future__ import annotations

import math
import random
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from sol_kernel.domain.decision import Estimate
from sol_kernel.routing.learned import policy
from sol_kernel.routing.learned.beliefs import Beliefs, Feature, Hardness, Outlook, hardness_after

# Standard deviations added to each ability, so that a little-known model gets tried. Each decision draws one.
OPTIMISM = (0.5, 0.8, 1.1)
# A budget stops an attempt before the call that would pass its limit, so a cut-off cost can fall just short of it.
NEAR_LIMIT = 0.95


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
        self._balance = policy.Balance(self.allowlist)
        self._last_failure: tuple[Choice, float | None] | None = None  # the latest observation, if it failed

    def estimates(
        self,
        *,
        domain: str | None = None,
        difficulty: str | None = None,
        failed: Sequence[str] = (),
        spent: Sequence[float | None] | None = None,
    ) -> tuple[Estimate, ...]:
        """The models that have not failed this task, in allowlist order. `spent` is as for `choose`."""
        outlooks, task = self._assess(domain, difficulty, failed, self._spent(domain, difficulty, failed, spent))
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
        candidates = [o for model, o in outlooks.items() if model not in failed and (among is None or model in among)]
        if not candidates:
            return None
        value, costs = self._prices(outlooks)
        terms = {o.model: policy.terms_for(o, costs[o.model]) for o in candidates}
        steps = []
        for optimism in OPTIMISM:
            options = [
                policy.Option(o.model, o.ability + optimism * math.sqrt(o.doubt), terms[o.model]) for o in candidates
            ]
            steps.append(policy.plan(options, task, value, may_stop=bool(failed)))
        # Seeded by the state, not drawn from a stream, so that a dry run shows the choice and does not disturb it.
        drawn = random.Random(f"{self.seed} {self._beliefs.now} {len(failed)}").choice(steps)
        if drawn is None:
            return None
        probability = sum(step is not None and step.model == drawn.model for step in steps) / len(steps)
        estimates = tuple(_estimate(outlook, task) for outlook in candidates)
        return Choice(drawn.model, drawn.limit, domain, difficulty, tuple(failed), probability, estimates, spent)

    def observe(self, choice: Choice, *, accepted: bool, cost: float | None) -> None:
        """Learn from one attempt, whoever chose it. `cost` is in dollars, or None if unknown.

        A failure that cost about its `cost_limit` or more counts as cut off, which says less against the model.
        Models outside the allowlist are ignored.
        """
        model, limit = choice.model, choice.cost_limit
        for name, dollars in ("cost", cost), ("cost_limit", limit):
            if dollars is not None and not _is_dollars(dollars):
                raise ValueError(f"{name} must be zero or more dollars, or None; got {dollars!r}")
        if accepted not in (True, False):
            raise ValueError(f"accepted must be True or False; got {accepted!r}")
        features = _features(choice.domain, choice.difficulty)
        _check_names("failed", choice.failed)
        _check_spent(choice.spent, choice.failed)
        failed = [other for other in self._known(choice.failed) if other != model]
        self._last_failure = None if accepted else (choice, cost)
        if model not in self.allowlist:
            return
        toll = self._beliefs.toll(features, dict(zip(choice.failed, choice.spent, strict=False)))
        cut_off = not accepted and limit is not None and cost is not None and cost >= NEAR_LIMIT * limit
        chance = self._beliefs.learn(model, features, failed, toll, accepted, cost, cut_off)
        self._balance.record(self._beliefs.now, model, failed, accepted, chance)

    def _known(self, failed: Sequence[str]) -> list[str]:
        return [model for model in self.allowlist if model in failed]

    def _spent(
        self, domain: str | None, difficulty: str | None, failed: Sequence[str], spent: Sequence[float | None] | None
    ) -> tuple[float | None, ...]:
        """One cost for each attempt in `failed`."""
        _check_names("failed", failed)
        if spent is not None:
            _check_spent(spent, failed)
        elif self._last_failure:
            last, cost = self._last_failure
            if (last.domain, last.difficulty, *last.failed, last.model) == (domain, difficulty, *failed):
                spent = (*_padded(last.spent, len(failed) - 1), cost)
        return _padded(spent or (), len(failed))

    def _assess(
        self, domain: str | None, difficulty: str | None, failed: Sequence[str], spent: Sequence[float | None]
    ) -> tuple[dict[str, Outlook], Hardness]:
        features = _features(domain, difficulty)
        toll = self._beliefs.toll(features, dict(zip(failed, spent, strict=True)))
        outlooks = self._beliefs.outlooks(features, toll)
        return outlooks, hardness_after((outlooks[model].ability for model in self._known(failed)), toll)

    def _prices(self, outlooks: Mapping[str, Outlook]) -> tuple[float, dict[str, float]]:
        """What a solved task is worth, and each model's typical cost on this one."""
        costs = policy.typical_costs(outlooks)
        if self.value is None:
            # One value for all kinds of task, so that effort goes where solved tasks come cheapest.
            overall = self._beliefs.outlooks()
            leads = self._balance.leads(self._beliefs.now, overall)
            return policy.matching_value(leads, policy.typical_costs(overall)), costs
        # A guess must not price a model out before one attempt has had the chance to reveal its cost.
        for model in self._beliefs.untried:
            costs[model] = min(costs[model], self.value / 10)
        return self.value, costs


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
    if isinstance(names, str) or not isinstance(names, Collection) or not all(isinstance(n, str) for n in names):
        raise ValueError(f"{argument} must be a list of model names; got {names!r}")


def _check_spent(spent: object, failed: Sequence[str]) -> None:
    if not (
        isinstance(spent, Sequence)
        and len(spent) <= len(failed)
        and all(cost is None or _is_dollars(cost) for cost in spent)
    ):
        raise ValueError(f"spent must be a list of dollars or None, one for each model in failed; got {spent!r}")


def _padded(spent: Sequence[float | None], length: int) -> tuple[float | None, ...]:
    return (*spent, *[None] * (length - len(spent)))


def _is_dollars(amount: object) -> bool:
    return isinstance(amount, (int, float)) and not isinstance(amount, bool) and 0 <= amount < math.inf
